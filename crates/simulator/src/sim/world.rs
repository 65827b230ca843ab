//! What the actors of one run share.

use super::cluster::{CLOCK_ERROR, Cluster};
use super::node::Node;
use super::{Bug, Setup, Tally};
use crate::history::{History, Promises};
use crate::{FakeClock, FakeDisk};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tmc_engine::{Clock, StreamName};
use tmc_lifecycle::{Message, Outcome, Time};

pub const MAX_TRANSACTION_TIME: Duration = Duration::from_secs(2);
/// No call about a transaction is made later than this after its first, so none meets its expiry.
pub const PATIENCE: Duration = Duration::from_secs(5);
const SHORT_RETENTION: Duration = Duration::from_secs(7);
pub const DISK_BYTES: u64 = 16 << 20;

pub const BROKER_TOPIC: &str = "orders";
pub const ACKED_TOPIC: &str = "receipts";
pub const QUEUE_TOPIC: &str = "work";
pub const EARLY_GROUP: &str = "work/queue/early";
pub const LATE_GROUP: &str = "work/queue/late";

/// What differs from seed to seed, apart from the dice.
pub struct Scenario {
    pub setup: Setup,
    pub has_faults: bool,
    pub producers: usize,
    pub duration: Duration,
    pub order_keys: u32,
}

/// One stream, and the business database behind its producers.
pub struct Site {
    pub name: StreamName,
    pub retention: Duration,
    pub history: History,
    /// A transaction with no outcome yet is still open.
    pub database: Mutex<BTreeMap<String, Outcome>>,
}

/// What is broken at the moment.
#[derive(Default)]
pub struct Weather {
    pub network_is_bad: bool,
    pub consumers_are_bad: bool,
    pub checker: Health,
    pub routes: BTreeMap<&'static str, Health>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Health {
    #[default]
    Good,
    Flaky,
    Down,
}

pub struct World {
    pub scenario: Scenario,
    pub bug: Option<Bug>,
    pub sites: Vec<Site>,
    pub clock: FakeClock,
    pub calm_at: Time,
    pub is_calm: AtomicBool,
    pub weather: Mutex<Weather>,
    pub disk: Mutex<FakeDisk>,
    pub node: Mutex<Option<Node>>,
    pub cluster: Cluster,
    pub tally: Mutex<Tally>,
    pub troubles: Mutex<Vec<String>>,
    random: Mutex<fastrand::Rng>,
}

fn routes_of(message: &Message) -> Vec<&'static str> {
    match message.topic.as_str() {
        BROKER_TOPIC if message.tag.as_deref() == Some("paid") => vec!["all", "paid"],
        BROKER_TOPIC => vec!["all"],
        ACKED_TOPIC => vec!["acked"],
        _ => vec![EARLY_GROUP],
    }
}

/// Where nothing expires, a group that starts late must get everything too.
fn routes_of_kept(message: &Message) -> Vec<&'static str> {
    [routes_of(message), Vec::from_iter((message.topic == QUEUE_TOPIC).then_some(LATE_GROUP))].concat()
}

impl World {
    pub fn new(setup: Setup, seed: u64, bug: Option<Bug>) -> Arc<World> {
        let (mut random, clock) = (fastrand::Rng::with_seed(seed), FakeClock::start());
        let is_cluster = setup == Setup::Cluster;
        let scenario = Scenario {
            setup,
            has_faults: random.u8(..10) > 0,
            producers: random.usize(1..5),
            duration: Duration::from_secs(random.u64(3..16) + if is_cluster { 8 } else { 0 }),
            order_keys: random.u32(1..6),
        };
        let site = |number: usize| {
            // A call that waits in a frozen node could outlast a short retention.
            let expires = random.u8(..3) > 0 && !is_cluster;
            let retention = if expires { SHORT_RETENTION } else { Duration::from_secs(24 * 3600) };
            let routes_of = if expires { routes_of } else { routes_of_kept };
            let promises = Promises {
                max_transaction_time: MAX_TRANSACTION_TIME,
                retention,
                routes_of,
                without_faults: !scenario.has_faults,
                clock_error: if is_cluster { CLOCK_ERROR } else { Duration::ZERO },
            };
            let name = StreamName { app: "shop".into(), stream: format!("stream-{number}") };
            Site { name, retention, history: History::new(promises, move || clock.now()), database: Mutex::default() }
        };
        let sites = (0..1 + seed as usize % 2).map(site).collect();
        let (is_calm, weather, node, cluster, tally, troubles) = Default::default();
        let (calm_at, disk) = (clock.now() + scenario.duration, Mutex::new(FakeDisk::new(random.u64(..), DISK_BYTES)));
        Arc::new(World {
            scenario,
            bug,
            sites,
            clock,
            calm_at,
            is_calm,
            weather,
            disk,
            node,
            cluster,
            tally,
            troubles,
            random: Mutex::new(random),
        })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn is_calm(&self) -> bool {
        self.is_calm.load(Ordering::Relaxed)
    }

    pub fn pick(&self, range: Range<u64>) -> u64 {
        self.random.lock().u64(range)
    }

    pub fn choose<T: Copy>(&self, options: &[T]) -> T {
        options[self.pick(0..options.len() as u64) as usize]
    }

    pub fn chance(&self, percent: u64) -> bool {
        self.pick(0..100) < percent
    }

    /// A chance that only a run with faults takes, and only until the calm.
    pub fn mishap(&self, percent: u64) -> bool {
        self.scenario.has_faults && !self.is_calm() && self.chance(percent)
    }

    pub async fn pause(&self, millis: Range<u64>) {
        tokio::time::sleep(Duration::from_millis(self.pick(millis))).await;
    }

    pub fn count(&self, what: &'static str) {
        self.count_many(what, 1);
    }

    pub fn count_many(&self, what: &'static str, count: u64) {
        *self.tally.lock().0.entry(what).or_default() += count;
    }

    pub fn complain(&self, trouble: String) {
        self.troubles.lock().push(trouble);
    }
}
