//! What each kind of change does to the entries and the ledger.

use super::entries::{self, Entries, Path};
use super::ledger::{Difference, Imported, Ledger, MadeKey};
use super::{Startup, invalid, secrets};
use crate::api::{Holder, KeyHash, Keys, Role};
use std::time::Duration;
use tmc_connectors::inventory::Applications;
use tmc_lifecycle::{Code, Error, Time, limits};
use tmc_proto as pb;
use toml::{Table, Value};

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

pub enum Owner {
    App(String),
    Operator(String, Option<Role>),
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
            Operation::Import(listed) => self.import(listed),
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
        let (ledger, entries, now) = (&mut self.ledger, &self.entries, self.now);
        let has_ended = |hash: &KeyHash| ledger.key_ends.get(hash).is_some_and(|end| *end <= now);
        let gone = Vec::from_iter(
            ledger.keys.extract_if(.., |hash, key| has_ended(hash) || !entries.contains_key(&key.holder)),
        );
        gone.iter().for_each(|(hash, _)| _ = ledger.key_ends.remove(hash));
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

    fn refuse_fixed(&self, path: &Path) -> Result<(), Error> {
        match self.startup.keeps(path) {
            true => Err(invalid(format!("only the start-up file can set {path}"))),
            false => Ok(()),
        }
    }

    fn entry_for(&mut self, owner: &Owner) -> Result<Path, Error> {
        let (section, name, role) = match owner {
            Owner::App(name) => ("apps", name, None),
            Owner::Operator(name, role) => ("operators", name, *role),
        };
        limits::name("name", name)?;
        let (path, settings) = (Path::of([section, name]), role.map(|role| ("role".into(), role.name().into())));
        let entry = self.entries.entry(path.clone()).or_insert_with(|| Table::from_iter(settings).into());
        let has = entry.get("role").and_then(Value::as_str).unwrap_or(Role::Admin.name());
        if role.is_some_and(|role| !role.name().eq_ignore_ascii_case(has.trim())) {
            return Err(invalid(format!("the operator {name:?} has the role {has:?}, and all its keys have that")));
        }
        Ok(path)
    }

    fn add_key(&mut self, hash: KeyHash, holder: Path) {
        let after = Some(vec![format!("holder = {holder}")]);
        self.differences.push(Difference { path: format!("key {}", hash.id()), before: None, after });
        self.ledger.keys.insert(hash, MadeKey { holder, at: self.now });
    }

    fn end_key(&mut self, id: &str, grace: Duration, successor: Option<KeyHash>) -> Result<(), Error> {
        let found = self.present.2.iter().find(|(hash, key)| hash.id().eq_ignore_ascii_case(id.trim()) && key.works());
        // What was typed is not quoted, since it may be the key itself.
        let (hash, key) = found
            .ok_or_else(|| Error::new(Code::UnknownKey, "no working key has this id; `tmc key list` shows them"))?;
        let holder = match &key.holder {
            Holder::App(name) => Path::of(["apps", name]),
            Holder::Operator(name, _) => Path::of(["operators", name]),
        };
        // Zero, so that a node whose clock is behind refuses it at once too.
        let end = if grace.is_zero() { Time::ZERO } else { self.now + grace }.min(key.ends_at.unwrap_or(Time::MAX));
        let after = (end != Time::ZERO).then(|| vec![format!("expires_at = {}", crate::text::of_time(end))]);
        let before = Some(vec![format!("holder = {holder}")]);
        self.differences.push(Difference { path: format!("key {}", hash.id()), before, after });
        self.ledger.key_ends.insert(*hash, end);
        successor.into_iter().for_each(|successor| self.add_key(successor, holder.clone()));
        Ok(())
    }

    /// One that vanishes is forgotten only if it was never configured, and so has no data.
    fn import(&mut self, listed: &Applications) {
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
    }
}
