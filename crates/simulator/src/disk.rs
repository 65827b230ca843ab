//! A disk that forgets what was not synced, tears and reorders writes, fails syncs and fills up.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;
use tmc_stores::log::{Disk, File, Space};

const SECTOR: usize = 512;
const EIO: i32 = 5;

#[derive(Clone)]
pub struct FakeDisk {
    platter: Arc<Mutex<Platter>>,
    /// A process that has died can touch the disk no more.
    process: u64,
}

struct Platter {
    random: fastrand::Rng,
    files: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_names: Vec<NameChange>,
    process: u64,
    capacity: u64,
    taken_by_others: u64,
    /// Operations until the process dies.
    fuse: Option<u32>,
    /// Syncs until one fails.
    bad_sync: Option<u32>,
    sync_has_failed: bool,
}

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
    /// A byte whose every read fails.
    unreadable: Option<usize>,
}

#[derive(Clone)]
enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

/// A rename both drops a name and sets one, atomically.
struct NameChange {
    dropped: Option<String>,
    set: Option<(String, usize)>,
}

impl Change {
    fn apply(&self, bytes: &mut Vec<u8>) {
        match self {
            Change::Resize(size) => bytes.resize(*size, 0),
            Change::Write(offset, data) => {
                bytes.resize(bytes.len().max(offset + data.len()), 0);
                bytes[*offset..][..data.len()].copy_from_slice(data);
            }
        }
    }
}

impl NameChange {
    fn apply(&self, names: &mut BTreeMap<String, usize>) {
        self.dropped.iter().for_each(|name| _ = names.remove(name));
        names.extend(self.set.clone());
    }
}

impl FakeDisk {
    pub fn new(seed: u64, capacity: u64) -> FakeDisk {
        let (files, names, durable_names, unsynced_names) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        let (fuse, bad_sync, sync_has_failed) = (None, None, false);
        let platter = Platter {
            random,
            files,
            names,
            durable_names,
            unsynced_names,
            process: 0,
            capacity,
            taken_by_others: 0,
            fuse,
            bad_sync,
            sync_has_failed,
        };
        FakeDisk { platter: Arc::new(Mutex::new(platter)), process: 0 }
    }

    /// Kills the process that has the disk, and returns the disk for the next. What was not synced stays cached.
    pub fn restart(&self) -> FakeDisk {
        let mut platter = self.platter.lock();
        (platter.process, platter.fuse, platter.sync_has_failed) = (platter.process + 1, None, false);
        FakeDisk { platter: self.platter.clone(), process: platter.process }
    }

    /// Like [`FakeDisk::restart`], but only some of what was not synced survives, sector by sector.
    pub fn lose_power(&self) -> FakeDisk {
        let mut guard = self.platter.lock();
        let platter = &mut *guard;
        let share = [0.0, 0.5, 0.9, 1.0][platter.random.usize(..4)];
        let mut survives = || platter.random.f64() < share;
        for file in &mut platter.files {
            file.unsynced.drain(..).filter(|_| survives()).for_each(|change| change.apply(&mut file.durable));
            file.cached.clone_from(&file.durable);
        }
        platter
            .unsynced_names
            .drain(..)
            .filter(|_| survives())
            .for_each(|change| change.apply(&mut platter.durable_names));
        platter.names.clone_from(&platter.durable_names);
        drop(guard);
        self.restart()
    }

    /// The process dies in the middle of whatever it is doing, this many operations from now.
    pub fn die_after(&self, operations: u32) {
        self.platter.lock().fuse = Some(operations);
    }

    /// As Linux does, the failing sync forgets that the data is unwritten, and the next one succeeds.
    pub fn fail_sync_after(&self, syncs: u32) {
        self.platter.lock().bad_sync = Some(syncs);
    }

    pub fn spoil_sector(&self, name: &str, offset: usize) {
        let mut platter = self.platter.lock();
        let inode = platter.names[name];
        platter.files[inode].unreadable = Some(offset);
    }

    pub fn needs_restart(&self) -> bool {
        let platter = self.platter.lock();
        platter.fuse == Some(0) || platter.sync_has_failed
    }

    /// Something else takes all the space but this much.
    pub fn leave_free(&self, bytes: u64) {
        let mut platter = self.platter.lock();
        platter.taken_by_others = platter.capacity.saturating_sub(platter.used() + bytes);
    }

    pub fn heal(&self) {
        let mut platter = self.platter.lock();
        (platter.taken_by_others, platter.bad_sync) = (0, None);
    }

    pub fn used(&self) -> u64 {
        self.platter.lock().used()
    }

    /// Every file's name and contents.
    pub fn contents(&self) -> BTreeMap<String, Vec<u8>> {
        let platter = self.platter.lock();
        platter.names.iter().map(|(name, &inode)| (name.clone(), platter.files[inode].cached.clone())).collect()
    }

    /// A disk that durably holds these files.
    pub fn holding(contents: BTreeMap<String, Vec<u8>>) -> FakeDisk {
        let disk = FakeDisk::new(0, 1 << 40);
        let mut platter = disk.platter.lock();
        for (inode, (name, bytes)) in contents.into_iter().enumerate() {
            platter.files.push(Inode { cached: bytes.clone(), durable: bytes, ..Inode::default() });
            platter.names.insert(name, inode);
        }
        platter.durable_names = platter.names.clone();
        drop(platter);
        disk
    }

    fn operate<T>(&self, operation: impl FnOnce(&mut Platter) -> io::Result<T>) -> io::Result<T> {
        let mut platter = self.platter.lock();
        if platter.process != self.process || platter.fuse == Some(0) {
            return Err(io::Error::other("the process is dead"));
        }
        platter.fuse = platter.fuse.map(|fuse| fuse - 1);
        operation(&mut platter)
    }
}

impl Platter {
    fn used(&self) -> u64 {
        self.names.values().map(|&inode| self.files[inode].cached.len() as u64).sum()
    }

    fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.used() + self.taken_by_others)
    }

    fn inode(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn change_names(&mut self, dropped: Option<&str>, set: Option<(&str, usize)>) {
        let change =
            NameChange { dropped: dropped.map(Into::into), set: set.map(|(name, inode)| (name.into(), inode)) };
        change.apply(&mut self.names);
        self.unsynced_names.push(change);
    }

    fn change(&mut self, inode: usize, change: Change) {
        change.apply(&mut self.files[inode].cached);
        self.files[inode].unsynced.push(change);
    }

    fn sync_fails(&mut self) -> bool {
        let fails = self.bad_sync == Some(0);
        self.bad_sync = self.bad_sync.and_then(|syncs| syncs.checked_sub(1));
        self.sync_has_failed |= fails;
        fails
    }
}

impl Disk for FakeDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        self.operate(|platter| Ok(platter.names.keys().cloned().collect()))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(FakeFile { inode: self.operate(|platter| platter.inode(name))?, disk: self.clone() }))
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn File>> {
        self.operate(|platter| {
            match platter.inode(name) {
                Ok(inode) => platter.change(inode, Change::Resize(0)),
                Err(_) => {
                    platter.files.push(Inode::default());
                    platter.change_names(None, Some((name, platter.files.len() - 1)));
                }
            }
            Ok(())
        })?;
        self.open(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.operate(|platter| platter.inode(from).map(|inode| platter.change_names(Some(from), Some((to, inode)))))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.operate(|platter| platter.inode(name).map(|_| platter.change_names(Some(name), None)))
    }

    fn sync(&self) -> io::Result<()> {
        self.operate(|platter| {
            if platter.sync_fails() {
                return Err(io::Error::other("the folder's sync failed"));
            }
            platter.unsynced_names.clear();
            platter.durable_names.clone_from(&platter.names);
            Ok(())
        })
    }

    fn space(&self) -> io::Result<Space> {
        self.operate(|platter| Ok(Space { free: platter.free(), total: platter.capacity }))
    }

    fn describe(&self, name: &str) -> String {
        format!("data/{name}")
    }

    fn spawn(&self, job: Box<dyn FnOnce() + Send>) {
        let mut platter = self.platter.lock();
        let longest = if platter.random.u8(..100) == 0 { 200 } else { 3 };
        let wait = Duration::from_millis(platter.random.u64(..longest));
        tokio::spawn(async move {
            tokio::time::sleep(wait).await;
            job();
        });
    }
}

struct FakeFile {
    disk: FakeDisk,
    inode: usize,
}

impl File for FakeFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.disk.operate(|platter| {
            if platter.files[self.inode]
                .unreadable
                .is_some_and(|bad| (offset as usize..offset as usize + buffer.len()).contains(&bad))
            {
                return Err(io::Error::from_raw_os_error(EIO));
            }
            let bytes =
                platter.files[self.inode].cached.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
            bytes.map(|bytes| buffer.copy_from_slice(bytes)).ok_or(ErrorKind::UnexpectedEof.into())
        })
    }

    fn read_cached_at(&self, buffer: &mut [u8], offset: u64) -> bool {
        let is_cached = self.disk.platter.lock().random.bool();
        is_cached && self.read_at(buffer, offset).is_ok()
    }

    fn write_at(&self, mut bytes: &[u8], offset: u64) -> io::Result<()> {
        self.disk.operate(|platter| {
            let (mut offset, limit) =
                (offset as usize, platter.files[self.inode].cached.len() + platter.free() as usize);
            while !bytes.is_empty() {
                let sector;
                (sector, bytes) = bytes.split_at(bytes.len().min(SECTOR - offset % SECTOR));
                if offset + sector.len() > limit {
                    return Err(ErrorKind::StorageFull.into());
                }
                platter.change(self.inode, Change::Write(offset, sector.into()));
                offset += sector.len();
            }
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.operate(|platter| {
            let fails = platter.sync_fails();
            let file = &mut platter.files[self.inode];
            for change in file.unsynced.drain(..) {
                if !fails || matches!(change, Change::Resize(_)) || platter.random.bool() {
                    change.apply(&mut file.durable);
                }
            }
            if fails { Err(io::Error::other("the sync failed")) } else { Ok(()) }
        })
    }

    fn size(&self) -> io::Result<u64> {
        self.disk.operate(|platter| Ok(platter.files[self.inode].cached.len() as u64))
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.operate(|platter| {
            platter.change(self.inode, Change::Resize(size as usize));
            Ok(())
        })
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        if self.disk.space()?.free < size { Err(ErrorKind::StorageFull.into()) } else { self.truncate(size) }
    }

    fn forget_cached(&self) {}

    fn expect_read(&self, _: u64, _: u64) {}
}
