use super::fault::{Fault, Outcome};
use super::overlay::{Harvest, Overlay};
use super::purge::{self, Purger};
use super::tables::{Tables, int};
use super::{SqlStore, checkpoint, epochs, format, journal, load, scan};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tmc_engine::store::{Batch, Key, Loaded, Mark, Scan, Search, StoreError, Tenure};
use tmc_lifecycle::Time;
use tmc_sql::{Database, Dialect};
use tokio::sync::Notify;
use tokio::task::JoinSet;

/// Writes wait while the overlay holds this much. It also bounds what the next owner must replay.
pub const OVERLAY_BYTES: usize = 16 << 20;
/// How long a release waits for the journal to empty. The next owner replays what is left.
const LAST_CHECKPOINT: Duration = Duration::from_millis(300);

/// What a tenure shares with its tasks.
pub struct Held {
    pub foreground: Database,
    pub background: Database,
    pub tables: Tables,
    pub epoch: i64,
    pub overlay: Mutex<Overlay>,
    pub purger: Purger,
    pub checkpoint_bell: Notify,
    pub vacuum_bell: Notify,
    pub is_closing: AtomicBool,
    room: Notify,
    /// Once this is set, the overlay may differ from the journal.
    failure: OnceLock<StoreError>,
}

pub struct SqlTenure {
    held: Arc<Held>,
    /// Locked for the length of a write. True if the last one was dropped halfway.
    writing: tokio::sync::Mutex<bool>,
    checkpoints: Mutex<JoinSet<()>>,
    chores: Mutex<JoinSet<()>>,
}

impl Held {
    pub fn fail(&self, fault: Fault) -> StoreError {
        let error = StoreError::from(fault);
        let _ = self.failure.set(error.clone());
        self.room.notify_waiters();
        error
    }

    fn sound(&self) -> Result<&Held, StoreError> {
        self.failure.get().cloned().map_or(Ok(self), Err)
    }

    pub fn settle(&self, harvest: &Harvest) {
        if let Some(earliest) = harvest.entries.iter().filter_map(|(_, entry)| entry.expires_from).min() {
            self.purger.stored(int(earliest.0));
        }
        let mut overlay = self.overlay.lock();
        if let Some(until) = overlay.settle(harvest) {
            self.purger.allow(until);
        }
        self.room.notify_waiters();
    }

    async fn check_epoch(&self) -> Result<(), StoreError> {
        epochs::check(&self.sound()?.foreground, &self.tables, self.epoch).await.map_err(|fault| self.fail(fault))
    }

    async fn append(&self, batch: Batch) -> Outcome<()> {
        let encoded = format::encode_batch(&batch);
        drop(batch);
        loop {
            let room = self.room.notified();
            if self.sound()?.overlay.lock().bytes() < OVERLAY_BYTES {
                break;
            }
            room.await;
        }
        let after = self.overlay.lock().position();
        let last = journal::append(&self.foreground, &self.tables, self.epoch, after, &encoded).await?;
        let mut overlay = self.overlay.lock();
        let was_empty = overlay.oldest().is_none();
        overlay.apply(&encoded, last)?;
        if was_empty || overlay.bytes() >= OVERLAY_BYTES / 2 {
            self.checkpoint_bell.notify_one();
        }
        Ok(())
    }
}

impl SqlTenure {
    pub fn start(store: &SqlStore, tables: Tables, epoch: i64, overlay: Overlay) -> SqlTenure {
        let (purger, checkpoint_bell, vacuum_bell, is_closing, room, failure) = Default::default();
        let held = Arc::new(Held {
            foreground: store.foreground.clone(),
            background: store.background.clone(),
            tables,
            epoch,
            overlay: Mutex::new(overlay),
            purger,
            checkpoint_bell,
            vacuum_bell,
            is_closing,
            room,
            failure,
        });
        let checkpoints = JoinSet::from_iter([checkpoint::keep_checkpointing(held.clone())]);
        let mut chores = JoinSet::from_iter([purge::keep_purging(held.clone())]);
        if held.tables.dialect == Dialect::Postgres {
            chores.spawn(checkpoint::keep_vacuuming(held.clone()));
        }
        SqlTenure { held, writing: Default::default(), checkpoints: checkpoints.into(), chores: chores.into() }
    }
}

#[async_trait]
impl Tenure for SqlTenure {
    async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        if batch.is_empty() {
            return self.held.check_epoch().await;
        }
        let mut is_unsettled = self.writing.lock().await;
        if std::mem::replace(&mut *is_unsettled, true) {
            self.held.fail(Fault::failed("an earlier write was given up, and may have landed"));
        }
        let written = self.held.append(batch).await;
        *is_unsettled = false;
        written.map_err(|fault| self.held.fail(fault))
    }

    async fn load(&self, keys: &[Key<'_>], max_bytes: usize) -> Result<Vec<Loaded>, StoreError> {
        Ok(load::load(self.held.sound()?, keys, max_bytes).await?)
    }

    async fn scan(&self, scans: &[Scan]) -> Result<Vec<Vec<Mark>>, StoreError> {
        Ok(scan::scan(self.held.sound()?, scans).await?)
    }

    async fn search(&self, search: Search<'_>) -> Result<Vec<u64>, StoreError> {
        Ok(scan::search(self.held.sound()?, search).await?)
    }

    async fn purge(&self, until: Time) -> Result<(), StoreError> {
        let held = self.held.sound()?;
        if held.purger.may_have_work(until) {
            held.check_epoch().await?;
        }
        // The journal may hold a version that revives a transaction whose row has expired.
        let mut overlay = held.overlay.lock();
        if !overlay.defer_purge(until) {
            held.purger.allow(until);
        }
        Ok(())
    }

    async fn release(&self) {
        let _writing = self.writing.lock().await;
        self.held.fail(StoreError::Fenced.into());
        self.chores.lock().abort_all();
        self.held.is_closing.store(true, Relaxed);
        self.held.checkpoint_bell.notify_one();
        let mut checkpoints = std::mem::take(&mut *self.checkpoints.lock());
        let _ = tokio::time::timeout(LAST_CHECKPOINT, checkpoints.join_next()).await;
    }

    fn has_room(&self) -> bool {
        true
    }
}
