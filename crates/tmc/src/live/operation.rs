//! What each kind of change does to the entries and the ledger.

use super::entries::{self, Entries, Path};
use super::ledger::{Difference, Imported, Ledger};
use super::{Owner, Startup, invalid, secrets};
use crate::api::{KeyHash, Keys};
use std::time::Duration;
use tmc_connectors::inventory::Applications;
use tmc_lifecycle::{Error, Time};
use tmc_proto as pb;
use toml::Value;

/// When this many vanish at once, and they are most of those that were listed, the reply is likelier wrong than true.
const MANY: usize = 5;

pub enum Operation {
    /// With a whole document.
    Replace(String),
    Edit(Vec<pb::ConfigEdit>),
    RollBack(u64),
    CreateKey(KeyHash, Owner),
    /// Ends the key with this id after a while. A `successor` goes to the same holder.
    EndKey {
        id: String,
        grace: Duration,
        successor: Option<KeyHash>,
    },
    Import(Applications),
    /// Gives a stream the data source that it has been moved to.
    Rehome(tmc_engine::StreamName, String),
}

/// The next version, while an operation works on it.
pub struct Draft<'a> {
    pub startup: &'a Startup,
    pub ledger: Ledger,
    pub entries: Entries,
    /// The present version's entries, the same with their secrets hidden, and its keys.
    pub present: (&'a Entries, &'a Entries, &'a Keys),
    /// Those that are not of entries.
    pub differences: Vec<Difference>,
    pub warnings: Vec<String>,
    pub force: bool,
    pub now: Time,
}

impl Operation {
    pub fn name(&self) -> &'static str {
        match self {
            Operation::Replace(_) | Operation::Edit(_) | Operation::Rehome(..) => "apply",
            Operation::RollBack(_) => "rollback",
            Operation::CreateKey(..) => "create_key",
            Operation::EndKey { successor: Some(_), .. } => "rotate_key",
            Operation::EndKey { .. } => "revoke_key",
            Operation::Import(_) => "import",
        }
    }
}

impl Draft<'_> {
    pub fn apply(&mut self, operation: &Operation) -> Result<(), Error> {
        match operation {
            Operation::Replace(text) => {
                let entries = entries::of_document(entries::parse("the document", text)?);
                self.replace(self.revealed(entries));
            }
            Operation::Edit(edits) => edits.iter().try_for_each(|edit| self.edit(edit))?,
            Operation::RollBack(to) => self.replace(self.startup.overlaid(&self.ledger.overrides_in(*to)?)),
            Operation::CreateKey(hash, owner) => {
                let holder = self.entry_for(owner)?;
                self.add_key(*hash, holder);
            }
            Operation::EndKey { id, grace, successor } => self.end_key(id, *grace, *successor)?,
            Operation::Import(listed) => self.import(listed)?,
            Operation::Rehome(name, to) => {
                let stream = self.entries.get_mut(&Path::of(["apps", &name.app, "streams", &name.stream]));
                let unlisted =
                    || invalid(format!("the stream {name} has no entry of its own in which to name a data source"));
                stream
                    .and_then(Value::as_table_mut)
                    .ok_or_else(unlisted)?
                    .insert("data_source".into(), to.clone().into());
            }
        }
        self.drop_spent_keys();
        Ok(())
    }

    fn revealed(&self, mut entries: Entries) -> Entries {
        let (clear, shown, _) = self.present;
        for (path, value) in &mut entries {
            clear
                .get(path)
                .zip(shown.get(path))
                .into_iter()
                .for_each(|(clear, shown)| secrets::reveal(value, clear, shown));
        }
        entries
    }

    /// Whoever holds a key that `tmc key` made stays, since no document can list that key.
    fn replace(&mut self, mut entries: Entries) {
        let holds_a_key = |path: &Path| self.ledger.keys.values().any(|key| key.holder == *path);
        let kept =
            Vec::from_iter(self.entries.iter().filter(|(path, _)| !entries.contains_key(*path) && holds_a_key(path)));
        for (holder, _) in kept {
            self.warnings
                .push(format!("{holder} stays, since it has a key from `tmc key`; `tmc config remove` removes both"));
            let is_its_own = |path: &Path| path.starts_with(holder) && path.0.get(2).is_none_or(|key| key != "keys");
            entries.extend(
                self.entries.iter().filter(|(path, _)| is_its_own(path)).map(|(path, it)| (path.clone(), it.clone())),
            );
        }
        for (path, value) in self.startup.entries.iter().filter(|(path, _)| self.startup.keeps(path)) {
            entries.entry(path.clone()).or_insert_with(|| value.clone());
        }
        self.entries = entries;
    }

    fn edit(&mut self, pb::ConfigEdit { path, value }: &pb::ConfigEdit) -> Result<(), Error> {
        let given = Path::parse(path)?;
        let Some(text) = value else {
            if !self.entries.contains_key(&given) {
                return Err(invalid(format!("there is no entry {given} to remove")));
            }
            self.entries.retain(|path, _| !path.starts_with(&given) || self.startup.keeps(path));
            self.entries = entries::with_an_app(std::mem::take(&mut self.entries));
            return self.refuse_fixed(&given);
        };
        let name = format!("the value for {given}");
        let value = match text.trim_start().starts_with('[').then(|| text.trim().parse::<Value>()) {
            Some(Ok(array)) => array,
            _ => entries::parse(&name, text)?.into(),
        };
        let (path, mut entries) = (given.for_value(&value)?, Entries::new());
        self.refuse_fixed(&path)?;
        if let Some(parent) = path.parent().filter(|parent| !self.entries.contains_key(parent)) {
            return Err(invalid(format!("there is no {parent} to hold {path}")));
        }
        self.refuse_to_disinherit(&path)?;
        if path != given {
            if self.entries.contains_key(&path) {
                return Err(invalid(format!("there already is a {path}; give that path to change it")));
            }
            self.entries.shift_remove(&given);
        }
        entries::split(path, value, &mut entries);
        let entries = self.revealed(entries);
        self.entries.extend(entries);
        Ok(())
    }

    /// A copy's own list takes the place of its original's, so a first route of its own would end all the others.
    fn refuse_to_disinherit(&self, path: &Path) -> Result<(), Error> {
        let (Some(stream), [_, _, _, _, list, _]) = (path.parent(), &path.0[..]) else { return Ok(()) };
        let has = |entry: &Path, key: &str| self.entries.get(entry).is_some_and(|entry| entry.get(key).is_some());
        let is_copy = has(&stream, "like") || stream.parent().is_some_and(|app| has(&app, "like"));
        if is_copy && !has(&stream, list) && !self.entries.keys().any(|other| other.starts_with(&stream.then(list))) {
            return Err(invalid(format!(
                "{stream} inherits its {list}, so add it to the original, or give the stream a whole `{list}`"
            )));
        }
        Ok(())
    }

    fn refuse_fixed(&self, path: &Path) -> Result<(), Error> {
        match self.startup.keeps(path) {
            true => Err(invalid(format!("only the start-up file can set {path}"))),
            false => Ok(()),
        }
    }

    /// One that vanishes is forgotten only if it was never configured, and so has no data.
    fn import(&mut self, listed: &Applications) -> Result<(), Error> {
        let known =
            Vec::from_iter(self.ledger.imported.iter().filter(|(_, it)| !it.has_vanished).map(|(name, _)| name));
        let (gone, known) = (known.iter().filter(|name| !listed.contains_key(**name)).count(), known.len());
        if gone >= MANY && 2 * gone > known && !self.force {
            let remedy = "check `paging`, or if that is right run `tmc app sync --force`";
            return Err(invalid(format!(
                "{gone} of {known} applications would vanish, so nothing was changed; {remedy}"
            )));
        }
        let before = std::mem::take(&mut self.ledger.imported);
        let is_configured = |name: &str| self.entries.contains_key(&Path::of(["apps", name]));
        let vanished = before.iter().filter(|(name, _)| is_configured(name)).map(|(name, it)| (name, &it.owners, true));
        let all = vanished.chain(listed.iter().map(|(name, owners)| (name, owners, false)));
        let after =
            all.map(|(name, owners, has_vanished)| (name.clone(), Imported { owners: owners.clone(), has_vanished }));
        self.ledger.imported = after.collect();
        let lines = |it: &Imported| {
            vec![format!("owners = {:?}", Vec::from_iter(&it.owners)), format!("vanished = {}", it.has_vanished)]
        };
        for name in std::collections::BTreeSet::from_iter(before.keys().chain(self.ledger.imported.keys())) {
            let (before, after) = (before.get(name), self.ledger.imported.get(name));
            if before != after {
                let path = format!("imported {}", Path::of(["apps", name]));
                self.differences.push(Difference { path, before: before.map(lines), after: after.map(lines) });
            }
        }
        Ok(())
    }
}
