//! The server under test.

use super::checker::FakeChecker;
use super::destination::FakeDestination;
use super::world::{ACKED_TOPIC, BROKER_TOPIC, MAX_TRANSACTION_TIME, QUEUE_TOPIC, World};
use super::{Bug, Setup, bugs};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Destination, Engine, Options, Store, Stream, StreamSpec};
use tmc_lifecycle::{Confirm, Filter, FilterText, GroupRule, Policy, Retry, RouteRule};
use tmc_stores::log::{LogError, LogStore, Tuning};

pub const ROUTES: [&str; 3] = ["all", "paid", "acked"];

pub struct Node {
    engine: Arc<Engine>,
    store: Arc<LogStore>,
    /// The same store, as the engine has it.
    shared: Arc<dyn Store>,
}

/// Sizes at which a few dozen transactions fill segments, merge indexes and free space.
pub fn small_tuning() -> Tuning {
    Tuning {
        segment_bytes: 8 << 10,
        index_entries: 400,
        merge_width: 2,
        zeroed_bytes: 4 << 10,
        garbage_bytes: 1 << 10,
        reserve_bytes: 4 << 10,
        scrub_bytes_per_second: 16 << 10,
        scrub_gap: Duration::from_secs(30),
    }
}

fn policy(retention: Duration) -> Policy {
    let route = |name: &str, topic: &str| RouteRule { name: name.into(), topic: topic.into(), ..RouteRule::default() };
    let only_paid =
        Filter::parse(FilterText { tags: Some("paid".into()), expression: None }).expect("it is a valid filter");
    let patient = Retry { attempts: 4, backoff: Duration::from_millis(800), max_backoff: Duration::from_secs(2) };
    Policy {
        check_after: Duration::from_millis(400),
        max_transaction_time: MAX_TRANSACTION_TIME,
        in_doubt_after: Duration::from_secs(3),
        retention,
        retry: Retry { attempts: 3, backoff: Duration::from_millis(50), max_backoff: Duration::from_millis(500) },
        routes: vec![
            route("all", BROKER_TOPIC),
            RouteRule { filter: only_paid, ..route("paid", BROKER_TOPIC) },
            RouteRule { confirm: Confirm::Consumer, retry: Some(patient), ..route("acked", ACKED_TOPIC) },
            RouteRule::to_queue(QUEUE_TOPIC),
        ],
        groups: vec![GroupRule { queue: QUEUE_TOPIC.into(), name: "early".into(), filter: Filter::default() }],
        ..Policy::default()
    }
}

impl World {
    /// Does nothing more if the start is cut short by a fault.
    pub async fn start_node(self: &Arc<World>) {
        let disk = self.disk.lock().clone();
        let tuning = Tuning {
            segment_bytes: self.choose(&[2 << 10, 8 << 10, 64 << 10]),
            merge_width: self.choose(&[2, 3]),
            ..small_tuning()
        };
        let store = match LogStore::open_on(Arc::new(disk), tuning, self.pick(0..u64::MAX)) {
            Ok(store) => store,
            Err(LogError::Io { .. }) => return self.count("starts cut short"),
            Err(error) => return self.complain(format!("the store does not open: {error}")),
        };
        let shared = bugs::plant_in_store(self, store.clone());
        let specs = (0..self.sites.len()).map(|site| self.stream_spec(site, shared.clone())).collect();
        if let Ok(engine) = Engine::start(specs, self.options()).await {
            *self.node.lock() = Some(Node { engine: Arc::new(engine), store, shared });
        }
    }

    pub fn options(&self) -> Options {
        Options {
            clock: Arc::new(self.clock),
            seed: self.pick(0..u64::MAX),
            cache_bytes: self.choose(&[0, 8 << 10, 1 << 20]),
            window: self.choose(&[2, 16, 4096]),
            membership: None,
            switchboard: None,
            tracer: None,
        }
    }

    pub fn stream_spec(self: &Arc<World>, site: usize, store: Arc<dyn Store>) -> StreamSpec {
        let destination = |route: &'static str| {
            let capacity = self.choose(&[1, 4, 64]);
            (
                route.to_owned(),
                Arc::new(FakeDestination { world: self.clone(), site, route, capacity }) as Arc<dyn Destination>,
            )
        };
        let retention = self.sites[site].retention;
        StreamSpec {
            name: self.sites[site].name.clone(),
            policy: policy(if self.bug == Some(Bug::ExpireEarly) {
                retention.min(Duration::from_secs(20)) / 4
            } else {
                retention
            }),
            destinations: ROUTES.map(destination).into(),
            checker: Some(Arc::new(FakeChecker { world: self.clone(), site })),
            data_source: "main".into(),
            quota: Default::default(),
            fingerprint: self.pick(0..u64::MAX),
            fences: Default::default(),
            chores: Vec::new(),
            store,
        }
    }

    /// In a cluster, through any one of the nodes.
    pub fn stream(&self, site: usize) -> Option<Stream> {
        let (name, places) = (&self.sites[site].name, &self.cluster.places);
        let engine = match self.scenario.setup {
            Setup::Embedded => self.node.lock().as_ref()?.engine.clone(),
            Setup::Cluster => places[self.pick(0..places.len() as u64) as usize].engine()?,
        };
        engine.catalog().stream(&name.app, &name.stream).ok().cloned()
    }

    pub async fn reconfigure_node(self: &Arc<World>) {
        let Some((engine, store)) = self.node.lock().as_ref().map(|node| (node.engine.clone(), node.shared.clone()))
        else {
            return;
        };
        self.reconfigure(&engine, |site| self.stream_spec(site, store.clone())).await;
    }

    /// Gives every stream new destinations and a new checker. Now and then one is first removed for a while.
    pub async fn reconfigure(&self, engine: &Engine, spec: impl Fn(usize) -> StreamSpec) {
        self.count("new configurations");
        if self.chance(30) {
            let _ = engine.configure((1..self.sites.len()).map(&spec).collect()).await;
            self.pause(0..200).await;
        }
        let _ = engine.configure((0..self.sites.len()).map(spec).collect()).await;
    }

    pub fn kill_node(&self) {
        let Some(node) = self.node.lock().take() else { return };
        node.store.damage().into_iter().for_each(|damage| self.complain(damage));
    }

    pub async fn stop_node(&self) {
        let Some((engine, store)) = self.node.lock().as_ref().map(|node| (node.engine.clone(), node.store.clone()))
        else {
            return;
        };
        engine.stop().await;
        store.close().await;
        self.kill_node();
    }
}
