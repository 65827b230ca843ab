//! The sending bank. A debit and its message are one event.

use super::{ACCOUNTS, OPENING_BALANCE, TOPIC, Transfer};
use sqlx::{PgPool, Postgres};
use std::time::Duration;
use tmc_client::sql::FencedProducer;
use tmc_client::{Client, Message, Transaction};

const TELLERS: u64 = 8;

#[derive(clap::Args)]
pub struct Args {
    /// The sending bank's database. It must be the primary
    database: String,
    #[arg(long, default_value = "127.0.0.1:7400")]
    tmc: String,
    /// How many transfers to try. After them it goes on answering check-backs
    #[arg(long, default_value_t = 1000)]
    count: u64,
}

pub async fn run(Args { database, tmc, count }: Args) -> anyhow::Result<()> {
    let pool = PgPool::connect(&database).await?;
    let bank = Client::new(&tmc)?.producer().fenced("sending-bank", pool).answer_check_backs().connect().await?;
    futures_util::future::join_all((0..TELLERS).map(|teller| work(&bank, (count + teller) / TELLERS))).await;
    println!("tried {count} transfers; answering check-backs until Ctrl-C");
    tokio::signal::ctrl_c().await?;
    bank.producer().close().await;
    Ok(())
}

async fn work(bank: &FencedProducer<Postgres>, count: u64) {
    for _ in 0..count {
        if let Err(error) = debit(bank, random_transfer()).await {
            eprintln!("a transfer failed: {error}");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

/// One in ten is more than any account holds.
fn random_transfer() -> Transfer {
    let amount = if fastrand::u8(..10) == 0 { OPENING_BALANCE + 1 } else { fastrand::i64(1..=100) };
    let [from, to] = [fastrand::i32(1..=ACCOUNTS), fastrand::i32(1..=ACCOUNTS)];
    Transfer { id: uuid::Uuid::new_v4().to_string(), from, to, amount }
}

/// Leaving before the commit rolls back both the debit and the message.
async fn debit(bank: &FencedProducer<Postgres>, transfer: Transfer) -> anyhow::Result<()> {
    let message = Message::new(TOPIC, serde_json::to_vec(&transfer)?).content_type("application/json");
    let Transfer { id, from, amount, .. } = transfer;
    let mut sql = bank.begin().await?;
    sql.send(Transaction::new(message).business_key(&id)).await?;
    let debit = sqlx::query("UPDATE accounts SET balance = balance - $1 WHERE id = $2 AND balance >= $1");
    if debit.bind(amount).bind(from).execute(&mut *sql).await?.rows_affected() == 1 {
        sqlx::query("INSERT INTO transfers VALUES ($1, $2)").bind(id).bind(amount).execute(&mut *sql).await?;
        sql.commit().await?;
    }
    Ok(())
}
