//! Reading a segment from start to end, whatever state it is in.

use super::entry::{Entry, LABEL_BYTES, Label, Spot};
use super::error::{Damage, LogError, Result};
use super::files::{HEADER_BYTES, Handle};
use std::ops::Range;

const SECTOR_BYTES: usize = 512;
const READ_BYTES: u32 = 1 << 20;

pub enum Step<'a> {
    Intact(Spot, Entry<'a>),
    /// The label tells whose entry it was.
    BadPayload(Spot, Label, &'a [u8]),
    /// Nothing in here can be read.
    Gap(Range<u32>),
}

impl Step<'_> {
    pub fn damage(&self, file: &Handle) -> Option<Damage> {
        match self {
            Step::Intact(..) => None,
            Step::BadPayload(spot, ..) => Some(bad_entry(file, *spot)),
            Step::Gap(range) => {
                Some(file.damage(range.start.into(), format!("{} bytes are unreadable or missing", range.len())))
            }
        }
    }
}

pub fn bad_entry(file: &Handle, spot: Spot) -> Damage {
    file.damage(spot.offset.into(), format!("an entry of {} bytes fails its checksum", spot.bytes))
}

pub struct Walk<'f> {
    file: &'f Handle,
    store_id: u64,
    segment: u32,
    offset: u32,
    end: u32,
    /// Below `end` if the file is cut short.
    readable: u32,
    buffer: Vec<u8>,
    buffer_offset: u32,
}

impl<'f> Walk<'f> {
    /// Walks as far as `end`, which may be past the end of the file.
    pub fn new(file: &'f Handle, store_id: u64, segment: u32, end: u32) -> Result<Walk<'f>> {
        let readable = file.size()?.min(end.into()) as u32;
        Ok(Walk { file, store_id, segment, offset: HEADER_BYTES, end, readable, buffer: Vec::new(), buffer_offset: 0 })
    }

    pub fn step(&mut self) -> Result<Option<Step<'_>>> {
        let start = self.offset;
        if start >= self.end {
            return Ok(None);
        }
        let Some((spot, label)) = self.label_at(start)? else {
            self.offset += 1;
            while self.offset < self.readable && self.label_at(self.offset)?.is_none() {
                self.offset += 1;
            }
            if self.offset >= self.readable {
                self.offset = self.end;
            }
            return Ok(Some(Step::Gap(start..self.offset)));
        };
        self.offset = spot.end();
        let store_id = self.store_id;
        let payload = self.bytes(start + LABEL_BYTES..spot.end())?;
        Ok(Some(
            label
                .open(payload, spot, store_id)
                .map_or(Step::BadPayload(spot, label, payload), |entry| Step::Intact(spot, entry)),
        ))
    }

    /// Visits every entry, and fails at the first damage.
    pub fn strictly(mut self, mut visit: impl FnMut(Spot, Entry)) -> Result<()> {
        let file = self.file;
        while let Some(step) = self.step()? {
            match (step.damage(file), step) {
                (Some(damage), _) => return Err(damage.into()),
                (None, Step::Intact(spot, entry)) => visit(spot, entry),
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// The label of an entry that lies wholly within the file.
    fn label_at(&mut self, offset: u32) -> Result<Option<(Spot, Label)>> {
        let (room, store_id) = (self.readable.saturating_sub(offset), self.store_id);
        if room < LABEL_BYTES {
            return Ok(None);
        }
        let spot = Spot { segment: self.segment, offset, bytes: 0 };
        let label = Label::read(self.bytes(offset..offset + LABEL_BYTES)?, spot, store_id);
        Ok(label
            .filter(|label| label.entry_bytes() <= room)
            .map(|label| (Spot { bytes: label.entry_bytes(), ..spot }, label)))
    }

    /// What the disk cannot read becomes zeros, and so fails its checksum like any other damage.
    fn read_past_bad_sectors(&mut self) -> Result<()> {
        let is_sound = |read| match read {
            Err(LogError::Damaged(_)) => Ok(false),
            other => other.map(|()| true),
        };
        if !is_sound(self.file.read(&mut self.buffer, self.buffer_offset.into()))? {
            for (piece, offset) in
                self.buffer.chunks_mut(SECTOR_BYTES).zip((u64::from(self.buffer_offset)..).step_by(SECTOR_BYTES))
            {
                if !is_sound(self.file.read(piece, offset))? {
                    piece.fill(0);
                }
            }
        }
        Ok(())
    }

    fn bytes(&mut self, range: Range<u32>) -> Result<&[u8]> {
        if range.start < self.buffer_offset || range.end > self.buffer_offset + self.buffer.len() as u32 {
            self.buffer.resize((range.len() as u32).max(READ_BYTES).min(self.readable - range.start) as usize, 0);
            self.buffer_offset = range.start;
            self.read_past_bad_sectors()?;
        }
        Ok(&self.buffer[(range.start - self.buffer_offset) as usize..][..range.len()])
    }
}

/// How the last segment ends.
pub struct Tail {
    /// Where the last whole frame before any fault ends.
    pub whole: u32,
    /// What was surely acknowledged ends here, as a frame starts only when those before it are synced.
    pub acknowledged: u32,
    /// Whether part of a frame follows `whole`.
    pub is_torn: bool,
    pub first_fault: Option<Damage>,
}

impl Tail {
    pub fn find(file: &Handle, store_id: u64, segment: u32, synced: u32) -> Result<Tail> {
        let size = u32::try_from(file.size()?).unwrap_or(u32::MAX);
        let mut walk = Walk::new(file, store_id, segment, size.max(synced))?;
        let mut tail = Tail { whole: HEADER_BYTES, acknowledged: synced, is_torn: false, first_fault: None };
        let mut frame_end = 0;
        while let Some(step) = walk.step()? {
            tail.first_fault = tail.first_fault.or_else(|| step.damage(file));
            tail.is_torn |= !matches!(step, Step::Gap(_));
            let Step::Intact(spot, entry) = step else { continue };
            if let Entry::Frame { bytes } = entry {
                (tail.acknowledged, frame_end) =
                    (tail.acknowledged.max(spot.offset), spot.offset.saturating_add(bytes));
            }
            if tail.first_fault.is_none() && spot.end() == frame_end {
                (tail.whole, tail.is_torn) = (frame_end, false);
            }
        }
        Ok(tail)
    }

    /// The damage to acknowledged data, if there is any.
    pub fn damage(&self, file: &Handle) -> Option<Damage> {
        let cut_short = || file.damage(self.whole.into(), "the file is cut short");
        (self.whole < self.acknowledged).then(|| self.first_fault.clone().unwrap_or_else(cut_short))
    }
}
