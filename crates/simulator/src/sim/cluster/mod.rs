//! Several nodes on one database, which freeze, crash, lose their links and disagree about the time.

mod database;
mod network;

use super::checker::FakeChecker;
use super::faults::{calm_down, change_weather};
use super::small_tuning;
use super::world::World;
use crate::FakeClock;
use database::{Database, Session};
use network::Wires;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{AttachedChecker, Clock, Engine, Membership, Options, StreamSpec};
use tmc_lifecycle::Time;
use tmc_stores::log::LogStore;
use tokio::task::JoinSet;

const NODES: usize = 3;
/// How far a node's clock can be from the database's once it has been set: one round trip.
pub const CLOCK_ERROR: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Condition {
    #[default]
    Good,
    /// Nothing that it sends arrives until it wakes, and it learns nothing new.
    Frozen,
    /// It has woken, and acts on what it knew before.
    Waking,
    CutFromDatabase,
    CutFromPeers,
    /// Its writes fail now and then, whether or not they land.
    Flaky,
}

#[derive(Default)]
pub struct Cluster {
    pub places: [Place; NODES],
    database: Mutex<Option<Arc<Database>>>,
}

#[derive(Default)]
pub struct Place {
    condition: Mutex<Condition>,
    running: Mutex<Option<Running>>,
}

struct Running {
    engine: Arc<Engine>,
    store: Arc<Session>,
    guests: JoinSet<()>,
    _producers: Vec<AttachedChecker>,
}

struct SkewedClock(FakeClock, i64);

impl Clock for SkewedClock {
    fn now(&self) -> Time {
        Time(self.0.now().0.saturating_add_signed(self.1))
    }
}

impl Place {
    fn condition(&self) -> Condition {
        *self.condition.lock()
    }

    /// Unless it is down or frozen.
    pub fn engine(&self) -> Option<Arc<Engine>> {
        self.running.lock().as_ref().filter(|_| self.condition() != Condition::Frozen).map(|it| it.engine.clone())
    }
}

impl World {
    fn place(&self, node: usize) -> &Place {
        &self.cluster.places[node]
    }

    pub async fn start_cluster(self: &Arc<World>) {
        let log = LogStore::open_on(Arc::new(self.disk.lock().clone()), small_tuning(), 1).expect("the disk is new");
        *self.cluster.database.lock() = Some(Arc::new(Database::new(log)));
        for node in 0..NODES {
            self.launch(node).await;
        }
    }

    pub fn end_cluster(&self) {
        self.cluster.places.iter().for_each(|place| drop(place.running.lock().take()));
        self.cluster.database.lock().take();
    }

    /// The stream's only checker is a producer that is connected to the first node.
    async fn launch(self: &Arc<World>, node: usize) {
        let Some(database) = self.cluster.database.lock().clone() else { return };
        let store = Arc::new(Session::new(self.clone(), node, database));
        let specs =
            (0..self.sites.len()).map(|site| StreamSpec { checker: None, ..self.stream_spec(site, store.clone()) });
        let skew = self.choose(&[0, 0, 300, -300, 3_600_000, -3_600_000]);
        self.count_many("skewed clocks", u64::from(skew != 0));
        let network = Arc::new(Wires { world: self.clone(), from: node });
        let options = Options {
            clock: Arc::new(SkewedClock(self.clock, skew)),
            membership: Some(Membership { address: node.to_string(), network }),
            ..self.options()
        };
        let engine = Arc::new(Engine::start(specs.collect(), options).await.expect("a shared store is not waited for"));
        let _producers = self.attach_producers(node, &engine);
        *self.place(node).running.lock() = Some(Running { engine, store, guests: JoinSet::new(), _producers });
    }

    fn attach_producers(self: &Arc<World>, node: usize, engine: &Engine) -> Vec<AttachedChecker> {
        let attach = |(site, stream): (usize, &tmc_engine::Stream)| {
            stream.attach_checker(Arc::new(FakeChecker { world: self.clone(), site }))
        };
        engine.catalog().all_streams().enumerate().filter(|_| node == 0).map(attach).collect()
    }

    /// Half of the time the data source is replaced too, as by a new password.
    async fn reconfigure_place(self: &Arc<World>, node: usize) {
        let running = &self.place(node).running;
        let Some((engine, mut store)) = running.lock().as_ref().map(|it| (it.engine.clone(), it.store.clone())) else {
            return;
        };
        if let Some(database) = self.cluster.database.lock().clone().filter(|_| self.chance(50)) {
            store = Arc::new(Session::new(self.clone(), node, database));
        }
        self.reconfigure(&engine, |site| StreamSpec { checker: None, ..self.stream_spec(site, store.clone()) }).await;
        if let Some(running) = &mut *running.lock() {
            (running.store, running._producers) = (store, self.attach_producers(node, &engine));
        }
    }
}

/// Each node has troubles of its own, one after another, so that they overlap in every way.
pub async fn make_trouble(world: &Arc<World>) {
    let mut troubles = JoinSet::new();
    if world.scenario.has_faults {
        (0..NODES).for_each(|node| _ = troubles.spawn(trouble_node(world.clone(), node)));
    }
    while world.now() < world.calm_at {
        world.pause(50..800).await;
        if world.scenario.has_faults {
            change_weather(world).await;
        }
    }
    troubles.join_all().await;
    calm_down(world);
}

async fn trouble_node(world: Arc<World>, node: usize) {
    let place = world.place(node);
    let suffer = async |condition, millis| {
        *place.condition.lock() = condition;
        world.pause(millis).await;
        *place.condition.lock() = Condition::Good;
    };
    while world.now() < world.calm_at {
        world.pause(0..4000).await;
        match world.pick(0..8) {
            0 | 1 => {
                suffer(Condition::Frozen, 1000..6000).await;
                suffer(Condition::Waking, 0..1000).await;
            }
            2 => suffer(Condition::CutFromDatabase, 100..6000).await,
            3 => suffer(Condition::CutFromPeers, 100..7000).await,
            4 => suffer(Condition::Flaky, 100..3000).await,
            7 => world.reconfigure_place(node).await,
            how => {
                if let Some(engine) = place.engine().filter(|_| how == 5) {
                    engine.stop().await;
                }
                world.count(if how == 5 { "clean stops" } else { "kills" });
                drop(place.running.lock().take());
                world.pause(0..2000).await;
                world.launch(node).await;
            }
        }
    }
}
