//! `[data_sources.NAME]`, and which of them a stream uses.

use super::reader::{Table, Value, closest};
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_stores::sql::{SqlOptions, SqlStore};

/// The store in `--data`.
pub const EMBEDDED: &str = "embedded";
const MAIN: &str = "main";

/// By name. `None` is one whose problems were reported.
pub type DataSources = BTreeMap<String, Option<Arc<SqlStore>>>;

pub fn read(root: &Table) -> DataSources {
    let mut sources = DataSources::new();
    for (name, value) in root.entries("data_sources") {
        if name == EMBEDDED {
            value.report("`embedded` is the store in --data; give this data source another name");
        } else if value.is_name(name) {
            sources.insert(name.into(), value.table().and_then(|table| store(&table)));
        }
    }
    sources
}

fn store(table: &Table) -> Option<Arc<SqlStore>> {
    let options = SqlOptions {
        allow_unsynced_commits: table.read("allow_unsynced_commits", Value::flag).unwrap_or(false),
        create_tables: table.read("create_tables", Value::flag).unwrap_or(true),
    };
    let url = table.require("url")?;
    url.accept(SqlStore::new(url.secret()?.expose(), options))
}

/// `stream` is `None` for an application's default stream, which `parent` then answers for.
pub fn choose(sources: &DataSources, stream: Option<&Table>, parent: &Value) -> String {
    let known = || sources.keys().map(String::as_str).chain([EMBEDDED]);
    let Some(chosen) = stream.and_then(|table| table.get("data_source")) else {
        if !sources.is_empty() && !sources.contains_key(MAIN) {
            let whose = stream.map_or(parent, |table| &table.whole);
            whose.report("a stream with no `data_source` uses [data_sources.main], and there is none");
        }
        return if sources.is_empty() { EMBEDDED } else { MAIN }.into();
    };
    let name = chosen.text().unwrap_or(EMBEDDED.into());
    if !known().any(|known| known == name) {
        let hint = closest(&name, known()).map(|meant| format!("; did you mean {meant:?}?")).unwrap_or_default();
        chosen.report(format!("there is no [data_sources.NAME] of this name{hint}"));
    }
    name
}
