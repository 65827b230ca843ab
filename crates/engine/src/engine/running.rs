//! The tasks of each stream and data source, started and ended as the configuration changes.

use super::shared::STOP_WITHIN;
use super::{Catalog, Engine};
use crate::allowance::Allowance;
use crate::cluster::{Duty, Keeper, Source, Tenancy};
use crate::mailbox::RETIRED;
use crate::runner::Runner;
use crate::wiring::Wiring;
use crate::{Counts, Store, Stream, StreamName, StreamSpec};
use futures_util::future::join_all;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Quota};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub struct Running {
    pub has_stopped: bool,
    random: fastrand::Rng,
    streams: BTreeMap<StreamName, StreamTasks>,
    sources: BTreeMap<String, SourceTasks>,
    /// By application.
    allowances: BTreeMap<String, Arc<Allowance>>,
    retiring: JoinSet<()>,
    /// Their links last until the engine is dropped.
    ended_keepers: Vec<Keeper>,
}

struct StreamTasks {
    stream: Stream,
    tenancy: Option<Arc<Tenancy>>,
    runner: JoinSet<()>,
    helpers: JoinSet<()>,
    chores: JoinSet<()>,
}

struct SourceTasks {
    store: Arc<dyn Store>,
    /// `None` for a store that only this process opens.
    tenancy: Option<Arc<Tenancy>>,
    keeper: JoinSet<Keeper>,
    _checking: JoinSet<()>,
}

impl Running {
    pub fn new(random: fastrand::Rng) -> Running {
        let (streams, sources, allowances, retiring, ended_keepers) = Default::default();
        Running { has_stopped: false, random, streams, sources, allowances, retiring, ended_keepers }
    }

    pub fn catalog(&self) -> Catalog {
        let tenancies = self.sources.values().filter_map(|it| it.tenancy.clone()).collect();
        let mut catalog = Catalog { tenancies, ..Catalog::default() };
        for (StreamName { app, stream }, tasks) in &self.streams {
            catalog.apps.entry(app.clone()).or_default().insert(stream.clone(), tasks.stream.clone());
        }
        catalog
    }

    pub async fn configure(&mut self, engine: &Engine, specs: Vec<StreamSpec>) -> Result<(), Error> {
        self.retire_what_differs(&specs).await;
        let limited =
            BTreeSet::from_iter(specs.iter().filter(|it| it.quota != Quota::default()).map(|it| &it.name.app));
        self.allowances.retain(|app, _| limited.contains(app));
        let mut failure = None;
        for spec in specs {
            let allowance = (spec.quota != Quota::default()).then(|| {
                let allowance = self.allowances.entry(spec.name.app.clone()).or_insert_with(|| Allowance::new().into());
                allowance.set_quota(spec.quota);
                allowance.clone()
            });
            match self.streams.get_mut(&spec.name) {
                Some(tasks) => tasks.update(spec, allowance).await,
                None => failure = self.start(engine, spec, allowance).await.err().or(failure),
            }
        }
        for SourceTasks { tenancy, keeper, .. } in self.sources.values_mut() {
            match tenancy {
                Some(tenancy) if keeper.is_empty() => _ = keeper.spawn(Keeper::new(tenancy.clone()).run()),
                Some(tenancy) => tenancy.source.ring(),
                None => {}
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// It waits only for what has a successor.
    async fn retire_what_differs(&mut self, specs: &[StreamSpec]) {
        while self.retiring.join_next().await.is_some() {}
        let stores = BTreeMap::from_iter(specs.iter().map(|spec| (&*spec.data_source, &spec.store)));
        let homes = BTreeMap::from_iter(specs.iter().map(|spec| (&spec.name, &*spec.data_source)));
        let is_kept =
            |name: &str, tasks: &SourceTasks| stores.get(name).is_some_and(|it| Arc::ptr_eq(it, &tasks.store));
        let sources = Vec::from_iter(self.sources.extract_if(.., |name, tasks| !is_kept(name, tasks)));
        let streams = Vec::from_iter(self.streams.extract_if(.., |name, StreamTasks { stream, .. }| {
            homes.get(name) != Some(&stream.data_source()) || !self.sources.contains_key(stream.data_source())
        }));
        if streams.is_empty() && sources.is_empty() {
            return;
        }
        let has_successor = streams.iter().any(|(name, _)| homes.contains_key(name))
            || sources.iter().any(|(name, _)| stores.contains_key(name.as_str()));
        self.retiring.spawn(async {
            join_all(streams.into_iter().map(|(_, tasks)| tasks.retire())).await;
            for (_, SourceTasks { tenancy, keeper, .. }) in sources {
                tenancy.inspect(|tenancy| tenancy.source.retired.cancel());
                keeper.join_all().await;
            }
        });
        if has_successor {
            self.retiring.join_next().await;
        }
    }

    async fn start(
        &mut self,
        engine: &Engine,
        spec: StreamSpec,
        allowance: Option<Arc<Allowance>>,
    ) -> Result<(), Error> {
        let (name, data_source, store) = (spec.name.clone(), spec.data_source.clone(), spec.store.clone());
        if !self.sources.contains_key(&data_source) {
            self.sources.insert(data_source.clone(), SourceTasks::start(engine, &data_source, store.clone())?);
        }
        let tenancy = self.sources[&data_source].tenancy.clone();
        let (parts, source) =
            ((name, data_source, Wiring::new(spec, allowance)), tenancy.as_ref().map(|it| it.source.clone()));
        let stream = Stream::new(parts, source, &engine.options, engine.budget.clone(), self.random.fork());
        let (mut runner, mut helpers, mut chores) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
        if let Some(tenancy) = &tenancy {
            let (owning, following) = (stream.clone(), stream.clone());
            runner.spawn(async move {
                let Some(seat) = &owning.shared.seat else { return };
                owning.keep_seat(seat).await;
            });
            helpers.spawn(async move {
                let Some(seat) = &following.shared.seat else { return };
                tokio::join!(following.tend_lobby(seat), following.lend_checkers(seat), following.learn_lanes(seat));
            });
            tenancy.streams.change(|streams| drop(Arc::make_mut(streams).insert(stream.name().key(), stream.clone())));
        } else {
            let acquired = Runner::acquire(stream.shared.clone(), store).await;
            runner.spawn(acquired.map_err(|error| cannot_start(&stream, error))?.run());
        }
        helpers.spawn(stream.clone().run_jobs());
        stream.restart_chores(&mut chores).await;
        self.streams.insert(stream.name().clone(), StreamTasks { stream, tenancy, runner, helpers, chores });
        Ok(())
    }

    pub async fn join_runners(&mut self) {
        for tasks in self.streams.values_mut().map(|tasks| &mut tasks.runner).chain([&mut self.retiring]) {
            while tasks.join_next().await.is_some() {}
        }
    }

    pub async fn join_keepers(&mut self) {
        for tasks in self.sources.values_mut() {
            self.ended_keepers.extend(std::mem::take(&mut tasks.keeper).join_all().await);
        }
    }
}

impl StreamTasks {
    async fn update(&mut self, spec: StreamSpec, allowance: Option<Arc<Allowance>>) {
        let wiring = self.stream.wiring();
        if wiring.fingerprint != spec.fingerprint {
            self.stream.rewire(Wiring::new(spec, allowance));
            self.stream.restart_chores(&mut self.chores).await;
        } else if wiring.allowance.is_some() != allowance.is_some() {
            let mut wiring = Wiring::clone(&wiring);
            wiring.allowance = allowance;
            self.stream.rewire(wiring);
        }
    }

    async fn retire(mut self) {
        let (shared, seat) = (&self.stream.shared, self.stream.shared.seat.as_ref());
        self.chores.shutdown().await;
        shared.retired.cancel();
        shared.mailbox.stop(RETIRED);
        seat.inspect(|seat| seat.stopping.cancel());
        let _ = timeout(STOP_WITHIN, self.runner.join_next()).await;
        self.runner.shutdown().await;
        self.helpers.shutdown().await;
        shared.mailbox.close(RETIRED.into());
        if let Some((seat, tenancy)) = seat.zip(self.tenancy) {
            tenancy.streams.change(|streams| drop(Arc::make_mut(streams).remove(&seat.key)));
            seat.set_duty(Duty::Refuse(RETIRED.into()));
            seat.lobby.close();
        }
        if let Some(allowance) = &self.stream.wiring().allowance {
            allowance.report(&shared.name, &Counts::default(), None);
        }
    }
}

impl SourceTasks {
    fn start(engine: &Engine, name: &str, store: Arc<dyn Store>) -> Result<SourceTasks, Error> {
        let (mut _checking, name) = (JoinSet::new(), name.to_owned());
        let tenancy = match (store.roster(), &engine.me) {
            (Some(_), Some(me)) => {
                let source = Source::new(name, store.clone(), me.clone(), engine.options.clock.clone());
                Some(Arc::new(Tenancy { source, streams: Default::default() }))
            }
            (Some(_), None) => return Err(Error::new(Code::Unavailable, "a shared store needs a node's address")),
            (None, _) => {
                let (store, troubles) = (store.clone(), engine.store_troubles.clone());
                _checking.spawn(async move {
                    loop {
                        match store.check().await {
                            Ok(()) => troubles.lock().remove(&name),
                            Err(error) => troubles.lock().insert(name.clone(), error.to_string()),
                        };
                        sleep(CHECK_EVERY).await;
                    }
                });
                None
            }
        };
        Ok(SourceTasks { store, tenancy, keeper: JoinSet::new(), _checking })
    }
}

pub fn cannot_start(stream: &Stream, why: impl std::fmt::Display) -> Error {
    Error::new(Code::Unavailable, format!("the stream {} cannot start: {why}", stream.name()))
}
