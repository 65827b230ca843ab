//! What is only in the journal: the latest version of each transaction and row that its batches touch.

use super::fault::Outcome;
use super::format::{Item, Marks, take_item};
use super::journal::Position;
use bytes::Bytes;
use hashbrown::HashMap;
use std::collections::VecDeque;
use std::sync::Arc;
use tmc_engine::store::{Legend, Mark, MarkChange};
use tmc_lifecycle::{State, Time};
use tokio::time::Instant;

/// What a change is taken to add to memory, besides its own bytes.
const CHANGE_BYTES: usize = 64;

#[derive(Default)]
pub struct Overlay {
    pub entries: HashMap<u64, Entry>,
    /// Of the entries that have a birth.
    pub ids: HashMap<Bytes, u64>,
    /// Each with the part that last changed it.
    rows: HashMap<u64, (Option<Bytes>, i64)>,
    batches: VecDeque<Written>,
    checkpointed: i64,
    bytes: usize,
}

#[derive(Clone)]
pub struct Entry {
    /// Until the transaction has a row.
    pub birth: Option<Arc<Birth>>,
    pub status: Bytes,
    pub state: State,
    pub expires_from: Option<Time>,
    pub marks: Marks,
    /// Every mark that it has lost and the table may still have, and perhaps some that it has kept.
    pub lost: Vec<Mark>,
    may_be_stored: bool,
    changed_in: i64,
}

pub struct Birth {
    pub id: Bytes,
    pub business_key: Option<Bytes>,
    pub record: Bytes,
    pub legend: Legend,
}

struct Written {
    last_part: i64,
    at: Instant,
    bytes: usize,
    seqs: Vec<u64>,
    /// A purge that was asked for after this batch.
    purge_until: Option<Time>,
}

/// What one checkpoint writes. It covers the parts after `after`, up to `last`.
pub struct Harvest {
    pub after: i64,
    pub last: i64,
    /// By sequence number. A version may come from a later part, which a replay then applies once more.
    pub entries: Vec<(u64, Entry)>,
    pub rows: Vec<(u64, Option<Bytes>)>,
    pub bytes: usize,
    /// The last part that there was.
    pub taken_in: i64,
}

impl Overlay {
    pub fn after(checkpointed: i64) -> Overlay {
        Overlay { checkpointed, ..Overlay::default() }
    }

    pub fn last_part(&self) -> i64 {
        self.batches.back().map_or(self.checkpointed, |batch| batch.last_part)
    }

    pub fn position(&self) -> Position {
        Position { checkpointed: self.checkpointed, last: self.last_part() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.batches.front().map(|batch| batch.at)
    }

    pub fn rows(&self) -> Vec<(u64, Option<Bytes>)> {
        self.rows.iter().map(|(key, (value, _))| (*key, value.clone())).collect()
    }

    /// Takes in a batch that is durable.
    pub fn apply(&mut self, batch: &Bytes, last_part: i64) -> Outcome<()> {
        let (mut rest, mut seqs) = (&batch[..], Vec::new());
        while !rest.is_empty() {
            match take_item(&mut rest)? {
                Item::Row { key, value } => _ = self.rows.insert(key, (value.map(|it| batch.slice_ref(it)), last_part)),
                Item::Change { seq, birth, status, expires_from, legend, marks } => {
                    let entry = self.entries.entry(seq).or_insert_with(|| Entry::blank(birth.is_none()));
                    if let Some(birth) = birth {
                        let [id, record] = [birth.id.as_bytes(), birth.record].map(|it| batch.slice_ref(it));
                        let business_key = birth.business_key.map(|key| batch.slice_ref(key.as_bytes()));
                        if self.ids.insert(id.clone(), seq).is_some() {
                            // The old key would keep an old batch in memory.
                            self.ids.remove(&id);
                            self.ids.insert(id.clone(), seq);
                        }
                        entry.birth = Some(Arc::new(Birth { id, business_key, record, legend }));
                    }
                    (entry.status, entry.state) = (batch.slice_ref(status), legend.state);
                    (entry.expires_from, entry.changed_in) = (expires_from, last_part);
                    entry.marks.clear();
                    for (mark, change) in marks {
                        match change {
                            MarkChange::Removed if entry.may_be_stored => entry.lost.push(mark.at(seq)),
                            MarkChange::Removed => {}
                            MarkChange::Added | MarkChange::Kept => entry.marks.push(mark.at(seq)),
                        }
                    }
                    seqs.push(seq);
                }
            }
        }
        let bytes = batch.len() + CHANGE_BYTES * (1 + seqs.len());
        self.bytes += bytes;
        self.batches.push_back(Written { last_part, at: Instant::now(), bytes, seqs, purge_until: None });
        Ok(())
    }

    /// Holds a purge back until all that is written now has been covered. Returns false if that is so already.
    pub fn defer_purge(&mut self, until: Time) -> bool {
        self.batches.back_mut().map(|batch| batch.purge_until = Some(until)).is_some()
    }

    /// Takes the oldest batch, and those after it that were written by `cutoff`, until there are `enough` bytes.
    pub fn harvest(&mut self, cutoff: Instant, enough: usize) -> Harvest {
        let (mut seqs, mut bytes, mut last) = (Vec::new(), 0, self.checkpointed);
        for batch in &self.batches {
            if bytes > 0 && (batch.at > cutoff || bytes >= enough) {
                break;
            }
            seqs.extend_from_slice(&batch.seqs);
            (bytes, last) = (bytes + batch.bytes, batch.last_part);
        }
        seqs.sort_unstable();
        seqs.dedup();
        let take = |seq| {
            let entry = self.entries.get_mut(&seq)?;
            entry.may_be_stored = true;
            Some((seq, entry.clone()))
        };
        let entries = seqs.into_iter().filter_map(take).collect();
        Harvest { after: self.checkpointed, last, entries, rows: self.rows(), bytes, taken_in: self.last_part() }
    }

    /// Forgets what a checkpoint has committed. Returns a purge that no longer has to wait.
    pub fn settle(&mut self, harvest: &Harvest) -> Option<Time> {
        for (seq, stored) in &harvest.entries {
            if let Some(birth) = stored.birth.as_ref().filter(|birth| self.ids.get(&birth.id) == Some(seq)) {
                self.ids.remove(&birth.id);
            }
            match self.entries.get_mut(seq) {
                Some(entry) if entry.changed_in > harvest.taken_in => {
                    entry.birth = None;
                    entry.lost = stored.marks.to_vec();
                }
                _ => _ = self.entries.remove(seq),
            }
        }
        self.rows.retain(|_, (_, changed_in)| *changed_in > harvest.taken_in);
        (self.checkpointed, self.bytes) = (harvest.last, self.bytes - harvest.bytes);
        let covered = self.batches.partition_point(|batch| batch.last_part <= harvest.last);
        let purge_until = self.batches.drain(..covered).filter_map(|batch| batch.purge_until).next_back();
        if self.batches.is_empty() {
            *self = Overlay::after(self.checkpointed);
        }
        purge_until
    }
}

impl Entry {
    fn blank(may_be_stored: bool) -> Entry {
        let (birth, status, expires_from, marks, lost, changed_in) = Default::default();
        Entry { birth, status, state: State::Prepared, expires_from, marks, lost, may_be_stored, changed_in }
    }
}
