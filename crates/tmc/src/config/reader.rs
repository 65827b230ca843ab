//! Walking a TOML document while collecting every problem. A value that is wrong reads as absent, so the walk goes on.
//! No message here quotes a value, since any of them might be a secret.

use crate::text;
use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tmc_connectors::Secret;
use tmc_lifecycle::limits;
use toml::de::{DeTable, DeValue};

pub struct Source<'a> {
    /// Where relative paths start.
    folder: &'a Path,
    /// Each with the byte that it points at.
    problems: RefCell<Vec<(usize, String)>>,
}

impl<'a> Source<'a> {
    pub fn new(folder: &'a Path) -> Source<'a> {
        Source { folder, problems: RefCell::default() }
    }

    pub fn root(&'a self, document: &'a DeValue<'a>) -> Value<'a> {
        Value { source: self, path: String::new(), at: 0, value: document }
    }

    pub fn problems(&self) -> Vec<(usize, String)> {
        self.problems.take()
    }
}

#[derive(Clone)]
pub struct Value<'a> {
    source: &'a Source<'a>,
    /// Such as `apps.shop.streams.orders.routes[0].topic`.
    pub path: String,
    at: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Value<'a> {
    /// Reports a problem here. Returns `None` for the caller to pass on.
    pub fn refuse<T>(&self, why: impl Display) -> Option<T> {
        self.report(why);
        None
    }

    pub fn report(&self, why: impl Display) {
        self.source.problems.borrow_mut().push((self.at, format!("{}: {why}", self.path)));
    }

    pub fn accept<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_or_else(|why| self.refuse(why), Some)
    }

    /// Runs `read`, and gives what it read only if it found no problem, so that one slip is not reported twice.
    pub fn flawless<T>(&self, read: impl FnOnce() -> T) -> Option<T> {
        let before = self.source.problems.borrow().len();
        Some(read()).filter(|_| self.source.problems.borrow().len() == before)
    }

    fn mistyped<T>(&self, wanted: &str) -> Option<T> {
        let found = self.value.type_str();
        self.refuse(format!("must be {wanted}, not {} {found}", if found.starts_with(['a', 'i']) { "an" } else { "a" }))
    }

    fn child(&self, step: &str, at: usize, value: &'a DeValue<'a>) -> Value<'a> {
        let path = format!("{}{step}", self.path).trim_start_matches('.').to_owned();
        Value { source: self.source, path, at, value }
    }

    /// The entries of a table whose keys are the user's to choose, in the order of the file.
    pub fn entries(&self) -> Vec<(&'a str, Value<'a>)> {
        let table: Option<&'a DeTable<'a>> = self.value.as_table().or_else(|| self.mistyped("a table"));
        let mut entries = Vec::new();
        for (key, value) in table.into_iter().flatten() {
            let name: &str = key.get_ref();
            entries.push((name, self.child(&format!(".{}", name.escape_debug()), key.span().start, value.get_ref())));
        }
        entries.sort_by_key(|(_, value)| value.at);
        entries
    }

    pub fn table(&self) -> Option<Table<'a>> {
        self.flawless(|| Table { whole: self.clone(), entries: self.entries(), known: RefCell::default() })
    }

    pub fn items(&self) -> Vec<Value<'a>> {
        let wanted =
            if self.value.is_table() { "an array (a header for one has [[double brackets]])" } else { "an array" };
        let items = self.value.as_array().or_else(|| self.mistyped(wanted)).into_iter().flat_map(|items| items.iter());
        items
            .enumerate()
            .map(|(nth, item)| self.child(&format!("[{nth}]"), item.span().start, item.get_ref()))
            .collect()
    }

    pub fn text(&self) -> Option<String> {
        self.value.as_str().map(String::from).or_else(|| self.mistyped("a string"))
    }

    /// A topic, group or route.
    pub fn name(&self) -> Option<String> {
        self.text().filter(|name| self.is_name(name))
    }

    pub fn is_name(&self, name: &str) -> bool {
        self.accept(limits::name("name", name).map_err(|error| error.detail)).is_some()
    }

    /// One of some words, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim())).map(|&(_, value)| value);
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
        chosen.or_else(|| self.refuse(format!("must be one of {}", words.join(", "))))
    }

    pub fn flag(&self) -> Option<bool> {
        self.value.as_bool().or_else(|| self.mistyped("true or false"))
    }

    pub fn count(&self) -> Option<u32> {
        let integer = self.value.as_integer().or_else(|| self.mistyped("a whole number"))?;
        let count = u32::from_str_radix(integer.as_str(), integer.radix()).ok().filter(|&count| count > 0);
        count.or_else(|| self.refuse(format!("must be from 1 to {}", u32::MAX)))
    }

    pub fn size(&self) -> Option<usize> {
        const WANTED: &str = "a size above zero, such as 65536 or \"4MiB\"";
        match self.value {
            DeValue::Integer(_) => self.count().map(|bytes| bytes as usize),
            DeValue::String(text) => match text.trim().parse() {
                Ok(bytesize::ByteSize(bytes @ 1..)) => Some(bytes as usize),
                _ => self.refuse(format!("must be {WANTED}")),
            },
            _ => self.mistyped(WANTED),
        }
    }

    pub fn duration(&self) -> Option<Duration> {
        let given = self.value.as_str().or_else(|| self.mistyped("a duration in quotes, such as \"5s\""))?;
        let field = self.path.rsplit('.').next().unwrap_or_default();
        self.accept(text::duration(field, given).map_err(|error| error.detail))
    }

    pub fn positive_duration(&self) -> Option<Duration> {
        self.duration().and_then(|it| if it.as_millis() == 0 { self.refuse("must be at least 1ms") } else { Some(it) })
    }

    pub fn file(&self) -> Option<PathBuf> {
        self.text().map(|path| self.source.folder.join(path))
    }

    /// A string, `{ env = "NAME" }` or `{ file = "PATH" }`.
    pub fn secret(&self) -> Option<Secret> {
        const FORMS: &str = "{ env = \"NAME\" } or { file = \"PATH\" }";
        let text = match self.value {
            DeValue::String(text) if names_a_variable(text) => {
                self.refuse(format!("`$…` is not expanded; give the whole value as {FORMS}"))
            }
            DeValue::String(text) => Some(text.to_string()),
            DeValue::Table(_) => match &self.entries()[..] {
                [("env", name)] => name.variable(),
                [("file", path)] => path.contents(),
                _ => self.refuse(format!("must be a string, {FORMS}")),
            },
            _ => self.mistyped(&format!("a string, {FORMS}")),
        };
        text.map(Secret::new)
    }

    /// A secret, or a number or boolean as text.
    pub fn setting(&self) -> Option<Secret> {
        match self.value {
            DeValue::Integer(number) => Some(Secret::new(number.to_string())),
            DeValue::Float(number) => Some(Secret::new(number.to_string())),
            DeValue::Boolean(flag) => Some(Secret::new(flag.to_string())),
            _ => self.secret(),
        }
    }

    fn variable(&self) -> Option<String> {
        let name = self.text()?;
        let value = std::env::var(&name).ok().filter(|value| !value.is_empty());
        value.or_else(|| self.refuse(format!("the environment variable {name:?} is not set, or is empty")))
    }

    fn contents(&self) -> Option<String> {
        let path = self.file()?;
        let text = self.accept(std::fs::read_to_string(&path).map_err(|why| format!("cannot read {path:?}: {why}")))?;
        match text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            "" => self.refuse(format!("{path:?} is empty")),
            secret => Some(secret.into()),
        }
    }
}

/// A table with fixed keys. When it is dropped, each key that nobody asked for is reported.
pub struct Table<'a> {
    pub whole: Value<'a>,
    entries: Vec<(&'a str, Value<'a>)>,
    known: RefCell<Vec<&'static str>>,
}

impl<'a> Table<'a> {
    pub fn get(&self, key: &'static str) -> Option<&Value<'a>> {
        self.known.borrow_mut().push(key);
        self.entries.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn require(&self, key: &'static str) -> Option<&Value<'a>> {
        self.get(key).or_else(|| self.whole.refuse(format!("`{key}` is missing")))
    }

    pub fn read<T>(&self, key: &'static str, read: impl FnOnce(&Value<'a>) -> Option<T>) -> Option<T> {
        self.get(key).and_then(read)
    }

    pub fn items(&self, key: &'static str) -> Vec<Value<'a>> {
        self.get(key).map(Value::items).unwrap_or_default()
    }

    pub fn entries(&self, key: &'static str) -> Vec<(&'a str, Value<'a>)> {
        self.get(key).map(Value::entries).unwrap_or_default()
    }

    /// For a table whose keys cannot be judged.
    pub fn abandon(mut self) {
        self.entries.clear();
    }
}

impl Drop for Table<'_> {
    fn drop(&mut self) {
        let known = self.known.get_mut();
        known.sort_unstable();
        known.dedup();
        for (key, value) in self.entries.iter().filter(|(key, _)| !known.contains(key)) {
            match closest(key, known.iter().copied()) {
                Some(meant) => value.report(format!("unknown key; did you mean `{meant}`?")),
                None => value.report(format!("unknown key; the keys here are {}", known.join(", "))),
            }
        }
    }
}

pub fn closest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let scored = known.map(|name| (strsim::jaro_winkler(&typed.to_lowercase(), &name.to_lowercase()), name));
    scored.filter(|&(score, _)| score > 0.82).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// `${NAME}` anywhere, or `$NAME` alone.
fn names_a_variable(text: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_')
    };
    text.strip_prefix('$').is_some_and(is_name) || text.split_once("${").is_some_and(|(_, rest)| rest.contains('}'))
}
