//! Freeing space (G11): what is still needed in the oldest segment is carried forward, and the file is deleted.

use super::Log;
use super::entry::{Entry, OwnMark, Subject};
use super::error::Result;
use super::index::{Place, PlaceKey, worth_reclaiming};
use super::segments::open_segment;
use super::walk::{Step, Walk};
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use tmc_engine::store::MarkChange;
use tmc_lifecycle::Time;

/// Writes wait while this much is carried.
const SLICE_BYTES: u32 = 1 << 20;

impl Log {
    /// Returns whether a segment was freed.
    pub(super) fn reclaim_once(&self) -> Result<bool> {
        let mut writer = self.writer.lock();
        let (oldest, purge_times, index) = (writer.head.first, writer.streams.purge_times(), self.index.read());
        if !worth_reclaiming(index.older.usages().chain([&index.active.usage]), &purge_times, self.tuning.garbage_bytes)
        {
            return Ok(false);
        }
        drop(index);
        if oldest == writer.head.last {
            self.end_segment(&mut writer)?;
        }
        drop(writer);

        let needed = self.needed_in(oldest, self.born_in(oldest)?, &purge_times)?;
        let mut rest = &needed[..];
        while !rest.is_empty() {
            if self.closing.load(Ordering::Relaxed) {
                return Ok(false);
            }
            let mut bytes = 0;
            let is_last = |place: &Place| {
                bytes += place.record.bytes + place.status.bytes;
                bytes >= SLICE_BYTES
            };
            let slice;
            (slice, rest) = rest.split_at(rest.iter().position(is_last).map_or(rest.len(), |last| last + 1));
            self.carry(oldest, slice, &purge_times)?;
        }
        self.drop_oldest()?;
        Ok(true)
    }

    /// Damage to an entry that is no longer needed does not keep its segment, and with it all later ones.
    fn born_in(&self, segment: u32) -> Result<Vec<PlaceKey>> {
        let (file, (_, bytes)) = (self.segments.get(segment)?, open_segment(&self.files, segment + 1)?);
        let (mut walk, mut born) = (Walk::new(&file, self.files.store_id, segment, bytes)?, Vec::new());
        while let Some(step) = walk.step()? {
            match (step.damage(&file), step) {
                (_, Step::Intact(_, Entry::Record { stream, seq, .. })) => born.push((stream, seq)),
                (Some(damage), Step::BadPayload(_, label, _)) => {
                    self.note_damage(damage);
                    born.extend(if let Subject::Record(seq) = label.subject() {
                        Some((label.stream, seq))
                    } else {
                        None
                    });
                }
                (Some(damage), _) => return Err(damage.into()),
                (None, _) => {}
            }
        }
        born.sort_unstable();
        Ok(born)
    }

    /// A transaction's record is its oldest entry, so those born in the oldest segment are all that can need it.
    fn needed_in(&self, segment: u32, born: Vec<PlaceKey>, purge_times: &BTreeMap<u32, Time>) -> Result<Vec<Place>> {
        let is_purged = |place: &Place| purge_times.get(&place.stream).is_some_and(|until| place.is_purged_by(*until));
        let mut needed = Vec::new();
        for keys in born.chunks(4096) {
            let places = self.with_sound_index(|| self.find_places(keys))?;
            needed.extend(
                places.into_iter().flatten().filter(|place| place.record.segment == segment && !is_purged(place)),
            );
        }
        Ok(needed)
    }

    /// Looks the statuses up again with the writer held, so that no newer one can be overwritten.
    fn carry(&self, segment: u32, slice: &[Place], purge_times: &BTreeMap<u32, Time>) -> Result<()> {
        let mut writer = self.writer.lock();
        let places =
            self.needed_in(segment, slice.iter().map(|place| (place.stream, place.seq)).collect(), purge_times)?;
        let spots = places.iter().flat_map(|place| [place.record, place.status]);
        let mut buffers = vec![Bytes::new(); 2 * places.len()];
        let mut entries: Vec<Entry> =
            spots.zip(&mut buffers).map(|(spot, buffer)| self.segments.read(spot, buffer)).collect::<Result<_>>()?;
        for entry in &mut entries {
            if let Entry::Status { version, .. } = entry {
                let present = version.marks.iter().filter(|mark| mark.change != MarkChange::Removed);
                version.marks = present.map(|mark| OwnMark { change: MarkChange::Kept, ..*mark }).collect();
                version.carried = true;
            }
        }
        self.append(&mut writer, &entries[..])?;
        self.end_segment_if_full(&mut writer);
        Ok(())
    }

    fn drop_oldest(&self) -> Result<()> {
        let mut writer = self.writer.lock();
        let oldest = writer.head.first;
        writer.head.first += 1;
        self.sync_head(&mut writer)?;
        drop(writer);

        let _sealing = self.sealing.lock();
        let reading = self.reading.write();
        let mut index = self.index.write();
        let older = index.change();
        older.first = oldest + 1;
        older.frozen.retain(|frozen| frozen.usage.segment > oldest);
        let spent: Vec<_> = older.runs.extract_if(.., |run| *run.segments.end() <= oldest).collect();
        drop((index, reading));
        self.segments.delete(oldest);
        spent.iter().for_each(|run| self.files.discard(&run.name()));
        Ok(())
    }
}
