//! What the engine asks of a data source. A store holds no rules: it keeps three things for each stream.
//!
//! - **Transactions**, found by sequence number, id or business key. Each is a record that is written once and a
//!   status that is replaced. Both are opaque.
//! - **Marks**: ordered lists that point at transactions. All due work, the built-in queue and the lists by state
//!   are marks, so a backlog of any size is read back a page at a time.
//! - **Rows**: a few small values, all loaded when the stream is acquired.

use crate::Roster;
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use tmc_lifecycle::{State, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StreamName {
    pub app: String,
    pub stream: String,
}

impl fmt::Display for StreamName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.app, self.stream)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The epoch has moved on, and nothing was written.
    #[error("the stream has a newer owner")]
    Fenced,
    /// After this, a write may or may not have landed. Acquiring the stream again settles which.
    #[error("{0}")]
    Failed(String),
    /// Nothing was written, and trying again cannot help until a person acts: a wrong password, an unsafe setting,
    /// missing tables or a newer format.
    #[error("{0}")]
    Unusable(String),
}

#[async_trait]
pub trait Store: Send + Sync {
    /// Takes a stream, creating it if need be, and raises its epoch. Once this returns, no write of an earlier
    /// tenure can land any more.
    async fn acquire(&self, name: &StreamName) -> Result<Acquired, StoreError>;

    /// Every stream that the store holds.
    async fn streams(&self) -> Result<Vec<StreamName>, StoreError>;

    /// A stream's rows in the order of their keys, without taking it. A stream that is not stored has none.
    async fn rows(&self, name: &StreamName) -> Result<Vec<(u64, Bytes)>, StoreError>;

    /// Makes the store ready if it is not. An error means that it cannot take writes.
    async fn check(&self) -> Result<(), StoreError>;

    /// Where the nodes that share the store meet. `None` for a store that only one process can open.
    fn roster(&self) -> Option<&dyn Roster> {
        None
    }
}

pub struct Acquired {
    pub tenure: Arc<dyn Tenure>,
    /// In the order of their keys.
    pub rows: Vec<(u64, Bytes)>,
}

/// One stream, held under one epoch. Reads see every write that has returned, and nothing that is not durable.
#[async_trait]
pub trait Tenure: Send + Sync {
    /// Checks the epoch, and makes the whole batch durable or none of it. An empty batch only checks the epoch,
    /// and may come while another is being written.
    async fn write(&self, batch: Batch) -> Result<(), StoreError>;

    /// Answers the keys in order, stopping early once `max_bytes` are loaded, but never before the first.
    /// Of transactions with the same id, the latest is found. Purged ones may still be found for a while.
    async fn load(&self, keys: &[Key<'_>], max_bytes: usize) -> Result<Vec<Loaded>, StoreError>;

    /// Answers each scan. The marks of a purged transaction may outlast it for a while.
    async fn scan(&self, scans: &[Scan]) -> Result<Vec<Vec<Mark>>, StoreError>;

    /// The sequence numbers of transactions. The result may hold a few that do not match; it never misses one.
    async fn search(&self, search: Search<'_>) -> Result<Vec<u64>, StoreError>;

    /// Allows the store to forget transactions whose [`Expiry::from`] is at or before `until`.
    async fn purge(&self, until: Time) -> Result<(), StoreError>;

    /// Ends the tenure and its background work. No later write of it lands.
    async fn release(&self);

    /// False when space is so short that it should be kept for finishing the transactions there are.
    fn has_room(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key<'a> {
    Id(&'a str),
    Seq(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Loaded {
    Absent,
    Found {
        record: Bytes,
        status: Bytes,
    },
    /// Says where.
    Damaged(String),
}

/// An entry of the list `list`, which sorts by the other fields in turn. `seq` is below 2^48.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    pub list: u64,
    pub position: u64,
    pub seq: u64,
    pub item: u16,
}

impl Mark {
    pub const MAX_SEQ: u64 = (1 << 48) - 1;

    /// The range of a list's marks at these positions.
    pub fn range(list: u64, positions: RangeInclusive<u64>) -> RangeInclusive<Mark> {
        Mark { list, position: *positions.start(), seq: 0, item: 0 }..=Mark {
            list,
            position: *positions.end(),
            seq: Mark::MAX_SEQ,
            item: u16::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Direction {
    Ascending,
    #[default]
    Descending,
}

/// Asks for the first `limit` marks of a range, which lies within one list and may be empty.
#[derive(Clone, Debug)]
pub struct Scan {
    pub range: RangeInclusive<Mark>,
    pub direction: Direction,
    pub limit: usize,
}

#[derive(Clone, Debug)]
pub struct Search<'a> {
    pub business_key: Option<&'a str>,
    pub seqs: Range<u64>,
    pub direction: Direction,
    pub limit: usize,
}

/// A mark is only added when absent and only removed when present.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MarkChange {
    Added,
    Kept,
    Removed,
}

/// One new version of a transaction.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub seq: u64,
    /// Given with the first version only.
    pub birth: Option<Birth<'a>>,
    pub status: &'a [u8],
    pub expiry: Option<Expiry>,
    pub legend: Legend,
    /// Every mark that the transaction has now, and those that it lost.
    pub marks: &'a [(Mark, MarkChange)],
}

/// What a store may show to people who read it without TMC. The engine never asks for it back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Legend {
    pub state: State,
    pub prepared_at: Time,
    pub messages: u16,
    /// Where the first message's topic and body lie in the record. Given with the first version only.
    pub topic: Span,
    pub body: Span,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start: u32,
    pub bytes: u32,
}

impl Default for Legend {
    fn default() -> Legend {
        let (prepared_at, messages, topic, body) = Default::default();
        Legend { state: State::Prepared, prepared_at, messages, topic, body }
    }
}

/// A finished transaction, which may be purged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expiry {
    pub from: Time,
    /// Roughly what purging it frees.
    pub record_bytes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Birth<'a> {
    pub id: &'a str,
    pub business_key: Option<&'a str>,
    #[serde(with = "serde_bytes")]
    pub record: &'a [u8],
}

/// Changes in the order they happened, packed into a few buffers. A transaction may occur more than once.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    changes: Vec<Packed>,
    text: String,
    bytes: Vec<u8>,
    marks: Vec<(Mark, MarkChange)>,
    /// `None` deletes the row.
    pub rows: Vec<(u64, Option<Bytes>)>,
}

#[derive(Clone, Debug)]
struct Packed {
    seq: u64,
    id: Option<Range<usize>>,
    business_key: Option<Range<usize>>,
    record: Range<usize>,
    status: Range<usize>,
    expiry: Option<Expiry>,
    legend: Legend,
    marks: Range<usize>,
}

fn pack<T: Copy>(buffer: &mut Vec<T>, items: &[T]) -> Range<usize> {
    buffer.extend_from_slice(items);
    buffer.len() - items.len()..buffer.len()
}

impl Batch {
    /// An empty batch with room for as much as this one holds.
    pub fn sized_alike(&self) -> Batch {
        Batch {
            changes: Vec::with_capacity(self.changes.len()),
            text: String::with_capacity(self.text.len()),
            bytes: Vec::with_capacity(self.bytes.len()),
            marks: Vec::with_capacity(self.marks.len()),
            rows: Vec::new(),
        }
    }

    pub fn push(&mut self, change: Change) {
        let mut pack_text = |text: &str| {
            self.text.push_str(text);
            self.text.len() - text.len()..self.text.len()
        };
        self.changes.push(Packed {
            seq: change.seq,
            id: change.birth.map(|birth| pack_text(birth.id)),
            business_key: change.birth.and_then(|birth| birth.business_key).map(pack_text),
            record: pack(&mut self.bytes, change.birth.map_or(&[], |birth| birth.record)),
            status: pack(&mut self.bytes, change.status),
            expiry: change.expiry,
            legend: change.legend,
            marks: pack(&mut self.marks, change.marks),
        });
    }

    pub fn changes(&self) -> impl ExactSizeIterator<Item = Change<'_>> {
        self.changes.iter().map(|packed| Change {
            seq: packed.seq,
            birth: packed.id.clone().map(|id| Birth {
                id: &self.text[id],
                business_key: packed.business_key.clone().map(|key| &self.text[key]),
                record: &self.bytes[packed.record.clone()],
            }),
            status: &self.bytes[packed.status.clone()],
            expiry: packed.expiry,
            legend: packed.legend,
            marks: &self.marks[packed.marks.clone()],
        })
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.rows.is_empty()
    }

    /// Roughly the bytes that it takes to store.
    pub fn size(&self) -> usize {
        self.text.len() + self.bytes.len() + 16 * (self.marks.len() + self.changes.len())
    }
}
