//! Making index files: from a segment that ended, from several smaller ones, or from the log when one is damaged.

use super::Log;
use super::error::{LogError, Result};
use super::files::Files;
use super::index::{Memtable, Run};
use super::segments::walk_ended;
use std::sync::Arc;

/// Runs stop growing after this many merges, since a run's space comes back only when all its segments are gone.
const MERGE_LEVELS: u32 = 3;

/// Indexes a segment that has ended, verifying all of it.
pub fn replay(files: &Files, number: u32) -> Result<Memtable> {
    let mut memtable = Memtable::new(files.store_id, number);
    memtable.usage.bytes = walk_ended(files, number, |spot, entry| memtable.apply(spot, &entry))?.1;
    Ok(memtable)
}

impl Log {
    pub(super) fn seal_frozen(&self) -> Result<()> {
        let _sealing = self.sealing.lock();
        loop {
            let Some(frozen) = self.index.read().older.frozen.first().cloned() else { return Ok(()) };
            let run = Arc::new(Run::seal(&self.files, &frozen)?);
            let mut index = self.index.write();
            index.change().frozen.remove(0);
            index.change().runs.push(run);
            drop(index);
            // Growing the page cache without end costs more than reading an old segment back when it is needed.
            if let Ok(previous) = self.segments.get(frozen.usage.segment - 1) {
                previous.forget_cached();
            }
        }
    }

    /// Returns whether there was something to merge.
    pub(super) fn merge_once(&self) -> Result<bool> {
        let (older, width) = (self.index.read().older.clone(), self.tuning.merge_width);
        let level = |run: &Arc<Run>| (run.segments.end() - run.segments.start() + 1).ilog(width as u32);
        let mergeable = |runs: &&[Arc<Run>]| {
            let is_alike = runs.iter().all(|run| level(run) == level(&runs[0]));
            is_alike && level(&runs[0]) < MERGE_LEVELS && *runs[0].segments.start() >= older.first
        };
        let Some(runs) = older.runs.windows(width).find(mergeable).map(<[_]>::to_vec) else { return Ok(false) };
        drop(older);
        if self.spare_bytes().is_none_or(|spare| spare < runs.iter().map(|run| run.bytes).sum()) {
            return Ok(false);
        }
        let merged = Run::merge(&self.files, &runs, &self.closing)?;
        let _sealing = self.sealing.lock();
        self.replace(&runs, vec![Arc::new(merged)]);
        Ok(true)
    }

    /// Swaps runs for others that cover the same segments, unless they were replaced in the meantime.
    fn replace(&self, old: &[Arc<Run>], new: Vec<Arc<Run>>) {
        let mut index = self.index.write();
        let same = |window: &[Arc<Run>]| window.iter().zip(old).all(|(one, other)| Arc::ptr_eq(one, other));
        if let Some(at) = index.older.runs.windows(old.len()).position(same) {
            index.change().runs.splice(at..at + old.len(), new.iter().cloned());
        }
        let current = index.older.clone();
        drop(index);
        let is_unused = |run: &&Arc<Run>| current.runs.iter().all(|other| other.segments != run.segments);
        old.iter().chain(&new).filter(is_unused).for_each(|run| self.files.discard(&run.name()));
    }

    /// Runs `read`, and once more after each damaged index that it meets has been rebuilt.
    pub(super) fn with_sound_index<T>(&self, mut read: impl FnMut() -> Result<T>) -> Result<T> {
        for _ in 0..8 {
            match read() {
                Err(LogError::Damaged(damage)) if damage.is_in_index() => {
                    tracing::warn!(%damage, "an index is being rebuilt from the log");
                    self.rebuild(&damage.file)?;
                }
                result => return result,
            }
        }
        read()
    }

    fn rebuild(&self, path: &str) -> Result<()> {
        let _sealing = self.sealing.lock();
        let older = self.index.read().older.clone();
        let Some(run) = older.runs.iter().find(|run| run.file.path() == path) else { return Ok(()) };
        let seal = |number| Ok(Arc::new(Run::seal(&self.files, &replay(&self.files, number)?)?));
        let rebuilt: Result<Vec<_>> = run.segments.clone().filter(|number| *number >= older.first).map(seal).collect();
        // With both the index and its segment damaged, no answer from this store could be trusted.
        let rebuilt = if matches!(rebuilt, Err(LogError::Damaged(_))) { self.or_stop(rebuilt) } else { rebuilt };
        self.replace(std::slice::from_ref(run), rebuilt?);
        Ok(())
    }
}
