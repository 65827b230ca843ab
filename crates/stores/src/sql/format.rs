//! The bytes that the store makes up itself. They are postcard, so no field or variant may move.

use super::fault::{Fault, Outcome};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use tmc_engine::store::{Batch, Birth, Legend, Mark, MarkChange};
use tmc_lifecycle::Time;

pub type Marks = SmallVec<[Mark; 3]>;

/// A batch in the journal is a run of these.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "only one exists at a time")]
pub enum Item<'a> {
    Change {
        seq: u64,
        #[serde(borrow)]
        birth: Option<Birth<'a>>,
        #[serde(with = "serde_bytes")]
        status: &'a [u8],
        expires_from: Option<Time>,
        legend: Legend,
        marks: SmallVec<[(OwnMark, MarkChange); 6]>,
    },
    Row {
        key: u64,
        #[serde(borrow, with = "serde_bytes")]
        value: Option<&'a [u8]>,
    },
}

/// A mark without its transaction's sequence number.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OwnMark(u64, u64, u16);

impl OwnMark {
    fn of(mark: &Mark) -> OwnMark {
        OwnMark(mark.list, mark.position, mark.item)
    }

    pub fn at(self, seq: u64) -> Mark {
        Mark { list: self.0, position: self.1, seq, item: self.2 }
    }
}

fn append(value: &impl Serialize, buffer: &mut Vec<u8>) {
    postcard::to_io(value, buffer).expect("plain data always fits a vector");
}

pub fn encode_batch(batch: &Batch) -> Bytes {
    let mut buffer = Vec::with_capacity(batch.size() + 256);
    for change in batch.changes() {
        let item = Item::Change {
            seq: change.seq,
            birth: change.birth,
            status: change.status,
            expires_from: change.expiry.map(|expiry| expiry.from),
            legend: change.legend,
            marks: change.marks.iter().map(|(mark, how)| (OwnMark::of(mark), *how)).collect(),
        };
        append(&item, &mut buffer);
    }
    for (key, value) in &batch.rows {
        append(&Item::Row { key: *key, value: value.as_deref() }, &mut buffer);
    }
    buffer.into()
}

pub fn take_item<'a>(batch: &mut &'a [u8]) -> Outcome<Item<'a>> {
    let item;
    (item, *batch) = postcard::take_from_bytes(batch).map_err(|_| Fault::unusable("the journal is damaged"))?;
    Ok(item)
}

/// The column `status`: the transaction's marks, so that they can be deleted with it, and then the engine's bytes.
pub fn pack_status(marks: &[Mark], status: &[u8]) -> Bytes {
    let mut buffer = Vec::with_capacity(1 + 22 * marks.len() + status.len());
    append(&marks.iter().map(OwnMark::of).collect::<SmallVec<[_; 6]>>(), &mut buffer);
    buffer.extend_from_slice(status);
    buffer.into()
}

pub fn unpack_status(seq: u64, packed: &Bytes) -> Option<(Marks, Bytes)> {
    let (marks, status) = postcard::take_from_bytes::<SmallVec<[OwnMark; 6]>>(packed).ok()?;
    Some((marks.iter().map(|mark| mark.at(seq)).collect(), packed.slice_ref(status)))
}

/// What the indexes hold in place of an id or a business key, which would make them two or three times as large. It
/// is the first 48 bits of SHA-256, which people can also compute in SQL.
pub fn hash(name: &[u8]) -> i64 {
    Sha256::digest(name)[..6].iter().fold(0, |hash, byte| hash << 8 | i64::from(*byte))
}

/// Keys sort as their marks do.
pub fn mark_key(mark: &Mark) -> Vec<u8> {
    let last = mark.seq.min(Mark::MAX_SEQ) << 16 | u64::from(mark.item);
    [mark.list, mark.position, last].map(u64::to_be_bytes).concat()
}

pub fn mark_of_key(key: &[u8]) -> Outcome<Mark> {
    let (&[list, position, last], []) = key.as_chunks() else { return Err(Fault::failed("a mark is damaged")) };
    let [list, position, last] = [list, position, last].map(u64::from_be_bytes);
    Ok(Mark { list, position, seq: last >> 16, item: last as u16 })
}
