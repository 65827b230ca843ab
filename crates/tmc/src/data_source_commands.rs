//! `tmc store schema` and `tmc store move`.

use crate::cli::offline;
use crate::cli::output::{self, note};
use crate::config::{Config, EMBEDDED, StreamConfig};
use crate::live::{Operation, Request, Startup};
use anyhow::{Context, Result, bail};
use clap::Args;
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_engine::{Progress, Store};
use tmc_lifecycle::Actor;
use tmc_stores::log::LogStore;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct SchemaArgs {
    /// The configuration, which names the streams and the kind of database. Nothing is contacted
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The data source [default: the only one]
    #[arg(long, value_name = "NAME")]
    data_source: Option<String>,
}

#[derive(Args)]
pub struct MoveArgs {
    /// The start-up file. Without --to, the streams already have their new data source in it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The new data source, which a live change then gives each stream
    #[arg(long, value_name = "NAME")]
    to: Option<String>,
    /// The data source that holds them now. `embedded` is the store in --data
    #[arg(long, value_name = "NAME")]
    from: String,
    /// Only this application's streams
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Only this stream [default: each that --from holds and that is configured elsewhere]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
    /// The embedded store's folder
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,
}

fn unknown(config: &Config, name: &str) -> anyhow::Error {
    let known = config.data_sources.keys().map(|name| format!("{name:?}")).join(", ");
    anyhow::anyhow!("the configuration has no [data_sources.NAME] called {name:?}; it has [{known}]")
}

impl SchemaArgs {
    pub fn run(self) -> Result<()> {
        let config = Config::load(&self.config)?;
        let only = config.data_sources.keys().exactly_one().ok().cloned();
        let name = self.data_source.or(only).context(match config.data_sources.is_empty() {
            true => "the configuration has no [data_sources.NAME], and the embedded store needs no tables",
            false => "there are several data sources, so name one with --data-source",
        })?;
        let store = &config.data_sources.get(&name).ok_or_else(|| unknown(&config, &name))?.store;
        let streams = config.streams.iter().filter(|it| it.data_source == name).map(|it| it.name.clone());
        output::finish(output::print(store.schema(&streams.collect_vec()).trim_end()))
    }
}

impl MoveArgs {
    pub async fn run(self) -> Result<()> {
        let (startup, mut embedded) = (Arc::new(Startup::load(self.config.as_deref())?), None);
        let config = startup.resolve(&startup.take_up_ledger(&self.data).await?)?.config;
        if self.from == EMBEDDED && !LogStore::exists_in(&self.data) {
            bail!("there is no embedded store in {}; name its folder with --data", self.data.display());
        }
        let moved = self.move_all(&startup, &config, &mut embedded).await;
        if let Some(store) = embedded {
            store.close().await;
        }
        output::finish(moved)
    }

    async fn move_all(
        &self,
        startup: &Arc<Startup>,
        config: &Config,
        embedded: &mut Option<Arc<LogStore>>,
    ) -> Result<()> {
        let from = open(config, &self.from, &self.data, embedded).await?;
        let held = from.streams().await?;
        let is_chosen = |it: &&StreamConfig| {
            self.app.as_ref().is_none_or(|app| *app == it.name.app)
                && self.stream.as_ref().is_none_or(|stream| *stream == it.name.stream)
                && *self.to.as_ref().unwrap_or(&it.data_source) != self.from
                && held.contains(&it.name)
        };
        let chosen = config.streams.iter().filter(is_chosen).collect_vec();
        if chosen.is_empty() {
            let (from, held) = (&self.from, held.iter().join(", "));
            bail!(
                "nothing to move: {from:?} holds [{held}], and --to or the configuration must give the stream another data source"
            );
        }
        if startup.home().is_none() {
            open(config, EMBEDDED, &self.data, embedded).await?;
        }
        for StreamConfig { name, data_source, .. } in chosen {
            let data_source = self.to.as_ref().unwrap_or(data_source);
            let rehome = || {
                let actor = Actor { name: "tmc store move".into(), reason: None };
                Request { operation: Operation::Rehome(name.clone(), data_source.clone()), actor, force: false }
            };
            if self.to.is_some() {
                offline::change(startup.clone(), embedded.clone(), rehome(), true).await?;
            }
            let (to, mut reported_at) = (open(config, data_source, &self.data, embedded).await?, Instant::now());
            let report = |progress| {
                let (verb, count, share) = match progress {
                    Progress::Copied(count, share) => ("copied", count, share),
                    Progress::Compared(count, share) => ("compared", count, share),
                };
                if reported_at.elapsed() >= PROGRESS_EVERY {
                    reported_at = Instant::now();
                    note(&format!("{name}: {verb} {count} transactions ({:.0}%)", 100.0 * share));
                }
            };
            let moved = tmc_engine::move_stream(name, (&self.from, &*from), (data_source, &*to), report).await;
            let told = match moved.map_err(|error| anyhow::anyhow!("{name} was not moved: {}", error.detail))? {
                Some(count) => format!("{name} is now in {data_source:?}: {count} transactions, compared and equal."),
                None => format!("{name} was moved to {data_source:?} earlier."),
            };
            if self.to.is_some() {
                offline::change(startup.clone(), embedded.clone(), rehome(), false).await?;
            }
            output::print(output::escaped(&told))?;
        }
        Ok(())
    }
}

async fn open(
    config: &Config,
    name: &str,
    folder: &Path,
    embedded: &mut Option<Arc<LogStore>>,
) -> Result<Arc<dyn Store>> {
    let store: Arc<dyn Store> = match (name, &embedded) {
        (EMBEDDED, Some(store)) => store.clone(),
        (EMBEDDED, None) => embedded.insert(LogStore::open(folder)?).clone(),
        _ => config.data_sources.get(name).ok_or_else(|| unknown(config, name))?.store.clone(),
    };
    store.check().await.with_context(|| format!("the data source {name:?} cannot be used"))?;
    Ok(store)
}
