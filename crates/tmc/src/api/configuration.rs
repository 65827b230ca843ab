//! Reading and changing the live configuration.

use super::{Api, Caller};
use crate::config::{Config, EMBEDDED};
use crate::live::{self, Operation, Path, Proposal, Request, invalid};
use crate::text;
use futures_util::future::join_all;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, limits};
use tmc_proto as pb;

/// How long a reply waits for the other nodes to run the new version.
const OTHER_NODES: Duration = Duration::from_secs(2);
/// Each try that fails means that another node's change has succeeded.
const TRIES: usize = 20;

#[derive(Clone, Copy, Default)]
pub struct Manner {
    pub dry_run: bool,
    pub connect: bool,
    /// The version that the caller has seen.
    pub version: Option<u64>,
}

impl Caller {
    pub async fn config(&self, _: pb::GetConfigRequest) -> Result<pb::Config, Error> {
        self.may_oversee()?;
        let (ledger, shown) = self.api.live.shown();
        let live = HashSet::<&Path>::from_iter(ledger.overrides.iter().map(|it| &it.path));
        let entry = |(path, value): (&Path, &toml::Value)| pb::ConfigEntry {
            path: path.to_string(),
            steps: path.0.clone(),
            value: value.as_table().map_or_else(|| value.to_string(), live::to_settings),
            origin: if live.contains(path) { "live" } else { "file" }.into(),
            fixed: self.api.live.editor.startup.keeps(path),
        };
        Ok(pb::Config {
            version: ledger.version,
            document: live::to_document(&shown),
            entries: shown.iter().map(entry).collect(),
        })
    }

    pub async fn apply_config(&self, request: pb::ApplyConfigRequest) -> Result<pb::ConfigChange, Error> {
        self.may_administer()?;
        let pb::ApplyConfigRequest { document, edits, dry_run, connect, force, version, by, reason } = request;
        limits::at_most("edits in one call", edits.len(), limits::PAGE)?;
        let operation = match document {
            None => Operation::Edit(edits),
            Some(_) if !edits.is_empty() => {
                return Err(Error::new(Code::InvalidField, "give `document` or `edits`, not both"));
            }
            // A file that a failed command left empty would remove everything.
            Some(text) if text.trim_start_matches('\u{feff}').trim().is_empty() => {
                return Err(invalid("the document is empty"));
            }
            Some(text) => Operation::Replace(text.trim_start_matches('\u{feff}').into()),
        };
        let request = Request { operation, actor: self.actor(by, reason)?, force: force.unwrap_or_default() };
        self.api
            .change(request, Manner { dry_run: dry_run == Some(true), connect: connect == Some(true), version })
            .await
    }

    pub async fn roll_back_config(&self, request: pb::RollBackConfigRequest) -> Result<pb::ConfigChange, Error> {
        self.may_administer()?;
        let pb::RollBackConfigRequest { to, dry_run, force, by, reason } = request;
        let request =
            Request { operation: Operation::RollBack(to), actor: self.actor(by, reason)?, force: force == Some(true) };
        self.api.change(request, Manner { dry_run: dry_run == Some(true), ..Manner::default() }).await
    }

    pub async fn config_history(&self, request: pb::ConfigHistoryRequest) -> Result<pb::ConfigHistory, Error> {
        self.may_oversee()?;
        let limit = request.limit.unwrap_or(50) as usize;
        limits::at_most("`limit`", limit, limits::PAGE)?;
        let earlier = self
            .snapshot
            .ledger
            .history
            .iter()
            .rev()
            .filter(|it| request.before.is_none_or(|before| it.version < before));
        let revisions = earlier.take(limit).cloned().map(|it| pb::Revision {
            version: it.version,
            at: text::of_time(it.at),
            by: it.by,
            reason: it.reason,
            action: it.action,
            differences: it.differences.into_iter().map(Into::into).collect(),
            more_differences: it.more_differences,
        });
        Ok(pb::ConfigHistory { revisions: revisions.collect() })
    }
}

impl Api {
    /// It goes on if the caller hangs up, so that no node is left halfway between two versions.
    pub async fn change(self: &Arc<Api>, request: Request, manner: Manner) -> Result<pb::ConfigChange, Error> {
        let (api, request, place) = (self.clone(), Arc::new(request), self.live.place_in_line()?);
        let changing = tokio::spawn(async move {
            let (_place, _turn) = (place, api.live.changing.lock().await);
            for _ in 0..TRIES {
                if let Some(change) = api.try_change(request.clone(), manner).await? {
                    return Ok(change);
                }
            }
            Err(Error::new(Code::Overloaded, "other changes to the configuration keep coming first"))
        });
        changing.await.unwrap_or_else(|_| Err(Error::new(Code::OutcomeUnknown, "the server is stopping")))
    }

    async fn try_change(&self, request: Arc<Request>, manner: Manner) -> Result<Option<pb::ConfigChange>, Error> {
        let (editor, force) = (&self.live.editor, request.force);
        let proposal = editor.propose(request).await?;
        let (mut change, Proposal { mut ledger, before, mut after, .. }) = (proposal.as_change(), proposal);
        let version = change.version;
        if let Some(seen) = manner.version.filter(|seen| *seen != version) {
            return Err(Error::new(Code::StaleVersion, format!("the version is {version}, and no longer {seen}")));
        }
        if manner.connect {
            before
                .iter()
                .filter(|_| ledger.version != version)
                .for_each(|before| after.probes.keep_changed(&before.probes));
            change.probes = std::mem::take(&mut after.probes).run().await;
        }
        let failed = change
            .probes
            .iter()
            .find_map(|probe| Some(format!("{} does not work: {}", probe.path, probe.error.as_ref()?)));
        match failed {
            _ if ledger.version == version => return Ok(Some(change)),
            Some(_) if manner.dry_run => return Ok(Some(change)),
            Some(why) => return Err(invalid(why)),
            None => self.keep_streams_whole(&after, force).await?,
        }
        let unfit = |error: anyhow::Error| invalid(format!("{error:#}"));
        let new = self.stores.vet(before.as_ref(), &after).await.map_err(unfit)?;
        if manner.dry_run {
            return Ok(Some(change));
        }
        self.stores.make_tables(&after, &new).await.map_err(unfit)?;
        if !editor.commit(&mut ledger).await? {
            return Ok(None);
        }
        (change.version, change.applied) = (ledger.version, true);
        change
            .warnings
            .extend(self.follow().await.err().map(|error| format!("this node does not run it: {}", error.detail)));
        let behind = self.engine.nodes_behind(ledger.version, OTHER_NODES).await;
        change.warnings.extend(
            behind.iter().map(|node| format!("the node at {node} does not run it yet; see `tmc status` there")),
        );
        Ok(Some(change))
    }

    /// A stream that goes keeps what it has stored, but its producers could no longer commit.
    async fn keep_streams_whole(&self, after: &Config, force: bool) -> Result<(), Error> {
        let (catalog, homes) =
            (self.engine.catalog(), BTreeMap::from_iter(after.streams.iter().map(|it| (&it.name, &it.data_source))));
        let mut leaving = Vec::new();
        for stream in catalog.all_streams() {
            match homes.get(stream.name()) {
                Some(home) if *home != stream.data_source() => {
                    let (name, now) = (stream.name(), stream.data_source());
                    return Err(invalid(format!(
                        "the stream {name} is in {now:?}, and only `tmc store move` takes it to {home:?}"
                    )));
                }
                None if !force => leaving.push(stream),
                _ => {}
            }
        }
        let is_shared = self.live.editor.startup.home().is_some();
        let is_new = |name: &tmc_engine::StreamName| catalog.stream(&name.app, &name.stream).is_err();
        if let Some((name, _)) = homes.iter().find(|(name, home)| is_shared && **home == EMBEDDED && is_new(name)) {
            return Err(invalid(format!(
                "only one node can have the embedded stream {name}, so put it in that node's start-up file"
            )));
        }
        for (stream, overview) in leaving.iter().zip(join_all(leaving.iter().map(|stream| stream.overview())).await) {
            let why = match overview.map(|it| it.counts.unfinished() + it.counts.conflicts) {
                Ok(0) => continue,
                Ok(count) => format!("which has {count} unfinished transactions"),
                Err(error) => format!("which may have unfinished transactions ({})", error.detail),
            };
            return Err(invalid(format!(
                "this would remove the stream {}, {why}; let them finish, or force the change",
                stream.name()
            )));
        }
        Ok(())
    }
}
