//! `tmc app`.

use super::config;
use super::output::{or_dash, table};
use super::remote::{Remote, reply};
use tmc_proto as pb;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List the applications, with their owners and quotas
    List,
    /// Import from the CMDB now
    Sync {
        /// Only show the difference
        #[arg(long)]
        dry_run: bool,
        /// Go ahead although most applications vanish
        #[arg(long)]
        force: bool,
    },
}

impl Verb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        match self {
            Verb::List => {
                let list = reply(remote.platform.list_apps(pb::ListAppsRequest {})).await?;
                let header = ["APP", "STATE", "CMDB", "STREAMS", "RATE QUOTA", "BACKLOG QUOTA", "OWNERS"];
                remote.show(&list, |list| table(&header, list.apps.iter().map(row)))
            }
            Verb::Sync { dry_run, force } => {
                let change = reply(
                    remote.platform.sync_apps(pb::SyncAppsRequest { dry_run: Some(dry_run), force: Some(force) }),
                )
                .await?;
                config::show(remote, &change)
            }
        }
    }
}

fn row(app: &pb::App) -> [String; 7] {
    let [rate, backlog] =
        [app.rate_quota.map(u64::from), app.backlog_quota].map(|it| or_dash(&it.map(|it| it.to_string())));
    let state = if app.disabled { "disabled" } else { "enabled" };
    [
        app.name.clone(),
        state.into(),
        or_dash(&app.cmdb),
        app.streams.len().to_string(),
        rate,
        backlog,
        app.owners.join(", "),
    ]
}
