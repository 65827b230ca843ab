//! Deletes expired transactions, a few thousand in each short transaction.

use super::changes::Changes;
use super::epochs::{self, Task};
use super::fault::{Fault, Outcome, despite_contention};
use super::parts::PART_BYTES;
use super::tables::int;
use super::tenure::Held;
use parking_lot::Mutex;
use std::ops::RangeInclusive;
use std::sync::Arc;
use tmc_engine::store::StoreError;
use tmc_lifecycle::Time;
use tmc_sql::{Dialect, Statement, Value};
use tokio::sync::Notify;

const STEP_ROWS: RangeInclusive<usize> = 16..=4096;
const STEP_BYTES: usize = 16 << 20;
const NEVER: i64 = i64::MAX;

#[derive(Default)]
pub struct Purger {
    bounds: Mutex<Bounds>,
    bell: Notify,
}

#[derive(Default)]
struct Bounds {
    /// No stored transaction expires from before this. Starting there also skips what is deleted but not yet vacuumed.
    earliest: i64,
    until: Option<i64>,
}

impl Purger {
    pub fn may_have_work(&self, until: Time) -> bool {
        self.bounds.lock().earliest <= int(until.0)
    }

    pub fn allow(&self, until: Time) {
        self.bounds.lock().until = Some(int(until.0));
        self.bell.notify_one();
    }

    /// Must be called after the row is committed.
    pub fn stored(&self, expires_from: i64) {
        let mut bounds = self.bounds.lock();
        bounds.earliest = bounds.earliest.min(expires_from);
    }

    fn take_work(&self) -> Option<RangeInclusive<i64>> {
        let mut bounds = self.bounds.lock();
        bounds.until = bounds.until.filter(|until| bounds.earliest <= *until);
        bounds.until.map(|until| std::mem::replace(&mut bounds.earliest, NEVER)..=until)
    }
}

pub async fn keep_purging(held: Arc<Held>) {
    let (purger, mut rows) = (&held.purger, *STEP_ROWS.start());
    loop {
        let Some(expired) = purger.take_work() else {
            purger.bell.notified().await;
            continue;
        };
        match despite_contention(|| step(&held, &expired, rows)).await {
            Ok((next, row_bytes)) => {
                purger.stored(next);
                rows = (STEP_BYTES / row_bytes.max(1)).min(2 * rows).clamp(*STEP_ROWS.start(), *STEP_ROWS.end());
            }
            Err(fault @ Fault::Store(StoreError::Fenced)) => return drop(held.fail(fault)),
            Err(fault) => {
                tracing::warn!(stream = %held.tables.name, error = %StoreError::from(fault), "cannot purge for now");
                purger.stored(*expired.start());
                purger.bounds.lock().until = None;
            }
        }
    }
}

/// Returns the earliest expiry that is left, and the average size of what it deleted.
async fn step(held: &Held, expired: &RangeInclusive<i64>, most: usize) -> Outcome<(i64, usize)> {
    let (tables, dialect, scope) = (&held.tables, held.tables.dialect, &held.tables.scope);
    let (table, by_expiry) = (&tables.transactions, tables.transactions_by("by_expiry"));
    let (columns, from, until) = ("seq, record_bytes, status", expired.start(), expired.end());
    let is_expired = format!("{scope} AND expires_from >= {from} AND expires_from <= {until}");
    let oldest = format!("FROM {by_expiry} WHERE {is_expired} ORDER BY expires_from {}", dialect.limit(most));
    // For a row that changes after the subquery has seen it. The sum keeps the planner off the index.
    let is_still = format!("expires_from + 0 <= {until}");
    let take = match dialect {
        Dialect::Postgres => format!(
            "DELETE FROM {table} WHERE ctid = ANY(ARRAY(SELECT ctid {oldest})) \
             AND {is_still} RETURNING {columns}"
        ),
        Dialect::Mysql => format!("SELECT {columns} {oldest} FOR UPDATE"),
        Dialect::Oracle => {
            format!("SELECT {columns} FROM {table} WHERE seq IN (SELECT seq {oldest}) AND {is_still} FOR UPDATE")
        }
    };
    let mut transaction = epochs::begin(&held.background, tables, Task::Purge, held.epoch).await?;
    let (mut changes, mut seqs, mut bytes) = (Changes::default(), Vec::new(), 0);
    for row in transaction.query(take).await? {
        let (seq, record_bytes) = (row.int(0)? as u64, row.int(1)? as usize);
        let marks = changes.drop_status(&mut transaction, tables, seq, row.bytes(2)?).await?;
        changes.old_marks.extend(marks);
        changes.old_records.extend((record_bytes > PART_BYTES).then_some(seq));
        seqs.push(Value::from(int(seq)));
        bytes += record_bytes;
    }
    let (row_bytes, mut statements) = (bytes / seqs.len().max(1), changes.statements(tables));
    if dialect != Dialect::Postgres {
        let delete = |any: &str| format!("DELETE FROM {table} WHERE {scope} AND {any}").into();
        statements.extend(dialect.any_of("seq", seqs, delete));
    }
    let left = format!("FROM {by_expiry} WHERE {scope} AND expires_from >= {from}");
    statements.push(Statement::new(format!("SELECT expires_from {left} ORDER BY expires_from {}", dialect.limit(1))));
    let replies = transaction.commit_after(&statements).await?;
    let next = replies.last().and_then(|reply| reply.rows.first()).map_or(Ok(NEVER), |row| row.int(0))?;
    Ok((next, row_bytes))
}
