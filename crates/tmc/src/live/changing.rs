//! A change through a running node: one at a time, vetted against what runs, stored, and waited for.

use super::{Proposal, Request, hazards, invalid};
use crate::api::Api;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error};
use tmc_proto as pb;
use tokio::sync::{Mutex, Semaphore};

const WAITING: usize = 64;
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

pub struct Changes {
    places: Arc<Semaphore>,
    turn: Mutex<()>,
}

impl Default for Changes {
    fn default() -> Changes {
        Changes { places: Semaphore::new(WAITING).into(), turn: Mutex::default() }
    }
}

impl Api {
    /// It goes on if the caller hangs up, so that no node is left halfway between two versions.
    pub async fn change(self: &Arc<Api>, request: Request, manner: Manner) -> Result<pb::ConfigChange, Error> {
        let crowded = |_| Error::new(Code::Overloaded, "too many changes to the configuration are waiting");
        let place = self.live.changes.places.clone().try_acquire_owned().map_err(crowded)?;
        let (api, request) = (self.clone(), Arc::new(request));
        let changing = tokio::spawn(async move {
            let (_place, _turn) = (place, api.live.changes.turn.lock().await);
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
        let proposal = editor.propose(request, Some(self.live.snapshot().facts.clone())).await?;
        let (mut change, Proposal { mut ledger, mut before, mut after, .. }) = (proposal.as_change(), proposal);
        if let Some(seen) = manner.version.filter(|seen| *seen != change.version) {
            return Err(Error::new(
                Code::StaleVersion,
                format!("the version is {}, and no longer {seen}", change.version),
            ));
        }
        if manner.connect {
            if let (Some(before), Some(after), [_, ..]) = (&before, &mut after, &change.differences[..]) {
                after.probes.keep_changed(&before.probes);
            }
            let probes = after.as_mut().or(before.as_mut()).map(|config| std::mem::take(&mut config.probes));
            change.probes = probes.unwrap_or_default().run().await;
        }
        let failure = |probe: &pb::Probe| Some(format!("{} does not work: {}", probe.path, probe.error.as_ref()?));
        match change.probes.iter().find_map(failure) {
            failed if change.differences.is_empty() || failed.is_some() && manner.dry_run => return Ok(Some(change)),
            Some(why) => return Err(invalid(why)),
            None => {}
        }
        if let Some(after) = &after {
            change.warnings.extend(hazards::of(self, after, force).await?);
            let unfit = |error: anyhow::Error| invalid(format!("{error:#}"));
            let new = self.stores.vet(before.as_ref(), after).await.map_err(unfit)?;
            if !manner.dry_run {
                self.stores.make_tables(after, &new).await.map_err(unfit)?;
            }
        }
        if manner.dry_run {
            return Ok(Some(change));
        }
        if !editor.commit(&mut ledger).await? {
            return Ok(None);
        }
        (change.version, change.applied) = (ledger.version, true);
        let here = self.follow().await.err().map(|error| format!("this node does not run it: {}", error.detail));
        let behind = self.engine.nodes_behind(ledger.version, OTHER_NODES).await.into_iter();
        let there = behind.map(|node| format!("the node at {node} does not run it yet; see `tmc status` there"));
        change.warnings.extend(here.into_iter().chain(there));
        Ok(Some(change))
    }
}
