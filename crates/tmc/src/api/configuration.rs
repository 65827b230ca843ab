//! Reading and changing the live configuration.

use super::Caller;
use crate::live::{self, Manner, Operation, Path, Request, invalid};
use crate::text;
use tmc_lifecycle::{Code, Error, limits};
use tmc_proto as pb;

impl Caller {
    pub async fn config(&self, _: pb::GetConfigRequest) -> Result<pb::Config, Error> {
        self.may_oversee()?;
        let (shown, startup) = (&self.snapshot.facts.shown, &self.api.live.editor.startup);
        let entry = |(path, value): (&Path, &toml::Value)| pb::ConfigEntry {
            path: path.to_string(),
            steps: path.0.clone(),
            value: value.as_table().map_or_else(|| value.to_string(), live::to_settings),
            origin: if shown.live.contains(path) { "live" } else { "file" }.into(),
            fixed: startup.keeps(path),
        };
        Ok(pb::Config {
            version: shown.version,
            document: live::to_document(&shown.entries),
            entries: shown.entries.iter().map(entry).collect(),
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
        let pb::RollBackConfigRequest { to, dry_run, force, by, reason, version } = request;
        let request =
            Request { operation: Operation::RollBack(to), actor: self.actor(by, reason)?, force: force == Some(true) };
        self.api.change(request, Manner { dry_run: dry_run == Some(true), connect: false, version }).await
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
