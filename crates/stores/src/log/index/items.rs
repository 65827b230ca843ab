//! The three kinds of entry in an index.

use crate::log::entry::Spot;
use bytemuck::{Pod, Zeroable};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::ops::RangeInclusive;
use tmc_engine::store::Mark;
use tmc_lifecycle::Time;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub trait Item: Pod {
    type Key: Copy + Ord + Serialize + DeserializeOwned;
    const ALL: RangeInclusive<Self::Key>;

    fn key(&self) -> Self::Key;

    /// What two items with one key come to. `None` when they cancel out.
    fn combine(older: Self, newer: Self) -> Option<Self>;
}

/// Where a transaction's record and latest status are.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    pub seq: u64,
    pub stream: u32,
    /// `expires_from` in seconds, rounded up, or `u32::MAX` while there is none.
    expires_from: u32,
    /// Nowhere if an older index has it.
    pub record: Spot,
    pub status: Spot,
}

/// Stream and sequence number.
pub type PlaceKey = (u32, u64);

impl Place {
    pub fn new((stream, seq): PlaceKey) -> Place {
        Place { seq, stream, expires_from: u32::MAX, record: Spot::default(), status: Spot::default() }
    }

    pub fn set_status(&mut self, spot: Spot, expires_from: Option<Time>) {
        self.status = spot;
        self.expires_from = expires_from.and_then(|time| time.0.div_ceil(1000).try_into().ok()).unwrap_or(u32::MAX);
    }

    pub fn has_record(&self) -> bool {
        self.record.segment != 0
    }

    pub fn is_finished(&self) -> bool {
        self.expires_from != u32::MAX
    }

    pub fn is_purged_by(&self, until: Time) -> bool {
        self.is_finished() && u64::from(self.expires_from) * 1000 <= until.0
    }
}

impl Item for Place {
    type Key = PlaceKey;
    const ALL: RangeInclusive<PlaceKey> = (0, 0)..=(u32::MAX, u64::MAX);

    fn key(&self) -> PlaceKey {
        (self.stream, self.seq)
    }

    fn combine(older: Place, newer: Place) -> Option<Place> {
        Some(if newer.has_record() { newer } else { Place { record: older.record, ..newer } })
    }
}

/// Leads from an id or business key to a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Name {
    pub hash: u64,
    pub seq: u64,
}

impl Name {
    pub fn hash(store_id: u64, stream: u32, text: &str) -> u64 {
        xxh3_64_with_seed(text.as_bytes(), store_id.wrapping_add(stream.into()))
    }
}

impl Item for Name {
    type Key = (u64, u64);
    const ALL: RangeInclusive<(u64, u64)> = (0, 0)..=(u64::MAX, u64::MAX);

    fn key(&self) -> (u64, u64) {
        (self.hash, self.seq)
    }

    fn combine(_: Name, newer: Name) -> Option<Name> {
        Some(newer)
    }
}

/// What an index says of a mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Present, and absent from all older indexes, so that removing it leaves no trace.
    New,
    /// Present, and perhaps in an older index too.
    Again,
    Removed,
}

impl Presence {
    pub fn then(self, newer: Presence) -> Option<Presence> {
        match (self, newer) {
            (Presence::New, Presence::Removed) => None,
            (_, Presence::Removed) => Some(Presence::Removed),
            (Presence::New, _) => Some(Presence::New),
            _ => Some(Presence::Again),
        }
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct MarkItem {
    pub stream: u32,
    /// The segment that said so, above two bits of [`Presence`].
    said: u32,
    pub list: u64,
    position: u64,
    seq_and_item: u64,
}

/// A mark's place within its list.
pub fn within_list(mark: &Mark) -> (u64, u64) {
    (mark.position, mark.seq << 16 | u64::from(mark.item))
}

pub fn list_hash(store_id: u64, stream: u32, list: u64) -> u64 {
    xxh3_64_with_seed(&list.to_le_bytes(), !store_id.wrapping_add(stream.into()))
}

impl MarkItem {
    pub fn new(
        stream: u32,
        list: u64,
        (position, seq_and_item): (u64, u64),
        presence: Presence,
        segment: u32,
    ) -> MarkItem {
        MarkItem { stream, said: segment << 2 | presence as u32, list, position, seq_and_item }
    }

    pub fn keys(stream: u32, range: &RangeInclusive<Mark>) -> RangeInclusive<<MarkItem as Item>::Key> {
        let key = |mark: &Mark| (stream, mark.list, within_list(mark));
        key(range.start())..=key(range.end())
    }

    pub fn mark(&self) -> Mark {
        Mark { list: self.list, position: self.position, seq: self.seq_and_item >> 16, item: self.seq_and_item as u16 }
    }

    fn presence(&self) -> Presence {
        match self.said & 3 {
            0 => Presence::New,
            1 => Presence::Again,
            _ => Presence::Removed,
        }
    }

    /// A mark goes with the segment that wrote it. Those of live transactions are carried forward first.
    pub fn is_present(&self, first_segment: u32) -> bool {
        self.presence() != Presence::Removed && self.said >> 2 >= first_segment
    }
}

impl Item for MarkItem {
    type Key = (u32, u64, (u64, u64));
    const ALL: RangeInclusive<Self::Key> = (0, 0, (0, 0))..=(u32::MAX, u64::MAX, (u64::MAX, u64::MAX));

    fn key(&self) -> Self::Key {
        (self.stream, self.list, (self.position, self.seq_and_item))
    }

    fn combine(older: MarkItem, newer: MarkItem) -> Option<MarkItem> {
        older
            .presence()
            .then(newer.presence())
            .map(|presence| MarkItem { said: newer.said & !3 | presence as u32, ..newer })
    }
}
