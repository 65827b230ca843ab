//! From a request to the next version: validated, told as a difference, and stored if no other came first.

use super::entries::{Entries, Path};
use super::key_changes::keep_an_admin;
use super::ledger::{Difference, Ledger, Override, Revision};
use super::operation::Draft;
use super::snapshot::{self, Facts};
use super::{Operation, Resolved, Startup, difference, invalid, secrets};
use crate::config::problems::{self, Document};
use crate::config::{Config, Problem};
use itertools::Itertools;
use std::collections::HashMap;
use std::sync::Arc;
use tmc_engine::{Archive, Clock, SystemClock};
use tmc_lifecycle::{Actor, Code, Error};
use tmc_proto as pb;

/// Of an entry's live values, so that a start-up file which has one of them is not taken for a later edit.
const REMEMBERED_VALUES: usize = 64;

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
    /// `None` if no entry changes.
    pub after: Option<Config>,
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

    /// `running` stands in for a present version that cannot be read now, so that keys can be revoked all the same.
    pub async fn propose(&self, request: Arc<Request>, running: Option<Arc<Facts>>) -> Result<Proposal, Error> {
        request.actor.validate()?;
        let (startup, ledger) = (self.startup.clone(), self.read(0).await?.unwrap_or_default());
        off_the_runtime(move || propose(&startup, ledger, &request, running)).await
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
    request: &Request,
    running: Option<Arc<Facts>>,
) -> Result<Proposal, Error> {
    let Request { operation, actor, force } = request;
    // A version that does not fit the file must still be replaceable. None of its settings can be shown then.
    let (before, entries, shown) = match startup.resolve(&ledger) {
        Ok(Resolved { config, entries, shown }) => (Some(config), entries, shown),
        Err(_) => (None, startup.overlaid(&ledger.overrides), Entries::new()),
    };
    let facts = before.as_ref().map(|config| Arc::new(config.into())).or(running);
    let keys = facts.as_ref().map(|facts| snapshot::keys(facts, &ledger)).unwrap_or_default();
    let (present, (differences, warnings), now) = ((&entries, &shown, &keys), Default::default(), SystemClock.now());
    let mut draft =
        Draft { startup, ledger, entries: entries.clone(), present, differences, warnings, force: *force, now };
    draft.apply(operation)?;
    let Draft { mut ledger, entries: wanted, mut differences, mut warnings, .. } = draft;

    let (mut changes, mut after) = (Vec::new(), None);
    let facts = match facts.filter(|_| wanted == entries) {
        Some(unchanged) => unchanged,
        None => {
            let next = validate(startup, wanted, operation, &mut warnings)?;
            let changed = Vec::from_iter(differing(&entries, &next.entries));
            let of_entry = |path| difference::of_entry(path, (&entries, &shown), (&next.entries, &next.shown));
            differences.splice(..0, changed.iter().map(of_entry));
            changes = overrides(startup, &ledger, changed, &next);
            Arc::new((&*after.insert(next.config)).into())
        }
    };
    keep_an_admin(&keys, &snapshot::keys(&facts, &ledger), *force)?;
    if !differences.is_empty() {
        ledger.revise((operation.name(), actor), &differences, changes);
    }
    Ok(Proposal { ledger, differences, warnings, before, after })
}

/// The sections that only the start-up file sets are validated as they were given, and then put back as it has them.
fn validate(
    startup: &Startup,
    wanted: Entries,
    operation: &Operation,
    warnings: &mut Vec<String>,
) -> Result<Resolved, Error> {
    let assemble = |entries| startup.assemble(entries).map_err(|problems| refusal(operation, problems));
    let mut next = assemble(wanted)?;
    let left_out = Vec::from_iter(differing(&startup.entries, &next.entries).filter(|path| startup.keeps(path)));
    for path in &left_out {
        warnings.push(format!("{path} is left as it is: only the start-up file sets it, at a restart"));
        match startup.entries.get(path) {
            Some(value) => drop(next.entries.insert(path.clone(), value.clone())),
            None => next.entries.retain(|other, _| !other.starts_with(path)),
        }
    }
    if !left_out.is_empty() {
        next = assemble(next.entries)?;
    }
    secrets::hash_keys(&mut next.entries);
    Ok(next)
}

fn differing<'a>(one: &'a Entries, other: &'a Entries) -> impl Iterator<Item = Path> + 'a {
    other.keys().chain(one.keys()).unique().filter(|path| one.get(*path) != other.get(*path)).cloned()
}

/// `None` for an entry that is as the file has it, and so is the file's again.
fn overrides(startup: &Startup, ledger: &Ledger, changed: Vec<Path>, next: &Resolved) -> Vec<(Path, Option<Override>)> {
    let earlier = HashMap::<_, _>::from_iter(ledger.overrides.iter().map(|it| (&it.path, &it.seen)));
    let override_of = |path: &Path| {
        let (wanted, in_file) = (next.entries.get(path), startup.entries.get(path));
        let mut seen = earlier.get(path).map_or_else(|| vec![secrets::digest(in_file)], |seen| seen.to_vec());
        seen.push(secrets::digest(wanted));
        seen.drain(1..seen.len().saturating_sub(REMEMBERED_VALUES).max(1));
        (wanted != in_file).then(|| startup.override_of(path, (&next.entries, &next.shown), seen))
    };
    // What is stale goes too, or it would come back with its stream or application.
    let stale = ledger.overrides.iter().filter(|it| it.value.is_some() && !next.entries.contains_key(&it.path));
    changed.iter().chain(stale.map(|it| &it.path)).unique().map(|path| (path.clone(), override_of(path))).collect()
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
