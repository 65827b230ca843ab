//! Importing applications from the CMDB, on a schedule or on request.

use super::{Manner, Operation, Request, invalid};
use crate::api::Api;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Actor, Code, Error};
use tmc_proto as pb;

const RETRY_AFTER: Duration = Duration::from_secs(60);

pub async fn import(api: &Arc<Api>, actor: Actor, dry_run: bool, force: bool) -> Result<pb::ConfigChange, Error> {
    let cmdb = api.live.snapshot().facts.cmdb.clone().ok_or_else(|| invalid("the configuration has no [cmdb]"))?;
    let failed = |why| Error::new(Code::Unavailable, format!("the CMDB cannot be read, so nothing was changed: {why}"));
    let imported = async {
        let operation = Operation::Import(cmdb.inventory.read().await.map_err(failed)?);
        api.change(Request { operation, actor, force }, Manner { dry_run, ..Manner::default() }).await
    };
    let imported = imported.await;
    api.live.troubles.report("cmdb", imported.as_ref().err().map(|error| error.detail.clone()));
    imported
}

/// One node imports, so that nodes which see different data do not undo each other.
pub async fn keep_importing(api: Arc<Api>) {
    let mut snapshots = api.live.watch();
    loop {
        let (cmdb, mut pause) = (api.live.snapshot().facts.cmdb.clone(), Duration::MAX);
        match &cmdb {
            Some(cmdb) if api.engine.is_first_node() => {
                let imported = import(&api, Actor { name: "the CMDB".into(), reason: None }, false, false).await;
                pause = if imported.is_ok() { cmdb.every } else { cmdb.every.min(RETRY_AFTER) };
            }
            other => {
                other.iter().for_each(|cmdb| pause = cmdb.every.min(RETRY_AFTER));
                api.live.troubles.report("cmdb", None);
            }
        }
        let settings = cmdb.map(|cmdb| cmdb.fingerprint);
        let changed = snapshots.wait_for(|it| it.facts.cmdb.as_ref().map(|cmdb| cmdb.fingerprint) != settings);
        let _ = tokio::time::timeout(pause, async { changed.await.is_ok() }).await;
    }
}
