//! What calls need of the configuration. Each request keeps the one that admitted it.

use super::entries::{Entries, Path};
use super::ledger::Ledger;
use crate::api::{Holder, Key, Keys, Role};
use crate::config::{App, Cmdb, Config};
use crate::dubbo::Targets;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use tmc_engine::{Catalog, StreamName};
use tmc_lifecycle::limits;

/// What outlasts a [`Config`], whose streams go to the engine.
#[derive(Clone)]
pub struct Facts {
    keys: Keys,
    pub apps: BTreeMap<Arc<str>, App>,
    operators: BTreeMap<Arc<str>, Role>,
    pub targets: BTreeMap<StreamName, Targets>,
    pub accounts: Arc<crate::rocketmq::Accounts>,
    pub cmdb: Option<Arc<Cmdb>>,
    pub shown: Shown,
}

#[derive(Clone, Default)]
pub struct Shown {
    pub version: u64,
    /// With their secrets hidden.
    pub entries: Entries,
    /// Those that are not as the start-up file has them.
    pub live: HashSet<Path>,
}

impl From<&Config> for Facts {
    fn from(config: &Config) -> Facts {
        let Config { keys, apps, operators, streams, cmdb, .. } = config;
        let targets = streams.iter().map(|stream| (stream.name.clone(), stream.targets.clone())).collect();
        Facts {
            keys: keys.clone(),
            apps: apps.clone(),
            operators: operators.clone(),
            targets,
            accounts: config.accounts.clone(),
            cmdb: cmdb.clone(),
            shown: Shown::default(),
        }
    }
}

pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    pub facts: Arc<Facts>,
    pub ledger: Arc<Ledger>,
    pub keys: Keys,
    /// Once true it stays so, whatever becomes of the keys.
    pub needs_keys: bool,
    /// For a caller whose key names no application: the only one, or else `default`.
    pub usual_app: Option<Arc<str>>,
    /// The limit on a transaction in the stream that allows the largest.
    pub transaction_bytes: usize,
}

impl Snapshot {
    pub(super) fn new(catalog: Arc<Catalog>, facts: Arc<Facts>, ledger: Arc<Ledger>, needed_keys: bool) -> Snapshot {
        let (keys, apps) = (keys(&facts, &ledger), &facts.apps);
        let usual_app = if apps.len() == 1 { apps.first_key_value() } else { apps.get_key_value("default") };
        let body_bytes = catalog.all_streams().map(|stream| stream.policy().max_body_bytes).max().unwrap_or_default();
        let (usual_app, transaction_bytes) =
            (usual_app.map(|(app, _)| app.clone()), limits::transaction_bytes(body_bytes));
        Snapshot {
            needs_keys: needed_keys || !keys.is_empty(),
            catalog,
            facts,
            ledger,
            keys,
            usual_app,
            transaction_bytes,
        }
    }
}

pub fn keys(facts: &Facts, ledger: &Ledger) -> Keys {
    let mut keys = facts.keys.clone();
    for (hash, made) in &ledger.keys {
        let holder = match &made.holder {
            Path(path) if path.len() != 2 => None,
            Path(path) if path[0] == "apps" => {
                facts.apps.get_key_value(&*path[1]).map(|(app, _)| Holder::App(app.clone()))
            }
            Path(path) => {
                facts.operators.get_key_value(&*path[1]).map(|(name, role)| Holder::Operator(name.clone(), *role))
            }
        };
        keys.has_orphans |= holder.is_none();
        holder.and_then(|holder| keys.insert(*hash, Key { holder, made_at: Some(made.at), ends_at: None }));
    }
    ledger.key_ends.iter().for_each(|(hash, end)| keys.end(hash, *end));
    keys
}

/// An application that has vanished from the CMDB is disabled for as long as there is one.
pub fn is_disabled(facts: &Facts, ledger: &Ledger, app: &str) -> bool {
    facts.apps.get(app).is_some_and(|app| app.quota.disabled)
        || facts.cmdb.is_some() && ledger.imported.get(app).is_some_and(|imported| imported.has_vanished)
}
