//! What making and ending keys does to the ledger.

use super::entries::Path;
use super::invalid;
use super::ledger::{Difference, Ledger, MadeKey};
use super::operation::Draft;
use crate::api::{Holder, KeyHash, Keys, Role};
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Time, limits};
use toml::{Table, Value};

pub enum Owner {
    App(String),
    Operator(String, Option<Role>),
}

fn holder_line(holder: &Path) -> Option<Vec<String>> {
    Some(vec![format!("holder = {holder}")])
}

impl Draft<'_> {
    pub(super) fn entry_for(&mut self, owner: &Owner) -> Result<Path, Error> {
        let (section, name, role) = match owner {
            Owner::App(name) => ("apps", name.trim(), None),
            Owner::Operator(name, role) => ("operators", name.trim(), *role),
        };
        limits::name("name", name)?;
        let (path, settings) = (Path::of([section, name]), role.map(|role| ("role".into(), role.name().into())));
        let entry = self.entries.entry(path.clone()).or_insert_with(|| {
            self.warnings.push(format!("there was no {path}, so it is new"));
            Table::from_iter(settings).into()
        });
        let has = entry.get("role").and_then(Value::as_str).unwrap_or(Role::Admin.name());
        if role.is_some_and(|role| !role.name().eq_ignore_ascii_case(has.trim())) {
            return Err(invalid(format!("the operator {name:?} has the role {has:?}, and all its keys have that")));
        }
        Ok(path)
    }

    pub(super) fn add_key(&mut self, hash: KeyHash, holder: Path) {
        self.differences.push(Difference {
            path: format!("key {}", hash.id()),
            before: None,
            after: holder_line(&holder),
        });
        self.ledger.keys.insert(hash, MadeKey { holder, at: self.now });
    }

    pub(super) fn end_key(&mut self, id: &str, grace: Duration, successor: Option<KeyHash>) -> Result<(), Error> {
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
        let before = holder_line(&holder);
        self.differences.push(Difference { path: format!("key {}", hash.id()), before, after });
        self.ledger.key_ends.insert(*hash, end);
        successor.into_iter().for_each(|successor| self.add_key(successor, holder.clone()));
        Ok(())
    }

    /// A key goes with its holder, and does not pass to a new one of the same name.
    pub(super) fn drop_spent_keys(&mut self) {
        let (before, after, Ledger { keys, key_ends, .. }) = (self.present.0, &self.entries, &mut self.ledger);
        keys.retain(|hash, _| key_ends.get(hash).is_none_or(|end| self.now < *end));
        let is_orphan =
            |key: &MadeKey| key.at != self.now && before.contains_key(&key.holder) != after.contains_key(&key.holder);
        for (hash, key) in keys.extract_if(.., |_, key| is_orphan(key)) {
            self.differences.push(Difference {
                path: format!("key {}", hash.id()),
                before: holder_line(&key.holder),
                after: None,
            });
        }
    }
}

/// Without an admin's key nobody could change the configuration again, and with no key at all anybody could.
pub fn keep_an_admin(before: &Keys, after: &Keys, force: bool) -> Result<(), Error> {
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
