use crate::rows::Rows;
use crate::runner::Runner;
use crate::state::Budget;
use crate::stream::read_failed;
use crate::{Checker, Clock, Counts, Destination, Store, Stream, StreamName, SystemClock};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, MessageId, Policy, Transaction};
use tokio::task::JoinSet;

const RENEW_EVERY: Duration = Duration::from_secs(1);

pub struct StreamSpec {
    pub name: StreamName,
    pub policy: Policy,
    /// By route name, for each route that does not go to the built-in queue.
    pub destinations: BTreeMap<String, Arc<dyn Destination>>,
    pub checker: Option<Arc<dyn Checker>>,
    pub store: Arc<dyn Store>,
}

pub struct Options {
    pub clock: Arc<dyn Clock>,
    /// Message ids and receipts come from this, so it must differ on every start.
    pub seed: u64,
    /// For unfinished transactions, shared by all streams.
    pub cache_bytes: usize,
    /// How much of each list of due work is kept in memory.
    pub window: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options { clock: Arc::new(SystemClock), seed: fastrand::u64(..), cache_bytes: 64 << 20, window: 4096 }
    }
}

/// All streams of one process. Dropping it without [`Engine::stop`] is like a crash.
pub struct Engine {
    apps: BTreeMap<String, BTreeMap<String, Stream>>,
    runners: Mutex<JoinSet<()>>,
    _helpers: JoinSet<()>,
    store_troubles: Vec<Arc<Mutex<Option<String>>>>,
    stranded: Vec<(StreamName, u64)>,
}

impl Engine {
    /// Returns when every stream takes calls.
    pub async fn start(specs: Vec<StreamSpec>, options: Options) -> Result<Engine, Error> {
        let (mut random, budget) = (fastrand::Rng::with_seed(options.seed), Arc::new(Budget::new(options.cache_bytes)));
        let (mut runners, mut helpers) = (JoinSet::new(), JoinSet::new());
        let (mut apps, mut stores, mut store_troubles) = (BTreeMap::<_, BTreeMap<_, _>>::new(), Vec::new(), Vec::new());
        for spec in specs {
            let (name, store) = (spec.name.clone(), spec.store.clone());
            if !stores.iter().any(|known| Arc::ptr_eq(known, &store)) {
                let trouble = Arc::default();
                helpers.spawn(keep_renewing(store.clone(), Arc::clone(&trouble)));
                store_troubles.push(trouble);
                stores.push(store.clone());
            }
            let stream = Stream::new(spec, &options, budget.clone(), random.fork());
            runners.spawn(Runner::acquire(stream.shared.clone(), store).await?.run());
            helpers.spawn(stream.clone().run_jobs());
            apps.entry(name.app).or_default().insert(name.stream, stream);
        }
        let mut engine =
            Engine { apps, runners: Mutex::new(runners), _helpers: helpers, store_troubles, stranded: Vec::new() };
        for store in stores {
            engine.find_stranded(&*store).await?;
        }
        Ok(engine)
    }

    async fn find_stranded(&mut self, store: &dyn Store) -> Result<(), Error> {
        for stream in store.streams().await.map_err(read_failed)? {
            let rows = store.rows(&stream).await.map_err(read_failed)?;
            let Counts { prepared, in_doubt, committed, dead, conflicts } = Rows::decode(rows)?.header.counts;
            let unfinished = prepared + in_doubt + committed + dead + conflicts;
            if unfinished > 0 && self.stream(&stream.app, &stream.stream).is_err() {
                tracing::warn!(%stream, unfinished, "a stream is not in the configuration, so its transactions wait until it is");
                self.stranded.push((stream, unfinished));
            }
        }
        Ok(())
    }

    /// The streams that are stored but not configured, with how many unfinished transactions each has.
    pub fn stranded(&self) -> &[(StreamName, u64)] {
        &self.stranded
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

    /// Why the engine is not ready, if it is not.
    pub fn trouble(&self) -> Option<String> {
        let of_store = self.store_troubles.iter().find_map(|trouble| trouble.lock().clone());
        of_store.or_else(|| self.all_streams().find_map(|stream| stream.shared.mailbox.why_closed()))
    }

    /// Turns new calls away, answers the others, waits a few seconds for sends that are on their way, and stores all.
    pub async fn stop(&self) {
        self.all_streams().for_each(|stream| stream.shared.mailbox.stop());
        let runners = std::mem::take(&mut *self.runners.lock());
        runners.join_all().await;
    }
}

async fn keep_renewing(store: Arc<dyn Store>, trouble: Arc<Mutex<Option<String>>>) {
    loop {
        let renewed = store.check().await;
        *trouble.lock() = renewed.err().map(|error| error.to_string());
        tokio::time::sleep(RENEW_EVERY).await;
    }
}
