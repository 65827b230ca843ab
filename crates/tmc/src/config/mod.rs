//! The TOML configuration. `docs/configuration.md` lists its keys.

mod apps;
mod data_sources;
mod databases;
mod destinations;
mod dubbo;
mod monitoring;
mod reader;
mod rocketmq;
mod routes;
mod tls;

pub(crate) use data_sources::EMBEDDED;
pub(crate) use dubbo::DubboConfig;

use crate::api::Keys;
use anyhow::{Context, bail};
use reader::{Source, Table, Value};
use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Checker, Chore, Destination, Store, StreamName, StreamSpec};
use tmc_lifecycle::{Policy, limits};
use tmc_stores::sql::SqlStore;
use toml::de::{DeTable, DeValue};

pub struct Config {
    pub(crate) limits: Limits,
    pub(crate) keys: Keys,
    pub(crate) data_sources: BTreeMap<String, Arc<SqlStore>>,
    pub(crate) streams: Vec<StreamConfig>,
    pub(crate) dubbo: Option<DubboConfig>,
    pub(crate) coordinator: Option<tmc_zookeeper::Address>,
    pub(crate) rocketmq: Option<crate::rocketmq::Settings>,
    pub(crate) alerts: Option<crate::monitoring::AlertWebhook>,
    pub(crate) tracing: Option<crate::monitoring::Tracing>,
    pub(crate) tls: Option<Arc<crate::server::Tls>>,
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
    policy: Policy,
    destinations: BTreeMap<String, Arc<dyn Destination>>,
    targets: crate::dubbo::Targets,
    checker: Option<Arc<dyn Checker>>,
    fences: BTreeMap<String, Arc<dyn Checker>>,
    chores: Vec<Arc<dyn Chore>>,
}

impl StreamConfig {
    pub fn stored_in(self, stores: &BTreeMap<String, Arc<dyn Store>>) -> StreamSpec {
        let StreamConfig { name, data_source, policy, destinations, checker, fences, chores, targets: _ } = self;
        let store = stores[&data_source].clone();
        StreamSpec { store, name, data_source, policy, destinations, checker, fences, chores }
    }
}

impl Default for Config {
    fn default() -> Config {
        let limits = Limits::read(None);
        let (keys, data_sources, dubbo, coordinator, rocketmq) = Default::default();
        Config {
            streams: vec![apps::default_stream("default", &limits)],
            limits,
            keys,
            data_sources,
            dubbo,
            coordinator,
            rocketmq,
            alerts: None,
            tracing: None,
            tls: None,
        }
    }
}

impl Config {
    pub fn load(file: &Path) -> anyhow::Result<Config> {
        let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        Config::parse(&text, file)
    }

    /// Reports all problems at once. `file` names the text in them, and relative paths start at its folder.
    pub fn parse(text: &str, file: &Path) -> anyhow::Result<Config> {
        let text = text.trim_start_matches('\u{feff}');
        let (document, syntax_errors) = DeTable::parse_recoverable(text);
        let (document, source) = (DeValue::Table(document.into_inner()), Source::new(file.parent().unwrap_or(file)));
        let config = source.root(&document).table().map(Config::read);

        let mut problems = Vec::new();
        // Past its first syntax error a line means nothing, and what was taken for a key there may be a secret.
        let mut broken_lines = HashSet::new();
        for error in &syntax_errors {
            let (line, column) = place(text, error.span().unwrap_or_default().start);
            if broken_lines.insert(line) {
                problems.push(((line, column), format!("{}{}", error.message(), lookalike_hint(text, line))));
            }
        }
        let of_meaning = source.problems().into_iter().map(|(at, why)| (place(text, at), why));
        problems.extend(of_meaning.filter(|((line, _), _)| !broken_lines.contains(line)));
        problems.sort_by_key(|&(place, _)| place);
        match config {
            Some(config) if problems.is_empty() => Ok(config),
            _ => {
                let (file, count) = (file.display(), problems.len());
                let lines = problems.iter().map(|((line, column), why)| format!("\n{file}:{line}:{column}: {why}"));
                bail!("{file} has {}{}", counted(count, "error"), lines.collect::<String>())
            }
        }
    }

    fn read(root: Table) -> Config {
        let data_sources = data_sources::read(&root);
        let (limits, destinations) = (Limits::read(root.read("limits", Value::table)), destinations::read(&root));
        let (streams, keys) = apps::read(&root, &limits, &destinations, &data_sources);
        let data_sources = data_sources.into_iter().filter_map(|(name, store)| Some((name, store?))).collect();
        let (dubbo, coordinator) = (dubbo::front_end(&root, &streams), dubbo::coordinator(&root));
        let rocketmq = rocketmq::read(&root, &streams, !keys.is_empty());
        Config {
            limits,
            keys,
            data_sources,
            streams,
            dubbo,
            coordinator,
            rocketmq,
            alerts: monitoring::alerts(&root),
            tracing: monitoring::tracing(&root),
            tls: tls::read(&root),
        }
    }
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

/// The line and column of a byte, from 1.
fn place(text: &str, at: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(at)];
    (before.matches('\n').count() + 1, before.chars().rev().take_while(|&letter| letter != '\n').count() + 1)
}

/// Text pasted from a page can have characters that look right and are not.
fn lookalike_hint(text: &str, line: usize) -> String {
    let is_lookalike =
        |letter: &char| (letter.is_whitespace() && !letter.is_ascii()) || "“”‘’\u{200b}".contains(*letter);
    let found = text.lines().nth(line - 1).and_then(|line| line.chars().find(is_lookalike));
    let hint = |letter| format!("; this line has U+{:04X}, which is not a plain space or quote", u32::from(letter));
    found.map(hint).unwrap_or_default()
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[derive(clap::Subcommand)]
pub enum ConfigCommand {
    /// Report every error in a configuration file. Nothing is contacted
    #[command(group = clap::ArgGroup::new("which").required(true))]
    Check {
        #[arg(group = "which")]
        file: Option<PathBuf>,
        /// The same as FILE
        #[arg(long, value_name = "FILE", group = "which")]
        config: Option<PathBuf>,
    },
}

impl ConfigCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let ConfigCommand::Check { file, config } = self;
        let file = file.or(config).context("name the file to check")?;
        let (config, mut out) = (Config::load(&file)?, std::io::stdout());
        writeln!(out, "{} is valid", file.display())?;
        for StreamConfig { name, policy, .. } in &config.streams {
            match policy.any_topic {
                true => writeln!(out, "stream {name}: every topic goes to the built-in queue")?,
                false if policy.routes.is_empty() => {
                    let route = r#"routes = [{ topic = "…", destination = "queue" }]"#;
                    writeln!(out, "stream {name}: no routes, so it refuses every message; add `{route}`")?;
                }
                false => writeln!(out, "stream {name}: {}", counted(policy.routes.len(), "route"))?,
            }
        }
        if config.keys.is_empty() {
            writeln!(out, "no keys: TMC will listen on loopback only")?;
        }
        Ok(())
    }
}
