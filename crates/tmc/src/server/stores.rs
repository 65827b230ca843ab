//! Opening the data sources, and making sure that no stream starts afresh while its transactions lie elsewhere.

use crate::config::{Config, EMBEDDED};
use anyhow::bail;
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use tmc_engine::store::StoreError;
use tmc_engine::{Store, StreamName, unfinished_in};
use tmc_stores::log::{LogError, LogStore};

#[derive(Default)]
pub struct Stores {
    /// By data source.
    pub all: BTreeMap<String, Arc<dyn Store>>,
    /// Only if a stream uses it.
    pub embedded: Option<Arc<LogStore>>,
    /// The streams that are stored but not configured, with how many unfinished transactions each has.
    pub stranded: Vec<(StreamName, u64)>,
}

impl Stores {
    /// A data source that is down is no reason not to start, as long as some stream can run.
    pub async fn open(config: &Config, folder: &Path) -> anyhow::Result<Stores> {
        let is_used = |name: &str| config.streams.iter().any(|stream| stream.data_source == name);
        let (mut stores, mut outages) = (Stores::default(), Vec::new());
        let checks = join_all(config.data_sources.values().map(|store| store.check())).await;
        for ((name, store), checked) in config.data_sources.iter().zip(checks) {
            stores.all.insert(name.clone(), store.clone());
            match checked {
                Ok(()) => stores.look_for_strays(config, name, &**store).await?,
                Err(StoreError::Unusable(why)) => bail!("the data source {name:?} cannot be used: {why}"),
                Err(error) => outages.push((name, error)),
            }
        }
        let is_down = |name: &String| outages.iter().any(|(down, _)| *down == name);
        if let Some((name, error)) =
            outages.first().filter(|_| config.streams.iter().all(|it| is_down(&it.data_source)))
        {
            bail!("the data source {name:?} cannot be reached: {error}");
        }
        if is_used(EMBEDDED) || LogStore::exists_in(folder) {
            let folder = folder.to_owned();
            let store = match tokio::task::spawn_blocking(move || LogStore::open(&folder)).await? {
                Err(LogError::InUse(_)) if !is_used(EMBEDDED) => return Ok(stores),
                opened => opened?,
            };
            stores.look_for_strays(config, EMBEDDED, &*store).await?;
            if is_used(EMBEDDED) {
                stores.all.insert(EMBEDDED.into(), stores.embedded.insert(store).clone());
            } else {
                store.close().await;
            }
        }
        Ok(stores)
    }

    async fn look_for_strays(&mut self, config: &Config, name: &str, store: &dyn Store) -> anyhow::Result<()> {
        for stream in store.streams().await? {
            let configured_in = config.streams.iter().find(|it| it.name == stream).map(|it| it.data_source.as_str());
            let unfinished = if configured_in == Some(name) { 0 } else { unfinished_in(store, &stream).await? };
            match configured_in {
                _ if unfinished == 0 => {}
                Some(other) => bail!(
                    "the stream {stream} is configured for the data source {other:?}, but {name:?} holds {unfinished} \
                     of its transactions that are not finished: bring them over with `tmc store move --from {name}`, \
                     or set `data_source = {name:?}`"
                ),
                None => {
                    tracing::warn!(%stream, unfinished, "a stream is not in the configuration, so its transactions wait until it is");
                    self.stranded.push((stream, unfinished));
                }
            }
        }
        Ok(())
    }
}
