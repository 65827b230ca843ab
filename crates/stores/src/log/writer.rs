//! Appending to the log. Whatever the streams have queued goes into one frame, with one sync.

use super::Log;
use super::entry::{Entry, Frame, OwnMark, Row, Version};
use super::error::{LogError, Result};
use super::files::{FileKind, Files, HEADER_BYTES, Handle, Header, segment_name};
use super::head::Head;
use super::streams::{Streams, declare};
use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tmc_engine::StreamName;
use tmc_engine::store::{Batch, StoreError};
use tokio::sync::oneshot;

const FRAME_BYTES: usize = 16 << 20;
/// Segments that may wait for their index before the writer stops to help.
const UNSEALED: usize = 2;
/// Far below the largest offset, for a segment that cannot be ended because the disk is full.
const LONGEST_SEGMENT: u32 = 3 << 30;

pub struct Writer {
    pub head: Head,
    pub head_file: Handle,
    pub head_is_synced: bool,
    pub active: Handle,
    /// The file's size. Beyond `head.synced` it holds zeros.
    pub zeroed: u32,
    pub streams: Streams,
    pub frame: Frame,
    pub bytes_since_space_check: u64,
    pub segment_bytes: u32,
    pub reserve_bytes: u64,
}

/// Each stream has at most one write here.
#[derive(Default)]
pub struct Queue {
    writes: VecDeque<Write>,
    is_being_written: bool,
}

pub struct Write {
    pub stream: u32,
    pub epoch: u64,
    pub batch: Batch,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

/// Something that lists the same entries each time it is asked: once to encode them, once to index them.
pub trait Entries {
    fn each(&self, emit: &mut impl FnMut(&Entry));
}

/// A stream's batch, with the stream's name if the log has yet to declare it.
pub struct StreamBatch<'a> {
    pub stream: u32,
    pub undeclared: Option<StreamName>,
    pub batch: &'a Batch,
}

impl Entries for [StreamBatch<'_>] {
    fn each(&self, emit: &mut impl FnMut(&Entry)) {
        let mut marks = Vec::new();
        for &StreamBatch { stream, ref undeclared, batch } in self {
            undeclared.iter().for_each(|name| declare(stream, name, emit));
            for change in batch.changes() {
                let seq = change.seq;
                change.birth.into_iter().for_each(|birth| emit(&Entry::Record { stream, seq, birth }));
                marks.clear();
                marks.extend(change.marks.iter().map(OwnMark::from));
                let expiry = change.expiry.map(|expiry| (expiry.from, expiry.record_bytes));
                let version = Version { carried: false, expiry, marks: Cow::Borrowed(&marks), status: change.status };
                emit(&Entry::Status { stream, seq, version });
            }
            for (key, value) in &batch.rows {
                emit(&Entry::Row { stream, row: Row { key: *key, value: value.as_deref() } });
            }
        }
    }
}

impl Entries for [Entry<'_>] {
    fn each(&self, emit: &mut impl FnMut(&Entry)) {
        self.iter().for_each(emit);
    }
}

/// Writes the segment after `head.last` under its temporary name, and returns its size.
pub fn prepare_segment(files: &Files, head: &Head, streams: &Streams) -> Result<u32> {
    let (number, mut frame) = (head.last + 1, Frame::default());
    frame.begin(number, HEADER_BYTES, files.store_id);
    streams.restate(|entry| frame.push(entry));
    let bytes = frame.finish();
    files.prepare(&segment_name(number), |file| {
        file.write_header(Header::new(
            FileKind::Segment,
            files.store_id,
            [number.into(), head.synced.into(), 0, 0, 0],
        ))?;
        file.write(bytes, HEADER_BYTES.into())
    })?;
    Ok(HEADER_BYTES + bytes.len() as u32)
}

impl Log {
    pub(super) fn enqueue(self: &Arc<Log>, write: Write) {
        let mut queue = self.queue.lock();
        queue.writes.push_back(write);
        if !std::mem::replace(&mut queue.is_being_written, true) {
            drop(queue);
            let log = self.clone();
            self.files.disk.spawn(Box::new(move || log.write_queued()));
        }
    }

    fn write_queued(&self) {
        loop {
            let mut queue = self.queue.lock();
            let (mut writes, mut bytes) = (Vec::new(), 0);
            while let Some(write) = queue.writes.pop_front_if(|_| bytes < FRAME_BYTES) {
                bytes += write.batch.size();
                writes.push(write);
            }
            if writes.is_empty() {
                queue.is_being_written = false;
                return;
            }
            drop(queue);
            self.write_together(writes);
        }
    }

    fn write_together(&self, writes: Vec<Write>) {
        let mut writer = self.writer.lock();
        let facts = |write: &Write| &writer.streams.by_number[&write.stream];
        let (current, fenced): (Vec<_>, Vec<_>) =
            writes.into_iter().partition(|write| facts(write).ownership.epoch.load(Ordering::Relaxed) == write.epoch);
        fenced.into_iter().for_each(|write| drop(write.done.send(Err(StoreError::Fenced))));
        let batches: Vec<_> = current
            .iter()
            .map(|write| {
                let undeclared = (!facts(write).declared).then(|| facts(write).name.clone());
                StreamBatch { stream: write.stream, undeclared, batch: &write.batch }
            })
            .collect();
        if batches.is_empty() {
            return;
        }
        let result = self.append(&mut writer, &batches[..]).map_err(StoreError::from);
        current.into_iter().for_each(|write| drop(write.done.send(result.clone())));
        self.end_segment_if_full(&mut writer);
    }

    /// Makes the entries durable and then visible.
    pub(super) fn append(&self, writer: &mut Writer, entries: &(impl Entries + ?Sized)) -> Result<()> {
        self.check_running()?;
        if writer.head.synced > LONGEST_SEGMENT {
            self.end_segment(writer)?;
        }
        let mut frame = std::mem::take(&mut writer.frame);
        frame.begin(writer.head.last, writer.head.synced, self.files.store_id);
        entries.each(&mut |entry| frame.push(entry));
        self.write_frame(writer, frame.finish())?;
        let (mut index, mut spots) = (self.index.write(), frame.spots().iter());
        entries.each(&mut |entry| {
            writer.streams.apply(entry);
            spots.next().into_iter().for_each(|spot| index.active.apply(*spot, entry));
        });
        drop(index);
        writer.frame = frame;
        Ok(())
    }

    fn write_frame(&self, writer: &mut Writer, bytes: &[u8]) -> Result<()> {
        let (start, end) = (writer.head.synced, writer.head.synced + bytes.len() as u32);
        let mut written = writer.active.write(bytes, start.into());
        if written.as_ref().is_err_and(LogError::is_disk_full) {
            self.spend_reserve(writer);
            written = writer.active.write(bytes, start.into());
        }
        if written.as_ref().is_err_and(LogError::is_disk_full) {
            self.or_stop(writer.active.truncate(start.into()).and_then(|()| writer.active.sync()))?;
            writer.zeroed = start;
            return written;
        }
        self.or_stop(written)?;
        if end > writer.zeroed {
            let ahead = if bytes.len() < self.tuning.zeroed_bytes as usize / 8 { self.tuning.zeroed_bytes } else { 0 };
            let zeroed = writer.active.write(&vec![0; ahead as usize], end.into()).is_ok();
            writer.zeroed = if zeroed { end + ahead } else { end };
        }
        self.or_stop(writer.active.sync())?;
        (writer.head.synced, writer.head_is_synced) = (end, false);
        writer.bytes_since_space_check += bytes.len() as u64;
        self.or_stop(writer.head.write(&writer.head_file))
    }

    pub(super) fn sync_head(&self, writer: &mut Writer) -> Result<()> {
        self.check_running()?;
        self.or_stop(writer.head.write(&writer.head_file).and_then(|()| writer.head_file.sync()))?;
        writer.head_is_synced = true;
        Ok(())
    }

    /// If the next segment cannot be made, this one simply goes on.
    pub(super) fn end_segment_if_full(&self, writer: &mut Writer) {
        if writer.bytes_since_space_check > u64::from(writer.segment_bytes / 16) {
            self.check_space(writer);
        }
        let is_full = writer.head.synced >= writer.segment_bytes
            || self.index.read().active.entries() >= self.tuning.index_entries;
        if is_full && self.end_segment(writer).is_ok() && self.index.read().older.frozen.len() > UNSEALED {
            let _ = self.seal_frozen();
        }
    }

    pub(super) fn end_segment(&self, writer: &mut Writer) -> Result<()> {
        self.check_running()?;
        let ended = writer.head;
        let size = prepare_segment(&self.files, &ended, &writer.streams)?;
        let next = self.or_stop(self.files.publish(&segment_name(ended.last + 1)))?;
        let _ = std::mem::replace(&mut writer.active, next).truncate(ended.synced.into());
        (writer.head.last, writer.head.synced, writer.zeroed) = (ended.last + 1, size, size);
        self.index.write().freeze(ended.synced);
        self.segment_ended.notify_one();
        self.sync_head(writer)
    }

    pub(super) fn check_running(&self) -> Result<()> {
        self.stopped.get().map_or(Ok(()), |why| Err(LogError::Stopped(why.clone())))
    }

    /// After a failed sync the system may report later ones as successes although the data is gone.
    pub(super) fn or_stop<T>(&self, result: Result<T>) -> Result<T> {
        result.inspect_err(|error| {
            if self.stopped.set(error.to_string()).is_ok() {
                tracing::error!(%error, "the store takes no writes until it is restarted");
            }
        })
    }
}
