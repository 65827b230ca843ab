//! The file system as the log sees it, so that the simulator can stand in for it.

use super::error::{LogError, Result};
use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One flat folder.
pub trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str) -> io::Result<Arc<dyn File>>;
    /// Empties a file that exists.
    fn create(&self, name: &str) -> io::Result<Arc<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// Makes creations, renames and removals durable.
    fn sync(&self) -> io::Result<()>;
    fn space(&self) -> io::Result<Space>;
    /// What messages call a file.
    fn describe(&self, name: &str) -> String;
    /// Runs a job that may block, soon.
    fn spawn(&self, job: Box<dyn FnOnce() + Send>);
}

pub trait File: Send + Sync {
    /// Fills the whole buffer, or fails.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Fills the whole buffer only if that needs no waiting.
    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn size(&self) -> io::Result<u64>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Takes space for the first `size` bytes.
    fn allocate(&self, size: u64) -> io::Result<()>;
    /// Advises the system that it need not cache this file.
    fn forget_cached(&self);
    /// Advises the system to start reading this range.
    fn expect_read(&self, offset: u64, bytes: u64);
}

#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub free: u64,
    pub total: u64,
}

/// A folder of the real file system.
pub struct Folder {
    path: PathBuf,
    handle: fs::File,
    writable: bool,
}

impl Folder {
    /// For reading, also while a server uses it.
    pub fn peek(path: &Path) -> Result<Folder> {
        Ok(Folder { path: path.into(), handle: fs::File::open(path).map_err(at(path))?, writable: false })
    }

    /// Keeps other processes out for as long as this value lives.
    pub fn lock(path: &Path) -> Result<Folder> {
        let folder = Folder::peek(path)?;
        match folder.handle.try_lock() {
            Ok(()) => Ok(Folder { writable: true, ..folder }),
            Err(TryLockError::WouldBlock) => Err(LogError::InUse(path.display().to_string())),
            Err(TryLockError::Error(error)) => Err(at(path)(error)),
        }
    }

    /// Like [`Folder::lock`], making the folder first if need be. Only its owner may read the messages in it.
    pub fn make(path: &Path) -> Result<Folder> {
        let whole = std::path::absolute(path).map_err(at(path))?;
        let missing = whole.ancestors().take_while(|folder| !folder.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))?;
        for parent in whole.ancestors().skip(1).take(missing) {
            fs::File::open(parent).and_then(|parent| parent.sync_all()).map_err(at(parent))?;
        }
        Folder::lock(path)
    }
}

fn at(path: &Path) -> impl Fn(io::Error) -> LogError {
    move |error| LogError::Io { file: path.display().to_string(), error }
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(OpenOptions::new().read(true).write(self.writable).open(self.path.join(name))?))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(
            OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(self.path.join(name))?,
        ))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn space(&self) -> io::Result<Space> {
        let facts = rustix::fs::fstatvfs(&self.handle)?;
        Ok(Space {
            free: facts.f_bavail.saturating_mul(facts.f_frsize),
            total: facts.f_blocks.saturating_mul(facts.f_frsize),
        })
    }

    fn describe(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::task::spawn_blocking(job);
    }
}

impl File for fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    #[cfg(target_os = "linux")]
    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        let (wanted, flags) = (buffer.len(), rustix::io::ReadWriteFlags::NOWAIT);
        rustix::io::preadv2(self, &mut [io::IoSliceMut::new(buffer)], offset, flags) == Ok(wanted)
    }

    #[cfg(not(target_os = "linux"))]
    fn read_cached_at(&self, _: &mut [u8], _: u64) -> bool {
        false
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, size)?)
    }

    fn expect_read(&self, offset: u64, bytes: u64) {
        // One call reads no more than the device's read-ahead.
        #[cfg(target_os = "linux")]
        for offset in (offset..offset + bytes).step_by(128 << 10) {
            let _ = rustix::fs::fadvise(self, offset, std::num::NonZero::new(128 << 10), rustix::fs::Advice::WillNeed);
        }
    }

    fn forget_cached(&self) {
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fadvise(self, 0, None, rustix::fs::Advice::DontNeed);
    }
}
