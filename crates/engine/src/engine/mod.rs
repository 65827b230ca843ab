mod shared;

use crate::cluster::{Keeper, Me, Source};
use crate::runner::Runner;
use crate::state::Budget;
use crate::store::StoreError;
use crate::{Checker, Clock, Destination, Membership, NodeId, Store, Stream, StreamName, SystemClock};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, MessageId, Policy, Transaction};
use tokio::task::JoinSet;
use tokio::time::sleep;

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct StreamSpec {
    pub name: StreamName,
    pub policy: Policy,
    /// By route name, for each route that does not go to the built-in queue.
    pub destinations: BTreeMap<String, Arc<dyn Destination>>,
    pub checker: Option<Arc<dyn Checker>>,
    /// Streams with the same one have the same store.
    pub data_source: String,
    /// By name. A transaction that names one of them is put to it, and to no other checker.
    pub fences: BTreeMap<String, Arc<dyn Checker>>,
    pub chores: Vec<Arc<dyn crate::Chore>>,
    pub store: Arc<dyn Store>,
}

pub struct Options {
    pub clock: Arc<dyn Clock>,
    /// Message ids, receipts and the node's id come from this, so it must differ on every start.
    pub seed: u64,
    /// For unfinished transactions, shared by all streams.
    pub cache_bytes: usize,
    /// How much of each list of due work is kept in memory.
    pub window: usize,
    /// Needed for a store that has a roster.
    pub membership: Option<Membership>,
    pub switchboard: Option<Arc<dyn crate::Switchboard>>,
    pub tracer: Option<Arc<dyn crate::Tracer>>,
}

impl Default for Options {
    fn default() -> Options {
        let (clock, seed) = (Arc::new(SystemClock), fastrand::u64(..));
        Options { clock, seed, cache_bytes: 64 << 20, window: 4096, membership: None, switchboard: None, tracer: None }
    }
}

/// All streams of one process. Dropping it without [`Engine::stop`] is like a crash.
#[derive(Default)]
pub struct Engine {
    apps: BTreeMap<String, BTreeMap<String, Stream>>,
    runners: Mutex<JoinSet<()>>,
    helpers: JoinSet<()>,
    /// Of each store that only this process opens.
    store_troubles: Vec<Arc<Mutex<Option<String>>>>,
    sources: Vec<(Arc<Source>, Vec<Stream>)>,
    keepers: Mutex<JoinSet<Keeper>>,
    retired_keepers: Mutex<Vec<Keeper>>,
}

impl Engine {
    /// Returns when every stream takes calls. On a shared store they may have to wait for an owner.
    pub async fn start(specs: Vec<StreamSpec>, options: Options) -> Result<Engine, Error> {
        let (mut random, budget) = (fastrand::Rng::with_seed(options.seed), Arc::new(Budget::new(options.cache_bytes)));
        let has_own_streams = specs.iter().any(|spec| spec.store.roster().is_none());
        let me = options
            .membership
            .clone()
            .map(|membership| Me::new(NodeId(random.u64(1..1 << 63)), membership, has_own_streams));
        let (mut engine, mut by_source) = (Engine::default(), BTreeMap::<_, Vec<_>>::new());
        specs.into_iter().for_each(|spec| by_source.entry(spec.data_source.clone()).or_default().push(spec));
        for (name, specs) in by_source {
            let store = specs[0].store.clone();
            let source = match (store.roster(), &me) {
                (None, _) => None,
                (Some(_), Some(me)) => Some(Source::new(name, store.clone(), me.clone(), options.clock.clone())),
                (Some(_), None) => return Err(Error::new(Code::Unavailable, "a shared store needs a node's address")),
            };
            let stream = |spec| Stream::new(spec, source.clone(), &options, budget.clone(), random.fork());
            let streams = Vec::from_iter(specs.into_iter().map(stream));
            match source {
                Some(source) => engine.start_shared(source, &streams),
                None => engine.start_alone(store, &streams).await?,
            }
            for stream in streams {
                engine.helpers.spawn(stream.clone().run_jobs());
                stream.start_chores(&mut engine.helpers);
                let StreamName { app, stream: name } = stream.name().clone();
                engine.apps.entry(app).or_default().insert(name, stream);
            }
        }
        Ok(engine)
    }

    async fn start_alone(&mut self, store: Arc<dyn Store>, streams: &[Stream]) -> Result<(), Error> {
        let trouble = Arc::default();
        self.helpers.spawn(keep_checking(store.clone(), Arc::clone(&trouble)));
        self.store_troubles.push(trouble);
        for stream in streams {
            let runner = Runner::acquire(stream.shared.clone(), store.clone()).await;
            self.runners.get_mut().spawn(runner.map_err(|error| cannot_start(stream, error))?.run());
        }
        Ok(())
    }

    pub fn all_streams(&self) -> impl Iterator<Item = &Stream> {
        self.apps.values().flat_map(BTreeMap::values)
    }

    pub fn streams(&self, app: &str) -> impl Iterator<Item = &Stream> + use<'_> {
        self.apps.get(app).into_iter().flat_map(BTreeMap::values)
    }

    pub fn stream(&self, app: &str, name: &str) -> Result<&Stream, Error> {
        let unknown = || Error::new(Code::UnknownStream, format!("there is no stream {name:?}"));
        self.apps.get(app).and_then(|streams| streams.get(name)).ok_or_else(unknown)
    }

    /// The stream that producers of a topic send to.
    pub fn stream_of_topic(&self, app: &str, topic: &str) -> Result<&Stream, Error> {
        let unknown = || Error::new(Code::UnknownTopic, format!("no stream has a route for the topic {topic:?}"));
        self.streams(app).find(|stream| stream.takes_topic(topic)).ok_or_else(unknown)
    }

    /// The stream that holds a topic of the built-in queue. A topic whose route was removed can still be read empty.
    pub fn stream_of_queue(&self, app: &str, topic: &str) -> Result<&Stream, Error> {
        let feeds = |stream: &&Stream| stream.policy().routes.iter().any(|rule| rule.queue.as_deref() == Some(topic));
        let unknown =
            || Error::new(Code::UnknownTopic, format!("no route takes the topic {topic:?} to the built-in queue"));
        let found = self.streams(app).find(feeds);
        found
            .or_else(|| self.streams(app).find(|stream| stream.policy().any_topic || stream.has_queue(topic)))
            .ok_or_else(unknown)
    }

    /// Finds a message's transaction in any of an application's streams.
    pub async fn find_message(&self, app: &str, id: MessageId) -> Result<(&Stream, Transaction), Error> {
        let mut failure = crate::calls::unknown_message(id);
        for stream in self.streams(app) {
            match stream.get_message(id).await {
                Ok(transaction) => return Ok((stream, transaction)),
                Err(error) if error.code == Code::UnknownMessage => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Why the engine is not ready, if it is not. A shared store that is down counts only if no other works, since
    /// every node would be taken out of service for it.
    pub fn trouble(&self) -> Option<String> {
        let of_own_store = self.store_troubles.iter().find_map(|trouble| trouble.lock().clone());
        let alone = || self.all_streams().filter(|stream| stream.shared.seat.is_none());
        let of_shared: Option<Vec<StoreError>> = self.sources.iter().map(|(source, _)| source.trouble()).collect();
        let is_leaving = self.sources.first().is_some_and(|(source, _)| source.me.leaving.is_cancelled());
        of_own_store
            .or_else(|| alone().find_map(|stream| stream.shared.mailbox.term().err()))
            .or_else(|| is_leaving.then(|| crate::mailbox::STOPPING.into()))
            .or_else(|| Some(of_shared.filter(|_| alone().next().is_none())?.first()?.to_string()))
    }

    /// For each stream that this node still runs: turns new calls away, answers the others, waits a few seconds for
    /// sends that are on their way, and stores all.
    pub async fn stop(&self) {
        self.hand_over().await;
        self.all_streams().for_each(|stream| stream.shared.mailbox.stop());
        let runners = std::mem::take(&mut *self.runners.lock());
        match self.sources.first() {
            Some((source, _)) => self.leave(&source.me, runners).await,
            None => drop(runners.join_all().await),
        }
    }
}

fn cannot_start(stream: &Stream, why: impl std::fmt::Display) -> Error {
    Error::new(Code::Unavailable, format!("the stream {} cannot start: {why}", stream.name()))
}

async fn keep_checking(store: Arc<dyn Store>, trouble: Arc<Mutex<Option<String>>>) {
    loop {
        let checked = store.check().await;
        *trouble.lock() = checked.err().map(|error| error.to_string());
        sleep(CHECK_EVERY).await;
    }
}
