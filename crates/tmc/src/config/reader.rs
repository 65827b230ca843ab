//! Walking a TOML document while collecting every problem. A value that is wrong reads as absent, so the walk goes on.
//! No message here quotes a value, since any of them might be a secret.

use crate::text;
use std::cell::RefCell;
use std::fmt::Display;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use tmc_connectors::Secret;
use tmc_lifecycle::limits;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// The one key of the table that stands in for a secret wherever the configuration is shown.
pub const HIDDEN: &str = "hidden";
/// That of the table which a live change stores for a secret that the start-up file has in the same place.
pub const IN_FILE: &str = "as_in_the_start_up_file";

pub struct Source<'a> {
    /// Where relative paths start.
    folder: &'a Path,
    problems: RefCell<Vec<Problem>>,
    secrets: RefCell<Vec<Written>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    /// The byte that it points at.
    pub at: usize,
    pub path: String,
    pub why: String,
}

/// Where a secret is written out in the text, and what may be shown in its place.
pub type Written = (Range<usize>, String);

impl<'a> Source<'a> {
    pub fn new(folder: &'a Path) -> Source<'a> {
        Source { folder, problems: RefCell::default(), secrets: RefCell::default() }
    }

    pub fn root(&'a self, document: &'a DeValue<'a>) -> Value<'a> {
        Value { source: self, path: String::new(), at: 0, span: 0..0, value: document, base: None }
    }

    pub fn problems(&self) -> Vec<Problem> {
        self.problems.take()
    }

    pub fn secrets(&self) -> Vec<Written> {
        self.secrets.take()
    }
}

#[derive(Clone)]
pub struct Value<'a> {
    source: &'a Source<'a>,
    /// Such as `apps.shop.streams.orders.routes[0].topic`. What is inherited keeps the path where it is written.
    pub path: String,
    at: usize,
    span: Range<usize>,
    value: &'a DeValue<'a>,
    /// The table that this one takes its missing keys from.
    base: Option<Rc<Value<'a>>>,
}

impl<'a> Value<'a> {
    /// Reports a problem here. Returns `None` for the caller to pass on.
    pub fn refuse<T>(&self, why: impl Display) -> Option<T> {
        self.report(why);
        None
    }

    pub fn report(&self, why: impl Display) {
        self.source.problems.borrow_mut().push(Problem { at: self.at, path: self.path.clone(), why: why.to_string() });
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

    fn child(&self, step: &str, at: usize, value: &'a Spanned<DeValue<'a>>) -> Value<'a> {
        let path = format!("{}{step}", self.path).trim_start_matches('.').to_owned();
        Value { source: self.source, path, at, span: value.span(), value: value.get_ref(), base: None }
    }

    /// The entries of a table whose keys are the user's to choose, in the order of the file.
    pub fn entries(&self) -> Vec<(&'a str, Value<'a>)> {
        let table: Option<&'a DeTable<'a>> = self.value.as_table().or_else(|| self.mistyped("a table"));
        let mut entries = Vec::new();
        for (key, value) in table.into_iter().flatten() {
            let name: &str = key.get_ref();
            entries.push((name, self.child(&format!(".{}", name.escape_debug()), key.span().start, value)));
        }
        entries.sort_by_key(|(_, value)| value.at);
        for (name, inherited) in self.base.iter().flat_map(|base| base.entries()) {
            match entries.iter_mut().find(|(own, _)| *own == name) {
                Some((_, own)) => *own = own.over(&inherited),
                None => entries.push((name, inherited)),
            }
        }
        entries
    }

    /// This value, with the keys of `base` that it lacks if both are tables, at any depth.
    pub fn over(&self, base: &Value<'a>) -> Value<'a> {
        let base = self.base.as_ref().map_or_else(|| base.clone(), |nearer| nearer.over(base));
        let are_tables = self.is_plain_table() && base.is_plain_table();
        Value { base: are_tables.then(|| Rc::new(base)), ..self.clone() }
    }

    fn is_plain_table(&self) -> bool {
        let is_reference =
            |table: &DeTable| table.len() == 1 && (table.contains_key("env") || table.contains_key("file"));
        self.value.as_table().is_some_and(|table| !is_reference(table))
    }

    /// Its entries or items, with no complaint if it has none.
    pub fn parts(&self) -> Vec<(&'a str, Value<'a>)> {
        match self.value {
            DeValue::Table(_) => self.entries(),
            DeValue::Array(_) => self.items().into_iter().map(|item| ("", item)).collect(),
            _ => Vec::new(),
        }
    }

    pub fn part(&self, key: &str) -> Option<Value<'a>> {
        self.parts().into_iter().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Whether it is written within `table`, and not inherited from elsewhere.
    pub fn is_within(&self, table: &Value) -> bool {
        self.path.strip_prefix(&table.path).is_some_and(|rest| rest.starts_with('.'))
    }

    /// The byte at which the value with this path, or the nearest that holds it, is written.
    pub fn find(&self, path: &str) -> usize {
        let holds = |value: &Value| {
            path.strip_prefix(&value.path).is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']))
        };
        self.parts().into_iter().find(|(_, value)| holds(value)).map_or(self.at, |(_, value)| value.find(path))
    }

    /// Stands for what is written, whatever its order and layout.
    pub fn fingerprint(&self) -> u64 {
        let (mut hasher, mut parts) = (xxhash_rust::xxh3::Xxh3::new(), self.parts());
        parts.sort_by_key(|(name, _)| *name);
        parts.iter().for_each(|(name, value)| (name, value.fingerprint()).hash(&mut hasher));
        if parts.is_empty() {
            format!("{:?}", self.value).hash(&mut hasher);
        }
        hasher.finish()
    }

    pub fn table(&self) -> Option<Table<'a>> {
        self.flawless(|| self.fields())
    }

    pub fn fields(&self) -> Table<'a> {
        Table { whole: self.clone(), entries: self.entries(), known: RefCell::default() }
    }

    pub fn items(&self) -> Vec<Value<'a>> {
        let wanted =
            if self.value.is_table() { "an array (a header for one has [[double brackets]])" } else { "an array" };
        let items = self.value.as_array().or_else(|| self.mistyped(wanted)).into_iter().flat_map(|items| items.iter());
        items.enumerate().map(|(nth, item)| self.child(&format!("[{nth}]"), item.span().start, item)).collect()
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
            DeValue::String(text) => {
                self.hint_for(text).into_iter().for_each(|hint| self.hide_as(hint));
                Some(text.to_string())
            }
            DeValue::Table(_) => match &self.entries()[..] {
                [(HIDDEN, _)] => self.refuse("the configuration has no hidden value like this here, so write it out"),
                [(IN_FILE, _)] => self.refuse("a live change needs the secret that the start-up file had here"),
                [("env", name)] => name.variable(),
                [("file", path)] => path.contents(),
                _ => self.refuse(format!("must be a string, {FORMS}")),
            },
            _ => self.mistyped(&format!("a string, {FORMS}")),
        };
        text.map(Secret::new)
    }

    /// Replaces any earlier hint.
    pub fn hide_as(&self, hint: String) {
        self.source.secrets.borrow_mut().push((self.span.clone(), hint));
    }

    /// Of a URL, the scheme and host may be shown. `None` if there is no more to it.
    fn hint_for(&self, secret: &str) -> Option<String> {
        let is_address = ["url", "registry", "zookeeper"].iter().any(|key| self.path.ends_with(&format!(".{key}")));
        let Some((scheme, rest)) = secret.split_once("://").filter(|_| is_address) else {
            let nth = self.path.strip_suffix(']').and_then(|path| path.rsplit_once('['));
            return Some(nth.map_or(String::new(), |(_, nth)| format!("#{nth}")));
        };
        // An `@` further on may be part of a password or of a query, so that neither side is surely the host.
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let host = authority.rsplit('@').next().filter(|_| !tail.contains('@')).unwrap_or_default();
        (host != rest.trim_end_matches('/')).then(|| format!("{scheme}://{host}/…"))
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
