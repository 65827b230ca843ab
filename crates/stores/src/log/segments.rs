//! Opening segments, and reading single entries from them.

use super::entry::{Entry, Spot};
use super::error::Result;
use super::files::{FileKind, Files, Handle, segment_name};
use super::walk::{Walk, bad_entry};
use foldhash::HashMap;
use parking_lot::Mutex;

const OPEN_FILES: usize = 64;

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

    pub fn read<'a>(&self, spot: Spot, buffer: &'a mut Vec<u8>) -> Result<Entry<'a>> {
        let file = self.get(spot.segment)?;
        *buffer = vec![0; spot.bytes as usize];
        file.read(buffer, spot.offset.into())?;
        Ok(Entry::read(buffer, spot, self.files.store_id).ok_or_else(|| bad_entry(&file, spot))?)
    }

    /// An open file would keep its space.
    pub fn delete(&self, number: u32) {
        self.open.lock().remove(&number);
        self.files.discard(&segment_name(number));
    }
}
