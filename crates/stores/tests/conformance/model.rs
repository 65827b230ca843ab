//! A stream kept in plain maps, which makes the batches that a store must agree with.

use bytes::Bytes;
use std::collections::{BTreeMap, BTreeSet};
use tmc_engine::store::{Batch, Birth, Change, Direction, Expiry, Loaded, Mark, MarkChange, Scan, Search};
use tmc_lifecycle::Time;

#[derive(Default)]
pub struct Model {
    pub transactions: BTreeMap<u64, Kept>,
    pub rows: BTreeMap<u64, Bytes>,
    batch: Batch,
}

#[derive(Clone, Default)]
pub struct Kept {
    pub id: String,
    pub business_key: Option<String>,
    pub record: Vec<u8>,
    pub status: Vec<u8>,
    pub expires_from: Option<Time>,
    /// Their `seq` is filled in.
    pub marks: BTreeSet<Mark>,
}

impl Kept {
    pub fn new(id: &str) -> Kept {
        Kept { id: id.into(), record: format!("record of {id}").into(), status: b"status".into(), ..Kept::default() }
    }

    pub fn loaded(&self) -> Loaded {
        Loaded::Found { record: self.record.clone().into(), status: self.status.clone().into() }
    }
}

fn directed<T>(mut items: Vec<T>, direction: Direction, limit: usize) -> Vec<T> {
    if direction == Direction::Descending {
        items.reverse();
    }
    items.truncate(limit);
    items
}

impl Model {
    pub fn put(&mut self, seq: u64, mut kept: Kept) -> &mut Model {
        kept.marks = kept.marks.iter().map(|mark| Mark { seq, ..*mark }).collect();
        let (before, none) = (self.transactions.insert(seq, kept.clone()), BTreeSet::new());
        let had = before.as_ref().map_or(&none, |before| &before.marks);
        let change = |mark: &Mark| match (had.contains(mark), kept.marks.contains(mark)) {
            (true, true) => (*mark, MarkChange::Kept),
            (true, false) => (*mark, MarkChange::Removed),
            (false, _) => (*mark, MarkChange::Added),
        };
        self.batch.push(Change {
            seq,
            birth: before.is_none().then(|| Birth {
                id: &kept.id,
                business_key: kept.business_key.as_deref(),
                record: &kept.record,
            }),
            status: &kept.status,
            expiry: kept.expires_from.map(|from| Expiry { from, record_bytes: kept.record.len() as u32 }),
            legend: Default::default(),
            marks: &had.union(&kept.marks).map(change).collect::<Vec<_>>(),
        });
        self
    }

    pub fn set_row(&mut self, key: u64, value: Option<Bytes>) -> &mut Model {
        self.rows.remove(&key);
        self.rows.extend(value.clone().map(|value| (key, value)));
        self.batch.rows.push((key, value));
        self
    }

    pub fn take_batch(&mut self) -> Batch {
        std::mem::take(&mut self.batch)
    }

    pub fn scan(&self, scan: &Scan) -> Vec<Mark> {
        let all = self.transactions.values().flat_map(|kept| &kept.marks).copied();
        let within: BTreeSet<Mark> = all.filter(|mark| scan.range.contains(mark)).collect();
        directed(within.into_iter().collect(), scan.direction, scan.limit)
    }

    pub fn search(&self, search: &Search) -> Vec<u64> {
        let has_key =
            |kept: &Kept| search.business_key.is_none() || search.business_key == kept.business_key.as_deref();
        let matching = self.transactions.iter().filter(|(seq, kept)| search.seqs.contains(seq) && has_key(kept));
        directed(matching.map(|(seq, _)| *seq).collect(), search.direction, search.limit)
    }
}
