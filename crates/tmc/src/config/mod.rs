//! The TOML configuration. `docs/configuration.md` lists its keys.

mod access;
mod apps;
mod cmdb;
mod copies;
mod data_sources;
mod databases;
mod destinations;
mod dubbo;
mod monitoring;
mod probes;
pub(crate) mod problems;
mod reader;
mod rocketmq;
mod routes;
mod tls;

pub(crate) use apps::App;
pub(crate) use cmdb::Cmdb;
pub(crate) use data_sources::{DataSource, EMBEDDED, MAIN};
pub(crate) use dubbo::DubboConfig;
pub(crate) use reader::{HIDDEN, IN_FILE, Problem};

use crate::api::{Keys, Role};
use anyhow::{Context, anyhow};
use probes::Probes;
use problems::Document;
use reader::{Source, Table, Value, Written};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Checker, Chore, Destination, Store, StreamName, StreamSpec};
use tmc_lifecycle::{Policy, Quota, limits};

pub struct Config {
    pub(crate) limits: Limits,
    pub(crate) keys: Keys,
    pub(crate) apps: BTreeMap<Arc<str>, App>,
    pub(crate) operators: BTreeMap<Arc<str>, Role>,
    pub(crate) data_sources: BTreeMap<String, DataSource>,
    pub(crate) streams: Vec<StreamConfig>,
    pub(crate) cmdb: Option<Arc<Cmdb>>,
    pub(crate) dubbo: Option<DubboConfig>,
    pub(crate) coordinator: Option<tmc_zookeeper::Address>,
    pub(crate) rocketmq: Option<crate::rocketmq::Settings>,
    pub(crate) alerts: Option<crate::monitoring::AlertWebhook>,
    pub(crate) tracing: Option<crate::monitoring::Tracing>,
    pub(crate) tls: Option<Arc<crate::server::Tls>>,
    pub(crate) accounts: Arc<crate::rocketmq::Accounts>,
    pub(crate) probes: Probes,
}

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub max_body_bytes: usize,
    pub max_connections: usize,
    /// For all requests that are still arriving, together.
    pub max_reading_bytes: usize,
    pub request_timeout: Duration,
    pub idle_timeout: Duration,
}

pub(crate) struct StreamConfig {
    pub name: StreamName,
    pub data_source: String,
    pub policy: Policy,
    pub targets: crate::dubbo::Targets,
    /// Of all the settings that it is made from.
    fingerprint: u64,
    destinations: BTreeMap<String, Arc<dyn Destination>>,
    checker: Option<Arc<dyn Checker>>,
    fences: BTreeMap<String, Arc<dyn Checker>>,
    chores: Vec<Arc<dyn Chore>>,
}

impl StreamConfig {
    pub fn into_spec(self, store: Arc<dyn Store>, quota: Quota) -> StreamSpec {
        let StreamConfig { name, data_source, policy, fingerprint, destinations, checker, fences, chores, .. } = self;
        StreamSpec { name, data_source, store, quota, fingerprint, policy, destinations, checker, fences, chores }
    }

    fn depend_on(&mut self, fingerprint: u64) {
        self.fingerprint = xxhash_rust::xxh3::xxh3_64_with_seed(&fingerprint.to_le_bytes(), self.fingerprint);
    }
}

/// Where a stream that names no data source is kept.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Usual {
    /// Or in the embedded store, if there is no data source.
    Main,
    /// A data source that is added to a running server takes no stream from the embedded store.
    Embedded,
}

impl Config {
    pub fn load(file: &Path) -> anyhow::Result<Config> {
        Config::parse(&text_of(file)?, file)
    }

    /// Reports all problems at once. `file` names the text in them, and relative paths start at its folder.
    pub fn parse(text: &str, file: &Path) -> anyhow::Result<Config> {
        let text = text.trim_start_matches('\u{feff}');
        let (document, source) = (Document::parse(text), Source::new(file.parent().unwrap_or(file)));
        let config = Config::read(source.root(&document.root).fields(), Usual::Main);
        document
            .judge(&file.display().to_string(), source.problems())
            .map(|()| config)
            .map_err(|errors| anyhow!(errors))
    }

    /// For a text that TMC has written, whose secrets are inline. Also gives it with `{ hidden = "…" }` for each.
    pub(crate) fn assemble(text: &str, folder: &Path, usual: Usual) -> Result<(Config, toml::Table), Vec<Problem>> {
        let (document, source) = (Document::parse(text), Source::new(folder));
        let config = Config::read(source.root(&document.root).fields(), usual);
        match (source.problems(), hide(text, source.secrets()).parse()) {
            (problems, _) if !problems.is_empty() => Err(problems),
            (_, Ok(shown)) => Ok((config, shown)),
            (_, Err(_)) => {
                Err(vec![Problem { at: 0, path: "the document".into(), why: "cannot be written as TOML".into() }])
            }
        }
    }

    fn read(root: Table, usual: Usual) -> Config {
        let (mut keys, mut probes) = (Keys::default(), Probes::default());
        let sources = data_sources::read(&root, usual, &mut probes);
        let (limits, destinations) =
            (Limits::read(root.read("limits", Value::table)), destinations::read(&root, &mut probes));
        let (apps, streams) = apps::read(&root, (&limits, &destinations, &sources), &mut keys, &mut probes);
        let operators = access::operators(&root, &mut keys);
        let (rocketmq, accounts) = rocketmq::read(&root, &streams, !keys.is_empty()).unzip();
        Config {
            operators,
            rocketmq,
            accounts: accounts.unwrap_or_default().into(),
            alerts: monitoring::alerts(&root),
            tracing: monitoring::tracing(&root),
            tls: tls::read(&root),
            cmdb: cmdb::read(&root, &mut probes),
            dubbo: dubbo::front_end(&root),
            coordinator: dubbo::coordinator(&root),
            data_sources: sources.into_sound(),
            limits,
            keys,
            apps,
            streams,
            probes,
        }
    }
}

pub(crate) fn text_of(file: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
}

fn hide(text: &str, secrets: Vec<Written>) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for (start, (end, hint)) in BTreeMap::from_iter(secrets.into_iter().map(|(at, hint)| (at.start, (at.end, hint)))) {
        shown += &format!("{}{{ {HIDDEN} = {} }}", &text[copied..start], toml::Value::String(hint));
        copied = end;
    }
    shown + &text[copied..]
}

impl Limits {
    fn read(table: Option<Table>) -> Limits {
        let get = |key| table.as_ref()?.get(key);
        Limits {
            max_body_bytes: get("max_body_bytes").and_then(body_limit).unwrap_or(limits::DEFAULT_BODY_BYTES),
            max_connections: get("max_connections").and_then(Value::count).unwrap_or(10_000) as usize,
            max_reading_bytes: get("max_reading_bytes").and_then(Value::size).unwrap_or(128 << 20),
            request_timeout: get("request_timeout")
                .and_then(Value::positive_duration)
                .unwrap_or(Duration::from_secs(30)),
            idle_timeout: get("idle_timeout").and_then(Value::positive_duration).unwrap_or(Duration::from_secs(120)),
        }
    }
}

fn body_limit(value: &Value) -> Option<usize> {
    match value.size()? {
        bytes @ ..=limits::MAX_BODY_BYTES => Some(bytes),
        _ => value.refuse(format!("must be at most {}MiB", limits::MAX_BODY_BYTES >> 20)),
    }
}
