//! Finding things in the log. The active segment is indexed in memory; when it ends, that index is frozen and then
//! written out as a run, and runs are merged so that their number grows only with the logarithm of the log's size.

mod ascending;
mod items;
mod memtable;
mod merge;
mod run;
mod table;
mod usage;

pub use items::{Name, Place, PlaceKey};
pub use memtable::Memtable;
pub use run::Run;
pub use usage::{Usage, worth_reclaiming};

use super::error::Result;
use items::{Item, MarkItem, list_hash};
use merge::{Source, merge};
use std::ops::RangeInclusive;
use std::sync::Arc;
use table::Cursor;
use tmc_engine::store::{Direction, Mark, Scan};

pub struct Index {
    pub active: Memtable,
    pub older: Arc<Older>,
}

/// All but the active segment's index, oldest first. It never changes, so it is read without a lock.
#[derive(Clone, Default)]
pub struct Older {
    /// The oldest segment there is. Runs may still mention earlier ones.
    pub first: u32,
    pub runs: Vec<Arc<Run>>,
    pub frozen: Vec<Arc<Memtable>>,
}

impl Index {
    pub fn freeze(&mut self, segment_bytes: u32) {
        let next = self.active.successor();
        let mut ended = std::mem::replace(&mut self.active, next);
        ended.usage.bytes = segment_bytes;
        self.change().frozen.push(Arc::new(ended));
    }

    pub fn change(&mut self) -> &mut Older {
        Arc::make_mut(&mut self.older)
    }

    pub fn sealed_bytes(&self) -> u64 {
        self.older.usages().map(|usage| u64::from(usage.bytes)).sum()
    }
}

impl Older {
    pub fn usages(&self) -> impl Iterator<Item = &Usage> {
        let sealed = self.runs.iter().flat_map(|run| &run.usages).filter(|usage| usage.segment >= self.first);
        sealed.chain(self.frozen.iter().map(|frozen| &frozen.usage))
    }

    /// Sets the flag of each id hash that may be here. Run by run, so that the cache misses overlap.
    pub fn flag_ids(&self, ids: &mut [(u64, bool)]) {
        for run in &self.runs {
            for (hash, maybe) in ids.iter_mut().filter(|(hash, maybe)| !maybe && run.may_hold(*hash)) {
                // Most large batches have a false hit, and leaving the thread for each would hold them all up.
                *maybe = !run.ids.surely_lacks(&run.file, (*hash, 0)..=(*hash, u64::MAX));
            }
        }
        self.frozen.iter().for_each(|frozen| frozen.flag_ids(ids));
    }

    /// Adds the sequence number of each transaction whose id has this hash.
    pub fn find_id(&self, hash: u64, seqs: &mut Vec<u64>) -> Result<()> {
        self.frozen.iter().for_each(|frozen| seqs.extend(frozen.find_id(hash)));
        for run in self.runs.iter().filter(|run| run.may_hold(hash)) {
            for name in run.ids.range(&run.file, (hash, 0)..=(hash, u64::MAX), Direction::Ascending) {
                seqs.push(name?.seq);
            }
        }
        Ok(())
    }

    pub fn places(&self) -> Places<'_> {
        Places { older: self, cursors: self.runs.iter().map(|_| Cursor::default()).collect() }
    }

    /// Whether answering this scan needs the disk.
    pub fn has_sealed_marks(&self, stream: u32, scan: &Scan, store_id: u64) -> bool {
        let hash = list_hash(store_id, stream, scan.range.start().list);
        self.runs.iter().any(|run| run.may_hold(hash))
    }

    pub fn marks(&self, stream: u32, scan: &Scan, recent: Vec<MarkItem>, store_id: u64) -> Result<Vec<Mark>> {
        let (hash, keys) = (list_hash(store_id, stream, scan.range.start().list), MarkItem::keys(stream, &scan.range));
        let holding = self.runs.iter().filter(|run| run.may_hold(hash));
        let mut sources: Vec<_> = holding.map(|run| run.marks.range(&run.file, keys.clone(), scan.direction)).collect();
        sources.extend(self.frozen.iter().map(|frozen| Box::new(frozen.marks(stream, scan).map(Ok)) as Source<_>));
        sources.push(listed(recent));
        let present = merge(sources, scan.direction)
            .filter(|item| item.as_ref().map_or(true, |item| item.is_present(self.first)));
        present.take(scan.limit).map(|item| Ok(item?.mark())).collect()
    }

    pub fn seqs(
        &self,
        keys: RangeInclusive<PlaceKey>,
        direction: Direction,
        limit: usize,
        recent: Vec<Place>,
    ) -> Result<Vec<u64>> {
        let mut sources: Vec<_> =
            self.runs.iter().map(|run| run.places.range(&run.file, keys.clone(), direction)).collect();
        sources.extend(self.frozen.iter().map(|frozen| listed(frozen.places(keys.clone(), direction, limit))));
        sources.push(listed(recent));
        let kept = merge(sources, direction)
            .filter(|place| place.as_ref().map_or(true, |place| place.status.segment >= self.first));
        kept.take(limit).map(|place| Ok(place?.seq)).collect()
    }

    pub fn by_business_key(
        &self,
        keys: RangeInclusive<(u64, u64)>,
        direction: Direction,
        limit: usize,
        recent: Vec<Name>,
    ) -> Result<Vec<u64>> {
        let mut sources: Vec<_> =
            self.runs.iter().map(|run| run.business_keys.range(&run.file, keys.clone(), direction)).collect();
        sources.extend(self.frozen.iter().map(|frozen| listed(frozen.business_keys(&keys, direction))));
        sources.push(listed(recent));
        merge(sources, direction).take(limit).map(|name| Ok(name?.seq)).collect()
    }
}

fn listed<'a, T: Item>(items: Vec<T>) -> Source<'a, T> {
    Box::new(items.into_iter().map(Ok))
}

/// Looks up places, remembering the last block of each run, since neighbours are usually asked for together.
pub struct Places<'a> {
    older: &'a Older,
    cursors: Vec<Cursor<Place>>,
}

impl Places<'_> {
    /// `recent` is the active segment's entry. Gives `None` for a transaction whose record has been reclaimed.
    pub fn find(&mut self, key: PlaceKey, recent: Option<Place>) -> Result<Option<Place>> {
        let frozen = self.older.frozen.iter().rev().map(|frozen| Ok(frozen.place(key)));
        let runs = self
            .older
            .runs
            .iter()
            .zip(&mut self.cursors)
            .rev()
            .map(|(run, cursor)| run.places.get(&run.file, key, cursor));
        let mut newest: Option<Place> = None;
        for found in [Ok(recent)].into_iter().chain(frozen).chain(runs) {
            let Some(found) = found? else { continue };
            newest = newest.map_or(Some(found), |newer| Place::combine(found, newer));
            if found.has_record() {
                break;
            }
        }
        Ok(newest.filter(|place| place.record.segment >= self.older.first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::entry::{Entry, OwnMark, Spot, Version};
    use tmc_engine::store::MarkChange;

    fn change(index: &mut Index, seq: u64, change: MarkChange) {
        let marks = vec![OwnMark { list: 0, position: 0, item: 0, change }].into();
        let version = Version { carried: false, expiry: None, marks, status: &[] };
        index.active.apply(Spot::default(), &Entry::Status { stream: 0, seq, version });
    }

    #[test]
    fn a_scan_reads_on_in_a_frozen_index_past_marks_that_were_removed_later() {
        let mut index = Index { active: Memtable::new(0, 1), older: Arc::default() };
        (1..=4).for_each(|seq| change(&mut index, seq, MarkChange::Added));
        index.freeze(0);
        (1..=2).for_each(|seq| change(&mut index, seq, MarkChange::Removed));
        change(&mut index, 5, MarkChange::Added);
        let scan = Scan { range: Mark::range(0, 0..=0), direction: Direction::Ascending, limit: 2 };
        let found = index.older.marks(0, &scan, index.active.newest_marks(0, &scan), 0).unwrap();
        assert!(found.iter().map(|mark| mark.seq).eq([3, 4]));
    }
}
