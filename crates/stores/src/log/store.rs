//! The log behind the engine's [`Store`], and its background work.

use super::error::{LogError, Result};
use super::index::Name;
use super::streams::{Ownership, StreamFacts};
use super::writer::Write;
use super::{Disk, Folder, Log, Tuning};
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tmc_engine::store::{Acquired, Batch, Key, Loaded, Mark, Scan, Search, StoreError, Tenure};
use tmc_engine::{Store, StreamName};
use tmc_lifecycle::Time;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

const TICK: Duration = Duration::from_secs(1);

/// Dropping it without [`LogStore::close`] is like a crash.
pub struct LogStore {
    pub(super) log: Arc<Log>,
    tasks: Mutex<JoinSet<()>>,
}

impl LogStore {
    /// Opens or makes the store in a folder, and keeps other processes out of it. Blocks, and needs a runtime.
    pub fn open(folder: &Path) -> Result<Arc<LogStore>> {
        LogStore::open_on(Arc::new(Folder::make(folder)?), Tuning::default(), fastrand::u64(..))
    }

    pub fn exists_in(folder: &Path) -> bool {
        folder.join("head").exists()
    }

    /// `new_id` becomes the store's id if there is no store yet.
    pub fn open_on(disk: Arc<dyn Disk>, tuning: Tuning, new_id: u64) -> Result<Arc<LogStore>> {
        let (log, mut tasks) = (Arc::new(Log::open(disk, tuning, new_id)?), JoinSet::new());
        tasks.spawn(log.clone().keep_sealing());
        tasks.spawn(log.clone().keep_tidying());
        tasks.spawn(log.clone().keep_scrubbing());
        Ok(Arc::new(LogStore { log, tasks: Mutex::new(tasks) }))
    }

    /// The damage that reads and the scrub have found since the start.
    pub fn damage(&self) -> Vec<String> {
        self.log.damage.lock().iter().map(ToString::to_string).collect()
    }

    /// Ends the background work and syncs the head. Call it when the engine has stopped.
    pub async fn close(&self) {
        self.log.closing.store(true, Ordering::Relaxed);
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        let closed = self.log.run(|log| {
            let (_tidying, mut writer, _sealing) = (log.tidying.lock(), log.writer.lock(), log.sealing.lock());
            log.sync_head(&mut writer).map(|()| drop(log.stopped.set("it is closed".into())))
        });
        if let Err(error) = closed.await {
            tracing::warn!(%error, "the store did not close cleanly");
        }
    }
}

impl Drop for LogStore {
    fn drop(&mut self) {
        self.log.closing.store(true, Ordering::Relaxed);
    }
}

fn abandoned() -> StoreError {
    StoreError::Failed("the process is ending".into())
}

impl From<LogError> for StoreError {
    fn from(error: LogError) -> StoreError {
        StoreError::Failed(error.to_string())
    }
}

impl Log {
    /// Runs a job that may block, off the runtime's threads.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Log>,
        job: impl FnOnce(&Log) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (log, (done, result)) = (self.clone(), oneshot::channel());
        self.files.disk.spawn(Box::new(move || {
            let result = job(&log);
            // Whoever waits may want to open the folder again, which this would keep locked.
            drop(log);
            drop(done.send(result));
        }));
        Ok(result.await.map_err(|_| abandoned())??)
    }

    async fn keep_sealing(self: Arc<Log>) {
        loop {
            let _ = tokio::time::timeout(TICK, self.segment_ended.notified()).await;
            let _ = self
                .run(|log| {
                    let mut writer = log.writer.lock();
                    log.check_space(&mut writer);
                    if !writer.head_is_synced {
                        log.sync_head(&mut writer)?;
                    }
                    drop(writer);
                    log.check_running()
                        .and_then(|()| log.seal_frozen())
                        .inspect_err(|error| log.complain("sealing", error))
                })
                .await;
        }
    }

    async fn keep_tidying(self: Arc<Log>) {
        loop {
            let tidied = self.run(|log| {
                let _tidying = log.tidying.lock();
                log.check_running()?;
                let merged =
                    log.with_sound_index(|| log.merge_once()).inspect_err(|error| log.complain("merging", error));
                let reclaimed = log.reclaim_once().inspect_err(|error| log.complain("reclaiming", error));
                if matches!((&merged, &reclaimed), (Ok(true), _) | (_, Ok(true))) {
                    Ok(true)
                } else {
                    merged.and(reclaimed)
                }
            });
            match tidied.await {
                Ok(true) => {}
                Ok(false) => sleep(TICK / 4).await,
                Err(_) => sleep(5 * TICK).await,
            }
        }
    }

    async fn keep_scrubbing(self: Arc<Log>) {
        sleep(TICK).await;
        loop {
            let sealed: Vec<u32> = self.index.read().older.usages().map(|usage| usage.segment).collect();
            for number in sealed {
                let bytes = self.run(move |log| Ok(log.scrub(number))).await.unwrap_or_default();
                sleep(Duration::from_millis(1000 * bytes / self.tuning.scrub_bytes_per_second)).await;
            }
            sleep(self.tuning.scrub_gap).await;
        }
    }

    /// Background work is tried again. A full disk and a stop have been logged already.
    fn complain(&self, work: &str, error: &LogError) {
        match error {
            LogError::Damaged(damage) => drop(self.note_damage(damage.clone())),
            LogError::Stopped(_) => {}
            error if error.is_disk_full() => {}
            error => tracing::warn!(%work, %error, "background work failed, and will be tried again"),
        }
    }
}

#[async_trait]
impl Store for LogStore {
    async fn acquire(&self, name: &StreamName) -> Result<Acquired, StoreError> {
        let (name, shared) = (name.clone(), self.log.clone());
        let acquire = move |log: &Log| {
            let mut writer = log.writer.lock();
            log.check_running()?;
            let (stream, facts) = writer.streams.find_or_add(&name);
            let epoch = facts.ownership.epoch.fetch_add(1, Ordering::Relaxed) + 1;
            let tenure = Arc::new(LogTenure { log: shared, stream, epoch, ownership: facts.ownership.clone() });
            Ok(Acquired { tenure, rows: facts.rows.clone().into_iter().collect() })
        };
        self.log.run(acquire).await
    }

    async fn streams(&self) -> Result<Vec<StreamName>, StoreError> {
        self.log.run(|log| Ok(log.writer.lock().streams.by_number.values().map(|it| it.name.clone()).collect())).await
    }

    async fn rows(&self, name: &StreamName) -> Result<Vec<(u64, Bytes)>, StoreError> {
        let name = name.clone();
        let rows = move |facts: &StreamFacts| (facts.name == name).then(|| facts.rows.clone().into_iter().collect());
        self.log
            .run(move |log| Ok(log.writer.lock().streams.by_number.values().find_map(rows).unwrap_or_default()))
            .await
    }

    async fn check(&self) -> Result<(), StoreError> {
        Ok(self.log.check_running()?)
    }
}

struct LogTenure {
    log: Arc<Log>,
    stream: u32,
    epoch: u64,
    ownership: Arc<Ownership>,
}

impl LogTenure {
    fn check_epoch(&self) -> Result<(), StoreError> {
        self.log.check_running()?;
        if self.ownership.epoch.load(Ordering::Relaxed) == self.epoch { Ok(()) } else { Err(StoreError::Fenced) }
    }
}

#[async_trait]
impl Tenure for LogTenure {
    async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        if batch.is_empty() {
            return self.check_epoch();
        }
        let (done, result) = oneshot::channel();
        self.log.enqueue(Write { stream: self.stream, epoch: self.epoch, batch, done });
        result.await.map_err(|_| abandoned())?
    }

    async fn load(&self, keys: &[Key<'_>], max_bytes: usize) -> Result<Vec<Loaded>, StoreError> {
        let (stream, count, wanted) = (self.stream, keys.len(), self.log.narrow(self.stream, keys));
        if wanted.is_empty() {
            return Ok(vec![Loaded::Absent; count]);
        }
        self.log.run(move |log| log.with_sound_index(|| log.load(stream, &wanted, count, max_bytes))).await
    }

    async fn scan(&self, scans: &[Scan]) -> Result<Vec<Vec<Mark>>, StoreError> {
        if !self.log.scans_need_disk(self.stream, scans)
            && let Ok(pages) = self.log.scan(self.stream, scans)
        {
            return Ok(pages);
        }
        let (stream, scans) = (self.stream, scans.to_vec());
        self.log.run(move |log| log.with_sound_index(|| log.scan(stream, &scans))).await
    }

    async fn search(
        &self,
        Search { business_key, seqs, direction, limit }: Search<'_>,
    ) -> Result<Vec<u64>, StoreError> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let (stream, bounds) = (self.stream, (seqs.start, seqs.end - 1));
        let hash = business_key.map(|key| Name::hash(self.log.files.store_id, stream, key));
        self.log.run(move |log| log.with_sound_index(|| log.search(stream, hash, bounds, direction, limit))).await
    }

    async fn purge(&self, until: Time) -> Result<(), StoreError> {
        self.check_epoch()?;
        *self.ownership.purge_until.lock() = Some(until);
        Ok(())
    }

    async fn release(&self) {
        let _ = self.ownership.epoch.compare_exchange(self.epoch, self.epoch + 1, Ordering::Relaxed, Ordering::Relaxed);
    }

    fn has_room(&self) -> bool {
        self.log.has_room.load(Ordering::Relaxed)
    }
}
