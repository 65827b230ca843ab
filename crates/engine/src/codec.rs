//! The stored form of records, statuses and rows: a version byte, then postcard. See `docs/storage.md`.

use crate::store::Loaded;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error, Transaction};

const VERSION: u8 = 1;

/// Replaces what `buffer` holds.
pub fn encode_into(value: &impl Serialize, buffer: &mut Vec<u8>) {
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
