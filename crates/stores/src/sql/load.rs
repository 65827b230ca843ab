//! Loads transactions. The overlay is read before the tables, so that a checkpoint in between can hide nothing.

use super::fault::Outcome;
use super::format::{hash, unpack_status};
use super::parts::{self, Kind};
use super::tables::int;
use super::tenure::Held;
use bytes::Bytes;
use hashbrown::HashMap;
use tmc_engine::store::{Key, Loaded};
use tmc_sql::{Statement, Value};

/// A checkpoint or a purge can come between the reads of a row and of its parts.
const ATTEMPTS: usize = 3;
/// Rows up to this size are fetched at once, whatever the budget.
const SMALL_BYTES: usize = 1024;

struct Stored {
    record_bytes: usize,
    status_bytes: usize,
    /// The columns `record` and `status`, unless they were too large to ask for.
    columns: Option<(Bytes, Bytes)>,
}

pub async fn load(held: &Held, keys: &[Key<'_>], max_bytes: usize) -> Outcome<Vec<Loaded>> {
    let seqs = find(held, keys).await?;
    let newer: HashMap<u64, (Option<Bytes>, Bytes)> = {
        let overlay = held.overlay.lock();
        let entries = seqs.iter().flatten().filter_map(|seq| overlay.entries.get_key_value(seq));
        entries.map(|(seq, it)| (*seq, (it.birth.as_ref().map(|it| it.record.clone()), it.status.clone()))).collect()
    };
    let needs_row = |seq: &u64| !matches!(newer.get(seq), Some((Some(_), _)));
    let wanted = Vec::from_iter(seqs.iter().flatten().copied().filter(needs_row));
    let mut stored = fetch(held, &wanted, (max_bytes / wanted.len().max(1)).max(SMALL_BYTES)).await?;

    let size = |seq: &u64| match (newer.get(seq), stored.get(seq)) {
        (Some((Some(record), status)), _) => record.len() + status.len(),
        (_, row) => row.map_or(0, |row| row.record_bytes + row.status_bytes),
    };
    let mut total = 0;
    let affordable = seqs.iter().take_while(|seq| {
        let has_room = total == 0 || total < max_bytes;
        total += seq.as_ref().map_or(0, size);
        has_room
    });
    let seqs = &seqs[..affordable.count()];
    let is_left_out = |seq: &u64| stored.get(seq).is_some_and(|row| row.columns.is_none());
    let large = Vec::from_iter(seqs.iter().flatten().copied().filter(is_left_out));
    stored.retain(|_, row| row.columns.is_some());
    stored.extend(fetch(held, &large, usize::MAX).await?);

    let mut loaded = Vec::with_capacity(seqs.len());
    for seq in seqs {
        loaded.push(match seq.map(|seq| (seq, newer.get(&seq).cloned().unzip())) {
            None => Loaded::Absent,
            Some((_, (Some(Some(record)), Some(status)))) => Loaded::Found { record, status },
            Some((seq, (_, status))) => complete(held, seq, stored.get(&seq), status).await?,
        });
    }
    Ok(loaded)
}

/// The sequence numbers. For a new id, this is all that a load asks of the database.
async fn find(held: &Held, keys: &[Key<'_>]) -> Outcome<Vec<Option<u64>>> {
    let mut seqs = {
        let overlay = held.overlay.lock();
        Vec::from_iter(keys.iter().map(|key| match key {
            Key::Seq(seq) => Some(*seq),
            Key::Id(id) => overlay.ids.get(id.as_bytes()).copied(),
        }))
    };
    let unknown = keys.iter().zip(&seqs).filter_map(|pair| match pair {
        (Key::Id(id), None) => Some(Value::from(hash(id.as_bytes()))),
        _ => None,
    });
    let (table, scope) = (held.tables.transactions_by("by_id"), &held.tables.scope);
    let select = |any: &str| format!("SELECT id, seq FROM {table} WHERE {scope} AND {any}").into();
    let statements = held.tables.dialect.any_of("id_hash", unknown, select);
    let mut latest = HashMap::<Bytes, u64>::new();
    for row in held.foreground.run(&statements).await?.iter().flat_map(|reply| &reply.rows) {
        let seq = latest.entry(row.bytes(0)?).or_default();
        *seq = (row.int(1)? as u64).max(*seq);
    }
    for (key, seq) in keys.iter().zip(&mut seqs) {
        if let (Key::Id(id), None) = (key, &seq) {
            *seq = latest.get(id.as_bytes()).copied();
        }
    }
    Ok(seqs)
}

/// Of rows that are larger than `most`, this fetches only the sizes.
async fn fetch(held: &Held, seqs: &[u64], most: usize) -> Outcome<HashMap<u64, Stored>> {
    let (table, scope, most) = (held.tables.transactions_by("PRIMARY"), &held.tables.scope, int(most as u64));
    let status_bytes = "COALESCE(LENGTH(status), 0)";
    let [record, status] =
        ["record", "status"].map(|column| format!("CASE WHEN record_bytes + {status_bytes} <= ? THEN {column} END"));
    let select = |any: &str| {
        let columns = format!("seq, record_bytes, {status_bytes}, {record}, {status}");
        Statement::new(format!("SELECT {columns} FROM {table} WHERE {scope} AND {any}")).bind(most).bind(most)
    };
    let statements = held.tables.dialect.any_of("seq", seqs.iter().map(|seq| int(*seq).into()), select);
    let mut stored = HashMap::with_capacity(seqs.len());
    for row in held.foreground.run(&statements).await?.iter().flat_map(|reply| &reply.rows) {
        let (record_bytes, status_bytes) = (row.int(1)?, row.int(2)?);
        let columns = (record_bytes + status_bytes <= most).then_some((row.bytes(3)?, row.bytes(4)?));
        let (record_bytes, status_bytes) = (record_bytes as usize, status_bytes as usize);
        stored.insert(row.int(0)? as u64, Stored { record_bytes, status_bytes, columns });
    }
    Ok(stored)
}

async fn complete(held: &Held, seq: u64, row: Option<&Stored>, newer_status: Option<Bytes>) -> Outcome<Loaded> {
    let read = async |kind| parts::join(&held.foreground.query(parts::select(&held.tables, kind, seq)).await?);
    let (mut row, mut fetched_again) = (row, None);
    for _ in 0..ATTEMPTS {
        let Some(Stored { record_bytes, columns: Some(columns), .. }) = row else { return Ok(Loaded::Absent) };
        let (mut record, packed) = columns.clone();
        if record.len() < *record_bytes {
            record = [record, read(Kind::Record).await?].concat().into();
        }
        let status = match &newer_status {
            Some(status) => Some(status.clone()),
            None if packed.is_empty() => unpack_status(seq, &read(Kind::Status).await?).map(|(_, status)| status),
            None => unpack_status(seq, &packed).map(|(_, status)| status),
        };
        if let Some(status) = status.filter(|_| record.len() == *record_bytes) {
            return Ok(Loaded::Found { record, status });
        }
        row = fetched_again.insert(fetch(held, &[seq], usize::MAX).await?).get(&seq);
    }
    Ok(Loaded::Damaged(format!("the row of {} with seq {seq} is damaged", held.tables.transactions)))
}
