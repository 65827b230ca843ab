//! Copying a store while it runs, and putting the copy back.

use super::error::{LogError, Result};
use super::files::{Files, segment_name};
use super::head::Head;
use super::survey::Survey;
use super::{Disk, Folder, Log, Tuning, archive};
use std::path::Path;
use std::sync::Arc;
use tmc_lifecycle::Time;

/// A running server rewrites its head and deletes segments, and a copy that meets either goes round again.
const TRIES: usize = 100;

pub struct Copied {
    pub segments: u32,
    pub bytes: u64,
    pub taken_at: Time,
}

/// Copies everything that the store had acknowledged by `now` into an empty folder, and verifies the copy.
pub fn backup(store: &Path, target: &Path, now: Time) -> Result<Copied> {
    let source: Arc<dyn Disk> = Arc::new(Folder::peek(store)?);
    super::survey::require_store(&source)?;
    let (target, mut whole_until) = (empty_folder(target)?, 0);
    for tries in 1.. {
        match Head::read(&source).and_then(|head| copy(&source, &target, head, &mut whole_until).map(|()| head)) {
            Ok(head) => return finish(target, Head { backup_at: head.backup_at.or(Some(now)), ..head }, now),
            Err(error) if tries < TRIES && (error.is_not_found() || matches!(error, LogError::Damaged(_))) => {}
            Err(error) => return Err(error),
        }
    }
    unreachable!("the last try returns")
}

/// Makes a data folder from a backup, with its indexes, so that the server then starts at once.
pub fn restore(backup: &Path, target: &Path) -> Result<Copied> {
    let source: Arc<dyn Disk> = Arc::new(Folder::peek(backup)?);
    super::survey::require_store(&source)?;
    let head = Head::read(&source)?;
    let not_a_backup =
        || LogError::Refused(format!("{} is a data folder, not a backup made by `tmc backup`", backup.display()));
    let taken_at = head.backup_at.ok_or_else(not_a_backup)?;
    Survey::take(source.clone())?.into_result()?;
    let target = empty_folder(target)?;
    copy(&source, &target, head, &mut 0)?;
    let copied = finish(target.clone(), Head { backup_at: None, ..head }, taken_at)?;
    Log::open(target, Tuning::default(), head.store_id)?;
    Ok(copied)
}

fn empty_folder(path: &Path) -> Result<Arc<dyn Disk>> {
    let folder = Folder::make(path)?;
    if folder.list().is_ok_and(|names| names.iter().all(|name| name == "lost+found")) {
        return Ok(Arc::new(folder));
    }
    Err(LogError::Refused(format!("{} is not empty, and nothing in it is overwritten", path.display())))
}

/// Segments below `whole_until` were copied to their end by an earlier try.
fn copy(source: &Arc<dyn Disk>, target: &Arc<dyn Disk>, head: Head, whole_until: &mut u32) -> Result<()> {
    let [source, target] = [source, target].map(|disk| Files { disk: disk.clone(), store_id: head.store_id });
    for number in head.first.max(*whole_until)..=head.last {
        let name = segment_name(number);
        let (from, to) = (source.open(&name)?, target.create(&name)?);
        from.copy_to(&to, 0..if number == head.last { head.synced.into() } else { from.size()? })?;
        to.sync()?;
        to.forget_cached();
        *whole_until = (number + 1).min(head.last);
    }
    archive::read(&source, 0)?.map_or(Ok(()), |(version, value)| archive::write(&target, version, &value))
}

/// The head comes last, so that a copy that was cut short cannot be opened.
fn finish(target: Arc<dyn Disk>, head: Head, taken_at: Time) -> Result<Copied> {
    let files = Files { disk: target.clone(), store_id: head.store_id };
    files
        .list()?
        .segments
        .into_iter()
        .filter(|number| *number < head.first)
        .for_each(|number| files.discard(&segment_name(number)));
    head.publish(&files)?;
    let survey = Survey::take(target)?.into_result().inspect_err(|_| files.discard(super::files::HEAD))?;
    Ok(Copied { segments: survey.segments.len() as u32, bytes: survey.bytes(), taken_at })
}
