//! Opening segments, and reading single entries from them.

use super::entry::{Entry, Spot};
use super::error::Result;
use super::files::{FileKind, Files, Handle, segment_name};
use super::walk::{Walk, bad_entry};
use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;

const OPEN_FILES: usize = 64;
/// Reading past this much is cheaper than another call.
const NEAR_BYTES: u32 = 1024;
const BACKLOG_BYTES: u64 = 128 << 10;

/// Opens a segment, and tells how long the one before it is.
pub fn open_segment(files: &Files, number: u32) -> Result<(Handle, u32)> {
    let (file, header) = files.open_checked(&segment_name(number), FileKind::Segment)?;
    let [own_number, previous_bytes, ..] = header.fields;
    if own_number != u64::from(number) {
        return Err(file.damage(0, format!("it is really segment {own_number}")).into());
    }
    Ok((file, previous_bytes as u32))
}

/// Visits each entry of a segment that has ended, failing at the first damage. Returns the file and its size.
pub fn walk_ended(files: &Files, number: u32, visit: impl FnMut(Spot, Entry)) -> Result<(Handle, u32)> {
    let ((file, _), (_, bytes)) = (open_segment(files, number)?, open_segment(files, number + 1)?);
    Walk::new(&file, files.store_id, number, bytes)?.strictly(visit)?;
    Ok((file, bytes))
}

/// The segments that were read lately.
pub struct Segments {
    files: Files,
    open: Mutex<HashMap<u32, Handle>>,
}

impl Segments {
    pub fn new(files: Files) -> Segments {
        Segments { files, open: Mutex::default() }
    }

    pub fn get(&self, number: u32) -> Result<Handle> {
        if let Some(file) = self.open.lock().get(&number) {
            return Ok(file.clone());
        }
        let file = self.files.open_expected(&segment_name(number))?;
        let mut open = self.open.lock();
        if open.len() == OPEN_FILES {
            open.clear();
        }
        open.insert(number, file.clone());
        Ok(file)
    }

    pub fn read<'a>(&self, spot: Spot, buffer: &'a mut Bytes) -> Result<Entry<'a>> {
        *buffer = self.bytes(spot)?;
        self.entry(buffer, spot)
    }

    pub fn bytes(&self, spot: Spot) -> Result<Bytes> {
        let mut bytes = vec![0; spot.bytes as usize];
        self.get(spot.segment)?.read(&mut bytes, spot.offset.into())?;
        Ok(bytes.into())
    }

    pub fn entry<'a>(&self, bytes: &'a [u8], spot: Spot) -> Result<Entry<'a>> {
        Entry::read(bytes, spot, self.files.store_id)
            .map_or_else(|| Err(bad_entry(&self.get(spot.segment)?, spot).into()), Ok)
    }

    /// Reads neighbouring entries together, as those of a backlog are. What fails is left to be read by itself.
    pub fn read_ahead(&self, mut spots: Vec<Spot>) -> ReadAhead {
        spots.sort_unstable();
        let is_near = |one: &Spot, next: &Spot| one.segment == next.segment && next.offset <= one.end() + NEAR_BYTES;
        let spans = spots
            .chunk_by(is_near)
            .filter(|run| run.len() > 1)
            .map(|run| Spot { bytes: run[run.len() - 1].end() - run[0].offset, ..run[0] });
        let spans: Vec<_> = spans.filter_map(|span| Some((span, self.bytes(span).ok()?))).collect();
        // So much in a row is a backlog, and its next page can come from the disk while this one is sent.
        let bytes: u64 = spans.iter().map(|(span, _)| u64::from(span.bytes)).sum();
        if let Some((last, _)) = spans.last().filter(|_| bytes >= BACKLOG_BYTES)
            && let Ok(file) = self.get(last.segment)
        {
            file.expect_read(last.end().into(), 6 * bytes.min(1 << 20));
        }
        ReadAhead(spans)
    }

    /// An open file would keep its space.
    pub fn delete(&self, number: u32) {
        self.open.lock().remove(&number);
        self.files.discard(&segment_name(number));
    }
}

/// Stretches of segments, in order.
pub struct ReadAhead(Vec<(Spot, Bytes)>);

impl ReadAhead {
    pub fn get(&self, spot: Spot) -> Option<Bytes> {
        let before = self.0.partition_point(|(span, _)| (span.segment, span.offset) <= (spot.segment, spot.offset));
        let (span, bytes) =
            self.0[..before].last().filter(|(span, _)| span.segment == spot.segment && spot.end() <= span.end())?;
        Some(bytes.slice((spot.offset - span.offset) as usize..(spot.end() - span.offset) as usize))
    }
}
