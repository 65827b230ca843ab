//! An application's `[….fences.NAME]` and `[….databases.NAME]`, and the queries and outboxes that use them.

use super::StreamConfig;
use super::probes::Probes;
use super::reader::{Table, Value};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tmc_connectors::{
    AppDatabase, FenceChecker, FenceCleaner, OutboxColumns, OutboxRelay, OutboxSettings, QueryChecker,
};
use tmc_engine::{Checker, Chore, StreamName};
use tmc_lifecycle::FenceRetention;

#[derive(Default)]
pub struct Databases {
    /// `None` is a database whose problems were reported, so that its users add none of their own.
    by_name: BTreeMap<String, Option<AppDatabase>>,
    fences: BTreeMap<String, Arc<dyn Checker>>,
    fingerprint: u64,
    cleaners: Vec<Arc<dyn Chore>>,
    /// Where each outbox was first given.
    outboxes: HashMap<String, String>,
}

impl Databases {
    pub fn read(app_name: &str, app: &Table, probes: &mut Probes) -> Databases {
        let [fences, others] = ["fences", "databases"].map(|key| app.get(key).map_or(0, Value::fingerprint));
        let mut databases = Databases { fingerprint: fences.rotate_left(1) ^ others, ..Databases::default() };
        for (name, value) in app.entries("fences") {
            let Some(table) = value.table() else { continue };
            let (keep, allows_unsynced) = (retention(&table), table.read("allow_unsynced", Value::flag));
            let Some(database) = databases.add(name, &table) else { continue };
            let fence = Arc::new(FenceChecker::new(&database, allows_unsynced == Some(true)));
            databases.fences.insert(name.into(), fence.clone());
            let any_stream = StreamName { app: app_name.into(), stream: String::new() };
            probes.add(&value.path, value.fingerprint(), async move { fence.probe(&any_stream).await });
            databases.cleaners.push(Arc::new(FenceCleaner::new(&database, keep)));
        }
        for (name, value) in app.entries("databases") {
            if let Some(database) = value.table().and_then(|table| databases.add(name, &table)) {
                probes.add(&value.path, value.fingerprint(), async move { database.probe().await });
            }
        }
        databases
    }

    fn add(&mut self, name: &str, table: &Table) -> Option<AppDatabase> {
        let database = table.require("url").and_then(|url| url.accept(AppDatabase::new(name, &url.secret()?)));
        if self.by_name.insert(name.into(), database.clone()).is_some() {
            table.whole.report("a fence has this name, and queries and outboxes can use its database as it is");
        }
        database.filter(|_| table.whole.is_name(name))
    }

    fn named_in(&self, table: &Table) -> Option<&AppDatabase> {
        let value = table.require("database")?;
        // The name is not quoted: a URL in its place is a likely slip.
        let unknown = || value.refuse("must be the NAME of an [apps.APP.databases.NAME] or [apps.APP.fences.NAME]");
        self.by_name.get(&value.text()?).or_else(unknown)?.as_ref()
    }

    /// Every stream of the application runs its fences.
    pub fn add_fences(&self, stream: &mut StreamConfig) {
        stream.depend_on(self.fingerprint);
        stream.fences = self.fences.clone();
        stream.chores.extend(self.cleaners.iter().cloned());
    }

    /// The query that `check` has, or else its endpoint.
    pub fn checker(&self, check: &Table) -> Option<Arc<dyn Checker>> {
        if check.get("database").or(check.get("query")).is_none() {
            return super::destinations::checker(check);
        }
        if let Some(url) = check.get("url") {
            url.report("a stream has an endpoint or a query, not both");
        }
        let (database, query) = (self.named_in(check), check.require("query")?);
        Some(Arc::new(query.accept(QueryChecker::new(database?, &query.text()?))?))
    }

    pub fn add_outboxes(&mut self, table: &Table, stream: &mut StreamConfig) {
        for outbox in table.items("outboxes").iter().filter_map(Value::table) {
            let (database, settings, here) = (self.named_in(&outbox), outbox_settings(&outbox), &outbox.whole);
            let has_route = |topic| stream.policy.routes.iter().any(|rule| rule.topic == topic);
            if let Some(topic) = outbox.get("topic").filter(|_| !settings.topic.clone().is_none_or(has_route)) {
                topic.report("the stream has no route for this topic");
            }
            let Some(relay) = database.and_then(|it| here.accept(OutboxRelay::new(it, settings))) else { continue };
            if let Some(other) = self.outboxes.insert(relay.name().to_lowercase(), here.path.clone()) {
                let stream = &stream.name;
                here.report(format!(
                    "in {stream}, this drains the same table as {other}, and each would delete the other's rows"
                ));
            }
            stream.chores.push(Arc::new(relay));
        }
    }
}

fn retention(fence: &Table) -> FenceRetention {
    let usual = FenceRetention::default();
    FenceRetention {
        commits: fence.read("keep_commits", Value::positive_duration).unwrap_or(usual.commits),
        rollbacks: fence.read("keep_rollbacks", Value::positive_duration).unwrap_or(usual.rollbacks),
    }
}

fn outbox_settings(outbox: &Table) -> OutboxSettings {
    let columns = |columns: Table| {
        let [id, topic, key, tag, payload, order] =
            ["id", "topic", "key", "tag", "payload", "order"].map(|key| columns.read(key, Value::name));
        OutboxColumns { id, topic, key, tag, payload, order }
    };
    OutboxSettings {
        table: outbox.read("table", Value::name),
        topic: outbox.read("topic", Value::name),
        unordered: outbox.read("ordered", Value::flag) == Some(false),
        poll: outbox.read("poll", Value::positive_duration),
        columns: outbox.read("columns", Value::table).map(columns).unwrap_or_default(),
    }
}
