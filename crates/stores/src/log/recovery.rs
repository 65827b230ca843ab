//! Opening a log. Each step can be cut short by a crash and repeated.

use super::entry::Frame;
use super::error::{LogError, Result};
use super::files::{Files, HEAD, HEADER_BYTES, Handle, Listing, run_name, segment_name, unfinished};
use super::head::Head;
use super::index::{Index, Memtable, Older, Run};
use super::sealing::replay;
use super::segments::{Segments, open_segment};
use super::streams::Streams;
use super::walk::{Tail, Walk};
use super::writer::{Writer, prepare_segment};
use super::{Disk, Log, Tuning};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

impl Log {
    /// `new_id` is used only if the folder holds no store yet.
    pub(super) fn open(disk: Arc<dyn Disk>, tuning: Tuning, new_id: u64) -> Result<Log> {
        let mut files = Files { disk, store_id: new_id };
        let listing = files.list()?;
        if !listing.has_head && listing.segments.is_empty() && listing.runs.is_empty() {
            tracing::info!(folder = %files.disk.describe(""), "there is no store, so a new one is made");
            Head::new(new_id, 1).publish(&files)?;
        }
        let mut head = Head::read(&files.disk)?;
        if head.backup_at.is_some() {
            return Err(LogError::Refused(format!(
                "{} is a backup: `tmc restore` makes a data folder from it",
                files.disk.describe("")
            )));
        }
        if listing.has_head && listing.unfinished.contains(&unfinished(HEAD)) {
            return Err(LogError::Refused("`tmc store repair` was cut short: run it again".into()));
        }
        files.store_id = head.store_id;
        // A process that was killed may have renamed files without syncing the folder.
        files.sync()?;
        let (head_file, last) =
            (files.open(HEAD)?, listing.segments.last().map_or(head.last, |last| head.last.max(*last)));
        if last < head.first {
            return Log::begin(files, tuning, head, head_file);
        }
        let (active, _) = open_segment(&files, last)?;
        let synced = if last == head.last { head.synced } else { HEADER_BYTES };
        let tail = Tail::find(&active, files.store_id, last, synced)?;
        tail.damage(&active).map_or(Ok(()), Err)?;
        let older = open_older(&files, &listing, head.first, last)?;

        let (mut memtable, mut streams) = (Memtable::new(files.store_id, last), Streams::default());
        Walk::new(&active, files.store_id, last, tail.whole)?.strictly(|spot, entry| {
            memtable.apply(spot, &entry);
            streams.apply(&entry);
        })?;
        settle_tail(&active, &tail, synced)?;
        (head.last, head.synced) = (last, tail.whole);
        head.write(&head_file)?;
        head_file.sync()?;
        remove_leftovers(&files, &listing, &older);
        Ok(Log::assemble(
            files,
            tuning,
            Index { active: memtable, older: Arc::new(older) },
            Writer::new(head, head_file, active, streams),
        ))
    }

    /// Starts a log whose head names no segment yet.
    pub(super) fn begin(files: Files, tuning: Tuning, head: Head, head_file: Handle) -> Result<Log> {
        let synced = prepare_segment(&files, &head, &Streams::default())?;
        let (active, head) = (files.publish(&segment_name(head.first))?, Head { last: head.first, synced, ..head });
        head.write(&head_file)?;
        head_file.sync()?;
        let older = Arc::new(Older { first: head.first, ..Older::default() });
        let index = Index { active: Memtable::new(files.store_id, head.first), older };
        Ok(Log::assemble(files, tuning, index, Writer::new(head, head_file, active, Streams::default())))
    }

    fn assemble(files: Files, tuning: Tuning, index: Index, mut writer: Writer) -> Log {
        // A small disk needs small segments, or one of them would take all the space that is kept free.
        let total = files.disk.space().map_or(u64::MAX, |space| space.total);
        writer.segment_bytes = u64::from(tuning.segment_bytes).min((total / 32).max(4096)) as u32;
        let log = Log {
            archiving: Default::default(),
            tidying: Default::default(),
            writer: writer.into(),
            sealing: Default::default(),
            reading: Default::default(),
            index: index.into(),
            queue: Default::default(),
            segments: Segments::new(files.clone()),
            files,
            tuning,
            has_room: AtomicBool::new(true),
            closing: AtomicBool::new(false),
            stopped: Default::default(),
            damage: Default::default(),
            segment_ended: Default::default(),
        };
        log.check_space(&mut log.writer.lock());
        log
    }
}

impl Writer {
    fn new(head: Head, head_file: Handle, active: Handle, streams: Streams) -> Writer {
        let (frame, bytes_since_space_check, segment_bytes, reserve_bytes) = (Frame::default(), 0, 0, 0);
        Writer {
            head,
            head_file,
            head_is_synced: true,
            active,
            zeroed: head.synced,
            streams,
            frame,
            bytes_since_space_check,
            segment_bytes,
            reserve_bytes,
        }
    }
}

/// Cuts off a torn frame, and makes sure of the whole ones beyond the head.
fn settle_tail(active: &Handle, tail: &Tail, synced: u32) -> Result<()> {
    if tail.is_torn {
        tracing::warn!(file = %active.path(), offset = tail.whole, "a write that was never completed is dropped");
    }
    active.truncate(tail.whole.into())?;
    // If their sync failed, the system holds them as clean pages that never reach the disk, so they are written again.
    active.copy_to(active, synced.into()..tail.whole.into())?;
    active.sync()
}

/// Finds an index for every segment before `last`, reading the segments that have none.
fn open_older(files: &Files, listing: &Listing, first: u32, last: u32) -> Result<Older> {
    let mut older = Older { first, ..Older::default() };
    let mut number = first;
    while number < last {
        let fits = |span: &&std::ops::RangeInclusive<u32>| {
            span.contains(&number) && *span.end() < last && (*span.start() == number || number == first)
        };
        let widest = listing.runs.iter().filter(fits).max_by_key(|span| span.end()).filter(|_| older.frozen.is_empty());
        let run = match widest.map(|span| Run::open(files, span.clone())).transpose() {
            Err(LogError::Damaged(damage)) => {
                tracing::warn!(%damage, "an index is being rebuilt from the log");
                None
            }
            opened => opened?,
        };
        match run {
            Some(run) => {
                check_sizes(files, &run, first)?;
                number = *run.segments.end();
                older.runs.push(Arc::new(run));
            }
            None => index_again(files, number, &mut older)?,
        }
        number += 1;
    }
    Ok(older)
}

/// On a full disk the index stays in memory, so that the server can start and let retention make room.
fn index_again(files: &Files, number: u32, older: &mut Older) -> Result<()> {
    let memtable = replay(files, number)?;
    match older.frozen.is_empty().then(|| Run::seal(files, &memtable)) {
        Some(Ok(run)) => older.runs.push(Arc::new(run)),
        Some(Err(error)) if !error.is_disk_full() => return Err(error),
        _ => older.frozen.push(Arc::new(memtable)),
    }
    Ok(())
}

/// Sealed segments are not read at start, but one that is missing or cut short is noticed.
fn check_sizes(files: &Files, run: &Run, first: u32) -> Result<()> {
    for usage in run.usages.iter().filter(|usage| usage.segment >= first) {
        let (file, _) = open_segment(files, usage.segment)?;
        let size = file.size()?;
        if size < usage.bytes.into() {
            return Err(file.damage(size, format!("the file is cut short: it had {} bytes", usage.bytes)).into());
        }
    }
    Ok(())
}

fn remove_leftovers(files: &Files, listing: &Listing, older: &Older) {
    let segments = listing.segments.iter().filter(|number| **number < older.first).map(|number| segment_name(*number));
    let runs = listing.runs.iter().filter(|span| older.runs.iter().all(|run| run.segments != **span)).map(run_name);
    segments.chain(runs).chain(listing.unfinished.iter().cloned()).for_each(|name| files.discard(&name));
}
