//! The sending bank. A debit and its message are one event.

use super::{ACCOUNTS, OPENING_BALANCE, TOPIC, Transfer, connect};
use anyhow::bail;
use std::sync::Arc;
use std::time::Duration;
use tmc_client::{BoxError, Check, Failure, Message, OrRollBack, Producer, Transaction, TransactionError, Verdict};
use tokio::sync::Mutex;
use tokio_postgres::Client as Database;
use tokio_postgres::error::SqlState;

/// The business transaction and the check-back race to insert a transaction's row. Whoever does decides its outcome.
pub const FENCE_TABLE: &str = "CREATE TABLE tmc_fence (
    app text, stream text, id text, outcome text NOT NULL, at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (app, stream, id))";
const FENCE: &str = "sending-bank";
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
    let fence = Arc::new(Fence { url: database.clone(), database: Mutex::new(None) });
    let producer = tmc_client::Client::new(&tmc)?
        .producer()
        .fenced_checker(FENCE, move |check| fence.clone().check(check))
        .check_concurrency(1)
        .connect()
        .await?;
    let tellers = (0..TELLERS).map(|teller| work(&producer, &database, (count + teller) / TELLERS));
    futures_util::future::try_join_all(tellers).await?;
    println!("tried {count} transfers; answering check-backs until Ctrl-C");
    tokio::signal::ctrl_c().await?;
    producer.close().await;
    Ok(())
}

async fn work(producer: &Producer, url: &str, count: u64) -> anyhow::Result<()> {
    let mut database = connect(url).await?;
    for _ in 0..count {
        let transfer = random_transfer();
        let message = Message::new(TOPIC, serde_json::to_vec(&transfer)?).content_type("application/json");
        let transaction = Transaction::new(message).business_key(&transfer.id);
        match producer.transaction(transaction, |id| debit(&mut database, producer, id, &transfer)).await {
            Ok(_) | Err(TransactionError::RolledBack { .. }) => {}
            Err(TransactionError::NotStarted(error)) => {
                eprintln!("a transfer was not started: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            Err(TransactionError::Unknown { id, cause }) => eprintln!("a check-back will settle {id}: {cause}"),
        }
        if database.is_closed() {
            bail!("the database is gone");
        }
    }
    Ok(())
}

/// One in ten is more than any account holds, and so rolls back.
fn random_transfer() -> Transfer {
    let amount = if fastrand::u8(..10) == 0 { OPENING_BALANCE + 1 } else { fastrand::i64(1..=100) };
    let [from, to] = [fastrand::i32(1..=ACCOUNTS), fastrand::i32(1..=ACCOUNTS)];
    Transfer { id: uuid::Uuid::new_v4().to_string(), from, to, amount }
}

/// Any failure before COMMIT ends the whole transaction, a duplicate key in the fence included.
async fn debit(database: &mut Database, producer: &Producer, id: String, transfer: &Transfer) -> Result<(), Failure> {
    let Transfer { id: transfer_id, from, amount, .. } = transfer;
    let sql = database.transaction().await.or_roll_back()?;
    sql.execute("INSERT INTO tmc_fence VALUES ($1, $2, $3, 'commit')", &[&producer.app(), &producer.stream(), &id])
        .await
        .or_roll_back()?;
    sql.execute("UPDATE accounts SET balance = balance - $1 WHERE id = $2", &[amount, from]).await.or_roll_back()?;
    sql.execute("INSERT INTO transfers VALUES ($1, $2)", &[transfer_id, amount]).await.or_roll_back()?;
    // A bare `?`, because a COMMIT that fails may have worked.
    Ok(sql.commit().await?)
}

struct Fence {
    url: String,
    /// Made on first use, and again once it has closed.
    database: Mutex<Option<Database>>,
}

impl Fence {
    /// Looking for the row is not enough: a slow transaction could commit just after "there is none". The marker makes
    /// that transaction's own insert fail.
    async fn check(self: Arc<Self>, check: Check) -> Result<Verdict, BoxError> {
        let mut slot = self.database.lock().await;
        let database = match slot.take().filter(|database| !database.is_closed()) {
            Some(database) => slot.insert(database),
            None => slot.insert(self.connect().await?),
        };
        let key: [&(dyn tokio_postgres::types::ToSql + Sync); 3] = [&check.app(), &check.stream(), &check.id()];
        let marker = "INSERT INTO tmc_fence VALUES ($1, $2, $3, 'rollback') ON CONFLICT DO NOTHING";
        match database.execute(marker, &key).await {
            // The business transaction has written its row, and is still open.
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => return Ok(Verdict::Unknown),
            inserted => inserted?,
        };
        // A statement of its own, since the insert's snapshot can miss a row that committed while it waited.
        let row = database.query_one("SELECT outcome FROM tmc_fence WHERE (app, stream, id) = ($1, $2, $3)", &key);
        Ok(match row.await?.try_get(0)? {
            "commit" => Verdict::Commit,
            "rollback" => Verdict::Rollback,
            _ => Verdict::Unknown,
        })
    }

    /// The marker must be on disk before TMC hears of it, whatever the database's defaults are.
    async fn connect(&self) -> anyhow::Result<Database> {
        let database = connect(&self.url).await?;
        let settings = "SET lock_timeout = '50ms'; SET synchronous_commit = on; SET default_transaction_isolation = 'read committed'";
        database.batch_execute(settings).await?;
        Ok(database)
    }
}
