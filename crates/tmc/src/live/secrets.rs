//! Keeping secrets out of what is stored and shown. Each function walks two forms of one entry side by side.

use super::entries::{Entries, Path};
use crate::api::KeyHash;
use crate::config::{HIDDEN, IN_FILE};
use itertools::Itertools;
use toml::{Table, Value};

fn only(key: &str, value: impl Into<Value>) -> Value {
    Table::from_iter([(key.to_owned(), value.into())]).into()
}

fn is_only(value: &Value, key: &str) -> bool {
    value.as_table().is_some_and(|table| table.len() == 1 && table.contains_key(key))
}

/// Stands for an entry's value or its absence, whatever the order of its keys.
pub fn digest(value: Option<&Value>) -> String {
    let text = match value {
        Some(Value::Table(table)) => {
            table.iter().map(|(key, it)| format!("{key:?}={}", digest(Some(it)))).sorted().join(",")
        }
        Some(Value::Array(items)) => format!("[{}]", items.iter().map(|item| digest(Some(item))).join(",")),
        other => other.map_or("none".into(), |scalar| serde_json::to_string(scalar).unwrap_or_default()),
    };
    KeyHash::of(&text).id()
}

/// Replaces each key that is written out by its hash.
pub fn hash_keys(entries: &mut Entries) {
    let is_keys = |Path(path): &Path| matches!(&path[..], [_, _, last] if last == "keys");
    let lists = entries.iter_mut().filter(|(path, _)| is_keys(path)).filter_map(|(_, keys)| keys.as_array_mut());
    for key in lists.flatten() {
        if let Some(text) = key.as_str() {
            *key = only(KeyHash::FIELD, KeyHash::of(text).to_string());
        }
    }
}

/// Puts back the secret for each `{ hidden = "…" }` that `shown` has too. `clear` is what `shown` was made from.
pub fn reveal(value: &mut Value, clear: &Value, shown: &Value) {
    match (value, clear, shown) {
        (value, ..) if value == shown => *value = clear.clone(),
        (Value::Table(table), ..) => {
            for (key, value) in table {
                clear.get(key).zip(shown.get(key)).into_iter().for_each(|(clear, shown)| reveal(value, clear, shown));
            }
        }
        (Value::Array(items), Value::Array(clear), Value::Array(shown)) => {
            for item in items {
                if let Some((clear, _)) = clear.iter().zip(shown).find(|(_, shown)| *shown == item) {
                    *item = clear.clone();
                }
            }
        }
        _ => {}
    }
}

/// What to store of `clear`: a secret that the start-up file has at the same place becomes a reference to it.
pub fn refer_to_file(clear: &Value, shown: &Value, in_file: &Value) -> Value {
    match clear {
        Value::Table(table) if !is_only(shown, HIDDEN) => {
            let stored = |(key, clear): (&String, &Value)| {
                let referred = shown.get(key).zip(in_file.get(key)).map(|(shown, it)| refer_to_file(clear, shown, it));
                (key.clone(), referred.unwrap_or_else(|| clear.clone()))
            };
            Table::from_iter(table.iter().map(stored)).into()
        }
        _ if clear != shown && clear == in_file => only(IN_FILE, true),
        Value::Array(items) if clear != shown => {
            let place = |item: &Value| in_file.as_array()?.iter().position(|it| it == item && it.is_str());
            items
                .iter()
                .map(|item| place(item).map_or_else(|| item.clone(), |at| only(IN_FILE, at as i64)))
                .collect::<Vec<_>>()
                .into()
        }
        _ => clear.clone(),
    }
}

/// Undoes [`refer_to_file`]. A reference to what the file no longer has stays, for the reader to complain of.
pub fn follow_references(stored: &Value, in_file: &Value) -> Value {
    match stored {
        _ if is_only(stored, IN_FILE) => in_file.clone(),
        Value::Table(table) => {
            let follow = |(key, value): (&String, &Value)| {
                (key.clone(), in_file.get(key).map_or_else(|| value.clone(), |it| follow_references(value, it)))
            };
            Table::from_iter(table.iter().map(follow)).into()
        }
        Value::Array(items) => {
            let followed = |item: &Value| in_file.get(usize::try_from(item.get(IN_FILE)?.as_integer()?).ok()?);
            Vec::from_iter(items.iter().map(|item| followed(item).unwrap_or(item).clone())).into()
        }
        _ => stored.clone(),
    }
}
