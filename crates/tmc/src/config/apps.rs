//! `[apps.NAME]` with its streams.

use super::copies::{self, Overrides};
use super::data_sources::DataSources;
use super::databases::Databases;
use super::destinations::Destinations;
use super::probes::Probes;
use super::reader::{Table, Value};
use super::routes::{self, Topics};
use super::{Limits, StreamConfig, access, body_limit};
use crate::api::{Holder, Keys};
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_engine::StreamName;
use tmc_lifecycle::{Policy, Quota};

const DEFAULT: &str = "default";

#[derive(Clone, Default)]
pub struct App {
    pub quota: Quota,
    pub owners: Vec<String>,
}

/// What the streams of all applications draw on.
type Shared<'a> = (&'a Limits, &'a Destinations, &'a DataSources);

pub fn read(
    root: &Table,
    shared @ (limits, _, sources): Shared,
    keys: &mut Keys,
    probes: &mut Probes,
) -> (BTreeMap<Arc<str>, App>, Vec<StreamConfig>) {
    let (mut apps, mut streams) = (BTreeMap::new(), Vec::new());
    for (name, table) in copies::resolved(root, "apps", copies::OF_APP) {
        let own = |key| table.get(key).filter(|value| value.is_within(&table.whole));
        access::add_keys(keys, own("keys"), Holder::App(name.into()));
        let quota = table.read("quota", Value::table);
        let limit = |key| quota.as_ref()?.read(key, Value::count);
        let disabled = own("disabled").and_then(Value::flag).unwrap_or_default();
        let quota = Quota { rate: limit("rate"), backlog: limit("backlog").map(u64::from), disabled };
        apps.insert(name.into(), App { quota, owners: table.items("owners").iter().filter_map(Value::name).collect() });
        streams.extend(streams_of(name, &table, shared, probes));
    }
    if streams.is_empty() {
        let data_source = sources.choose(None, root.get("data_sources").unwrap_or(&root.whole));
        apps.insert(DEFAULT.into(), App::default());
        streams.push(default_stream(DEFAULT, data_source, limits));
    }
    (apps, streams)
}

fn streams_of(
    app: &str,
    table: &Table,
    (limits, destinations, sources): Shared,
    probes: &mut Probes,
) -> Vec<StreamConfig> {
    let (mut databases, of_app) = (Databases::read(app, table, probes), Overrides::of(table, false));
    let (mut streams, mut topics) = (Vec::new(), Topics::default());
    for (name, table) in copies::resolved(table, "streams", copies::OF_STREAM) {
        let name = StreamName { app: app.into(), stream: name.into() };
        let mut stream = stream(name, sources.choose(Some(&table), &table.whole), &table, limits, &databases);
        let copies = Vec::from_iter(Overrides::of(&table, true).into_iter().chain(of_app.clone()));
        routes::read(&table, &mut stream, destinations, &copies, &mut topics);
        databases.add_outboxes(&table, &mut stream);
        if let Some((checker, check)) = stream.checker.clone().zip(table.get("check")) {
            let (name, path) = (stream.name.clone(), format!("apps.{app}.streams.{}.check", stream.name.stream));
            probes.add(&path, check.fingerprint(), async move { checker.probe(&name).await });
        }
        streams.push(stream);
    }
    if table.get("streams").is_none_or(|streams| streams.parts().is_empty()) {
        streams.push(default_stream(app, sources.choose(None, &table.whole), limits));
    }
    streams.iter_mut().for_each(|stream| databases.add_fences(stream));
    streams
}

/// What an application has when none of its streams is configured.
fn default_stream(app: &str, data_source: String, limits: &Limits) -> StreamConfig {
    StreamConfig {
        name: StreamName { app: app.into(), stream: DEFAULT.into() },
        data_source,
        policy: Policy { any_topic: true, max_body_bytes: limits.max_body_bytes, ..Policy::default() },
        targets: Default::default(),
        fingerprint: 0,
        destinations: BTreeMap::new(),
        checker: None,
        fences: BTreeMap::new(),
        chores: Vec::new(),
    }
}

fn stream(
    name: StreamName,
    data_source: String,
    table: &Table,
    limits: &Limits,
    databases: &Databases,
) -> StreamConfig {
    let (usual, check) = (Policy::default(), table.read("check", Value::table));
    let duration = |key| table.read(key, Value::positive_duration);
    let policy = Policy {
        check_after: check.as_ref().and_then(|check| check.read("after", Value::duration)).unwrap_or(usual.check_after),
        max_transaction_time: table.read("max_transaction_time", Value::duration).unwrap_or(usual.max_transaction_time),
        in_doubt_after: duration("in_doubt_after").unwrap_or(usual.in_doubt_after),
        retention: duration("retention").unwrap_or(usual.retention),
        retry: routes::retry(table, usual.retry).unwrap_or(usual.retry),
        max_body_bytes: table.read("max_body_bytes", body_limit).unwrap_or(limits.max_body_bytes),
        ..usual
    };
    let (checker, plain) =
        (check.as_ref().and_then(|it| databases.checker(it)), default_stream("", data_source, limits));
    StreamConfig { name, policy, checker, fingerprint: table.whole.fingerprint(), ..plain }
}
