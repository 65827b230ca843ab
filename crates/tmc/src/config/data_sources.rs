//! `[data_sources.NAME]`, and which of them a stream uses.

use super::Usual;
use super::probes::Probes;
use super::reader::{Table, Value, closest};
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_stores::sql::{SqlOptions, SqlStore};

/// The store in `--data`.
pub const EMBEDDED: &str = "embedded";
pub const MAIN: &str = "main";

#[derive(Clone)]
pub struct DataSource {
    pub store: Arc<SqlStore>,
    /// Of its settings.
    pub fingerprint: u64,
}

pub struct DataSources {
    /// `None` is one whose problems were reported.
    by_name: BTreeMap<String, Option<DataSource>>,
    usual: Usual,
}

pub fn read(root: &Table, usual: Usual, probes: &mut Probes) -> DataSources {
    let mut by_name = BTreeMap::new();
    for (name, value) in root.entries("data_sources") {
        if name == EMBEDDED {
            value.report("`embedded` is the store in --data; give this data source another name");
        } else if value.is_name(name) {
            let (store, fingerprint) = (value.table().and_then(|table| store(&table)), value.fingerprint());
            if let Some(store) = store.clone() {
                probes.add(&value.path, fingerprint, async move { store.probe().await.map_err(|it| it.to_string()) });
            }
            by_name.insert(name.into(), store.map(|store| DataSource { store, fingerprint }));
        }
    }
    DataSources { usual: if by_name.is_empty() { Usual::Embedded } else { usual }, by_name }
}

fn store(table: &Table) -> Option<Arc<SqlStore>> {
    let options = SqlOptions {
        allow_unsynced_commits: table.read("allow_unsynced_commits", Value::flag).unwrap_or(false),
        create_tables: table.read("create_tables", Value::flag).unwrap_or(true),
    };
    let url = table.require("url")?;
    url.accept(SqlStore::new(url.secret()?.expose(), options))
}

impl DataSources {
    /// `stream` is `None` for an application's default stream, which `parent` then answers for.
    pub fn choose(&self, stream: Option<&Table>, parent: &Value) -> String {
        let known = || self.by_name.keys().map(String::as_str).chain([EMBEDDED]);
        let Some(chosen) = stream.and_then(|table| table.get("data_source")) else {
            if self.usual == Usual::Main && !self.by_name.contains_key(MAIN) {
                let whose = stream.map_or(parent, |table| &table.whole);
                whose.report("a stream with no `data_source` uses [data_sources.main], and there is none");
            }
            return if self.usual == Usual::Main { MAIN } else { EMBEDDED }.into();
        };
        let name = chosen.text().unwrap_or(EMBEDDED.into());
        if !known().any(|known| known == name) {
            let hint = closest(&name, known()).map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
            chosen.report(format!("there is no [data_sources.NAME] of this name{hint}"));
        }
        name
    }

    pub fn into_sound(self) -> BTreeMap<String, DataSource> {
        self.by_name.into_iter().filter_map(|(name, source)| Some((name, source?))).collect()
    }
}
