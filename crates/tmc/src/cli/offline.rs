//! Changing the stored configuration with no server: for the first key, a lost one, or a server that will not start.

use crate::live::{Editor, Request, Startup};
use anyhow::{Context, anyhow, bail};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tmc_proto as pb;
use tmc_stores::log::LogStore;

#[derive(clap::Args)]
#[command(next_help_heading = "With no server")]
pub struct OfflineArgs {
    /// Write to the store of a server that has this start-up file. On a SQL data source its nodes may be running
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Write to the embedded store in this folder, whose server must be stopped [default with --config: ./data]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

impl OfflineArgs {
    pub fn is_given(&self) -> bool {
        self.config.is_some() || self.data.is_some()
    }

    pub async fn change(&self, request: Request, dry_run: bool) -> anyhow::Result<pb::ConfigChange> {
        let (startup, data) =
            (Startup::load(self.config.as_deref())?, self.data.as_deref().unwrap_or(Path::new("data")));
        startup.find_ledger(data).await?;
        let embedded = startup.home().is_none().then(|| LogStore::open(data)).transpose()?;
        let changed = change(startup.into(), embedded.clone(), request, dry_run).await;
        if let Some(store) = embedded {
            store.close().await;
        }
        changed
    }
}

/// `embedded` is needed unless the start-up file has a data source.
pub async fn change(
    startup: Arc<Startup>,
    embedded: Option<Arc<LogStore>>,
    request: Request,
    dry_run: bool,
) -> anyhow::Result<pb::ConfigChange> {
    let editor = Editor { archive: startup.archive(embedded).context("there is no store")?, startup };
    let mut proposal = editor.propose(request.into(), None).await.map_err(|error| anyhow!(error.detail))?;
    let mut change = proposal.as_change();
    if !dry_run && !change.differences.is_empty() {
        if !editor.commit(&mut proposal.ledger).await? {
            bail!("another change came first, so nothing was done; try again");
        }
        (change.version, change.applied) = (proposal.ledger.version, true);
    }
    Ok(change)
}
