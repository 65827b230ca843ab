//! Keeping this node on the latest version.

use super::changing::Changes;
use super::editor::off_the_runtime;
use super::snapshot::{Facts, Shown, is_disabled};
use super::troubles::Troubles;
use super::{Editor, Ledger, Resolved, Snapshot, Startup};
use crate::api::Api;
use crate::config::{Config, DataSource};
use crate::server::{Stores, Stranded};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_engine::{Engine, Options, StreamName, StreamSpec};
use tmc_lifecycle::{Error, Quota};
use tokio::sync::{Notify, watch};

const POLL_GAP: Duration = Duration::from_millis(300);
/// A version that this node cannot run may only lack a file, or a data source that is down.
const RETRY_GAP: Duration = Duration::from_secs(5);

pub struct Follower {
    pub editor: Editor,
    /// Has the stored version read now.
    pub bell: Notify,
    pub changes: Changes,
    pub troubles: Troubles,
    snapshot: watch::Sender<Arc<Snapshot>>,
    running: tokio::sync::Mutex<Running>,
    stranded: Mutex<Stranded>,
}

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

fn facts(startup: &Startup, version: u64, Resolved { config, entries, shown }: &mut Resolved) -> Facts {
    let live =
        entries.iter().filter(|(path, value)| startup.entries.get(*path) != Some(value)).map(|(path, _)| path.clone());
    let mut facts = Facts::from(&*config);
    facts.shown = Shown { version, entries: std::mem::take(shown), live: live.collect() };
    facts
}

impl Follower {
    /// Takes the streams out of `resolved`.
    pub async fn start(
        editor: Editor,
        (ledger, resolved): (Ledger, &mut Resolved),
        (stores, stranded): (&Stores, Stranded),
        options: Options,
    ) -> Result<(Follower, Engine), Error> {
        let (facts, config) = (facts(&editor.startup, ledger.version, resolved), &mut resolved.config);
        let mut running = Running { placements: placements(config), ..Running::default() };
        let engine = Engine::start(running.specs(config, &facts, &ledger, stores)?, options).await?;
        engine.announce_version(ledger.version);
        let snapshot = Arc::new(Snapshot::new(engine.catalog(), facts.into(), ledger.into(), false));
        let ((bell, changes, troubles), snapshot) = (Default::default(), watch::Sender::new(snapshot));
        Ok((
            Follower { editor, bell, changes, troubles, snapshot, running: running.into(), stranded: stranded.into() },
            engine,
        ))
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<Snapshot>> {
        self.snapshot.subscribe()
    }

    pub fn stranded(&self) -> Stranded {
        self.stranded.lock().clone()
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
        let publish = |facts| {
            let needs_keys = live.snapshot().needs_keys;
            live.snapshot.send_replace(Snapshot::new(self.engine.catalog(), facts, ledger.clone(), needs_keys).into());
        };
        let (mut facts, mut taken_up) = (present.facts.clone(), Ok(()));
        let is_of_keys_alone =
            ledger.overrides == present.ledger.overrides && ledger.imported == present.ledger.imported;
        if is_of_keys_alone && running.failed_at.is_none() {
            Arc::make_mut(&mut facts).shown.version = ledger.version;
        } else {
            // A revocation must not wait for a data source.
            publish(facts.clone());
            taken_up = self.take_up(&ledger, &mut running, &mut facts).await;
        }
        publish(facts);
        running.failed_at = taken_up.is_err().then(Instant::now);
        let why = |error: &Error| {
            format!("the node at {} does not run version {}: {}", self.address, ledger.version, error.detail)
        };
        live.troubles.report("configuration", taken_up.as_ref().err().map(why));
        taken_up.map(|()| self.engine.announce_version(ledger.version))
    }

    async fn take_up(&self, ledger: &Arc<Ledger>, running: &mut Running, taken: &mut Arc<Facts>) -> Result<(), Error> {
        let (startup, stored) = (self.live.editor.startup.clone(), ledger.clone());
        let mut resolved = off_the_runtime(move || startup.resolve(&stored)).await?;
        let (next, config) = (facts(&self.live.editor.startup, ledger.version, &mut resolved), &mut resolved.config);
        let placements = placements(config);
        if running.placements.keys().ne(placements.keys()) {
            *self.live.stranded.lock() =
                self.stores.find_stranded(config).await.map_err(|it| super::invalid(it.to_string()))?;
        }
        let specs = running.specs(config, &next, ledger, &self.stores)?;
        (running.placements, *taken) = (placements, next.into());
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
