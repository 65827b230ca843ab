//! Keeping the last of the disk for commits, rollbacks and acks.

use super::Log;
use super::files::{FileKind, Header, RESERVE};
use super::writer::Writer;
use std::sync::atomic::Ordering;

const LEAST_FREE: u64 = 256 << 20;
const LARGEST_RESERVE: u64 = 64 << 20;

impl Log {
    /// How much can be written before prepares have to be refused.
    pub(super) fn spare_bytes(&self) -> Option<u64> {
        let space = self.files.disk.space().ok()?;
        // Finishing a backlog takes space in proportion to it.
        let kept = (LEAST_FREE + self.index.read().sealed_bytes() / 8).min(space.total / 8);
        Some(space.free.saturating_sub(kept))
    }

    pub(super) fn check_space(&self, writer: &mut Writer) {
        writer.bytes_since_space_check = 0;
        let Some(spare) = self.spare_bytes() else { return };
        let reserve = (self.index.read().sealed_bytes() / 16).clamp(self.tuning.reserve_bytes, LARGEST_RESERVE);
        let is_off = reserve > 2 * writer.reserve_bytes || reserve < writer.reserve_bytes / 2;
        if is_off && spare > reserve {
            let header = Header::new(FileKind::Reserve, self.files.store_id, [0; 5]);
            let made = self
                .files
                .create(RESERVE)
                .and_then(|file| file.write_header(header).and_then(|()| file.allocate(reserve)));
            writer.reserve_bytes = if made.is_ok() { reserve } else { writer.reserve_bytes.max(reserve / 2) };
        }
        self.set_room(spare > 0);
    }

    /// For when something else has filled the disk to the last byte.
    pub(super) fn spend_reserve(&self, writer: &mut Writer) {
        self.files.discard(RESERVE);
        writer.reserve_bytes = 0;
        self.set_room(false);
    }

    fn set_room(&self, has_room: bool) {
        match (self.has_room.swap(has_room, Ordering::Relaxed), has_room) {
            (true, false) => tracing::error!("the disk is nearly full: prepares are refused until there is room"),
            (false, true) => tracing::info!("the disk has room again"),
            _ => {}
        }
    }
}
