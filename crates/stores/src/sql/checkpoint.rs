//! Moves what is in the journal to the tables that reads use. By then most transactions have finished, so their rows
//! are inserted once and never updated.

use super::changes::{COLUMNS, Changes, UPDATED_COLUMNS};
use super::epochs::{self, Task};
use super::fault::{Fault, Outcome, despite_contention};
use super::journal::{self, Position};
use super::overlay::Harvest;
use super::parts::{self, Kind};
use super::tables::int;
use super::tenure::{Held, OVERLAY_BYTES};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tmc_sql::Value;
use tokio::time::Instant;

/// How long a transaction gets to finish before its row is written.
const RIPE: Duration = Duration::from_millis(200);
/// Of the journal, for one checkpoint.
const HARVEST_BYTES: usize = 4 << 20;
const VACUUM_BYTES: usize = 64 << 20;

/// Ends when the tenure has broken, or is closing and has an empty journal.
pub async fn keep_checkpointing(held: Arc<Held>) {
    let mut unvacuumed = 0;
    while let Some(harvest) = next_harvest(&held).await {
        if let Err(fault) = despite_contention(|| write(&held, &harvest)).await {
            held.fail(fault);
            return;
        }
        held.settle(&harvest);
        unvacuumed += harvest.bytes;
        if unvacuumed >= VACUUM_BYTES {
            unvacuumed = 0;
            held.vacuum_bell.notify_one();
        }
    }
}

async fn next_harvest(held: &Held) -> Option<Harvest> {
    loop {
        let due = {
            let (mut overlay, now, is_closing) = (held.overlay.lock(), Instant::now(), held.is_closing.load(Relaxed));
            let is_urgent = is_closing || overlay.bytes() >= OVERLAY_BYTES / 2;
            match overlay.oldest().map(|oldest| oldest + 2 * RIPE) {
                Some(_) if is_urgent => return Some(overlay.harvest(now, HARVEST_BYTES)),
                Some(due) if due <= now => return Some(overlay.harvest(now - RIPE, HARVEST_BYTES)),
                None if is_closing => return None,
                due => due,
            }
        };
        match due {
            Some(due) => _ = tokio::time::timeout_at(due, held.checkpoint_bell.notified()).await,
            None => held.checkpoint_bell.notified().await,
        }
    }
}

/// PostgreSQL's autovacuum comes once a minute, in which the journal can turn over a gigabyte.
pub async fn keep_vacuuming(held: Arc<Held>) {
    loop {
        held.vacuum_bell.notified().await;
        if let Err(error) = held.background.run_bare(format!("VACUUM (SKIP_LOCKED) {}", held.tables.journal)).await {
            tracing::warn!(stream = %held.tables.name, %error, "cannot vacuum the journal");
        }
    }
}

async fn write(held: &Held, harvest: &Harvest) -> Outcome<()> {
    let (tables, mut changes) = (&held.tables, Changes::default());
    let (mut births, mut changed) = (Vec::new(), Vec::new());
    for (seq, entry) in &harvest.entries {
        match &entry.birth {
            Some(birth) => births.push(changes.new_row(tables, *seq, birth, entry)),
            None => changed.push(Value::from(int(*seq))),
        }
    }
    let mut statements = tables.dialect.insert(&tables.transactions, COLUMNS, births);
    let transaction = epochs::begin(&held.background, tables, Task::Checkpoint, held.epoch).await?;
    let position = Position { checkpointed: harvest.after, last: harvest.taken_in };
    let mut transaction = journal::having_reached(position, transaction, tables).await?;

    // The stored marks tell what must change, however often this version has been written before. A transaction whose
    // row has been purged stays gone.
    let (table, scope) = (tables.transactions_by("PRIMARY"), &tables.scope);
    let lock = |any: &str| format!("SELECT seq, status FROM {table} WHERE {scope} AND {any} FOR UPDATE").into();
    let mut updates = Vec::new();
    for row in transaction.run(&tables.dialect.any_of("seq", changed, lock)).await?.iter().flat_map(|it| &it.rows) {
        let seq = row.int(0)? as u64;
        let Ok(at) = harvest.entries.binary_search_by_key(&seq, |(seq, _)| *seq) else { continue };
        let had = changes.drop_status(&mut transaction, tables, seq, row.bytes(1)?).await?;
        updates.push(changes.changed_row(seq, &harvest.entries[at].1, &had));
    }
    statements.extend(tables.dialect.update(&tables.transactions, scope, UPDATED_COLUMNS, updates));
    statements.extend(changes.statements(tables));
    statements.extend(parts::delete(tables, Kind::Row, harvest.rows.iter().map(|(key, _)| *key)));
    let rows = harvest.rows.iter().filter_map(|(key, value)| Some((*key, value.clone()?)));
    statements.extend(parts::insert(tables, Kind::Row, rows));
    statements.push(journal::delete(tables, harvest.after, harvest.last));
    statements.push(epochs::set_checkpointed(tables, harvest.last));
    transaction.commit_after(&statements).await.map(drop).map_err(Fault::from)
}
