//! The batches that no checkpoint has covered yet, in parts whose numbers never repeat.

use super::epochs::{self, Task};
use super::fault::{Fault, Outcome, despite_contention};
use super::overlay::Overlay;
use super::parts::{self, PART_BYTES};
use super::tables::Tables;
use bytes::Bytes;
use tmc_sql::{Database, Dialect, Row, Statement, Transaction, Value};

const COLUMNS: [&str; 4] = ["stream", "part", "parts_after", "content"];
/// What fills a page on PostgreSQL, which would cut a larger value into rows of 2 kB.
const PAGE_BYTES: usize = 8000;

/// How far an owner knows the database to have got.
#[derive(Clone, Copy)]
pub struct Position {
    pub checkpointed: i64,
    pub last: i64,
}

/// Stores the batch after the last part, and returns the number of its own last part.
///
/// A restore, or the promotion of a replica that lagged, takes the database back without changing the epoch. So each
/// write also checks that the database has all that came before it.
pub async fn append(database: &Database, tables: &Tables, epoch: i64, after: Position, batch: &Bytes) -> Outcome<i64> {
    let (Position { checkpointed, last }, journal) = (after, &tables.journal);
    let split = || parts::split(batch, tables.dialect.pick(PAGE_BYTES, PART_BYTES, PART_BYTES));
    let end = last + split().len() as i64;
    let row = |(part, content): (i64, Bytes)| [tables.stream(), part.into(), (end - part).into(), content.into()];
    let rows = || (last + 1..).zip(split()).map(row);
    if tables.dialect != Dialect::Postgres {
        let insert = tables.dialect.insert(journal, COLUMNS, rows());
        let attempt = || async {
            let transaction = epochs::begin(database, tables, Task::Write, epoch).await?;
            Ok(having_reached(after, transaction, tables).await?.commit_after(&insert).await?)
        };
        return despite_contention(attempt).await.map(|_| end);
    }
    // Each statement checks all that itself, so the commit can go with them in one round trip. Once the first has
    // passed, its lock lets the others pass too.
    let has_reached = format!("({}) >= ? AND ? IN ({}) AND ", epochs::checkpointed_select(tables), reached(tables));
    let guard = format!("FROM (SELECT 1 {}) owner", epochs::while_current(tables, Task::Write, &has_reached));
    let insert = Vec::from_iter(tables.dialect.insert(journal, COLUMNS, rows()).into_iter().map(|mut statement| {
        statement.sql = format!("{} {guard}", statement.sql);
        statement.bind_all([checkpointed, last, last, epoch].map(Value::from))
    }));
    let replies = despite_contention(|| async { Ok(database.run(&insert).await?) }).await?;
    match replies.iter().find(|reply| reply.affected == 0) {
        None => Ok(end),
        Some(reply) if reply.is_repeat => {
            Err(Fault::failed("the connection was lost, and the stream has a newer owner"))
        }
        Some(_) => epochs::check(database, tables, epoch).await.and(Err(Fault::gone_back())),
    }
}

/// Selects the last part that a checkpoint has covered, and the part that is its parameter if the journal has it.
fn reached(tables @ Tables { journal, scope, .. }: &Tables) -> String {
    format!("{} UNION ALL SELECT part FROM {journal} WHERE {scope} AND part = ?", epochs::checkpointed_select(tables))
}

/// Ends the transaction if the database is behind the position.
pub async fn having_reached(position: Position, mut transaction: Transaction, tables: &Tables) -> Outcome<Transaction> {
    let rows = transaction.query(Statement::new(reached(tables)).bind(position.last)).await?;
    let parts = rows.iter().map(|row| row.int(0)).collect::<Result<Vec<_>, _>>()?;
    if parts.iter().min() < Some(&position.checkpointed) || !parts.contains(&position.last) {
        transaction.rollback().await;
        return Err(Fault::gone_back());
    }
    Ok(transaction)
}

pub fn delete(tables: &Tables, after: i64, last: i64) -> Statement {
    let sql = format!("DELETE FROM {} WHERE {} AND part > ? AND part <= ?", tables.journal, tables.scope);
    Statement::new(sql).bind(after).bind(last)
}

pub async fn replay(database: &Database, tables: &Tables) -> Outcome<Overlay> {
    let (table, scope) = (tables.through(&tables.journal, "PRIMARY"), &tables.scope);
    let sql = format!("SELECT content, part, parts_after FROM {table} WHERE {scope} AND part > ? ORDER BY part");
    let checkpointed = || async { Ok::<_, Fault>(epochs::checkpointed(database, tables).await?.unwrap_or_default()) };
    let start = checkpointed().await?;
    let rows = database.query(Statement::new(sql).bind(start)).await?;
    let numbers = rows.iter().map(|row| row.int(1)).collect::<Result<Vec<_>, _>>()?;
    let before = numbers.first().map_or(start, |first| first - 1);
    let ends_batch = |row: &Row| row.int(2) == Ok(0);
    let is_whole =
        rows.last().is_none_or(ends_batch) && numbers.into_iter().zip(before + 1..).all(|(it, due)| it == due);
    // Parts may be gone from the front if an owner has made a checkpoint since.
    if !is_whole || (before != start && checkpointed().await? < before) {
        return Err(Fault::unusable(format!(
            "rows of {} are missing, so restore the database from a backup",
            tables.journal
        )));
    }
    let mut overlay = Overlay::after(before);
    for batch in rows.split_inclusive(ends_batch) {
        overlay.apply(&parts::join(batch)?, overlay.last_part() + batch.len() as i64)?;
    }
    Ok(overlay)
}
