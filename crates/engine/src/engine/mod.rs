mod catalog;
mod running;
mod shared;

pub use catalog::Catalog;

use crate::allowance::{self, SURVEY_GAP};
use crate::cluster::Me;
use crate::mailbox::STOPPING;
use crate::state::Budget;
use crate::store::StoreError;
use crate::watched::Watched;
use crate::{Clock, Membership, NodeId, StreamSpec, SystemClock};
use futures_util::future::join_all;
use running::Running;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};
use tokio_util::task::AbortOnDropHandle;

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
pub struct Engine {
    options: Options,
    me: Option<Arc<Me>>,
    budget: Arc<Budget>,
    catalog: Arc<Watched<Arc<Catalog>>>,
    /// Why each store that only this process opens takes no writes, by data source.
    store_troubles: Arc<parking_lot::Mutex<BTreeMap<String, String>>>,
    running: tokio::sync::Mutex<Running>,
    _surveying: AbortOnDropHandle<()>,
}

impl Engine {
    /// Returns when every stream takes calls. On a shared store they may have to wait for an owner.
    pub async fn start(specs: Vec<StreamSpec>, options: Options) -> Result<Engine, Error> {
        let (mut random, catalog) = (fastrand::Rng::with_seed(options.seed), Arc::<Watched<_>>::default());
        let has_own_streams = specs.iter().any(|spec| spec.store.roster().is_none());
        let me = |membership| Me::new(NodeId(random.u64(1..1 << 63)), membership, has_own_streams);
        let engine = Engine {
            me: options.membership.clone().map(me),
            budget: Arc::new(Budget::new(options.cache_bytes)),
            options,
            store_troubles: Arc::default(),
            running: Running::new(random).into(),
            _surveying: AbortOnDropHandle::new(tokio::spawn(keep_surveying(catalog.clone()))),
            catalog,
        };
        engine.configure(specs).await.map(|()| engine)
    }

    /// Starts, changes and stops streams until they are these. A stream that cannot start holds up no other, and the
    /// call can be repeated. What a removed stream has stored stays as it is.
    pub async fn configure(&self, specs: Vec<StreamSpec>) -> Result<(), Error> {
        let mut running = self.running.lock().await;
        if running.has_stopped {
            return Err(Error::new(Code::Unavailable, STOPPING));
        }
        let configured = running.configure(self, specs).await;
        self.catalog.change(|catalog| *catalog = Arc::new(running.catalog()));
        configured
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.get()
    }

    /// Why the engine is not ready, if it is not. A shared store that is down counts only if no other works, since
    /// every node would be taken out of service for it.
    pub fn trouble(&self) -> Option<String> {
        let (catalog, of_own_store) = (self.catalog(), self.store_troubles.lock().values().next().cloned());
        let alone = || catalog.all_streams().filter(|stream| stream.shared.seat.is_none());
        let of_shared: Option<Vec<StoreError>> = catalog.tenancies.iter().map(|it| it.source.trouble()).collect();
        let is_leaving = catalog.tenancies.first().is_some_and(|it| it.source.me.leaving.is_cancelled());
        let serving = |stream: &&crate::Stream| !stream.shared.retired.is_cancelled();
        of_own_store
            .or_else(|| alone().find_map(|it| it.shared.mailbox.term().err().filter(|_| serving(&it))))
            .or_else(|| is_leaving.then(|| STOPPING.into()))
            .or_else(|| Some(of_shared.filter(|_| alone().next().is_none())?.first()?.to_string()))
    }

    /// For each stream that this node still runs: turns new calls away, answers the others, waits a few seconds for
    /// sends that are on their way, and stores all.
    pub async fn stop(&self) {
        let mut running = self.running.lock().await;
        running.has_stopped = true;
        self.hand_over().await;
        let catalog = self.catalog();
        catalog.all_streams().for_each(|stream| stream.shared.mailbox.stop(STOPPING));
        match catalog.tenancies.first() {
            Some(tenancy) => shared::leave(&tenancy.source.me, &mut running).await,
            None => running.join_runners().await,
        }
    }
}

async fn keep_surveying(catalog: Arc<Watched<Arc<Catalog>>>) {
    loop {
        let catalog = catalog.when(|catalog| !catalog.tenancies.is_empty()).await;
        let limited = catalog.apps.values().filter(|streams| streams.len() > 1);
        join_all(limited.map(|streams| allowance::survey(streams.values().collect()))).await;
        tokio::time::sleep(SURVEY_GAP).await;
    }
}
