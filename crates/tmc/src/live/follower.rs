//! Keeping this node on the latest version.

use super::editor::off_the_runtime;
use super::entries::Entries;
use super::snapshot::{Facts, is_disabled};
use super::{Editor, Ledger, Resolved, Snapshot};
use crate::api::Api;
use crate::config::{Config, DataSource};
use crate::server::{Stores, Stranded};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_engine::{Engine, Options, StreamName, StreamSpec};
use tmc_lifecycle::{Code, Error, Quota};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, watch};

const POLL_GAP: Duration = Duration::from_millis(300);
/// A version that this node cannot run may only lack a file, or a data source that is down.
const RETRY_GAP: Duration = Duration::from_secs(5);
const WAITING_CHANGES: usize = 64;

pub struct Follower {
    pub editor: Editor,
    /// Has the stored version read now.
    pub bell: Notify,
    /// Held for the length of a change that is made through this node.
    pub changing: tokio::sync::Mutex<()>,
    line: Arc<Semaphore>,
    snapshot: watch::Sender<Arc<Snapshot>>,
    running: tokio::sync::Mutex<Running>,
    /// By the kind of alert.
    troubles: Mutex<BTreeMap<&'static str, String>>,
    stranded: Mutex<Stranded>,
    shown: Mutex<Shown>,
}

/// The version that this node runs, and its entries with their secrets hidden.
pub type Shown = (Arc<Ledger>, Arc<Entries>);

#[derive(Default)]
struct Running {
    /// They keep their connections for as long as their settings stay the same.
    data_sources: BTreeMap<String, DataSource>,
    placements: BTreeMap<StreamName, String>,
    failed_at: Option<Instant>,
}

impl Running {
    fn specs(
        &mut self,
        config: &mut Config,
        facts: &Facts,
        ledger: &Ledger,
        stores: &Stores,
    ) -> Result<Vec<StreamSpec>, Error> {
        for (name, source) in &mut config.data_sources {
            self.data_sources
                .get(name)
                .filter(|it| it.fingerprint == source.fingerprint)
                .inspect(|it| *source = (*it).clone());
        }
        self.data_sources = config.data_sources.clone();
        let spec = |stream: crate::config::StreamConfig| {
            let (app, store) = (&*stream.name.app, stores.of(&self.data_sources, &stream.data_source)?);
            let quota = Quota { disabled: is_disabled(facts, ledger, app), ..facts.apps[app].quota };
            Ok(stream.into_spec(store, quota))
        };
        std::mem::take(&mut config.streams).into_iter().map(spec).collect()
    }
}

fn placements(config: &Config) -> BTreeMap<StreamName, String> {
    config.streams.iter().map(|stream| (stream.name.clone(), stream.data_source.clone())).collect()
}

impl Follower {
    /// Takes the streams out of `resolved`.
    pub async fn start(
        editor: Editor,
        (ledger, resolved): (Ledger, &mut Resolved),
        (stores, stranded): (&Stores, Stranded),
        options: Options,
    ) -> Result<(Follower, Engine), Error> {
        let (facts, config) = (Facts::from(&resolved.config), &mut resolved.config);
        let mut running = Running { placements: placements(config), ..Running::default() };
        let engine = Engine::start(running.specs(config, &facts, &ledger, stores)?, options).await?;
        engine.announce_version(ledger.version);
        let snapshot = Arc::new(Snapshot::new(engine.catalog(), facts.into(), ledger.into(), false));
        let (bell, troubles, running, stranded) = (Notify::new(), Mutex::default(), running.into(), stranded.into());
        let follower = Follower {
            shown: Mutex::new((snapshot.ledger.clone(), std::mem::take(&mut resolved.shown).into())),
            editor,
            bell,
            changing: Default::default(),
            line: Semaphore::new(WAITING_CHANGES).into(),
            snapshot: watch::Sender::new(snapshot),
            running,
            troubles,
            stranded,
        };
        follower.note_overruled(&follower.snapshot().ledger, &resolved.entries);
        Ok((follower, engine))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshot.subscribe()
    }

    pub fn place_in_line(&self) -> Result<OwnedSemaphorePermit, Error> {
        let crowded = |_| Error::new(Code::Overloaded, "too many changes to the configuration are waiting");
        self.line.clone().try_acquire_owned().map_err(crowded)
    }

    pub fn troubles(&self) -> BTreeMap<&'static str, String> {
        self.troubles.lock().clone()
    }

    pub fn shown(&self) -> Shown {
        self.shown.lock().clone()
    }

    pub fn stranded(&self) -> Stranded {
        self.stranded.lock().clone()
    }

    /// `None` ends the trouble. Only a change goes to the log.
    pub(super) fn report(&self, kind: &'static str, trouble: Option<String>) {
        let mut troubles = self.troubles.lock();
        match trouble {
            Some(detail) if troubles.insert(kind, detail.clone()).as_ref() != Some(&detail) => {
                tracing::warn!(kind, detail, "something needs a person")
            }
            None if troubles.remove(kind).is_some() => tracing::info!(kind, "it needs a person no more"),
            _ => {}
        }
    }

    fn note_overruled(&self, ledger: &Ledger, running: &Entries) {
        let paths = Vec::from_iter(self.editor.startup.overruled(ledger, running).map(ToString::to_string));
        let detail = || {
            format!(
                "live changes overrule what was edited in the start-up file, so give it to `tmc config apply`: {}",
                paths.join(", ")
            )
        };
        self.report("overruled_file", (!paths.is_empty()).then(detail));
    }
}

impl Api {
    /// Takes up the stored version. If this node cannot run it, its keys still count.
    pub async fn follow(&self) -> Result<(), Error> {
        let (live, mut running) = (&self.live, self.live.running.lock().await);
        let present = live.snapshot();
        let ledger = match live.editor.read(present.ledger.version).await? {
            Some(ledger) => Arc::new(ledger),
            None if running.failed_at.is_some_and(|at| at.elapsed() >= RETRY_GAP) => present.ledger.clone(),
            None => return Ok(()),
        };
        let mut facts = present.facts.clone();
        let taken_up = self.take_up(&ledger, &mut running, &mut facts).await;
        running.failed_at = taken_up.is_err().then(Instant::now);
        let why = |error: &Error| {
            format!("the node at {} does not run version {}: {}", self.address, ledger.version, error.detail)
        };
        live.report("configuration", taken_up.as_ref().err().map(why));
        live.snapshot
            .send_replace(Snapshot::new(self.engine.catalog(), facts, ledger.clone(), present.needs_keys).into());
        taken_up.map(|()| self.engine.announce_version(ledger.version))
    }

    async fn take_up(&self, ledger: &Arc<Ledger>, running: &mut Running, facts: &mut Arc<Facts>) -> Result<(), Error> {
        let (startup, stored) = (self.live.editor.startup.clone(), ledger.clone());
        let Resolved { mut config, entries, shown } = off_the_runtime(move || startup.resolve(&stored)).await?;
        let (placements, next) = (placements(&config), Facts::from(&config));
        if running.placements.keys().ne(placements.keys()) {
            *self.live.stranded.lock() =
                self.stores.find_stranded(&config).await.map_err(|it| super::invalid(it.to_string()))?;
        }
        let specs = running.specs(&mut config, &next, ledger, &self.stores)?;
        (running.placements, *facts) = (placements, next.into());
        self.live.note_overruled(ledger, &entries);
        *self.live.shown.lock() = (ledger.clone(), shown.into());
        self.engine.configure(specs).await
    }
}

/// While the store that keeps the configuration is down, the node goes on with the version that it has.
pub async fn keep_following(api: Arc<Api>) {
    // Only this process can change what the embedded store keeps.
    let gap = if api.live.editor.startup.home().is_some() { POLL_GAP } else { RETRY_GAP };
    loop {
        let _ = tokio::time::timeout(gap, api.live.bell.notified()).await;
        let _ = api.follow().await;
    }
}
