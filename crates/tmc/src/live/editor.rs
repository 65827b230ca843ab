//! From a request to the next version: validated, told as a difference, and stored if no other came first.

use super::entries::{Entries, Path};
use super::ledger::{Difference, Ledger, Override, Revision};
use super::operation::Draft;
use super::{Operation, Resolved, Startup, difference, invalid, secrets, snapshot};
use crate::api::Keys;
use crate::config::problems::{self, Document};
use crate::config::{Config, Problem};
use itertools::Itertools;
use std::sync::Arc;
use tmc_engine::{Archive, Clock, SystemClock};
use tmc_lifecycle::{Actor, Code, Error};
use tmc_proto as pb;

const KEPT_DIFFERENCES: usize = 200;

#[derive(Clone)]
pub struct Editor {
    pub startup: Arc<Startup>,
    pub archive: Arc<dyn Archive>,
}

pub struct Request {
    pub operation: Operation,
    pub actor: Actor,
    pub force: bool,
}

pub struct Proposal {
    /// With the next version's number, if there are differences.
    pub ledger: Ledger,
    differences: Vec<Difference>,
    warnings: Vec<String>,
    /// `None` if the present version does not fit this node's start-up file.
    pub before: Option<Config>,
    pub after: Config,
}

impl Proposal {
    /// As a dry run tells it.
    pub fn as_change(&self) -> pb::ConfigChange {
        let differences = Vec::from_iter(self.differences.iter().cloned().map(Into::into));
        let version = self.ledger.version - u64::from(!differences.is_empty());
        pb::ConfigChange { version, applied: false, differences, warnings: self.warnings.clone(), probes: Vec::new() }
    }
}

impl Editor {
    /// The ledger, unless its version is `known`.
    pub async fn read(&self, known: u64) -> Result<Option<Ledger>, Error> {
        let unreadable = |why| Error::new(Code::Unavailable, format!("the stored configuration cannot be read: {why}"));
        self.archive.read(known).await.map_err(unreadable)?.map(Ledger::decode).transpose()
    }

    pub async fn propose(&self, request: Arc<Request>) -> Result<Proposal, Error> {
        request.actor.validate()?;
        let (startup, ledger) = (self.startup.clone(), self.read(0).await?.unwrap_or_default());
        off_the_runtime(move || propose(&startup, ledger, &request)).await
    }

    /// False if another change came first.
    pub async fn commit(&self, ledger: &mut Ledger) -> Result<bool, Error> {
        let stored = self.archive.replace(ledger.version - 1, ledger.version, ledger.encode()?).await;
        let unsure = |why| Error::new(Code::OutcomeUnknown, format!("the change may not have been stored: {why}"));
        let is_stored = stored.map_err(unsure)?;
        if let Some(Revision { version, by, reason, action, differences, .. }) =
            ledger.history.back().filter(|_| is_stored)
        {
            let paths = Vec::from_iter(differences.iter().map(|it| &it.path).take(20));
            tracing::info!(version, action, by, reason, ?paths, "the configuration was changed");
        }
        Ok(is_stored)
    }
}

pub async fn off_the_runtime<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|_| Error::new(Code::Unavailable, "the server is stopping"))?
}

fn propose(
    startup: &Startup,
    ledger: Ledger,
    Request { operation, actor, force }: &Request,
) -> Result<Proposal, Error> {
    // A version that does not fit the file must still be replaceable. None of its settings can be shown then.
    let (before, entries, shown) = match startup.resolve(&ledger) {
        Ok(Resolved { config, entries, shown }) => (Some(config), entries, shown),
        Err(_) => (None, startup.overlaid(&ledger.overrides), Entries::new()),
    };
    let (keys, now) =
        (before.as_ref().map(|config| snapshot::keys(&config.into(), &ledger)).unwrap_or_default(), SystemClock.now());
    let present = (&entries, &shown, &keys);
    let mut draft = Draft { startup, ledger, entries: entries.clone(), present, differences: Vec::new(), now };
    draft.apply(operation)?;
    let Draft { mut ledger, entries: wanted, differences, .. } = draft;

    let assemble = |entries| startup.assemble(entries).map_err(|problems| refusal(operation, problems));
    let mut next = assemble(wanted)?;
    let left_out = Vec::from_iter(differing(&startup.entries, &next.entries).filter(|path| startup.keeps(path)));
    for path in &left_out {
        match startup.entries.get(path) {
            Some(value) => drop(next.entries.insert(path.clone(), value.clone())),
            None => next.entries.retain(|other, _| !other.starts_with(path)),
        }
    }
    if !left_out.is_empty() {
        next = assemble(next.entries)?;
    }
    secrets::hash_keys(&mut next.entries);
    keep_an_admin(&keys, &snapshot::keys(&(&next.config).into(), &ledger), *force)?;

    let changed = Vec::from_iter(differing(&entries, &next.entries));
    let of_entry = |path| difference::of_entry(path, (&entries, &shown), (&next.entries, &next.shown));
    let differences = Vec::from_iter(changed.iter().map(of_entry).chain(differences));
    if !differences.is_empty() {
        // What is stale goes too, or it would come back with its stream or application.
        let stale = ledger.overrides.iter().filter(|it| it.value.is_some() && !next.entries.contains_key(&it.path));
        let paths = Vec::from_iter(changed.into_iter().chain(stale.map(|it| it.path.clone())).unique());
        let changes = paths.into_iter().map(|path| (path.clone(), override_of(path, startup, &next))).collect();
        let undo = Ledger::set(&mut ledger.overrides, changes);
        ledger.version += 1;
        ledger.history.push_back(Revision {
            version: ledger.version,
            at: now,
            by: actor.name.clone(),
            reason: actor.reason.clone(),
            action: operation.name().into(),
            differences: differences.iter().take(KEPT_DIFFERENCES).cloned().collect(),
            more_differences: differences.len().saturating_sub(KEPT_DIFFERENCES) as u64,
            undo,
        });
    }
    let warnings =
        left_out.iter().map(|path| format!("{path} is left as it is: only the start-up file sets it, at a restart"));
    Ok(Proposal { ledger, differences, warnings: warnings.collect(), before, after: next.config })
}

fn differing<'a>(one: &'a Entries, other: &'a Entries) -> impl Iterator<Item = Path> + 'a {
    other.keys().chain(one.keys()).unique().filter(|path| one.get(*path) != other.get(*path)).cloned()
}

/// `None` for an entry that is as the file has it, and so is the file's again.
fn override_of(path: Path, startup: &Startup, next: &Resolved) -> Option<Override> {
    let (wanted, in_file) = (next.entries.get(&path), startup.entries.get(&path));
    let value = match (wanted, next.shown.get(&path), in_file) {
        _ if wanted == in_file => return None,
        (Some(clear), Some(shown), Some(in_file)) => Some(secrets::refer_to_file(clear, shown, in_file)),
        _ => wanted.cloned(),
    };
    Some(Override { over: startup.shown.get(&path).cloned(), path, value })
}

fn refusal(operation: &Operation, problems: Vec<Problem>) -> Error {
    invalid(match operation {
        Operation::Replace(text) => {
            let document = Document::parse(text);
            document.judge("the document", document.locate(problems)).err().unwrap_or_default()
        }
        _ => problems::by_path("the changed configuration", &problems),
    })
}

/// Without an admin's key nobody could change the configuration again, and with no key at all anybody could.
fn keep_an_admin(before: &Keys, after: &Keys, force: bool) -> Result<(), Error> {
    let remedy = "make one first, with `tmc key create --operator NAME`";
    match (before.is_empty(), after.is_empty()) {
        (false, true) => {
            Err(invalid(format!("this would leave no key, and let anyone in; an admin needs one, so {remedy}")))
        }
        (_, false) if (before.is_empty() || before.has_an_admin()) && !after.has_an_admin() && !force => {
            Err(invalid(format!("calls would need a key, and no admin would have a lasting one; {remedy}")))
        }
        _ => Ok(()),
    }
}
