//! What a change does, as people read it.

use super::entries::{Entries, Path};
use super::ledger::Difference;
use tmc_proto as pb;
use toml::Value;

/// An entry's settings as dotted keys with their values.
fn settings(path: Path, value: &Value, into: &mut Vec<(Path, Value)>) {
    match value
        .as_table()
        .filter(|table| path.0.is_empty() || !(table.is_empty() || table.contains_key(crate::config::HIDDEN)))
    {
        Some(table) => table.iter().for_each(|(key, value)| settings(path.then(key), value, into)),
        None => into.push((path, value.clone())),
    }
}

/// The lines of `shown` whose settings `other` does not have alike. So a secret shows as changed, and stays hidden.
fn lines(path: &Path, (clear, shown): (&Entries, &Entries), other: &Entries) -> Option<Vec<String>> {
    let (own, mut all) = (clear.get(path)?, Vec::new());
    shown.get(path).into_iter().for_each(|value| settings(Path::default(), value, &mut all));
    let at = |entry: &Value, key: &Path| key.0.iter().try_fold(entry, |value, step| value.get(step)).cloned();
    all.retain(|(key, _)| at(own, key) != other.get(path).and_then(|entry| at(entry, key)));
    let line =
        |(key, value): (Path, Value)| if key.0.is_empty() { value.to_string() } else { format!("{key} = {value}") };
    Some(all.into_iter().map(line).collect())
}

/// Each side is its entries, and the same with their secrets hidden.
pub fn of_entry(path: &Path, before: (&Entries, &Entries), after: (&Entries, &Entries)) -> Difference {
    Difference { path: path.to_string(), before: lines(path, before, after.0), after: lines(path, after, before.0) }
}

impl From<Difference> for pb::Difference {
    fn from(Difference { path, before, after }: Difference) -> pb::Difference {
        let change = match (&before, &after) {
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        pb::Difference {
            path,
            change: change.into(),
            before: before.unwrap_or_default(),
            after: after.unwrap_or_default(),
        }
    }
}
