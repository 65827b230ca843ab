//! Bugs that are planted around the engine, to prove that the history checker can fail.

use super::destination::arrival;
use super::world::World;
use async_trait::async_trait;
use bytes::Bytes;
use std::sync::Arc;
use tmc_engine::store::{Acquired, Batch, Key, Loaded, Mark, Scan, Search, StoreError, Tenure};
use tmc_engine::{Store, StreamName, decode_transaction};
use tmc_lifecycle::Time;
use tokio::sync::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    ReplyBeforeSync,
    ConfirmBeforeDestination,
    DeliverBeforeCommit,
    AcceptOtherMessages,
    DropConflicts,
    GuessOnSilence,
    TrustEarlyRollback,
    IgnoreOrder,
    SpendAttemptsInOutage,
    TreatBodiesAsText,
    ExpireEarly,
    /// In a cluster: a stale owner is told that its write has landed.
    IgnoreEpoch,
}

impl Bug {
    /// Those of one node, in the order of the guarantees that they break, from G1 on.
    pub const ALL: [Bug; 11] = [
        Bug::ReplyBeforeSync,
        Bug::ConfirmBeforeDestination,
        Bug::DeliverBeforeCommit,
        Bug::AcceptOtherMessages,
        Bug::DropConflicts,
        Bug::GuessOnSilence,
        Bug::TrustEarlyRollback,
        Bug::IgnoreOrder,
        Bug::SpendAttemptsInOutage,
        Bug::TreatBodiesAsText,
        Bug::ExpireEarly,
    ];
}

pub fn plant_in_store(world: &Arc<World>, store: Arc<dyn Store>) -> Arc<dyn Store> {
    match world.bug {
        Some(Bug::ReplyBeforeSync | Bug::DeliverBeforeCommit) => Arc::new(BuggyStore { world: world.clone(), store }),
        _ => store,
    }
}

struct BuggyStore {
    world: Arc<World>,
    store: Arc<dyn Store>,
}

struct BuggyTenure {
    world: Arc<World>,
    name: StreamName,
    /// Locked while a write goes on behind the engine's back, so that reads still see it.
    tenure: Arc<Mutex<Arc<dyn Tenure>>>,
}

#[async_trait]
impl Store for BuggyStore {
    async fn acquire(&self, name: &StreamName) -> Result<Acquired, StoreError> {
        let Acquired { tenure, rows } = self.store.acquire(name).await?;
        let tenure =
            BuggyTenure { world: self.world.clone(), name: name.clone(), tenure: Arc::new(Mutex::new(tenure)) };
        Ok(Acquired { tenure: Arc::new(tenure), rows })
    }

    async fn streams(&self) -> Result<Vec<StreamName>, StoreError> {
        self.store.streams().await
    }

    async fn rows(&self, name: &StreamName) -> Result<Vec<(u64, Bytes)>, StoreError> {
        self.store.rows(name).await
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.store.check().await
    }
}

impl BuggyTenure {
    fn leak_new_messages(&self, batch: &Batch) {
        for change in batch.changes() {
            let Some(birth) = change.birth else { continue };
            let loaded = Loaded::Found {
                record: Bytes::copy_from_slice(birth.record),
                status: Bytes::copy_from_slice(change.status),
            };
            let Some(leaked) =
                decode_transaction(loaded).ok().flatten().filter(|it| !it.record.content.messages.is_empty())
            else {
                continue;
            };
            for site in self.world.sites.iter().filter(|site| site.name == self.name) {
                site.history.arrival(arrival("all", leaked.record.message_id(0), &leaked.record.content));
            }
        }
    }
}

#[async_trait]
impl Tenure for BuggyTenure {
    async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let tenure = self.tenure.clone().lock_owned().await;
        if self.world.bug == Some(Bug::DeliverBeforeCommit) {
            self.leak_new_messages(&batch);
            return tenure.write(batch).await;
        }
        tokio::spawn(async move { tenure.write(batch).await });
        Ok(())
    }

    async fn load(&self, keys: &[Key<'_>], max_bytes: usize) -> Result<Vec<Loaded>, StoreError> {
        self.tenure.lock().await.load(keys, max_bytes).await
    }

    async fn scan(&self, scans: &[Scan]) -> Result<Vec<Vec<Mark>>, StoreError> {
        self.tenure.lock().await.scan(scans).await
    }

    async fn search(&self, search: Search<'_>) -> Result<Vec<u64>, StoreError> {
        self.tenure.lock().await.search(search).await
    }

    async fn purge(&self, until: Time) -> Result<(), StoreError> {
        self.tenure.lock().await.purge(until).await
    }

    async fn release(&self) {
        self.tenure.lock().await.release().await;
    }

    fn has_room(&self) -> bool {
        true
    }
}
