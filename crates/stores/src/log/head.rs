//! The `head` file: which segments there must be, and how far the last was synced.
//!
//! It is what tells a lost or truncated segment from one that was never written. It is rewritten after each sync of
//! the log but synced itself only about once a second, so it may be behind the log and is never ahead.

use super::Disk;
use super::error::Result;
use super::files::{FileKind, Files, HEAD, Handle, Header};
use std::sync::Arc;
use tmc_lifecycle::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub store_id: u64,
    pub first: u32,
    /// Below `first` until there is a segment.
    pub last: u32,
    pub synced: u32,
    /// When this copy was taken, if the folder is a backup.
    pub backup_at: Option<Time>,
}

impl Head {
    pub fn new(store_id: u64, first: u32) -> Head {
        Head { store_id, first, last: first - 1, synced: 0, backup_at: None }
    }

    pub fn read(disk: &Arc<dyn Disk>) -> Result<Head> {
        let header = Files { disk: disk.clone(), store_id: 0 }.open_expected(HEAD)?.header(FileKind::Head)?;
        let [first, last, synced, backup_at, _] = header.fields;
        let backup_at = (backup_at != 0).then_some(Time(backup_at));
        Ok(Head { store_id: header.store_id, first: first as u32, last: last as u32, synced: synced as u32, backup_at })
    }

    pub fn write(&self, file: &Handle) -> Result<()> {
        let fields = [self.first.into(), self.last.into(), self.synced.into(), self.backup_at.unwrap_or_default().0, 0];
        file.write_header(Header::new(FileKind::Head, self.store_id, fields))
    }

    pub fn publish(&self, files: &Files) -> Result<Handle> {
        files.prepare(HEAD, |file| self.write(file))?;
        files.publish(HEAD)
    }
}
