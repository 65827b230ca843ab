//! `tmc config`.

use super::ActorArgs;
use super::offline::OfflineArgs;
use super::output::{self, escaped, escaped_lines, note, table};
use super::remote::{Remote, RemoteArgs, reply};
use crate::config::problems::counted;
use crate::config::{self, Config, StreamConfig};
use crate::live::{Operation, Request};
use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use itertools::Itertools;
use std::path::{Path, PathBuf};
use tmc_proto as pb;

#[derive(Subcommand)]
pub enum Verb {
    /// Report every error in a configuration file. Nothing is contacted without --connect
    #[command(group = clap::ArgGroup::new("which").required(true))]
    Check {
        #[arg(group = "which")]
        file: Option<PathBuf>,
        /// The same as FILE
        #[arg(long, value_name = "FILE", group = "which")]
        config: Option<PathBuf>,
        /// Also try every destination, data source and checker, from this machine
        #[arg(long)]
        connect: bool,
    },
    /// Make a running server's configuration what a file says. `-` is stdin
    Apply {
        file: PathBuf,
        #[command(flatten)]
        how: ChangeArgs,
    },
    /// Add or replace one entry, such as a destination, stream or route
    Set {
        /// Such as `destinations.events`, or `apps.shop.streams.orders.routes` for a new route
        path: String,
        /// Lines of TOML, such as 'topic = "paid"' 'destination = "events"'
        settings: Vec<String>,
        #[command(flatten)]
        how: ChangeArgs,
    },
    /// Remove one entry, with all below it
    Remove {
        path: String,
        #[command(flatten)]
        how: ChangeArgs,
    },
    /// Print a running server's configuration, with its secrets hidden
    Export,
    /// Show who changed what and why, newest first
    History {
        #[arg(long, default_value_t = 20)]
        limit: u32,
        /// Only versions below this one
        #[arg(long, value_name = "VERSION")]
        before: Option<u64>,
    },
    /// Go back to an earlier version. Version 0 is the start-up file
    Rollback {
        version: u64,
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
        /// Go ahead although a stream with unfinished transactions is removed
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        actor: ActorArgs,
        #[command(flatten)]
        offline: OfflineArgs,
    },
}

#[derive(Args)]
pub struct ChangeArgs {
    /// Only show the difference
    #[arg(long)]
    dry_run: bool,
    /// First have the server try the connections that the change touches
    #[arg(long)]
    connect: bool,
    /// Go ahead although a stream with unfinished transactions is removed, or no admin would have a key
    #[arg(long)]
    force: bool,
    /// Refuse the change unless this is still the version
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u64>,
    #[command(flatten)]
    actor: ActorArgs,
}

impl Verb {
    pub async fn run(self, remote: RemoteArgs) -> anyhow::Result<()> {
        let edit = |path, value| vec![pb::ConfigEdit { path, value }];
        match self {
            Verb::Check { file, config, connect } => check(&file.or(config).context("name the file")?, connect).await,
            Verb::Apply { file, how } if file == Path::new("-") => {
                how.apply(remote, Some(std::io::read_to_string(std::io::stdin())?), Vec::new()).await
            }
            Verb::Apply { file, how } => how.apply(remote, Some(config::text_of(&file)?), Vec::new()).await,
            Verb::Set { path, settings, how } => how.apply(remote, None, edit(path, Some(settings.join("\n")))).await,
            Verb::Remove { path, how } => how.apply(remote, None, edit(path, None)).await,
            Verb::Export => {
                let mut remote = Remote::connect(remote).await?;
                let config = reply(remote.platform.get_config(pb::GetConfigRequest {})).await?;
                remote.show(&config, |it| {
                    format!(
                        "# Version {}. It has no secrets, so it can be applied, but is no start-up file.\n{}",
                        it.version,
                        escaped_lines(it.document.trim_end())
                    )
                })
            }
            Verb::History { limit, before } => {
                let (mut remote, request) =
                    (Remote::connect(remote).await?, pb::ConfigHistoryRequest { before, limit: Some(limit) });
                let history = reply(remote.platform.get_config_history(request)).await?;
                remote.show(&history, |history| match &history.revisions[..] {
                    [] => "There is no live change.".into(),
                    revisions => revisions.iter().map(revision).join("\n\n"),
                })
            }
            Verb::Rollback { version, dry_run, force, actor, offline } if offline.is_given() => {
                let request = Request { operation: Operation::RollBack(version), actor: actor.actor(), force };
                remote.show(&offline.change(request, dry_run).await?, view)
            }
            Verb::Rollback { version: to, dry_run, force, actor, .. } => {
                let (dry_run, force, by, reason) = (Some(dry_run), Some(force), actor.by(), actor.reason);
                let mut remote = Remote::connect(remote).await?;
                let change = reply(remote.platform.roll_back_config(pb::RollBackConfigRequest {
                    to,
                    dry_run,
                    force,
                    by,
                    reason,
                    version: None,
                }))
                .await?;
                show(&remote, &change)
            }
        }
    }
}

impl ChangeArgs {
    async fn apply(
        self,
        remote: RemoteArgs,
        document: Option<String>,
        edits: Vec<pb::ConfigEdit>,
    ) -> anyhow::Result<()> {
        let ([dry_run, connect, force], version) =
            ([self.dry_run, self.connect, self.force].map(Some), self.if_version);
        let (mut remote, by, reason) = (Remote::connect(remote).await?, self.actor.by(), self.actor.reason);
        let request = pb::ApplyConfigRequest { document, edits, dry_run, connect, force, version, by, reason };
        let change = reply(remote.platform.apply_config(request)).await?;
        show(&remote, &change)
    }
}

pub fn show(remote: &Remote, change: &pb::ConfigChange) -> anyhow::Result<()> {
    remote.show(change, view)?;
    change.warnings.iter().for_each(|warning| note(&format!("warning: {warning}")));
    all_work(&change.probes)
}

fn view(change: &pb::ConfigChange) -> String {
    let outcome = match (change.applied, change.differences.is_empty()) {
        (true, _) => format!("Version {} is in force.", change.version),
        (false, true) => format!("Nothing differs from version {}.", change.version),
        (false, false) => format!("Nothing was changed, and version {} stays.", change.version),
    };
    [differences(&change.differences), probes(&change.probes), outcome]
        .into_iter()
        .filter(|it| !it.is_empty())
        .join("\n")
}

fn differences(differences: &[pb::Difference]) -> String {
    let lines = differences.iter().flat_map(|pb::Difference { path, change, before, after }| {
        let (before, after) = (before.iter().map(|it| format!("  - {it}")), after.iter().map(|it| format!("  + {it}")));
        [format!("{change} {path}")].into_iter().chain(before).chain(after)
    });
    lines.map(|line| escaped(&line)).join("\n")
}

fn revision(it: &pb::Revision) -> String {
    let reason = it.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let head = escaped(&format!("version {}, {}, {} by {}{reason}", it.version, it.at, it.action, it.by));
    let more = if it.more_differences > 0 { format!("\nand {} more", it.more_differences) } else { String::new() };
    format!("{head}\n{}{more}", differences(&it.differences))
}

fn probes(probes: &[pb::Probe]) -> String {
    let row = |it: &pb::Probe| [it.path.clone(), it.error.as_ref().map_or("ok".into(), |why| format!("FAILED: {why}"))];
    if probes.is_empty() { String::new() } else { table(&[], probes.iter().map(row)) }
}

fn all_work(probes: &[pb::Probe]) -> anyhow::Result<()> {
    match probes.iter().filter(|probe| probe.error.is_some()).count() {
        0 => Ok(()),
        failed => bail!("{failed} of {} failed", counted(probes.len(), "connection")),
    }
}

async fn check(file: &Path, connect: bool) -> anyhow::Result<()> {
    let config = Config::load(file)?;
    let stream = |StreamConfig { name, policy, .. }: &StreamConfig| match policy.routes.len() {
        _ if policy.any_topic => format!("stream {name}: every topic goes to the built-in queue"),
        0 => format!(
            r#"stream {name}: no routes, so it refuses every message; add `routes = [{{ topic = "…", destination = "queue" }}]`"#
        ),
        routes => format!("stream {name}: {}", counted(routes, "route")),
    };
    let keys = config
        .keys
        .is_empty()
        .then(|| "no keys: until `tmc key create` makes one, TMC will listen on loopback only".into());
    let lines =
        [format!("{} is valid", file.display())].into_iter().chain(config.streams.iter().map(stream)).chain(keys);
    output::print(lines.map(|line| escaped(&line)).join("\n"))?;
    if !connect {
        return Ok(());
    }
    let tried = config.probes.run().await;
    output::print(if tried.is_empty() { "there is nothing to connect to".into() } else { probes(&tried) })?;
    all_work(&tried)
}
