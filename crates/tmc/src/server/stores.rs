//! Opening the data sources, and making sure that no stream starts afresh while it lives on in another.

use crate::config::{Config, EMBEDDED, StreamConfig};
use anyhow::bail;
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_engine::store::StoreError;
use tmc_engine::{Holding, Store, StreamName, node_with};
use tmc_stores::log::{LogError, LogStore};

/// Nodes that start together in one folder each look into an old embedded store.
const LOOKING_TIME: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Stores {
    /// By data source.
    pub all: BTreeMap<String, Arc<dyn Store>>,
    /// Only if a stream uses it.
    pub embedded: Option<Arc<LogStore>>,
    /// The streams that are stored where they are not configured, with how many unfinished transactions each has.
    pub stranded: Vec<(StreamName, u64)>,
}

/// Each data source with the streams that it holds, or why it cannot be read.
type Survey<'a> = BTreeMap<&'a str, Result<(Arc<dyn Store>, Vec<StreamName>), String>>;

impl Stores {
    /// A data source that is down is no reason not to start, as long as some stream can run.
    pub async fn open(config: &Config, folder: &Path) -> anyhow::Result<Stores> {
        let (mut stores, mut survey) = (Stores::default(), Survey::new());
        let listings = config.data_sources.values().map(async |store| {
            store.check().await?;
            store.streams().await
        });
        for ((name, store), listed) in config.data_sources.iter().zip(join_all(listings).await) {
            if let Err(StoreError::Unusable(why)) = listed {
                bail!("the data source {name:?} cannot be used: {why}");
            }
            stores.all.insert(name.clone(), store.clone());
            survey.insert(name, listed.map(|held| (store.clone() as _, held)).map_err(|error| error.to_string()));
        }
        let outage = |stream: &StreamConfig| survey.get(&*stream.data_source)?.as_ref().err();
        if let Some((first, why)) = config.streams.first().and_then(|first| Some((first, outage(first)?)))
            && config.streams.iter().all(|stream| outage(stream).is_some())
        {
            bail!("the data source {:?} cannot be reached: {why}", first.data_source);
        }

        let is_used = config.streams.iter().any(|stream| stream.data_source == EMBEDDED);
        let mut embedded = None;
        if is_used || LogStore::exists_in(folder) {
            survey.insert(
                EMBEDDED,
                match open_embedded(folder, if is_used { Duration::ZERO } else { LOOKING_TIME }).await? {
                    Err(error @ LogError::InUse(_)) if !is_used => Err(error.to_string()),
                    opened => {
                        let store = embedded.insert(opened?).clone();
                        Ok((store.clone(), store.streams().await?))
                    }
                },
            );
        }
        let stranded = find_strays(config, survey).await;
        match embedded {
            Some(store) if is_used => _ = stores.all.insert(EMBEDDED.into(), stores.embedded.insert(store).clone()),
            Some(store) => store.close().await,
            None => {}
        }
        Ok(Stores { stranded: stranded?, ..stores })
    }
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

async fn find_strays(config: &Config, survey: Survey<'_>) -> anyhow::Result<Vec<(StreamName, u64)>> {
    let (mut stranded, home_of) = (Vec::new(), |stream: &StreamConfig| survey.get(&*stream.data_source)?.as_ref().ok());
    let new = config.streams.iter().find(|it| home_of(it).is_some_and(|(_, held)| !held.contains(&it.name)));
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
            let configured = config.streams.iter().find(|it| it.name == *name);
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
