//! What the alert webhook has been told, and what it has yet to hear. Only the difference is kept, so an outage of the
//! webhook queues nothing.

use serde::Serialize;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};
use tmc_proto as pb;

/// What is gone by the next look, as in a handover, is never told.
const LOOKS_TO_FIRE: u32 = 2;
/// Something that comes and goes stays one alert.
const LOOKS_TO_END: u32 = 4;
const CHANGES_AT_ONCE: usize = 100;

/// What an alert is about. Its detail may change while it lasts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub kind: String,
    pub app: Option<String>,
    pub stream: Option<String>,
    pub route: Option<String>,
    pub data_source: Option<String>,
    /// For a trouble of one node's own, so that its end there does not end it for the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl Subject {
    pub fn of(pb::Alert { kind, detail, app, stream, route }: pb::Alert) -> (Subject, String) {
        (Subject { kind, app, stream, route, data_source: None, node: None }, detail)
    }

    /// The same on every node that has this subject.
    fn id(&self) -> String {
        let digest = Sha256::digest(serde_json::to_vec(self).unwrap_or_default());
        digest[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

#[derive(Debug, Serialize)]
pub struct Change {
    id: String,
    pub status: &'static str,
    #[serde(flatten)]
    pub subject: Subject,
    detail: String,
}

#[derive(Default)]
struct Entry {
    detail: String,
    seen: u32,
    /// Looks in a row that did not find it.
    missed: u32,
    is_told: bool,
}

#[derive(Default)]
pub struct AlertBook(BTreeMap<Subject, Entry>);

impl AlertBook {
    /// Takes one look. An alert whose stream could not be looked at is `unknown`, and stays as it is.
    pub fn see(&mut self, found: Vec<(Subject, String)>, unknown: impl Fn(&Subject) -> bool) {
        let mut present = BTreeSet::new();
        for (subject, detail) in found {
            if present.insert(subject.clone()) {
                let entry = self.0.entry(subject).or_default();
                *entry = Entry { detail, seen: entry.seen.saturating_add(1), missed: 0, ..*entry };
            }
        }
        self.0.retain(|subject, entry| {
            if !present.contains(subject) && !unknown(subject) {
                entry.missed = entry.missed.saturating_add(1);
            }
            entry.is_told || entry.missed == 0
        });
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.0.keys()
    }

    /// For an alert that another node goes on with.
    pub fn forget(&mut self, subject: &Subject) {
        self.0.remove(subject);
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |(subject, entry): (&Subject, &Entry)| {
            let status = match entry.is_told {
                false if entry.seen >= LOOKS_TO_FIRE => "firing",
                true if entry.missed >= LOOKS_TO_END => "resolved",
                _ => return None,
            };
            Some(Change { id: subject.id(), status, subject: subject.clone(), detail: entry.detail.clone() })
        };
        self.0.iter().filter_map(change).take(CHANGES_AT_ONCE).collect()
    }

    pub fn told(&mut self, changes: &[Change]) {
        for Change { subject, .. } in changes {
            if self.0.get_mut(subject).is_some_and(|entry| std::mem::replace(&mut entry.is_told, true)) {
                self.forget(subject);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dead(stream: usize) -> (Subject, String) {
        Subject::of(pb::Alert { kind: "dead".into(), stream: Some(stream.to_string()), ..Default::default() })
    }

    /// A look is `x` with the alert, `-` without, and `?` when that is unknown. It is answered by the change's initial.
    fn told(looks: &str) -> String {
        let mut book = AlertBook::default();
        let answer = |look| {
            book.see(Vec::from_iter((look == 'x').then(|| dead(0))), |_| look == '?');
            let changes = book.changes();
            book.told(&changes);
            changes.first().map_or(" ", |change| &change.status[..1])
        };
        looks.chars().map(answer).collect()
    }

    #[test]
    fn only_what_lasts_is_told_and_only_once() {
        for (looks, changes) in [
            ("x-x-x-----", "          "),
            ("xxxx------", " f     r  "),
            ("xx---x---x", " f        "),
            ("xx????????", " f        "),
            ("xx----xx--", " f   r f  "),
        ] {
            assert_eq!(told(looks), changes, "{looks}");
        }
    }

    #[test]
    fn a_flood_goes_out_in_bounded_parts_with_none_lost() {
        let (mut book, mut sizes) = (AlertBook::default(), Vec::new());
        for _ in 0..5 {
            book.see((0..250).map(dead).collect(), |_| false);
            let changes = book.changes();
            book.told(&changes);
            sizes.push(changes.len());
        }
        assert_eq!(sizes, [0, 100, 100, 50, 0]);
    }
}
