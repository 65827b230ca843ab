//! Which lists a transaction is in. The marks follow from its status alone, so they cannot drift from it.

use crate::store::Mark;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use tmc_lifecycle::{Delivery, DeliveryState, LaneId, State, Transaction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum List {
    /// By time of prepare. There is none for `delivered`, which nearly everything is.
    State(State),
    /// Open conflicts, by time of prepare.
    Conflicts,
    /// By the hash of each of a transaction's aliases.
    Aliases,
    /// Undecided transactions, by when their check is due.
    Checks,
    /// Finished transactions that a group is still rereading, by when they finished.
    Rereads,
    /// A lane's deliveries, by when they are due.
    Due(LaneId),
    /// A lane's dead deliveries, by time of prepare.
    Dead(LaneId),
    /// A queue topic's messages, by offset.
    Queue(LaneId),
    /// What holds back one order key. See [`Line`].
    Key(KeyHash),
}

/// Two keys with one hash are only ordered more strictly than they need be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyHash(u64);

impl KeyHash {
    pub fn of(transaction: &Transaction) -> Option<KeyHash> {
        let key = transaction.record.content.order_key.as_ref()?;
        Some(KeyHash(xxhash_rust::xxh3::xxh3_64(key.as_bytes()) >> KIND_BITS))
    }
}

const KIND_BITS: u32 = 3;

impl List {
    pub fn id(self) -> u64 {
        let (kind, detail) = match self {
            List::State(state) => (0, state as u64),
            List::Conflicts => (1, 0),
            List::Aliases => (1, 1),
            List::Checks => (2, 0),
            List::Rereads => (3, 0),
            List::Due(lane) => (4, lane.0.into()),
            List::Dead(lane) => (5, lane.0.into()),
            List::Queue(lane) => (6, lane.0.into()),
            List::Key(KeyHash(hash)) => (7, hash),
        };
        detail << KIND_BITS | kind
    }

    /// The list of a mark that [`collect`] made.
    pub fn of(mark: &Mark) -> List {
        let detail = mark.list >> KIND_BITS;
        match mark.list & ((1 << KIND_BITS) - 1) {
            0 => List::State(State::ALL[detail as usize]),
            1 if detail == 0 => List::Conflicts,
            1 => List::Aliases,
            2 => List::Checks,
            3 => List::Rereads,
            4 => List::Due(LaneId(detail as u32)),
            5 => List::Dead(LaneId(detail as u32)),
            6 => List::Queue(LaneId(detail as u32)),
            _ => List::Key(KeyHash(detail)),
        }
    }

    pub fn whole(self) -> RangeInclusive<Mark> {
        Mark::range(self.id(), 0..=u64::MAX)
    }

    fn mark(self, position: u64, seq: u64, item: u16) -> Mark {
        Mark { list: self.id(), position, seq, item }
    }
}

/// One position of a key's list, in prepare order: the key's unfinished deliveries on a lane or, without a lane, its
/// undecided transactions. A message may leave when it is first in its lane's line and no undecided one is older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Line {
    pub key: KeyHash,
    pub lane: Option<LaneId>,
}

impl Line {
    pub fn at(key: KeyHash, position: u64) -> Line {
        Line { key, lane: position.checked_sub(1).map(|lane| LaneId(lane as u32)) }
    }

    fn position(self) -> u64 {
        self.lane.map_or(0, |lane| u64::from(lane.0) + 1)
    }

    pub fn range(self) -> RangeInclusive<Mark> {
        Mark::range(List::Key(self.key).id(), self.position()..=self.position())
    }

    fn mark(self, seq: u64, item: u16) -> Mark {
        List::Key(self.key).mark(self.position(), seq, item)
    }
}

pub fn check_mark(transaction: &Transaction) -> Option<Mark> {
    let Transaction { record, status } = transaction;
    status.decision.is_none().then(|| List::Checks.mark(status.check_at.0, record.seq, 0))
}

pub fn due_mark(seq: u64, delivery: &Delivery) -> Option<Mark> {
    delivery.state.is_due_again().then(|| List::Due(delivery.lane).mark(delivery.at.0, seq, delivery.message))
}

/// Appends a transaction's marks, sorted.
pub fn collect(transaction: &Transaction, marks: &mut Vec<Mark>) {
    let Transaction { record, status } = transaction;
    if status.deleted {
        return;
    }
    let (start, seq, prepared_at, key) = (marks.len(), record.seq, record.prepared_at.0, KeyHash::of(transaction));
    let state = status.state();
    if state != State::Delivered {
        marks.push(List::State(state).mark(prepared_at, seq, 0));
    }
    if status.has_open_conflict() {
        marks.push(List::Conflicts.mark(prepared_at, seq, 0));
    }
    if let Some(check) = check_mark(transaction) {
        marks.push(check);
        marks.extend(key.map(|key| Line { key, lane: None }.mark(seq, 0)));
    }
    if let (Some(finished_at), None) = (status.finished_at, status.expires_from()) {
        marks.push(List::Rereads.mark(finished_at.0, seq, 0));
    }
    for delivery in &status.deliveries {
        let (lane, item) = (delivery.lane, delivery.message);
        marks.extend(due_mark(seq, delivery));
        marks.extend(delivery.offset.map(|offset| List::Queue(offset.queue).mark(offset.number, seq, item)));
        if delivery.state == DeliveryState::Dead {
            marks.push(List::Dead(lane).mark(prepared_at, seq, item));
        }
        marks.extend(key.filter(|_| delivery.holds_key()).map(|key| Line { key, lane: Some(lane) }.mark(seq, item)));
    }
    crate::aliases::collect(record, marks);
    marks[start..].sort_unstable();
}
