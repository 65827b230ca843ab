//! `like`: an application or stream that takes all it does not say from another, as staging does from production.
//! It takes no address, so that a copy cannot reach what its original reaches unless someone has said so.

use super::reader::{Table, Value, closest};

pub const OF_APP: &[&str] = &["url", "registry"];
/// An application's databases are the same for all its streams.
pub const OF_STREAM: &[&str] = &["url", "registry", "database"];

/// The tables of `parent`'s `key` by name, each with what it inherits. `own` are the keys that it cannot inherit.
pub fn resolved<'a>(parent: &Table<'a>, key: &'static str, own: &[&str]) -> Vec<(&'a str, Table<'a>)> {
    let all = parent.entries(key);
    let resolve = |name: &'a str, value: &Value<'a>| {
        let Some(like) = value.part("like") else { return Some((name, value.table()?)) };
        let original = original(&like, &all)?;
        refuse_inherited(value, Some(value.clone()), &original, own);
        let table = value.over(&original).table()?;
        table.get("like");
        Some((name, table))
    };
    all.iter().filter(|(name, value)| value.is_name(name)).filter_map(|(name, value)| resolve(name, value)).collect()
}

fn original<'a>(like: &Value<'a>, all: &[(&str, Value<'a>)]) -> Option<Value<'a>> {
    let name = like.text()?;
    match all.iter().find(|(other, _)| *other == name) {
        Some((_, found)) if found.part("like").is_none() => Some(found.clone()),
        Some(_) => like.refuse("must name one that has no `like` itself"),
        None => {
            let meant = closest(&name, all.iter().map(|(other, _)| *other));
            like.refuse(format!(
                "there is none of this name{}",
                meant.map(|it| format!("; did you mean {it:?}?")).unwrap_or_default()
            ))
        }
    }
}

/// Goes through `original` and the copy's own value for it, `given`, side by side.
fn refuse_inherited(copy: &Value, given: Option<Value>, original: &Value, own: &[&str]) {
    for (key, inherited) in original.parts().into_iter().filter(|(key, _)| !key.is_empty()) {
        let given = given.as_ref().and_then(|given| given.part(key));
        if !own.contains(&key) && !original.path.ends_with(".check.headers") {
            refuse_inherited(copy, given, &inherited, own);
        } else if given.is_none() {
            copy.report(format!("must have its own value in place of {}", inherited.path));
        }
    }
}

/// What a copy changes in the routes and groups that it inherits.
#[derive(Clone)]
pub struct Overrides<'a> {
    whole: Value<'a>,
    destinations: Vec<(&'a str, Value<'a>)>,
    topic_prefix: String,
}

impl<'a> Overrides<'a> {
    pub fn of(table: &Table<'a>, takes_prefix: bool) -> Option<Overrides<'a>> {
        table.get("like")?;
        let topic_prefix = takes_prefix.then(|| table.require("topic_prefix").and_then(Value::name)).flatten();
        let (whole, destinations) = (table.whole.clone(), table.entries("destinations"));
        Some(Overrides { whole, destinations, topic_prefix: topic_prefix.unwrap_or_default() })
    }

    pub fn topic(&self, written: &Value, topic: String) -> String {
        if written.is_within(&self.whole) { topic } else { format!("{}{topic}", self.topic_prefix) }
    }

    /// The value that names the route's destination in this copy.
    pub fn destination(&self, named: Value<'a>) -> Option<Value<'a>> {
        let name = named.text()?;
        match self.destinations.iter().find(|(from, _)| *from == name) {
            _ if named.is_within(&self.whole) => Some(named),
            Some((_, to)) => Some(to.clone()),
            None if name == super::destinations::QUEUE => Some(named),
            None => self.whole.refuse(format!(
                "must say what takes the place of the destination at {}, with `destinations = {{ FROM = \"TO\" }}`",
                named.path
            )),
        }
    }
}
