//! The embedded store: a checksummed segment log with sealed indexes. `docs/storage.md` describes the files.
//!
//! Every stream appends to one log, so they share syncs. The log is the only truth; an index is derived from it and
//! can be thrown away.

mod archive;
mod backup;
mod disk;
mod entry;
mod error;
mod files;
mod head;
mod index;
mod reader;
mod reclaim;
mod recovery;
mod repair;
mod scrub;
mod sealing;
mod segments;
mod space;
mod store;
mod streams;
mod survey;
mod walk;
mod writer;

pub use backup::{Copied, backup, restore};
pub use disk::{Disk, File, Folder, Space};
pub use error::{Damage, LogError};
pub use repair::{Affected, Loss, Report, repair, verify};
pub use store::LogStore;

use files::Files;
use index::Index;
use parking_lot::{Mutex, RwLock};
use segments::Segments;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use tokio::sync::Notify;
use writer::{Queue, Writer};

/// Sizes and paces. Tests shrink them, so that a short run seals, merges and expires.
#[derive(Clone, Debug)]
pub struct Tuning {
    pub segment_bytes: u32,
    /// A segment also ends when its index holds this many entries, which bounds memory when records are tiny.
    pub index_entries: usize,
    /// This many indexes of one size are merged into one.
    pub merge_width: usize,
    /// Zeros are written this far ahead of small writes, whose syncs then need not record a new file size.
    pub zeroed_bytes: u32,
    /// The least garbage that is worth reclaiming.
    pub garbage_bytes: u64,
    pub reserve_bytes: u64,
    pub scrub_bytes_per_second: u64,
    pub scrub_gap: Duration,
}

impl Default for Tuning {
    fn default() -> Tuning {
        Tuning {
            segment_bytes: 64 << 20,
            index_entries: 600_000,
            merge_width: 8,
            zeroed_bytes: 256 << 10,
            garbage_bytes: 256 << 10,
            reserve_bytes: 1 << 20,
            scrub_bytes_per_second: 16 << 20,
            scrub_gap: Duration::from_secs(3600),
        }
    }
}

/// An open log. Locks are taken in the order of the fields.
struct Log {
    archiving: Mutex<()>,
    /// Held by merging and reclaiming.
    tidying: Mutex<()>,
    writer: Mutex<Writer>,
    /// Held by whoever turns a segment into an index file.
    sealing: Mutex<()>,
    /// Shared from looking a place up until it has been read, so that its segment is not deleted in between.
    reading: RwLock<()>,
    index: RwLock<Index>,
    queue: Mutex<Queue>,
    segments: Segments,
    files: Files,
    tuning: Tuning,
    has_room: AtomicBool,
    closing: AtomicBool,
    /// Why the log takes no more writes. It is never cleared: only a restart finds out what is really on the disk.
    stopped: OnceLock<String>,
    damage: Mutex<Vec<Damage>>,
    segment_ended: Notify,
}
