//! Opening the data sources, and making sure that no stream starts afresh while it lives on in another.

use crate::config::{Config, DataSource, EMBEDDED, StreamConfig};
use crate::live::{Startup, invalid};
use anyhow::{Context, bail};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_engine::store::StoreError;
use tmc_engine::{Archive, Holding, Store, StreamName, node_with};
use tmc_lifecycle::Error;
use tmc_stores::log::{LogError, LogStore};

/// Nodes that start together in one folder each look into an old embedded store.
const LOOKING_TIME: Duration = Duration::from_secs(3);

const TABLES_AT_ONCE: usize = 4;

pub struct Stores {
    /// Only if it keeps a stream or the live configuration.
    pub embedded: Option<Arc<LogStore>>,
    pub archive: Arc<dyn Archive>,
}

/// The streams that are stored where they are not configured, with how many unfinished transactions each has.
pub type Stranded = Vec<(StreamName, u64)>;

/// Each data source with the streams that it holds, or why it cannot be read.
type Survey<'a> = BTreeMap<&'a str, Result<(Arc<dyn Store>, BTreeSet<StreamName>), String>>;

impl Stores {
    /// A data source that is down is no reason not to start, as long as some stream can run.
    pub async fn open(startup: &Startup, config: &Config, folder: &Path) -> anyhow::Result<(Stores, Stranded)> {
        let mut survey = survey(config).await?;
        let outage = |stream: &StreamConfig| survey.get(&*stream.data_source)?.as_ref().err();
        if let Some((first, why)) = config.streams.first().and_then(|first| Some((first, outage(first)?)))
            && config.streams.iter().all(|stream| outage(stream).is_some())
        {
            bail!("the data source {:?} cannot be reached: {why}", first.data_source);
        }
        let is_used = startup.home().is_none() || config.streams.iter().any(|stream| stream.data_source == EMBEDDED);
        let mut embedded = None;
        if is_used || LogStore::exists_in(folder) {
            let found = match open_embedded(folder, if is_used { Duration::ZERO } else { LOOKING_TIME }).await? {
                Err(error @ LogError::InUse(_)) if !is_used => Err(error.to_string()),
                opened => Ok(holdings(embedded.insert(opened?).clone()).await?),
            };
            survey.insert(EMBEDDED, found);
        }
        let stranded = find_strays(config, survey).await;
        if let Some(store) = embedded.take_if(|_| !is_used) {
            store.close().await;
        }
        Ok((Stores { archive: startup.archive(embedded.clone()).context("there is no store")?, embedded }, stranded?))
    }

    pub fn of(&self, sources: &BTreeMap<String, DataSource>, name: &str) -> Result<Arc<dyn Store>, Error> {
        let found =
            sources.get(name).map(|source| source.store.clone() as _).or(self.embedded.clone().map(|it| it as _));
        found.ok_or_else(|| invalid("this node was started without the embedded store"))
    }

    async fn survey<'a>(&self, config: &'a Config) -> anyhow::Result<Survey<'a>> {
        let mut survey = survey(config).await?;
        if let Some(store) = self.embedded.clone() {
            survey.insert(EMBEDDED, Ok(holdings(store).await?));
        }
        Ok(survey)
    }

    pub async fn find_stranded(&self, config: &Config) -> anyhow::Result<Stranded> {
        find_strays(config, self.survey(config).await?).await
    }

    /// Refuses a live change that would have a stream start afresh, or that a restart would refuse. Gives the streams
    /// that their data sources do not hold yet.
    pub async fn vet(&self, before: Option<&Config>, after: &Config) -> anyhow::Result<BTreeSet<StreamName>> {
        let had = |name: &String| before?.data_sources.get(name);
        let known = BTreeSet::from_iter(before.iter().flat_map(|before| &before.streams).map(|stream| &stream.name));
        let is_changed =
            |(name, now): &(&String, &DataSource)| had(name).is_none_or(|it| it.fingerprint != now.fingerprint);
        let changed = BTreeMap::from_iter(after.data_sources.iter().filter(is_changed));
        if changed.is_empty() && after.streams.iter().all(|stream| known.contains(&stream.name)) {
            return Ok(BTreeSet::new());
        }
        let survey = self.survey(after).await?;
        for (name, source) in &changed {
            let identity =
                source.store.identity().await.with_context(|| format!("the data source {name:?} cannot be used"))?;
            for (other, _) in survey.iter().filter(|(other, found)| *other != *name && found.is_ok()) {
                let Some(DataSource { store, .. }) = after.data_sources.get(*other) else { continue };
                if store.identity().await? == identity {
                    bail!("the data sources {other:?} and {name:?} are one database; keep only one of them");
                }
            }
        }
        let mut new = BTreeSet::new();
        for StreamConfig { name, data_source, .. } in &after.streams {
            match (survey.get(&**data_source), known.contains(name)) {
                (Some(Err(why)), false) => bail!("the data source {data_source:?} cannot be reached: {why}"),
                (Some(Ok((_, held))), false) if !held.contains(name) => _ = new.insert(name.clone()),
                (Some(Ok((_, held))), true) if !held.contains(name) && changed.contains_key(data_source) => {
                    bail!("the data source {data_source:?} would be a database that does not hold its stream {name}")
                }
                _ => {}
            }
        }
        find_strays(after, survey).await.map(|_| new)
    }

    /// Before the change is stored, so that missing rights refuse it.
    pub async fn make_tables(&self, config: &Config, new: &BTreeSet<StreamName>) -> anyhow::Result<()> {
        let on_sql = |stream: &StreamConfig| {
            Some((stream.name.clone(), config.data_sources.get(&stream.data_source)?.store.clone()))
        };
        let streams =
            Vec::from_iter(config.streams.iter().filter(|stream| new.contains(&stream.name)).filter_map(on_sql));
        let made = stream::iter(streams).map(|(name, store)| async move {
            store.make_tables(&name).await.with_context(|| format!("the stream {name} cannot start"))
        });
        made.buffer_unordered(TABLES_AT_ONCE).try_collect().await
    }
}

async fn holdings(store: Arc<dyn Store>) -> Result<(Arc<dyn Store>, BTreeSet<StreamName>), StoreError> {
    store.check().await?;
    store.streams().await.map(|held| (store, held.into_iter().collect()))
}

async fn survey(config: &Config) -> anyhow::Result<Survey<'_>> {
    let listings = join_all(config.data_sources.values().map(|source| holdings(source.store.clone()))).await;
    let judge = |(name, listed)| match listed {
        Err(StoreError::Unusable(why)) => bail!("the data source {name:?} cannot be used: {why}"),
        listed => Ok((name, listed.map_err(|error| error.to_string()))),
    };
    config.data_sources.keys().map(String::as_str).zip(listings).map(judge).collect()
}

async fn open_embedded(folder: &Path, patience: Duration) -> anyhow::Result<Result<Arc<LogStore>, LogError>> {
    let began = Instant::now();
    loop {
        let folder = folder.to_owned();
        match tokio::task::spawn_blocking(move || LogStore::open(&folder)).await? {
            Err(LogError::InUse(_)) if began.elapsed() < patience => tokio::time::sleep(patience / 30).await,
            opened => return Ok(opened),
        }
    }
}

async fn find_strays(config: &Config, survey: Survey<'_>) -> anyhow::Result<Stranded> {
    let (mut stranded, home_of) = (Vec::new(), |stream: &StreamConfig| survey.get(&*stream.data_source)?.as_ref().ok());
    let new = config.streams.iter().find(|it| home_of(it).is_some_and(|(_, held)| !held.contains(&it.name)));
    let by_name = BTreeMap::from_iter(config.streams.iter().map(|stream| (&stream.name, stream)));
    for (source, found) in &survey {
        let (store, held) = match (found, new) {
            (Ok(found), _) => found,
            (Err(why), Some(StreamConfig { name, data_source, .. })) => bail!(
                "the stream {name} is new to the data source {data_source:?}, and is not started while {source:?}, \
                 which may hold it, cannot be read: {why}"
            ),
            (Err(_), None) => continue,
        };
        for name in held {
            let configured = by_name.get(name).copied();
            if configured.is_some_and(|it| it.data_source == *source) {
                continue;
            }
            let holding = Holding::of(&**store, name).await?;
            if let Some(stream @ StreamConfig { data_source: home, .. }) = configured {
                let conflict = format!("the stream {name} is configured for the data source {home:?}, but");
                if let Some(address) = node_with(&**store, name).await? {
                    bail!(
                        "{conflict} the node at {address} has it in {source:?}: stop that node, and use `tmc store move`"
                    );
                }
                let has_begun_at_home = match home_of(stream) {
                    Some((home, _)) => Holding::of(&**home, name).await?.has_begun,
                    None => false,
                };
                if holding.has_begun && !has_begun_at_home {
                    let afresh =
                        if *source == EMBEDDED { "; to start afresh, remove the folder in --data" } else { "" };
                    bail!(
                        "{conflict} {source:?} holds its transactions: bring them over with `tmc store move --from \
                         {source}`, or set `data_source = {source:?}`{afresh}"
                    );
                }
            }
            if let unfinished @ 1.. = holding.unfinished {
                tracing::warn!(stream = %name, data_source = %source, unfinished, "a stream is not configured there, so its transactions wait until it is");
                stranded.push((name.clone(), unfinished));
            }
        }
    }
    Ok(stranded)
}
