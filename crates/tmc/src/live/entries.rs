//! A configuration as entries, which are what a live change sets or removes: one application, stream, route and so on.

use super::invalid;
use crate::config::problems::Document;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;
use tmc_lifecycle::Error;
use toml::{Table, Value};

/// In the order of the document. An entry's value lacks the entries below it.
pub type Entries = IndexMap<Path, Value>;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Path(pub Vec<String>);

/// How an entry holds the entries under one of its keys.
#[derive(Clone, Copy)]
enum Holding {
    One,
    ByName,
    /// An array of tables, which this function names.
    Listed(fn(&Value) -> Option<String>),
}

fn holding(entry: &[String], key: &str) -> Option<Holding> {
    match (&Vec::from_iter(entry.iter().map(String::as_str))[..], key) {
        ([], "data_sources" | "destinations" | "apps" | "operators") => Some(Holding::ByName),
        ([], _) | (["apps" | "operators", _], "keys") | (["rocketmq"], "accounts") => Some(Holding::One),
        (["apps", _], "fences" | "databases" | "streams") => Some(Holding::ByName),
        (["apps", _, "streams", _], "routes") => Some(Holding::Listed(|route| {
            text(route, "name").map(String::from).or_else(|| joined(route, "topic", "destination"))
        })),
        (["apps", _, "streams", _], "groups") => Some(Holding::Listed(|group| joined(group, "topic", "name"))),
        _ => None,
    }
}

/// Whether an entry is one of the sections that a server reads only at its start.
pub fn is_fixed(Path(path): &Path) -> bool {
    matches!(&path[..], [section] if section != "cmdb")
}

fn text<'a>(table: &'a Value, key: &str) -> Option<&'a str> {
    table.get(key)?.as_str()
}

fn joined(table: &Value, first: &str, second: &str) -> Option<String> {
    Some(format!("{}/{}", text(table, first)?, text(table, second)?))
}

impl Path {
    pub fn of<'a>(steps: impl IntoIterator<Item = &'a str>) -> Path {
        Path(steps.into_iter().map(String::from).collect())
    }

    pub fn parse(text: &str) -> Result<Path, Error> {
        let unfit = || invalid(format!("the path {text:?} is no dotted TOML key, such as `apps.shop.streams.orders`"));
        let table = format!("{text} = 0").parse::<Table>().map_err(|_| unfit())?;
        let steps = std::iter::successors(table.iter().next(), |(_, value)| value.as_table()?.iter().next());
        Ok(Path::of(steps.map(|(key, _)| key.as_str())))
    }

    pub fn starts_with(&self, other: &Path) -> bool {
        self.0.starts_with(&other.0)
    }

    pub fn then(&self, step: &str) -> Path {
        Path([&self.0[..], &[step.into()]].concat())
    }

    /// The entry above this one, and how it holds it. `None` if this is no entry's path.
    fn place(&self) -> Option<(Path, Holding)> {
        let mut above = 0;
        loop {
            let how = holding(&self.0[..above], self.0.get(above)?)?;
            let end = above + if matches!(how, Holding::One) { 1 } else { 2 };
            if end == self.0.len() {
                return Some((Path(self.0[..above].into()), how));
            }
            above = Some(end).filter(|end| *end < self.0.len())?;
        }
    }

    /// `None` for an entry at the top.
    pub fn parent(&self) -> Option<Path> {
        self.place().map(|(parent, _)| parent).filter(|parent| !parent.0.is_empty())
    }

    /// Where a value belongs that was given for this path. A route or group takes its name from its settings.
    pub fn for_value(&self, value: &Value) -> Result<Path, Error> {
        let list = if self.place().is_some() { Path(self.0[..self.0.len() - 1].into()) } else { self.clone() };
        match (list.then("").place(), self.place()) {
            (Some((_, Holding::Listed(name_of))), _) => Ok(list.then(&name_of(value).unwrap_or_default())),
            (_, Some(_)) => Ok(self.clone()),
            _ => {
                Err(invalid(format!("{self} is no entry, such as a destination, an application, a stream or a route")))
            }
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let is_bare =
            |step: &str| !step.is_empty() && step.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it));
        let written =
            |step: &String| if is_bare(step) { step.clone() } else { serde_json::Value::from(&**step).to_string() };
        out.write_str(&self.0.iter().map(written).join("."))
    }
}

/// The errors quote nothing of the text, which `name` stands for.
pub fn parse(name: &str, text: &str) -> Result<Table, Error> {
    let errors = || Document::parse(text).judge(name, Vec::new()).err();
    text.parse().map_err(|error: toml::de::Error| invalid(errors().unwrap_or_else(|| error.message().into())))
}

/// A document with no application has `default`, which then stays when another is added.
pub fn of_document(document: Table) -> Entries {
    let mut entries = Entries::new();
    split(Path::default(), document.into(), &mut entries);
    entries.retain(|path, value| !path.0.is_empty() || value.as_table().is_some_and(|rest| !rest.is_empty()));
    with_an_app(entries)
}

pub fn with_an_app(mut entries: Entries) -> Entries {
    if !entries.keys().any(|path| path.0.first().is_some_and(|section| section == "apps")) {
        entries.insert(Path::of(["apps", "default"]), Table::new().into());
    }
    entries
}

/// What does not have the shape of entries stays in the one above, for the configuration's reader to complain of.
pub fn split(path: Path, mut value: Value, into: &mut Entries) {
    let mut below = Vec::new();
    if let Some(table) = value.as_table_mut() {
        table.retain(|key, held| {
            let named: Option<Vec<(Path, Value)>> = match (holding(&path.0, key), &*held) {
                (Some(Holding::One), _) => Some(vec![(path.then(key), held.clone())]),
                (Some(Holding::ByName), Value::Table(named)) => {
                    Some(named.iter().map(|(name, value)| (path.then(key).then(name), value.clone())).collect())
                }
                // An empty array is kept, since it keeps a copy from inheriting its original's.
                (Some(Holding::Listed(name_of)), Value::Array(items)) if !items.is_empty() => {
                    items.iter().map(|item| Some((path.then(key).then(&name_of(item)?), item.clone()))).collect()
                }
                _ => None,
            };
            named
                .filter(|named| named.iter().map(|(path, _)| path).all_unique())
                .map(|named| below.extend(named))
                .is_none()
        });
    }
    into.insert(path, value);
    below.into_iter().for_each(|(path, value)| split(path, value, into));
}

pub fn to_document(entries: &Entries) -> String {
    let mut document = entries.get(&Path::default()).cloned().unwrap_or(Table::new().into());
    for (path, value) in entries.iter().sorted_by_key(|(path, _)| path.0.len()) {
        insert(&mut document, path, value.clone());
    }
    let mut text = String::new();
    document.as_table().into_iter().for_each(|root| write(&Path::default(), root, &mut text));
    text.trim_start().into()
}

/// One line for each, with tables inline.
pub fn to_settings<'a>(settings: impl IntoIterator<Item = (&'a String, &'a Value)>) -> String {
    settings.into_iter().map(|(key, value)| format!("{} = {value}\n", Path::of([&**key]))).collect()
}

/// Each entry gets a header, and nothing else does.
fn write(path: &Path, table: &Table, text: &mut String) {
    let sections = |key: &str, value| -> Option<Vec<(Path, bool, &Table)>> {
        let (here, value): (_, &Value) = (path.then(key), value);
        match holding(&path.0, key)? {
            Holding::One => Some(vec![(here, false, value.as_table()?)]),
            Holding::ByName => {
                value.as_table()?.iter().map(|(name, it)| Some((here.then(name), false, it.as_table()?))).collect()
            }
            Holding::Listed(_) => {
                let items = value.as_array().filter(|items| !items.is_empty())?;
                items.iter().map(|item| Some((here.clone(), true, item.as_table()?))).collect()
            }
        }
    };
    *text += &to_settings(table.iter().filter(|(key, value)| sections(key, value).is_none()));
    for (path, is_item, table) in table.iter().filter_map(|(key, value)| sections(key, value)).flatten() {
        *text += &if is_item { format!("\n[[{path}]]\n") } else { format!("\n[{path}]\n") };
        write(&path, table, text);
    }
}

fn insert(document: &mut Value, path: &Path, value: Value) -> Option<()> {
    let (parent, how) = path.place()?;
    let table = parent.0.iter().try_fold(document, |value, step| value.get_mut(step))?.as_table_mut()?;
    let (key, name) = (&path.0[parent.0.len()], path.0.last()?);
    match how {
        Holding::One => drop(table.insert(key.clone(), value)),
        Holding::ByName => {
            drop(table.entry(key).or_insert(Table::new().into()).as_table_mut()?.insert(name.clone(), value))
        }
        Holding::Listed(_) => table.entry(key).or_insert(Value::Array(Vec::new())).as_array_mut()?.push(value),
    }
    Some(())
}
