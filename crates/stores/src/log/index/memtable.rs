//! One segment's index in memory. Marks that are added and removed within the segment leave nothing behind.

use super::items::{MarkItem, Name, Place, PlaceKey, Presence, within_list};
use super::usage::Usage;
use crate::log::entry::{Entry, Spot, Version};
use foldhash::HashMap;
use hashbrown::HashTable;
use itertools::{Either, Itertools};
use std::collections::{BTreeMap, btree_map, hash_map};
use std::ops::RangeInclusive;
use tmc_engine::store::{Direction, Mark, MarkChange, Scan};

type MarkList = BTreeMap<(u64, u64), Presence>;

pub struct Memtable {
    store_id: u64,
    pub usage: Usage,
    places: BTreeMap<PlaceKey, Place>,
    ids: HashTable<Name>,
    business_keys: Vec<Name>,
    lists: HashMap<(u32, u64), MarkList>,
    marks: usize,
    /// The record that the next status belongs to, if the last entry was one.
    born: Option<Spot>,
}

fn directed<T>(items: impl DoubleEndedIterator<Item = T>, direction: Direction) -> impl Iterator<Item = T> {
    match direction {
        Direction::Ascending => Either::Left(items),
        Direction::Descending => Either::Right(items.rev()),
    }
}

impl Memtable {
    pub fn new(store_id: u64, segment: u32) -> Memtable {
        let (places, ids, business_keys, lists) = Default::default();
        Memtable { store_id, usage: Usage::new(segment), places, ids, business_keys, lists, marks: 0, born: None }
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
        self.places.len() + self.ids.len() + self.business_keys.len() + self.marks + 4 * self.lists.len()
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
        let place = self.places.entry(key).or_insert_with(|| Place::new(key));
        place.set_status(spot, version.expiry.map(|(from, _)| from));
        match self.born.take() {
            Some(record) => {
                place.record = record;
                self.usage.count_start(version.carried);
            }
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
        let mut list = match self.lists.entry((stream, mark.list)) {
            hash_map::Entry::Occupied(list) => list,
            hash_map::Entry::Vacant(room) => room.insert_entry(MarkList::new()),
        };
        match list.get_mut().entry(within_list(mark)) {
            btree_map::Entry::Vacant(room) => {
                room.insert(presence);
                self.marks += 1;
            }
            btree_map::Entry::Occupied(mut known) => match known.get().then(presence) {
                Some(combined) => *known.get_mut() = combined,
                None => {
                    known.remove();
                    self.marks -= 1;
                }
            },
        }
        if list.get().is_empty() {
            list.remove();
        }
    }

    pub fn place(&self, key: PlaceKey) -> Option<Place> {
        self.places.get(&key).copied()
    }

    pub fn find_id(&self, hash: u64) -> impl Iterator<Item = u64> {
        self.ids.iter_hash(hash).filter(move |name| name.hash == hash).map(|name| name.seq)
    }

    pub fn flag_ids(&self, ids: &mut [(u64, bool)]) {
        ids.iter_mut().for_each(|(hash, maybe)| *maybe |= self.ids.find(*hash, |name| name.hash == *hash).is_some());
    }

    pub fn places(&self, keys: RangeInclusive<PlaceKey>, direction: Direction, limit: usize) -> Vec<Place> {
        directed(self.places.range(keys), direction).take(limit).map(|(_, place)| *place).collect()
    }

    pub fn business_keys(&self, keys: &RangeInclusive<(u64, u64)>, direction: Direction) -> Vec<Name> {
        let matching = self.business_keys.iter().filter(|name| keys.contains(&(name.hash, name.seq)));
        directed(matching.copied().sorted_unstable(), direction).collect()
    }

    /// As far as the scan can need: its limit of present marks, with the removals among them.
    pub fn marks(&self, stream: u32, scan: &Scan) -> Vec<MarkItem> {
        let (first, last) = (scan.range.start(), scan.range.end());
        let Some(list) = self.lists.get(&(stream, first.list)).filter(|_| first <= last) else { return Vec::new() };
        let mut present = 0;
        let needed =
            directed(list.range(within_list(first)..=within_list(last)), scan.direction).take_while(|(_, presence)| {
                present += usize::from(**presence != Presence::Removed);
                present <= scan.limit
            });
        needed.map(|(&at, &presence)| MarkItem::new(stream, first.list, at, presence, self.usage.segment)).collect()
    }

    pub fn all_places(&self) -> impl Iterator<Item = Place> {
        self.places.values().copied()
    }

    pub fn all_ids(&self) -> impl ExactSizeIterator<Item = Name> {
        self.ids.iter().copied().sorted_unstable()
    }

    pub fn all_business_keys(&self) -> impl Iterator<Item = Name> {
        self.business_keys.iter().copied().sorted_unstable()
    }

    pub fn all_marks(&self) -> impl Iterator<Item = MarkItem> {
        self.lists.iter().sorted_unstable_by_key(|(key, _)| **key).flat_map(move |(&(stream, list), marks)| {
            marks.iter().map(move |(&at, &presence)| MarkItem::new(stream, list, at, presence, self.usage.segment))
        })
    }

    /// How many hashes a filter for this index holds.
    pub fn filter_keys(&self) -> usize {
        self.ids.len() + self.lists.len()
    }
}
