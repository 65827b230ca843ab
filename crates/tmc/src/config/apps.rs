//! `[apps.NAME]` with its streams, and `[operators.NAME]`.

use super::data_sources::{self, DataSources};
use super::databases::Databases;
use super::destinations::Destinations;
use super::reader::{Table, Value};
use super::routes::{self, Topics};
use super::{EMBEDDED, Limits, StreamConfig, body_limit};
use crate::api::{Holder, Keys};
use std::collections::BTreeMap;
use tmc_engine::StreamName;
use tmc_lifecycle::Policy;

const DEFAULT: &str = "default";

pub fn read(
    root: &Table,
    limits: &Limits,
    destinations: &Destinations,
    sources: &DataSources,
) -> (Vec<StreamConfig>, Keys) {
    let (mut streams, mut keys) = (Vec::new(), Keys::default());
    for (app, table) in named_tables(root, "apps") {
        let (mut databases, first_stream) = (Databases::read(&table), streams.len());
        add_keys(&mut keys, table.get("keys"), Holder::App(app.into()));
        let (configured, mut topics) = (named_tables(&table, "streams"), Topics::default());
        if configured.is_empty() {
            let data_source = data_sources::choose(sources, None, &table.whole);
            streams.push(StreamConfig { data_source, ..default_stream(app, limits) });
        }
        for (name, table) in configured {
            let mut stream = stream(StreamName { app: app.into(), stream: name.into() }, &table, limits, &databases);
            stream.data_source = data_sources::choose(sources, Some(&table), &table.whole);
            routes::read(&table, &mut stream, destinations, &mut topics);
            databases.add_outboxes(&table, &mut stream);
            streams.push(stream);
        }
        streams[first_stream..].iter_mut().for_each(|stream| databases.add_fences(stream));
    }
    if streams.is_empty() {
        let data_source = data_sources::choose(sources, None, root.get("data_sources").unwrap_or(&root.whole));
        streams.push(StreamConfig { data_source, ..default_stream(DEFAULT, limits) });
    }
    for (name, table) in named_tables(root, "operators") {
        add_keys(&mut keys, table.require("keys"), Holder::Operator(name.into()));
    }
    (streams, keys)
}

fn named_tables<'a>(parent: &Table<'a>, key: &'static str) -> Vec<(&'a str, Table<'a>)> {
    let entries = parent.entries(key).into_iter().filter(|(name, value)| value.is_name(name));
    entries.filter_map(|(name, value)| Some((name, value.table()?))).collect()
}

fn add_keys(keys: &mut Keys, listed: Option<&Value>, holder: Holder) {
    for item in listed.into_iter().flat_map(Value::items) {
        let Some(key) = item.secret() else { continue };
        let key = key.expose();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            item.report(
                "a key goes in a header, so it must be one or more ASCII letters, digits and signs, with no space",
            );
            continue;
        }
        match keys.insert(key, holder.clone()) {
            Some(Holder::App(other)) => item.report(format!("the application {other:?} already has this key")),
            Some(Holder::Operator(other)) => item.report(format!("the operator {other:?} already has this key")),
            None => {}
        }
    }
}

/// What an application has when none of its streams is configured.
pub fn default_stream(app: &str, limits: &Limits) -> StreamConfig {
    StreamConfig {
        name: StreamName { app: app.into(), stream: DEFAULT.into() },
        data_source: EMBEDDED.into(),
        policy: Policy { any_topic: true, max_body_bytes: limits.max_body_bytes, ..Policy::default() },
        destinations: BTreeMap::new(),
        targets: Default::default(),
        checker: None,
        fences: BTreeMap::new(),
        chores: Vec::new(),
    }
}

fn stream(name: StreamName, table: &Table, limits: &Limits, databases: &Databases) -> StreamConfig {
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
    StreamConfig {
        name,
        data_source: EMBEDDED.into(),
        policy,
        destinations: BTreeMap::new(),
        targets: Default::default(),
        checker: check.as_ref().and_then(|check| databases.checker(check)),
        fences: BTreeMap::new(),
        chores: Vec::new(),
    }
}
