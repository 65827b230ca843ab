//! One segment's index in memory. Marks that are added and removed within the segment leave nothing behind.

use super::ascending::AscendingMap;
use super::items::{MarkItem, Name, Place, PlaceKey, Presence, within_list};
use super::usage::Usage;
use crate::log::entry::{Entry, Spot, Version};
use foldhash::HashMap;
use hashbrown::HashTable;
use itertools::Itertools;
use std::ops::RangeInclusive;
use tmc_engine::store::{Direction, Mark, MarkChange, Scan};

type MarkList = AscendingMap<(u64, u64), Presence>;

pub struct Memtable {
    store_id: u64,
    pub usage: Usage,
    /// By stream.
    places: HashMap<u32, AscendingMap<u64, Place>>,
    ids: HashTable<Name>,
    business_keys: Vec<Name>,
    lists: HashMap<(u32, u64), MarkList>,
    /// In `places` and `lists`.
    items: usize,
    /// The record that the next status belongs to, if the last entry was one.
    born: Option<Spot>,
}

impl Memtable {
    pub fn new(store_id: u64, segment: u32) -> Memtable {
        let (places, ids, business_keys, lists) = Default::default();
        Memtable { store_id, usage: Usage::new(segment), places, ids, business_keys, lists, items: 0, born: None }
    }

    pub fn successor(&self) -> Memtable {
        let next = Memtable::new(self.store_id, self.usage.segment + 1);
        Memtable {
            ids: HashTable::with_capacity(self.ids.len()),
            business_keys: Vec::with_capacity(self.business_keys.len()),
            ..next
        }
    }

    pub fn entries(&self) -> usize {
        self.items + self.ids.len() + self.business_keys.len() + 4 * self.lists.len()
    }

    pub fn apply(&mut self, spot: Spot, entry: &Entry) {
        self.usage.bytes = spot.end();
        match *entry {
            Entry::Record { stream, seq, birth } => {
                let name = |text| Name { hash: Name::hash(self.store_id, stream, text), seq };
                let id = name(birth.id);
                self.business_keys.extend(birth.business_key.map(name));
                self.ids.insert_unique(id.hash, id, |name| name.hash);
                self.born = Some(spot);
            }
            Entry::Status { stream, seq, ref version } => self.apply_status(spot, (stream, seq), version),
            Entry::Frame { .. } | Entry::Stream { .. } | Entry::Row { .. } => {}
        }
    }

    fn apply_status(&mut self, spot: Spot, key @ (stream, seq): PlaceKey, version: &Version) {
        let born = self.born.take();
        self.places.entry(stream).or_default().update(seq, |known| {
            self.items += usize::from(known.is_none());
            let mut place = known.unwrap_or(Place::new(key));
            place.set_status(spot, version.expiry.map(|(from, _)| from));
            place.record = born.unwrap_or(place.record);
            Some(place)
        });
        match born {
            Some(_) => self.usage.count_start(version.carried),
            None => self.usage.count_churn(spot.bytes),
        }
        if let Some((from, record_bytes)) = version.expiry {
            self.usage.count_finish(stream, from, u64::from(record_bytes) + u64::from(spot.bytes), version.carried);
        }
        for own in version.marks.iter() {
            let presence = match own.change {
                MarkChange::Added => Presence::New,
                MarkChange::Kept if version.carried => Presence::Again,
                MarkChange::Kept => continue,
                MarkChange::Removed => Presence::Removed,
            };
            self.set_mark(stream, &Mark { list: own.list, position: own.position, seq, item: own.item }, presence);
        }
    }

    fn set_mark(&mut self, stream: u32, mark: &Mark, presence: Presence) {
        let list = self.lists.entry((stream, mark.list)).or_default();
        self.items -= list.len();
        list.update(within_list(mark), |known| known.map_or(Some(presence), |known| known.then(presence)));
        self.items += list.len();
        if list.len() == 0 {
            self.lists.remove(&(stream, mark.list));
        }
    }

    pub fn place(&self, (stream, seq): PlaceKey) -> Option<Place> {
        self.places.get(&stream)?.get(&seq)
    }

    pub fn find_id(&self, hash: u64) -> impl Iterator<Item = u64> {
        self.ids.iter_hash(hash).filter(move |name| name.hash == hash).map(|name| name.seq)
    }

    pub fn flag_ids(&self, ids: &mut [(u64, bool)]) {
        ids.iter_mut().for_each(|(hash, maybe)| *maybe |= self.ids.find(*hash, |name| name.hash == *hash).is_some());
    }

    /// The keys lie within one stream.
    pub fn places(&self, keys: RangeInclusive<PlaceKey>, direction: Direction, limit: usize) -> Vec<Place> {
        let ((stream, first), (_, last)) = keys.into_inner();
        let places = self.places.get(&stream).into_iter().flat_map(|places| places.range(first..=last, direction));
        places.take(limit).map(|(_, place)| place).collect()
    }

    pub fn business_keys(&self, keys: &RangeInclusive<(u64, u64)>, direction: Direction) -> Vec<Name> {
        let matching =
            self.business_keys.iter().filter(|name| keys.contains(&(name.hash, name.seq))).copied().sorted_unstable();
        if direction == Direction::Ascending { matching.collect() } else { matching.rev().collect() }
    }

    /// All that it says of a scan's range, removals included.
    pub fn marks<'a>(&'a self, stream: u32, scan: &Scan) -> impl Iterator<Item = MarkItem> + use<'a> {
        let (first, last, direction) = (*scan.range.start(), *scan.range.end(), scan.direction);
        let list = self.lists.get(&(stream, first.list)).filter(|_| first <= last);
        let marks =
            list.into_iter().flat_map(move |list| list.range(within_list(&first)..=within_list(&last), direction));
        marks.map(move |(at, presence)| MarkItem::new(stream, first.list, at, presence, self.usage.segment))
    }

    /// As far as the scan can need, if this is the newest index. A newer one could remove any number of them.
    pub fn newest_marks(&self, stream: u32, scan: &Scan) -> Vec<MarkItem> {
        let mut present = 0;
        let is_needed = |mark: &MarkItem| {
            present += usize::from(mark.is_present(0));
            present <= scan.limit
        };
        self.marks(stream, scan).take_while(is_needed).collect()
    }

    pub fn all_places(&self) -> impl Iterator<Item = Place> {
        let streams = self.places.iter().sorted_unstable_by_key(|(stream, _)| **stream);
        streams.flat_map(|(_, places)| places.range(0..=u64::MAX, Direction::Ascending)).map(|(_, place)| place)
    }

    pub fn all_ids(&self) -> impl ExactSizeIterator<Item = Name> {
        self.ids.iter().copied().sorted_unstable()
    }

    pub fn all_business_keys(&self) -> impl Iterator<Item = Name> {
        self.business_keys.iter().copied().sorted_unstable()
    }

    pub fn all_marks(&self) -> impl Iterator<Item = MarkItem> {
        self.lists.iter().sorted_unstable_by_key(|(key, _)| **key).flat_map(move |(&(stream, list), marks)| {
            marks
                .range((0, 0)..=(u64::MAX, u64::MAX), Direction::Ascending)
                .map(move |(at, presence)| MarkItem::new(stream, list, at, presence, self.usage.segment))
        })
    }

    /// How many hashes a filter for this index holds.
    pub fn filter_keys(&self) -> usize {
        self.ids.len() + self.lists.len()
    }
}
