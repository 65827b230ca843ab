//! The files' names, the header that each starts with, and errors that say which file they are about.

use super::error::{Damage, LogError, Result};
use super::{Disk, File};
use bytemuck::{Pod, Zeroable};
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

pub const VERSION: u32 = 1;
pub const HEAD: &str = "head";
pub const CONFIGURATION: &str = "configuration";
pub const RESERVE: &str = "reserve";
const UNFINISHED: &str = ".tmp";

const _: () = assert!(cfg!(target_endian = "little"), "the files are little-endian");

pub fn segment_name(number: u32) -> String {
    format!("{number:010}.log")
}

pub fn run_name(segments: &RangeInclusive<u32>) -> String {
    format!("{:010}-{:010}.idx", segments.start(), segments.end())
}

pub fn unfinished(name: &str) -> String {
    format!("{name}{UNFINISHED}")
}

/// What a folder holds, in order.
#[derive(Default)]
pub struct Listing {
    pub has_head: bool,
    pub segments: Vec<u32>,
    pub runs: Vec<RangeInclusive<u32>>,
    pub unfinished: Vec<String>,
}

impl Listing {
    fn add(&mut self, name: &str) -> Option<()> {
        let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() == 10);
        if let Some(finished) = name.strip_suffix(UNFINISHED) {
            Listing::default().add(finished)?;
            self.unfinished.push(name.into());
        } else if let Some(segment) = name.strip_suffix(".log") {
            self.segments.push(number(segment)?);
        } else if let Some(run) = name.strip_suffix(".idx") {
            let (first, last) = run.split_once('-')?;
            self.runs.push(number(first)?..=number(last)?);
        } else {
            self.has_head |= (name == HEAD).then_some(true)?;
        }
        Some(())
    }
}

/// Its layout never changes, so that any release can tell a newer file from a damaged one.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Header {
    magic: [u8; 8],
    version: u32,
    checksum: u32,
    /// Random, so that another store's file is recognised. It also salts every checksum and hash.
    pub store_id: u64,
    /// Each kind of file gives these its own meaning.
    pub fields: [u64; 5],
}

pub const HEADER_BYTES: u32 = size_of::<Header>() as u32;

#[derive(Clone, Copy)]
pub enum FileKind {
    Head,
    Segment,
    Run,
    Reserve,
    Configuration,
}

impl FileKind {
    fn magic(self) -> [u8; 8] {
        *match self {
            FileKind::Head => b"TMC HEAD",
            FileKind::Segment => b"TMC LOG ",
            FileKind::Run => b"TMC IDX ",
            FileKind::Reserve => b"TMC RSRV",
            FileKind::Configuration => b"TMC CONF",
        }
    }
}

impl Header {
    pub fn new(kind: FileKind, store_id: u64, fields: [u64; 5]) -> Header {
        let header = Header { magic: kind.magic(), version: VERSION, checksum: 0, store_id, fields };
        Header { checksum: header.sum(), ..header }
    }

    fn sum(self) -> u32 {
        xxh3_64(bytemuck::bytes_of(&Header { checksum: 0, ..self })) as u32
    }
}

#[derive(Clone)]
pub struct Files {
    pub disk: Arc<dyn Disk>,
    pub store_id: u64,
}

impl Files {
    fn at<T>(&self, name: &str, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| LogError::Io { file: self.disk.describe(name), error })
    }

    pub fn damage(&self, name: &str, offset: u64, what: impl Into<String>) -> Damage {
        Damage { file: self.disk.describe(name), offset, what: what.into() }
    }

    pub fn list(&self) -> Result<Listing> {
        let mut names = self.at("", self.disk.list())?;
        names.sort();
        let mut listing = Listing::default();
        names.iter().for_each(|name| _ = listing.add(name));
        Ok(listing)
    }

    pub fn open(&self, name: &str) -> Result<Handle> {
        Ok(Handle { file: self.at(name, self.disk.open(name))?, path: self.disk.describe(name).into() })
    }

    pub fn create(&self, name: &str) -> Result<Handle> {
        Ok(Handle { file: self.at(name, self.disk.create(name))?, path: self.disk.describe(name).into() })
    }

    /// Writes a file under a temporary name and syncs it. [`Files::publish`] then gives it its own.
    pub fn prepare<T>(&self, name: &str, fill: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
        let temporary = unfinished(name);
        let filled = self.create(&temporary).and_then(|file| fill(&file).and_then(|made| file.sync().map(|()| made)));
        filled.inspect_err(|_| self.discard(&temporary))
    }

    pub fn publish(&self, name: &str) -> Result<Handle> {
        self.rename(&unfinished(name), name)?;
        self.open(name)
    }

    pub fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.at(to, self.disk.rename(from, to))?;
        self.sync()
    }

    pub fn sync(&self) -> Result<()> {
        self.at("", self.disk.sync())
    }

    /// For a file that nothing refers to. If it stays, the next start removes it.
    pub fn discard(&self, name: &str) {
        let _ = self.disk.remove(name);
    }

    /// Opens a file that it is damage not to have.
    pub fn open_expected(&self, name: &str) -> Result<Handle> {
        self.open(name).map_err(|error| {
            if error.is_not_found() { self.damage(name, 0, "the file is missing").into() } else { error }
        })
    }

    /// Opens one of this store's files.
    pub fn open_checked(&self, name: &str, kind: FileKind) -> Result<(Handle, Header)> {
        let file = self.open_expected(name)?;
        let header = file.header(kind)?;
        if header.store_id != self.store_id {
            return Err(file.damage(0, "it belongs to another store").into());
        }
        Ok((file, header))
    }
}

#[derive(Clone)]
pub struct Handle {
    file: Arc<dyn File>,
    path: Arc<str>,
}

impl Handle {
    fn at<T>(&self, result: io::Result<T>) -> Result<T> {
        result.map_err(|error| LogError::Io { file: self.path.to_string(), error })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn damage(&self, offset: u64, what: impl Into<String>) -> Damage {
        Damage { file: self.path.to_string(), offset, what: what.into() }
    }

    pub fn header(&self, kind: FileKind) -> Result<Header> {
        let mut header = Header::zeroed();
        self.read(bytemuck::bytes_of_mut(&mut header), 0)?;
        if header.magic != kind.magic() || header.checksum != header.sum() {
            return Err(self.damage(0, "its header fails its checksum").into());
        }
        if header.version != VERSION {
            return Err(LogError::NewerFormat { file: self.path.to_string(), version: header.version });
        }
        Ok(header)
    }

    pub fn write_header(&self, header: Header) -> Result<()> {
        self.write(bytemuck::bytes_of(&header), 0)
    }

    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        match self.file.read_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(self.damage(offset, "the file is cut short").into())
            }
            Err(error) if error.raw_os_error() == Some(rustix::io::Errno::IO.raw_os_error()) => {
                Err(self.damage(offset, "the disk cannot read it").into())
            }
            result => self.at(result),
        }
    }

    pub fn read_cached(&self, buffer: &mut [u8], offset: u64) -> bool {
        self.file.read_cached_at(buffer, offset)
    }

    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.at(self.file.write_at(bytes, offset))
    }

    pub fn sync(&self) -> Result<()> {
        self.at(self.file.sync())
    }

    pub fn size(&self) -> Result<u64> {
        self.at(self.file.size())
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.at(self.file.truncate(size))
    }

    pub fn allocate(&self, size: u64) -> Result<()> {
        self.at(self.file.allocate(size))
    }

    pub fn expect_read(&self, offset: u64, bytes: u64) {
        self.file.expect_read(offset, bytes);
    }

    pub fn forget_cached(&self) {
        self.file.forget_cached();
    }

    /// Copies a range to the same place in another file, or in this one.
    pub fn copy_to(&self, target: &Handle, range: std::ops::Range<u64>) -> Result<()> {
        const CHUNK: u64 = 1 << 20;
        let mut buffer = Vec::new();
        for offset in range.clone().step_by(CHUNK as usize) {
            buffer.resize(CHUNK.min(range.end - offset) as usize, 0);
            self.read(&mut buffer, offset)?;
            target.write(&buffer, offset)?;
        }
        Ok(())
    }
}
