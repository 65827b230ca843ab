//! Reading every byte of a store that is not running, without changing any.

use super::error::{Damage, LogError, Result};
use super::files::{FileKind, Files, HEADER_BYTES, segment_name};
use super::head::Head;
use super::index::Run;
use super::segments::open_segment;
use super::walk::{Step, Tail, Walk};
use super::{Disk, archive};
use std::sync::Arc;

pub struct Survey {
    pub files: Files,
    /// Every segment that there should be, oldest first.
    pub segments: Vec<Surveyed>,
    pub damage: Vec<Damage>,
    /// Where the last segment ends in a write that was never completed. Opening the store drops it.
    pub torn_tail: Option<(String, u32)>,
    pub is_backup: bool,
}

pub struct Surveyed {
    pub number: u32,
    pub is_missing: bool,
    /// Where its acknowledged data ends.
    pub end: u32,
}

pub fn require_store(disk: &Arc<dyn Disk>) -> Result<()> {
    let listing = Files { disk: disk.clone(), store_id: 0 }.list()?;
    if !listing.has_head && listing.segments.is_empty() {
        return Err(LogError::Refused(format!("{} holds no store", disk.describe(""))));
    }
    Ok(())
}

/// Turns damage into an entry of a list, and passes other errors on.
fn tolerate<T>(result: Result<T>, list: &mut Vec<Damage>) -> Result<Option<T>> {
    match result {
        Err(LogError::Damaged(damage)) => {
            list.push(damage);
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Survey {
    pub fn take(disk: Arc<dyn Disk>) -> Result<Survey> {
        require_store(&disk)?;
        let (mut files, mut damage) = (Files { disk, store_id: 0 }, Vec::new());
        let listing = files.list()?;
        let head = match tolerate(Head::read(&files.disk), &mut damage)? {
            Some(head) => head,
            None => guess_head(&files, &listing.segments)?,
        };
        files.store_id = head.store_id;
        let mut survey =
            Survey { files, segments: Vec::new(), damage, torn_tail: None, is_backup: head.backup_at.is_some() };
        let last = listing.segments.last().map_or(head.last, |last| head.last.max(*last));
        for number in head.first..=last {
            let synced = if number == head.last { head.synced } else { HEADER_BYTES };
            survey.read_segment(number, synced, number == last)?;
        }
        for span in listing.runs.into_iter().filter(|span| *span.end() >= head.first) {
            tolerate(Run::open(&survey.files, span).and_then(|run| run.verify()), &mut survey.damage)?;
        }
        tolerate(archive::read(&survey.files, 0), &mut survey.damage)?;
        Ok(survey)
    }

    fn read_segment(&mut self, number: u32, synced: u32, is_last: bool) -> Result<()> {
        tolerate(open_segment(&self.files, number), &mut self.damage)?;
        let file = match self.files.open(&segment_name(number)) {
            Err(error) if error.is_not_found() => {
                self.segments.push(Surveyed { number, is_missing: true, end: 0 });
                return Ok(());
            }
            opened => opened?,
        };
        let end = match open_segment(&self.files, number + 1) {
            Ok((_, end)) => end,
            Err(_) => {
                let tail = Tail::find(&file, self.files.store_id, number, synced)?;
                if is_last && tail.is_torn && tail.damage(&file).is_none() {
                    self.torn_tail = Some((file.path().into(), tail.whole));
                }
                tail.whole.max(tail.acknowledged)
            }
        };
        let mut walk = Walk::new(&file, self.files.store_id, number, end)?;
        while let Some(step) = walk.step()? {
            self.damage.extend(Step::damage(&step, &file));
        }
        file.forget_cached();
        self.segments.push(Surveyed { number, is_missing: false, end });
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.end)).sum()
    }

    pub fn into_result(mut self) -> Result<Survey> {
        if self.damage.is_empty() { Ok(self) } else { Err(self.damage.swap_remove(0).into()) }
    }
}

/// Without a head, the segments that are there have to be taken for all there were.
fn guess_head(files: &Files, segments: &[u32]) -> Result<Head> {
    let store_id =
        |number: &u32| Some(files.open(&segment_name(*number)).ok()?.header(FileKind::Segment).ok()?.store_id);
    let unknown =
        || LogError::Refused(format!("no file in {} has a sound header: restore a backup", files.disk.describe("")));
    Ok(Head::new(segments.iter().find_map(store_id).ok_or_else(unknown)?, segments[0].max(1)))
}
