//! The `configuration` file: a header with the version, length and checksum, and then the value.

use super::error::Result;
use super::files::{CONFIGURATION, FileKind, Files, HEADER_BYTES, Header};
use super::{Folder, LogStore};
use async_trait::async_trait;
use bytes::Bytes;
use std::path::Path;
use std::sync::Arc;
use tmc_engine::store::StoreError;
use tmc_engine::{ARCHIVE_BYTES, Archive};
use xxhash_rust::xxh3::xxh3_64;

/// As [`Archive::read`].
pub fn read(files: &Files, known: u64) -> Result<Option<(u64, Bytes)>> {
    let file = match files.open(CONFIGURATION) {
        Err(error) if error.is_not_found() => return Ok(None),
        opened => opened?,
    };
    let [version, length, checksum, ..] = file.header(FileKind::Configuration)?.fields;
    if version == known {
        return Ok(None);
    }
    let mut value = vec![0; (length as usize).min(ARCHIVE_BYTES)];
    file.read(&mut value, HEADER_BYTES.into())?;
    if xxh3_64(&value) != checksum {
        return Err(files.damage(CONFIGURATION, HEADER_BYTES.into(), "the configuration fails its checksum").into());
    }
    Ok(Some((version, value.into())))
}

pub fn write(files: &Files, version: u64, value: &[u8]) -> Result<()> {
    files.prepare(CONFIGURATION, |file| {
        let fields = [version, value.len() as u64, xxh3_64(value), 0, 0];
        file.write_header(Header::new(FileKind::Configuration, files.store_id, fields))?;
        file.write(value, HEADER_BYTES.into())
    })?;
    files.publish(CONFIGURATION).map(drop)
}

impl LogStore {
    /// What [`Archive::read`] would give, without opening the store.
    pub fn archived_in(folder: &Path) -> Result<Option<(u64, Bytes)>> {
        if !LogStore::exists_in(folder) {
            return Ok(None);
        }
        read(&Files { disk: Arc::new(Folder::peek(folder)?), store_id: 0 }, 0)
    }
}

#[async_trait]
impl Archive for LogStore {
    async fn read(&self, known: u64) -> Result<Option<(u64, Bytes)>, StoreError> {
        self.log.run(move |log| read(&log.files, known)).await
    }

    async fn replace(&self, from: u64, to: u64, value: Bytes) -> Result<bool, StoreError> {
        let replacing = self.log.run(move |log| {
            let _archiving = log.archiving.lock();
            log.check_running()?;
            let is_current = read(&log.files, 0)?.map_or(0, |(version, _)| version) == from;
            is_current.then(|| write(&log.files, to, &value)).transpose().map(|written| written.is_some())
        });
        replacing.await
    }
}
