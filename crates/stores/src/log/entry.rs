//! What a segment holds: entries, grouped into frames. One frame is one write and one sync.

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use tmc_engine::StreamName;
use tmc_engine::store::{Birth, Mark, MarkChange};
use tmc_lifecycle::Time;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Where an entry is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Spot {
    /// Zero for nowhere.
    pub segment: u32,
    pub offset: u32,
    /// Of the whole entry.
    pub bytes: u32,
}

impl Spot {
    /// Checksums depend on the place, so that neither a stray write nor a message's body can pass for an entry.
    fn salt(self, store_id: u64) -> u64 {
        store_id ^ (u64::from(self.segment) << 32 | u64::from(self.offset))
    }

    pub fn end(self) -> u32 {
        self.offset + self.bytes
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Entry<'a> {
    /// Starts a frame of this many bytes, itself included.
    Frame {
        bytes: u32,
    },
    /// Names a stream, and drops its rows. Each segment begins by declaring every stream and row again.
    Stream {
        stream: u32,
        name: Cow<'a, StreamName>,
    },
    Row {
        stream: u32,
        row: Row<'a>,
    },
    Record {
        stream: u32,
        seq: u64,
        birth: Birth<'a>,
    },
    Status {
        stream: u32,
        seq: u64,
        version: Version<'a>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row<'a> {
    pub key: u64,
    #[serde(borrow, with = "serde_bytes")]
    pub value: Option<&'a [u8]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version<'a> {
    /// Copied out of a segment that is about to be deleted, so that its kept marks must be indexed again.
    pub carried: bool,
    /// `expires_from`, and roughly the size of the record that then becomes garbage.
    pub expiry: Option<(Time, u32)>,
    pub marks: Cow<'a, [OwnMark]>,
    #[serde(with = "serde_bytes")]
    pub status: &'a [u8],
}

/// A mark without the sequence number, which is the entry's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OwnMark {
    pub list: u64,
    pub position: u64,
    pub item: u16,
    pub change: MarkChange,
}

impl From<&(Mark, MarkChange)> for OwnMark {
    fn from(&(Mark { list, position, item, .. }, change): &(Mark, MarkChange)) -> OwnMark {
        OwnMark { list, position, item, change }
    }
}

const FRAME: u8 = 1;
const STREAM: u8 = 2;
const ROW: u8 = 3;
const RECORD: u8 = 4;
const STATUS: u8 = 5;

/// Has a checksum of its own, so that it still says what was lost when the payload is damaged.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Label {
    /// The kind in the low byte; above it the sequence number, or a frame's size.
    subject: u64,
    pub stream: u32,
    payload_bytes: u32,
    payload_checksum: u32,
    checksum: u32,
}

pub const LABEL_BYTES: u32 = size_of::<Label>() as u32;

/// What a damaged entry was.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Record(u64),
    Status(u64),
    Bookkeeping,
}

impl Label {
    fn sum(&self, salt: u64) -> u32 {
        xxh3_64_with_seed(&bytemuck::bytes_of(self)[..size_of::<Label>() - 4], salt) as u32
    }

    /// Reads the label that `bytes` start with, if an intact one is there. `spot.bytes` is not used.
    pub fn read(bytes: &[u8], spot: Spot, store_id: u64) -> Option<Label> {
        let label: Label = bytemuck::pod_read_unaligned(bytes.get(..size_of::<Label>())?);
        ((FRAME..=STATUS).contains(&(label.subject as u8)) && label.checksum == label.sum(spot.salt(store_id)))
            .then_some(label)
    }

    pub fn entry_bytes(&self) -> u32 {
        LABEL_BYTES.saturating_add(self.payload_bytes)
    }

    pub fn subject(&self) -> Subject {
        match self.subject as u8 {
            RECORD => Subject::Record(self.subject >> 8),
            STATUS => Subject::Status(self.subject >> 8),
            _ => Subject::Bookkeeping,
        }
    }

    pub fn open<'a>(&self, payload: &'a [u8], spot: Spot, store_id: u64) -> Option<Entry<'a>> {
        let intact = xxh3_64_with_seed(payload, spot.salt(store_id)) as u32 == self.payload_checksum;
        intact.then(|| self.decode(payload)).flatten()
    }

    /// Without the checksum, so the result may be wrong.
    pub fn decode<'a>(&self, payload: &'a [u8]) -> Option<Entry<'a>> {
        let (stream, seq) = (self.stream, self.subject >> 8);
        Some(match self.subject as u8 {
            FRAME => Entry::Frame { bytes: seq.try_into().ok()? },
            STREAM => Entry::Stream { stream, name: postcard::from_bytes(payload).ok()? },
            ROW => Entry::Row { stream, row: postcard::from_bytes(payload).ok()? },
            RECORD => Entry::Record { stream, seq, birth: postcard::from_bytes(payload).ok()? },
            _ => Entry::Status { stream, seq, version: postcard::from_bytes(payload).ok()? },
        })
    }
}

impl<'a> Entry<'a> {
    /// Reads a whole entry that was written at `spot`.
    pub fn read(bytes: &'a [u8], spot: Spot, store_id: u64) -> Option<Entry<'a>> {
        Label::read(bytes, spot, store_id)?.open(&bytes[size_of::<Label>()..], spot, store_id)
    }
}

/// One frame being put together for a known place.
#[derive(Default)]
pub struct Frame {
    bytes: Vec<u8>,
    spots: Vec<Spot>,
    start: Spot,
    store_id: u64,
}

impl Frame {
    pub fn begin(&mut self, segment: u32, offset: u32, store_id: u64) {
        (self.start, self.store_id) = (Spot { segment, offset, bytes: LABEL_BYTES }, store_id);
        self.spots.clear();
        self.bytes.clear();
        self.bytes.shrink_to(8 << 20);
        self.bytes.resize(size_of::<Label>(), 0);
    }

    pub fn push(&mut self, entry: &Entry) {
        let at = self.bytes.len();
        self.bytes.extend_from_slice(&[0; size_of::<Label>()]);
        let (kind, stream, seq) = match entry {
            Entry::Frame { .. } => unreachable!("frames do not nest"),
            Entry::Stream { stream, name } => (self.encode(STREAM, name), *stream, 0),
            Entry::Row { stream, row } => (self.encode(ROW, row), *stream, 0),
            Entry::Record { stream, seq, birth } => (self.encode(RECORD, birth), *stream, *seq),
            Entry::Status { stream, seq, version } => (self.encode(STATUS, version), *stream, *seq),
        };
        let spot = Spot { offset: self.start.offset + at as u32, bytes: (self.bytes.len() - at) as u32, ..self.start };
        self.label(spot, seq << 8 | u64::from(kind), stream);
        self.spots.push(spot);
    }

    fn encode(&mut self, kind: u8, payload: &impl Serialize) -> u8 {
        postcard::to_io(payload, &mut self.bytes).expect("plain data always fits a vector");
        kind
    }

    fn label(&mut self, spot: Spot, subject: u64, stream: u32) {
        let (at, salt) = ((spot.offset - self.start.offset) as usize, spot.salt(self.store_id));
        let (room, payload) = self.bytes[at..][..spot.bytes as usize].split_at_mut(size_of::<Label>());
        let payload_checksum = xxh3_64_with_seed(payload, salt) as u32;
        let label = Label { subject, stream, payload_bytes: payload.len() as u32, payload_checksum, checksum: 0 };
        room.copy_from_slice(bytemuck::bytes_of(&Label { checksum: label.sum(salt), ..label }));
    }

    pub fn finish(&mut self) -> &[u8] {
        self.label(self.start, (self.bytes.len() as u64) << 8 | u64::from(FRAME), 0);
        &self.bytes
    }

    /// Where each pushed entry goes.
    pub fn spots(&self) -> &[Spot] {
        &self.spots
    }
}
