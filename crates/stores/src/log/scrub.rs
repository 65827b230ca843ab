//! Reading sealed files in the background, so that damage is found before the data is needed.

use super::Log;
use super::error::{Damage, LogError, Result};
use super::files::FileKind;
use super::segments::walk_ended;

const KEPT_DAMAGE: usize = 100;

impl Log {
    /// Logs each damage once, and returns its description.
    pub(super) fn note_damage(&self, damage: Damage) -> String {
        let (text, mut known) = (damage.to_string(), self.damage.lock());
        if !known.contains(&damage) && known.len() < KEPT_DAMAGE {
            tracing::error!(error = %LogError::Damaged(damage.clone()), "stored data is damaged");
            known.push(damage);
        }
        text
    }

    /// Verifies a sealed segment, and the index that ends with it. Returns the bytes read.
    pub(super) fn scrub(&self, number: u32) -> u64 {
        let mut bytes = 0;
        let index = self.with_sound_index(|| {
            let run = self.index.read().older.runs.iter().find(|run| *run.segments.end() == number).cloned();
            let Some(run) = run else { return Ok(()) };
            bytes += run.bytes;
            run.file.header(FileKind::Run).and_then(|_| run.verify())
        });
        let segment = self.scrub_segment(number).map(|read| bytes += read);
        for error in [index, segment].into_iter().filter_map(Result::err) {
            match error {
                // It was reclaimed while it was being read.
                _ if number < self.index.read().older.first => {}
                LogError::Damaged(damage) => drop(self.note_damage(damage)),
                error => tracing::error!(%error, "a sealed file cannot be verified"),
            }
        }
        bytes
    }

    fn scrub_segment(&self, number: u32) -> Result<u64> {
        let (file, bytes) = walk_ended(&self.files, number, |_, _| ())?;
        // So that the next pass reads the disk, not a copy in memory.
        file.forget_cached();
        Ok(bytes.into())
    }
}
