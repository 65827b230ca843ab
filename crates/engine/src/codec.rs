//! The stored form of records, statuses and rows: a version byte, then postcard. See `docs/storage.md`.

use crate::marks;
use crate::store::{Batch, Birth, Change, Expiry, Legend, Loaded, Mark, MarkChange, Span};
use bytes::Bytes;
use itertools::{EitherOrBoth, Itertools};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error, Record, Transaction};

const VERSION: u8 = 1;

/// Replaces what `buffer` holds.
fn encode_into(value: &impl Serialize, buffer: &mut Vec<u8>) {
    buffer.clear();
    buffer.push(VERSION);
    postcard::to_io(value, buffer).expect("plain data always fits a vector");
}

pub fn encode(value: &impl Serialize) -> Bytes {
    let mut buffer = Vec::with_capacity(64);
    encode_into(value, &mut buffer);
    buffer.into()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let damaged = |why: String| Error::new(Code::Damaged, format!("a stored value cannot be read: {why}"));
    match bytes.split_first() {
        Some((&VERSION, value)) => postcard::from_bytes(value).map_err(|error| damaged(error.to_string())),
        other => {
            Err(damaged(format!("its version is {}, and this release reads {VERSION}", other.map_or(0, |it| *it.0))))
        }
    }
}

/// Reads what a store loaded.
pub fn decode_transaction(loaded: Loaded) -> Result<Option<Transaction>, Error> {
    match loaded {
        Loaded::Absent => Ok(None),
        Loaded::Found { record, status } => {
            Ok(Some(Transaction { record: Arc::new(decode(&record)?), status: decode(&status)? }))
        }
        Loaded::Damaged(place) => Err(Error::new(Code::Damaged, place)),
    }
}

/// Turns transactions into a batch's changes, reusing its buffers.
#[derive(Default)]
pub struct Encoder {
    marks: Vec<Mark>,
    changes: Vec<(Mark, MarkChange)>,
    record: Vec<u8>,
    status: Vec<u8>,
}

impl Encoder {
    /// `before` is the marks of the stored version, if there is one. Returns how the marks changed.
    pub fn push(
        &mut self,
        transaction: &Transaction,
        before: Option<&[Mark]>,
        batch: &mut Batch,
    ) -> &[(Mark, MarkChange)] {
        self.marks.clear();
        marks::collect(transaction, &mut self.marks);
        self.changes.clear();
        self.changes.extend(before.unwrap_or_default().iter().merge_join_by(&self.marks, Ord::cmp).map(
            |pair| match pair {
                EitherOrBoth::Left(mark) => (*mark, MarkChange::Removed),
                EitherOrBoth::Both(mark, _) => (*mark, MarkChange::Kept),
                EitherOrBoth::Right(mark) => (*mark, MarkChange::Added),
            },
        ));
        let Transaction { record, status } = transaction;
        encode_into(status, &mut self.status);
        let birth = before.is_none().then(|| {
            encode_into(record, &mut self.record);
            Birth { id: &record.content.id, business_key: record.content.business_key.as_deref(), record: &self.record }
        });
        let expiry = status.expires_from().map(|from| Expiry { from, record_bytes: record.content.size() as u32 });
        let (topic, body) = birth.and_then(|_| first_message_spans(record)).unwrap_or_default();
        let (prepared_at, messages) = (record.prepared_at, record.content.messages.len() as u16);
        let legend = Legend { state: status.state(), prepared_at, messages, topic, body };
        batch.push(Change { seq: record.seq, birth, status: &self.status, expiry, legend, marks: &self.changes });
        &self.changes
    }
}

/// Measures what the encoding puts before the first message's topic and body.
fn first_message_spans(Record { seq, nonce, prepared_at, content }: &Record) -> Option<(Span, Span)> {
    let first = content.messages.first()?;
    let keys = (&content.id, &content.business_key, &content.order_key, &content.origin, &content.fence);
    let before = (VERSION, seq, nonce, prepared_at, keys, content.messages.len(), first.topic.len());
    let topic = Span { start: size_of_encoded(&before)?, bytes: first.topic.len() as u32 };
    let start = topic.start + topic.bytes + size_of_encoded(&first.body.len())?;
    Some((topic, Span { start, bytes: first.body.len() as u32 }))
}

fn size_of_encoded(value: &impl Serialize) -> Option<u32> {
    postcard::experimental::serialized_size(value).ok().map(|bytes| bytes as u32)
}
