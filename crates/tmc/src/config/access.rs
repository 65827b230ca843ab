//! The `keys` of an application or operator, and `[operators.NAME]`.

use super::reader::{Table, Value};
use crate::api::{Holder, KeyHash, Keys, Role};
use std::collections::BTreeMap;
use std::sync::Arc;

pub fn operators(root: &Table, keys: &mut Keys) -> BTreeMap<Arc<str>, Role> {
    let read = |(name, table): (&str, Table)| {
        let role = table.read("role", |value| value.choice(&Role::BY_NAME)).unwrap_or(Role::Admin);
        add_keys(keys, table.get("keys"), Holder::Operator(name.into(), role));
        (name.into(), role)
    };
    let entries = root.entries("operators").into_iter().filter(|(name, value)| value.is_name(name));
    entries.filter_map(|(name, value)| Some((name, value.table()?))).map(read).collect()
}

pub fn add_keys(keys: &mut Keys, listed: Option<&Value>, holder: Holder) {
    for item in listed.into_iter().flat_map(Value::items) {
        match hash_of(&item).and_then(|hash| keys.insert(hash, holder.clone().into())) {
            Some(Holder::App(other)) => item.report(format!("the application {other:?} already has this key")),
            Some(Holder::Operator(other, _)) => item.report(format!("the operator {other:?} already has this key")),
            None => {}
        }
    }
}

fn hash_of(item: &Value) -> Option<KeyHash> {
    let (hash, is_written_here) = match &item.parts()[..] {
        [(KeyHash::FIELD, hash)] => {
            (hash.text()?.trim().parse().ok().or_else(|| hash.refuse("must be 64 hex digits"))?, true)
        }
        reference => {
            let key = item.secret()?;
            if key.expose().is_empty() || !key.expose().bytes().all(|byte| byte.is_ascii_graphic()) {
                return item.refuse(
                    "a key goes in a header, so it must be one or more ASCII letters, digits and signs, with no space",
                );
            }
            (KeyHash::of(key.expose()), reference.is_empty())
        }
    };
    if is_written_here {
        item.hide_as(hash.id());
    }
    Some(hash)
}
