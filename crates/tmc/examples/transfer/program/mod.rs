mod receiver;
mod sender;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, PgPool};
use tmc_client::schema;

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

async fn setup(from: &str, to: &str) -> anyhow::Result<()> {
    let tables = |balance| {
        format!(
            "CREATE TABLE accounts (id int PRIMARY KEY, balance bigint NOT NULL CHECK (balance >= 0));
             INSERT INTO accounts SELECT id, {balance} FROM generate_series(1, {ACCOUNTS}) id;
             CREATE TABLE transfers (id text PRIMARY KEY, amount bigint NOT NULL);"
        )
    };
    for (url, balance, table) in [(from, OPENING_BALANCE, schema::FENCE), (to, 0, schema::INBOX)] {
        sqlx::raw_sql(AssertSqlSafe(tables(balance) + table.postgres)).execute(&PgPool::connect(url).await?).await?;
    }
    Ok(())
}

/// The money in a database, and a digest of its transfers.
async fn books(url: &str) -> anyhow::Result<(i64, i64, Option<String>)> {
    let query = "SELECT (SELECT sum(balance)::bigint FROM accounts), count(*),
                 md5(string_agg(id || ':' || amount, ',' ORDER BY id COLLATE \"C\")) FROM transfers";
    Ok(sqlx::query_as(query).fetch_one(&PgPool::connect(url).await?).await?)
}

async fn audit(from: &str, to: &str) -> anyhow::Result<()> {
    let ((left, debits, debited), (arrived, credits, credited)) = (books(from).await?, books(to).await?);
    println!("{debits} debits leave {left}, and {credits} credits bring {arrived}");
    ensure!(left + arrived == i64::from(ACCOUNTS) * OPENING_BALANCE, "money is on its way, or lost");
    ensure!(debited == credited, "the debits and the credits are not the same transfers");
    println!("the money adds up");
    Ok(())
}
