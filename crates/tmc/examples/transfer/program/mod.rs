mod receiver;
mod sender;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use tokio_postgres::{Client, NoTls};

pub const TOPIC: &str = "transfers";
const ACCOUNTS: i32 = 100;
const OPENING_BALANCE: i64 = 1_000_000;

/// Each role can be killed at any moment and started again.
#[derive(clap::Parser)]
pub enum Command {
    /// Create the tables in two empty databases
    Setup { from: String, to: String },
    /// Debit accounts and announce each debit, and answer check-backs
    Send(sender::Args),
    /// Credit the accounts that the broker's messages name
    Receive(receiver::Args),
    /// Compare the two databases
    Audit { from: String, to: String },
}

#[derive(Clone, Serialize, Deserialize)]
struct Transfer {
    id: String,
    from: i32,
    to: i32,
    amount: i64,
}

impl Command {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Command::Setup { from, to } => setup(&from, &to).await,
            Command::Send(args) => sender::run(args).await,
            Command::Receive(args) => receiver::run(args).await,
            Command::Audit { from, to } => audit(&from, &to).await,
        }
    }
}

pub async fn connect(url: &str) -> anyhow::Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

async fn setup(from: &str, to: &str) -> anyhow::Result<()> {
    let tables = |balance| {
        format!(
            "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
             INSERT INTO accounts SELECT id, {balance} FROM generate_series(1, {ACCOUNTS}) id;
             CREATE TABLE transfers (id text PRIMARY KEY, amount bigint NOT NULL);"
        )
    };
    connect(from).await?.batch_execute(&(tables(OPENING_BALANCE) + sender::FENCE_TABLE)).await?;
    Ok(connect(to).await?.batch_execute(&tables(0)).await?)
}

/// The money in a database, and a digest of its transfers.
async fn books(url: &str) -> anyhow::Result<(i64, i64, Option<String>)> {
    let query = "SELECT (SELECT sum(balance)::bigint FROM accounts), count(*),
                 md5(string_agg(id || ':' || amount, ',' ORDER BY id COLLATE \"C\")) FROM transfers";
    let row = connect(url).await?.query_one(query, &[]).await?;
    Ok((row.try_get(0)?, row.try_get(1)?, row.try_get(2)?))
}

async fn audit(from: &str, to: &str) -> anyhow::Result<()> {
    let ((left, debits, debited), (arrived, credits, credited)) = (books(from).await?, books(to).await?);
    println!("{debits} debits leave {left}, and {credits} credits bring {arrived}");
    ensure!(left + arrived == i64::from(ACCOUNTS) * OPENING_BALANCE, "money is on its way, or lost");
    ensure!(debited == credited, "the debits and the credits are not the same transfers");
    println!("the money adds up");
    Ok(())
}
