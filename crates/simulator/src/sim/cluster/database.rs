//! A shared data source: the real log with a roster beside it, and each node's unreliable way to them.

use super::Condition;
use crate::sim::Bug;
use crate::sim::world::World;
use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_engine::store::{Acquired, Batch, Key, Loaded, Mark, Scan, Search, StoreError, Tenure};
use tmc_engine::{Census, Member, Node, NodeId, Roster, Store, StreamName};
use tmc_lifecycle::Time;
use tmc_stores::log::LogStore;

pub struct Database {
    log: Arc<LogStore>,
    /// Each with its last beat.
    members: Mutex<BTreeMap<NodeId, (Node, Time)>>,
    owners: Mutex<BTreeMap<u64, NodeId>>,
    /// The nodes that have owned each stream, in turn.
    reigns: Mutex<BTreeMap<u64, Vec<NodeId>>>,
}

impl Database {
    pub fn new(log: Arc<LogStore>) -> Database {
        let (members, owners, reigns) = Default::default();
        Database { log, members, owners, reigns }
    }
}

#[derive(Clone)]
struct Way {
    world: Arc<World>,
    node: usize,
}

impl Way {
    fn condition(&self) -> Condition {
        self.world.place(self.node).condition()
    }

    /// One direction of a round trip.
    async fn travel(&self) -> Result<(), StoreError> {
        self.world.pause(0..3).await;
        while self.condition() == Condition::Frozen {
            self.world.pause(20..100).await;
        }
        if self.condition() == Condition::CutFromDatabase { Err(lost()) } else { Ok(()) }
    }

    async fn call<T>(&self, call: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
        self.travel().await?;
        let result = call.await;
        self.travel().await.and(result)
    }
}

fn lost() -> StoreError {
    StoreError::Failed("the connection was lost".into())
}

pub struct Session {
    way: Way,
    database: Arc<Database>,
    last_census: Mutex<Option<Census>>,
}

impl Session {
    pub fn new(world: Arc<World>, node: usize, database: Arc<Database>) -> Session {
        Session { way: Way { world, node }, database, last_census: Mutex::default() }
    }

    fn census(&self, node: &Node) -> Census {
        let (now, mut members) = (self.way.world.now(), self.database.members.lock());
        members.insert(node.id, (node.clone(), now));
        let members = members.values().map(|(node, at)| Member { node: node.clone(), silent_for: now.since(*at) });
        Census { now, secret: "secret".into(), members: members.collect(), owners: self.database.owners.lock().clone() }
    }

    fn swap_owner(&self, stream: u64, from: Option<NodeId>, to: Option<NodeId>) -> bool {
        let (mut owners, mut reigns) = (self.database.owners.lock(), self.database.reigns.lock());
        if owners.get(&stream).copied() != from {
            return false;
        }
        owners.remove(&stream);
        owners.extend(to.map(|to| (stream, to)));
        if let Some(to) = to.filter(|_| from != to) {
            let reigns = reigns.entry(stream).or_default();
            self.way.world.count("changes of owner");
            self.way.world.count_many("returns to an earlier owner", u64::from(reigns.contains(&to)));
            reigns.push(to);
        }
        true
    }
}

#[async_trait]
impl Store for Session {
    async fn acquire(&self, name: &StreamName) -> Result<Acquired, StoreError> {
        let Acquired { tenure, rows } = self.way.call(self.database.log.acquire(name)).await?;
        Ok(Acquired { tenure: Arc::new(Distant { way: self.way.clone(), tenure }), rows })
    }

    async fn streams(&self) -> Result<Vec<StreamName>, StoreError> {
        self.way.call(self.database.log.streams()).await
    }

    async fn rows(&self, name: &StreamName) -> Result<Vec<(u64, Bytes)>, StoreError> {
        self.way.call(self.database.log.rows(name)).await
    }

    async fn check(&self) -> Result<(), StoreError> {
        self.way.travel().await
    }

    fn roster(&self) -> Option<&dyn Roster> {
        Some(self)
    }
}

#[async_trait]
impl Roster for Session {
    /// A simulated node's timers run on while it is frozen, so it is told that nothing has changed.
    async fn beat(&self, node: &Node) -> Result<Census, StoreError> {
        let is_out_of_touch = matches!(self.way.condition(), Condition::Frozen | Condition::Waking);
        if let Some(census) = self.last_census.lock().clone().filter(|_| is_out_of_touch) {
            return Ok(Census { now: self.way.world.now(), ..census });
        }
        self.way.travel().await?;
        Ok(self.last_census.lock().insert(self.census(node)).clone())
    }

    async fn assign(&self, name: &StreamName, from: Option<NodeId>, to: Option<NodeId>) -> Result<bool, StoreError> {
        self.way.call(async { Ok(self.swap_owner(name.key(), from, to)) }).await
    }

    async fn leave(&self, node: NodeId) -> Result<(), StoreError> {
        self.way.call(async { Ok(self.database.members.lock().remove(&node)) }).await.map(drop)
    }
}

struct Distant {
    way: Way,
    tenure: Arc<dyn Tenure>,
}

#[async_trait]
impl Tenure for Distant {
    async fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let (way, tenure, world) = (self.way.clone(), self.tenure.clone(), &self.way.world);
        let is_doubtful = way.condition() == Condition::Flaky && world.chance(20);
        let delay = if is_doubtful { 0..world.choose(&[1, 20, 500]) } else { 0..1 };
        // What was sent goes on whether or not its sender does.
        let writing = tokio::spawn(async move {
            way.world.pause(delay).await;
            way.call(tenure.write(batch)).await
        });
        if is_doubtful {
            world.count("commits of unknown outcome");
            return Err(lost());
        }
        match writing.await.map_err(|_| lost())? {
            Err(StoreError::Fenced) if world.bug == Some(Bug::IgnoreEpoch) => Ok(()),
            Err(StoreError::Fenced) => {
                world.count("stale owners' writes refused");
                Err(StoreError::Fenced)
            }
            written => written,
        }
    }

    async fn load(&self, keys: &[Key<'_>], max_bytes: usize) -> Result<Vec<Loaded>, StoreError> {
        self.way.call(self.tenure.load(keys, max_bytes)).await
    }

    async fn scan(&self, scans: &[Scan]) -> Result<Vec<Vec<Mark>>, StoreError> {
        self.way.call(self.tenure.scan(scans)).await
    }

    async fn search(&self, search: Search<'_>) -> Result<Vec<u64>, StoreError> {
        self.way.call(self.tenure.search(search)).await
    }

    async fn purge(&self, until: Time) -> Result<(), StoreError> {
        self.way.call(self.tenure.purge(until)).await
    }

    async fn release(&self) {
        self.tenure.release().await;
    }

    fn has_room(&self) -> bool {
        true
    }
}
