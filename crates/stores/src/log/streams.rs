//! The streams in the log, and their rows.

use super::entry::{Entry, Row};
use bytes::Bytes;
use parking_lot::Mutex;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use tmc_engine::StreamName;
use tmc_lifecycle::Time;

#[derive(Default)]
pub struct Streams {
    pub by_number: BTreeMap<u32, StreamFacts>,
    numbers: BTreeMap<StreamName, u32>,
}

pub struct StreamFacts {
    pub name: StreamName,
    pub rows: BTreeMap<u64, Bytes>,
    /// Whether the log names it yet. That waits for its first write, so that starting a stream needs no sync.
    pub declared: bool,
    pub ownership: Arc<Ownership>,
}

/// What a stream's tenure reads and sets without waiting for the writer.
#[derive(Default)]
pub struct Ownership {
    pub epoch: AtomicU64,
    /// `None` until the stream runs and says so, so that nothing expires from one that left the configuration.
    pub purge_until: Mutex<Option<Time>>,
}

impl Streams {
    pub fn find_or_add(&mut self, name: &StreamName) -> (u32, &mut StreamFacts) {
        let next = self.by_number.last_key_value().map_or(0, |(last, _)| last + 1);
        let number = self.numbers.get(name).copied().unwrap_or(next);
        (number, self.add(number, name))
    }

    fn add(&mut self, number: u32, name: &StreamName) -> &mut StreamFacts {
        self.numbers.insert(name.clone(), number);
        let fresh =
            || StreamFacts { name: name.clone(), rows: BTreeMap::new(), declared: false, ownership: Arc::default() };
        self.by_number.entry(number).or_insert_with(fresh)
    }

    pub fn apply(&mut self, entry: &Entry) {
        match entry {
            Entry::Stream { stream, name } => {
                let facts = self.add(*stream, name);
                facts.declared = true;
                facts.rows.clear();
            }
            Entry::Row { stream, row } => {
                if let Some(facts) = self.by_number.get_mut(stream) {
                    set_row(&mut facts.rows, row);
                }
            }
            _ => {}
        }
    }

    /// The entries that bring an empty [`Streams`] to this one's state.
    pub fn restate(&self, mut emit: impl FnMut(&Entry)) {
        for (&stream, facts) in self.by_number.iter().filter(|(_, facts)| facts.declared) {
            declare(stream, &facts.name, &mut emit);
            facts
                .rows
                .iter()
                .for_each(|(&key, value)| emit(&Entry::Row { stream, row: Row { key, value: Some(value) } }));
        }
    }

    pub fn purge_times(&self) -> BTreeMap<u32, Time> {
        self.by_number
            .iter()
            .filter_map(|(&number, facts)| Some((number, (*facts.ownership.purge_until.lock())?)))
            .collect()
    }
}

pub fn set_row(rows: &mut BTreeMap<u64, Bytes>, row: &Row) {
    match row.value {
        Some(value) => rows.insert(row.key, Bytes::copy_from_slice(value)),
        None => rows.remove(&row.key),
    };
}

/// Twice, since losing this one entry would leave all the stream's transactions without an owner.
pub fn declare(stream: u32, name: &StreamName, emit: &mut impl FnMut(&Entry)) {
    (0..2).for_each(|_| emit(&Entry::Stream { stream, name: Cow::Borrowed(name) }));
}
