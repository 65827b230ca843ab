//! The batches that no checkpoint has covered yet, in parts whose numbers never repeat.

use super::epochs::{self, Task};
use super::fault::{Fault, Outcome, despite_contention};
use super::overlay::Overlay;
use super::parts::{self, PART_BYTES};
use super::tables::Tables;
use bytes::Bytes;
use tmc_engine::store::StoreError;
use tmc_sql::{Database, Dialect, Row, Statement};

const COLUMNS: [&str; 4] = ["stream", "part", "parts_after", "content"];
/// What fills a page on PostgreSQL, which would cut a larger value into rows of 2 kB.
const PAGE_BYTES: usize = 8000;

/// Stores the batch after the part `last`, and returns the number of its own last part.
pub async fn append(database: &Database, tables: &Tables, epoch: i64, last: i64, batch: &Bytes) -> Outcome<i64> {
    let split = || parts::split(batch, tables.dialect.pick(PAGE_BYTES, PART_BYTES, PART_BYTES));
    let end = last + split().len() as i64;
    let row = |(part, content): (i64, Bytes)| [tables.stream(), part.into(), (end - part).into(), content.into()];
    let rows = || (last + 1..).zip(split()).map(row);
    if tables.dialect != Dialect::Postgres {
        let insert = tables.dialect.insert(&tables.journal, COLUMNS, rows());
        let attempt =
            || async { Ok(epochs::begin(database, tables, Task::Write, epoch).await?.commit_after(&insert).await?) };
        return despite_contention(attempt).await.map(|_| end);
    }
    // Each statement checks the epoch itself, so the commit can go with them in one round trip. Once the first has
    // passed, its lock lets the others pass too.
    let guard = format!("FROM (SELECT 1 {}) owner", epochs::while_current(tables, Task::Write));
    let insert = tables.dialect.insert(&tables.journal, COLUMNS, rows()).into_iter().map(|mut statement| {
        statement.sql = format!("{} {guard}", statement.sql);
        statement.bind(epoch)
    });
    let insert = Vec::from_iter(insert);
    let replies = despite_contention(|| async { Ok(database.run(&insert).await?) }).await?;
    match replies.iter().find(|reply| reply.affected == 0) {
        None => Ok(end),
        Some(reply) if reply.is_repeat => {
            Err(Fault::failed("the connection was lost, and the stream has a newer owner"))
        }
        Some(_) => Err(StoreError::Fenced.into()),
    }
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
        return Err(Fault::unusable(format!("rows of {} are missing", tables.journal)));
    }
    let mut overlay = Overlay::after(before);
    for batch in rows.split_inclusive(ends_batch) {
        overlay.apply(&parts::join(batch)?, overlay.last_part() + batch.len() as i64)?;
    }
    Ok(overlay)
}
