//! What keeps a stale owner out. Each of an owner's tasks has a row of its own, so that they can run at once. A task
//! locks its row and checks the epoch before it changes anything, and holds the lock until it commits.

use super::fault::{Fault, Outcome, despite_contention, unless_duplicate};
use super::tables::Tables;
use tmc_engine::store::StoreError;
use tmc_sql::{Database, Dialect, ErrorKind, Statement, Transaction};

#[derive(Clone, Copy)]
pub enum Task {
    Write = 0,
    Checkpoint = 1,
    Purge = 2,
}

const TASKS: [Task; 3] = [Task::Write, Task::Checkpoint, Task::Purge];

fn row_of(tables: &Tables, task: Task) -> String {
    format!("{} AND task = {}", tables.scope, task as i64)
}

pub async fn create(database: &Database, tables: &Tables) -> Outcome<()> {
    let rows = TASKS.map(|task| [tables.stream(), (task as i64).into(), 0.into(), 0.into()]);
    let insert = tables.dialect.insert("tmc_epochs", ["stream", "task", "epoch", "checkpointed"], rows);
    despite_contention(|| async { Ok(unless_duplicate(database.begin().commit_after(&insert).await)?) }).await.map(drop)
}

/// The last part of the journal that a checkpoint has covered. `None` for a stream that is not stored.
pub async fn checkpointed(database: &Database, tables: &Tables) -> Outcome<Option<i64>> {
    Ok(database.query(checkpointed_select(tables)).await?.first().map(|row| row.int(0)).transpose()?)
}

pub fn checkpointed_select(tables: &Tables) -> String {
    format!("SELECT checkpointed FROM tmc_epochs WHERE {}", row_of(tables, Task::Checkpoint))
}

pub fn set_checkpointed(tables: &Tables, part: i64) -> Statement {
    let row = row_of(tables, Task::Checkpoint);
    Statement::new(format!("UPDATE tmc_epochs SET checkpointed = ? WHERE {row}")).bind(part)
}

/// Waits for what the last owner has under way. Returns the new epoch.
pub async fn raise(database: &Database, tables: &Tables) -> Outcome<i64> {
    // One at a time, so that rivals lock the rows in the same order and no other stream's row is touched.
    let raise =
        |task| Statement::new(format!("UPDATE tmc_epochs SET epoch = epoch + 1 WHERE {}", row_of(tables, task)));
    let read = format!("SELECT epoch FROM tmc_epochs WHERE {}", row_of(tables, Task::Write));
    let statements = [TASKS.map(raise).into(), vec![read.into()]].concat();
    let attempt = || async {
        let replies = database.begin().commit_after(&statements).await;
        if tables.dialect == Dialect::Postgres && replies.as_ref().is_err_and(|it| it.kind == ErrorKind::LockTimeout) {
            end_lock_holders(database, tables).await;
        }
        let replies = replies?;
        let row = replies.last().and_then(|reply| reply.rows.first());
        Ok(row.ok_or_else(|| Fault::failed("the stream's rows in `tmc_epochs` have gone"))?.int(0)?)
    };
    despite_contention(attempt).await
}

/// PostgreSQL has no time-out for a client that freezes halfway through sending a statement.
async fn end_lock_holders(database: &Database, tables: &Tables) {
    let sql = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = session_user \
         AND backend_xid IN (SELECT xmax FROM tmc_epochs WHERE {})",
        tables.scope
    );
    match database.query(sql).await {
        Ok(ended) => tracing::warn!(stream = %tables.name, count = ended.len(), "ended the last owner's sessions"),
        Err(error) => tracing::warn!(stream = %tables.name, %error, "cannot end the last owner's sessions"),
    }
}

/// It needs no lock, since nothing is written: a newer owner can only begin once its epoch is seen here.
pub async fn check(database: &Database, tables: &Tables, epoch: i64) -> Outcome<()> {
    let sql = format!("SELECT epoch FROM tmc_epochs WHERE {} AND epoch = ?", row_of(tables, Task::Write));
    let current = database.query(Statement::new(sql).bind(epoch)).await?;
    if current.is_empty() { Err(StoreError::Fenced.into()) } else { Ok(()) }
}

/// The end of a SELECT that gives one row, locked, if the epoch is still the current one. It takes the parameters of
/// `also`, which is empty or ends in AND, and then the epoch.
pub fn while_current(tables: &Tables, task: Task, also: &str) -> String {
    format!("FROM tmc_epochs WHERE {} AND {also}epoch = ? FOR UPDATE", row_of(tables, task))
}

pub async fn begin(database: &Database, tables: &Tables, task: Task, epoch: i64) -> Outcome<Transaction> {
    let (mut transaction, lock) = (database.begin(), format!("SELECT epoch {}", while_current(tables, task, "")));
    if transaction.query(Statement::new(lock).bind(epoch)).await?.is_empty() {
        transaction.rollback().await;
        return Err(StoreError::Fenced.into());
    }
    Ok(transaction)
}
