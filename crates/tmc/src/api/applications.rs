//! Applications, and the keys of applications and operators.

use super::{Caller, Holder, KeyHash, Role};
use crate::live::{self, Manner, Operation, Owner, Request};
use crate::text;
use itertools::Itertools;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, limits};
use tmc_proto as pb;

const ROTATION_GRACE: Duration = Duration::from_secs(24 * 3600);

impl Caller {
    pub async fn apps(&self, _: pb::ListAppsRequest) -> Result<pb::AppList, Error> {
        let (facts, ledger) = (&self.snapshot.facts, &self.snapshot.ledger);
        let app = |name: &str| {
            let (configured, imported) = (facts.apps.get(name).cloned().unwrap_or_default(), ledger.imported.get(name));
            pb::App {
                name: name.into(),
                owners: configured
                    .owners
                    .iter()
                    .chain(imported.iter().flat_map(|it| &it.owners))
                    .unique()
                    .cloned()
                    .collect(),
                streams: self.snapshot.catalog.streams(name).map(|stream| stream.name().stream.clone()).collect(),
                disabled: live::is_disabled(facts, ledger, name),
                cmdb: imported.map(|it| if it.has_vanished { "vanished" } else { "listed" }.into()),
                rate_quota: configured.quota.rate,
                backlog_quota: configured.quota.backlog,
            }
        };
        let all = facts.apps.keys().map(|name| &**name).merge(ledger.imported.keys().map(String::as_str)).dedup();
        Ok(pb::AppList {
            apps: if self.is_confined_to_app() { vec![app(self.app()?)] } else { all.map(app).collect() },
        })
    }

    pub async fn sync_apps(&self, request: pb::SyncAppsRequest) -> Result<pb::ConfigChange, Error> {
        self.may_administer()?;
        live::import(&self.api, self.actor(None, None)?, request.dry_run == Some(true), request.force == Some(true))
            .await
    }

    pub async fn keys(&self, _: pb::ListKeysRequest) -> Result<pb::KeyList, Error> {
        self.may_oversee()?;
        let keys = self.snapshot.keys.iter().map(|(hash, key)| {
            let (app, operator, role) = match &key.holder {
                Holder::App(app) => (Some(app.to_string()), None, None),
                Holder::Operator(name, role) => (None, Some(name.to_string()), Some(role.name().into())),
            };
            let (created_at, expires_at) =
                (key.made_at.map(text::of_time), key.ends_at.filter(|_| key.works()).map(text::of_time));
            pb::Key { id: hash.id(), app, operator, role, created_at, expires_at, revoked: !key.works() }
        });
        let order = |key: &pb::Key| (key.app.clone(), key.operator.clone(), key.created_at.clone(), key.id.clone());
        Ok(pb::KeyList { keys: keys.sorted_by_cached_key(order).collect() })
    }

    pub async fn create_key(&self, request: pb::CreateKeyRequest) -> Result<pb::NewKey, Error> {
        self.may_administer()?;
        let (hash, key) = KeyHash::of_a_new_key();
        let operation = Operation::CreateKey(hash, owner_of(&request)?);
        let change = self.change_keys(operation, request.by, request.reason).await?;
        Ok(pb::NewKey { id: hash.id(), key, warnings: change.warnings })
    }

    pub async fn rotate_key(&self, request: pb::EndKeyRequest) -> Result<pb::NewKey, Error> {
        let (hash, key) = KeyHash::of_a_new_key();
        let change = self.end_key(request, ROTATION_GRACE, Some(hash)).await?;
        Ok(pb::NewKey { id: hash.id(), key, warnings: change.warnings })
    }

    pub async fn revoke_key(&self, request: pb::EndKeyRequest) -> Result<pb::ConfigChange, Error> {
        self.end_key(request, Duration::ZERO, None).await
    }

    async fn end_key(
        &self,
        request: pb::EndKeyRequest,
        usual_grace: Duration,
        successor: Option<KeyHash>,
    ) -> Result<pb::ConfigChange, Error> {
        self.may_administer()?;
        let grace = text::optional_duration("grace", request.grace)?.unwrap_or(usual_grace);
        limits::no_longer("grace", grace, limits::DELAY)?;
        self.change_keys(Operation::EndKey { id: request.id, grace, successor }, request.by, request.reason).await
    }

    async fn change_keys(
        &self,
        operation: Operation,
        by: Option<String>,
        reason: Option<String>,
    ) -> Result<pb::ConfigChange, Error> {
        self.api.change(Request { operation, actor: self.actor(by, reason)?, force: false }, Manner::default()).await
    }
}

pub fn owner_of(pb::CreateKeyRequest { app, operator, role, .. }: &pb::CreateKeyRequest) -> Result<Owner, Error> {
    let named = |role: &String| Role::BY_NAME.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(role.trim()));
    let why = match (app, operator, role.as_ref().map(named)) {
        (Some(app), None, None) => return Ok(Owner::App(app.clone())),
        (None, Some(_), Some(None)) => "`role` is `viewer` or `admin`",
        (None, Some(name), role) => return Ok(Owner::Operator(name.clone(), role.flatten().map(|(_, role)| role))),
        (Some(_), None, Some(_)) => "only an operator has a `role`",
        _ => "give either `app` or `operator`",
    };
    Err(Error::new(Code::InvalidField, why))
}
