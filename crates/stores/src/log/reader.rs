//! Answering loads, scans and searches.

use super::Log;
use super::entry::Entry;
use super::error::{LogError, Result};
use super::index::{Name, Place, PlaceKey};
use super::segments::ReadAhead;
use tmc_engine::store::{Direction, Key, Loaded, Mark, Scan};

/// A key that may be in the store.
pub enum Wanted {
    Id { text: String, hash: u64 },
    Seq(u64),
}

impl Log {
    /// Sorts out, from memory alone, the ids that are surely new. Nearly every prepare's is.
    pub(super) fn narrow(&self, stream: u32, keys: &[Key]) -> Vec<(usize, Wanted)> {
        let hash = |key: &Key| {
            if let Key::Id(id) = key { Some((Name::hash(self.files.store_id, stream, id), false)) } else { None }
        };
        let mut ids: Vec<(u64, bool)> = keys.iter().filter_map(hash).collect();
        let index = self.index.read();
        index.active.flag_ids(&mut ids);
        let older = index.older.clone();
        drop(index);
        older.flag_ids(&mut ids);
        let mut ids = ids.into_iter();
        let wanted = |key: &Key| match key {
            Key::Seq(seq) => Some(Wanted::Seq(*seq)),
            Key::Id(id) => {
                ids.next().filter(|(_, maybe)| *maybe).map(|(hash, _)| Wanted::Id { text: (*id).into(), hash })
            }
        };
        keys.iter().map(wanted).enumerate().filter_map(|(at, wanted)| Some((at, wanted?))).collect()
    }

    /// Answers `count` keys, of which all but `wanted` are absent.
    pub(super) fn load(
        &self,
        stream: u32,
        wanted: &[(usize, Wanted)],
        count: usize,
        max_bytes: usize,
    ) -> Result<Vec<Loaded>> {
        let _reading = self.reading.read();
        let (mut loaded, mut bytes) = (Vec::with_capacity(count), 0);
        for wanted in wanted.chunks(512) {
            let candidates = self.candidates(stream, wanted)?;
            let places = self.find_places(&candidates.iter().map(|(_, key)| *key).collect::<Vec<_>>())?;
            let mut planned = bytes;
            let affordable =
                places.iter().flatten().flat_map(|place| [place.record, place.status]).take_while(|spot| {
                    planned += spot.bytes as usize;
                    planned <= max_bytes
                });
            let (ahead, mut places) = (self.segments.read_ahead(affordable.collect()), places.into_iter());
            for (group, (at, wanted)) in candidates.chunk_by(|one, other| one.0 == other.0).zip(wanted) {
                loaded.resize(*at, Loaded::Absent);
                if bytes > max_bytes {
                    return Ok(loaded);
                }
                let mut found = Loaded::Absent;
                for place in places.by_ref().take(group.len()).flatten() {
                    if found == Loaded::Absent {
                        found = match self.read_transaction(&place, wanted, &ahead) {
                            Err(LogError::Damaged(damage)) => Loaded::Damaged(self.note_damage(damage)),
                            read => read?,
                        };
                        bytes += (place.record.bytes + place.status.bytes) as usize;
                    }
                }
                loaded.push(found);
            }
        }
        loaded.resize(count, Loaded::Absent);
        Ok(loaded)
    }

    /// For each wanted key, the transactions that it may be, latest first. There is always one: no seq is zero.
    fn candidates(&self, stream: u32, wanted: &[(usize, Wanted)]) -> Result<Vec<(usize, PlaceKey)>> {
        let mut candidates = Vec::with_capacity(wanted.len());
        for (at, wanted) in wanted {
            match *wanted {
                Wanted::Seq(seq) => candidates.push((*at, (stream, seq))),
                Wanted::Id { hash, .. } => {
                    let index = self.index.read();
                    let (mut seqs, older): (Vec<u64>, _) = (index.active.find_id(hash).collect(), index.older.clone());
                    drop(index);
                    older.find_id(hash, &mut seqs)?;
                    seqs.sort_unstable();
                    seqs.dedup();
                    seqs.resize(seqs.len().max(1), 0);
                    candidates.extend(seqs.into_iter().rev().map(|seq| (*at, (stream, seq))));
                }
            }
        }
        Ok(candidates)
    }

    pub(super) fn find_places(&self, keys: &[PlaceKey]) -> Result<Vec<Option<Place>>> {
        let index = self.index.read();
        let (recent, older): (Vec<_>, _) =
            (keys.iter().map(|key| index.active.place(*key)).collect(), index.older.clone());
        drop(index);
        let mut places = older.places();
        keys.iter().zip(recent).map(|(key, recent)| places.find(*key, recent)).collect()
    }

    fn read_transaction(&self, place: &Place, wanted: &Wanted, ahead: &ReadAhead) -> Result<Loaded> {
        let bytes = |spot| ahead.get(spot).map_or_else(|| self.segments.bytes(spot), Ok);
        let (record, status) = (bytes(place.record)?, bytes(place.status)?);
        Ok(match (self.segments.entry(&record, place.record)?, self.segments.entry(&status, place.status)?) {
            (Entry::Record { birth, .. }, _) if matches!(wanted, Wanted::Id { text, .. } if text != birth.id) => {
                Loaded::Absent
            }
            (Entry::Record { birth, .. }, Entry::Status { version, .. }) => {
                Loaded::Found { record: record.slice_ref(birth.record), status: status.slice_ref(version.status) }
            }
            _ => Loaded::Damaged("the index leads to another kind of entry".into()),
        })
    }

    pub(super) fn scans_need_disk(&self, stream: u32, scans: &[Scan]) -> bool {
        let older = self.index.read().older.clone();
        scans.iter().any(|scan| older.has_sealed_marks(stream, scan, self.files.store_id))
    }

    pub(super) fn scan(&self, stream: u32, scans: &[Scan]) -> Result<Vec<Vec<Mark>>> {
        let index = self.index.read();
        let (recent, older): (Vec<_>, _) =
            (scans.iter().map(|scan| index.active.newest_marks(stream, scan)).collect(), index.older.clone());
        drop(index);
        scans.iter().zip(recent).map(|(scan, recent)| older.marks(stream, scan, recent, self.files.store_id)).collect()
    }

    pub(super) fn search(
        &self,
        stream: u32,
        key_hash: Option<u64>,
        (first, last): (u64, u64),
        direction: Direction,
        limit: usize,
    ) -> Result<Vec<u64>> {
        let index = self.index.read();
        let older = index.older.clone();
        if let Some(hash) = key_hash {
            let keys = (hash, first)..=(hash, last);
            let recent = index.active.business_keys(&keys, direction);
            drop(index);
            return older.by_business_key(keys, direction, limit, recent);
        }
        let keys = (stream, first)..=(stream, last);
        let recent = index.active.places(keys.clone(), direction, limit);
        drop(index);
        older.seqs(keys, direction, limit, recent)
    }
}
