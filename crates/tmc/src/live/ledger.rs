//! All that is stored of the live configuration. `docs/live-configuration.md` describes the format.

use super::entries::Path;
use crate::api::KeyHash;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use tmc_engine::{ARCHIVE_BYTES, Clock, SystemClock};
use tmc_lifecycle::{Actor, Code, Error, Time};
use toml::Value;

const FORMAT: u32 = 1;
const KEPT_DIFFERENCES: usize = 200;
const REVISIONS: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Ledger {
    format: u32,
    #[serde(skip)]
    pub version: u64,
    pub overrides: Vec<Override>,
    /// Those that `tmc key` made. They are no part of the document, so no apply or rollback touches them.
    pub keys: BTreeMap<KeyHash, MadeKey>,
    /// When each key that was revoked or rotated stops working, whoever lists it.
    pub key_ends: BTreeMap<KeyHash, Time>,
    pub imported: BTreeMap<String, Imported>,
    /// Oldest first.
    pub history: VecDeque<Revision>,
}

/// A live change of one entry.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub path: Path,
    /// `None` removes the entry.
    pub value: Option<Value>,
    /// The digest of what the start-up file had, and then of each live value since. A file with any other was edited later.
    pub seen: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MadeKey {
    /// `apps.NAME` or `operators.NAME`.
    pub holder: Path,
    pub at: Time,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Imported {
    pub owners: BTreeSet<String>,
    pub has_vanished: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Revision {
    pub version: u64,
    pub at: Time,
    pub by: String,
    pub reason: Option<String>,
    pub action: String,
    pub differences: Vec<Difference>,
    pub more_differences: u64,
    /// Each override that it changed, as it was before.
    pub undo: Vec<(Path, Option<Override>)>,
}

/// The settings of one entry that differ, with secrets hidden. `None` where there is no such entry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Difference {
    pub path: String,
    pub before: Option<Vec<String>>,
    pub after: Option<Vec<String>>,
}

impl Ledger {
    pub fn decode((version, json): (u64, Bytes)) -> Result<Ledger, Error> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
            moved_to: Option<String>,
        }
        let unreadable = |why| Error::new(Code::Damaged, format!("the stored configuration cannot be read: {why}"));
        // The parser's own message could quote a secret.
        let malformed = |error: serde_json::Error| unreadable(format!("it is malformed at byte {}", error.column()));
        match serde_json::from_slice(&json).map_err(malformed)? {
            Head { moved_to: Some(to), .. } => Err(unreadable(format!(
                "it was moved to the data source {to:?}, so keep that in the start-up file, under another name if you like"
            ))),
            Head { format: FORMAT, .. } => Ok(Ledger { version, ..serde_json::from_slice(&json).map_err(malformed)? }),
            Head { format, .. } => Err(unreadable(format!("it has format {format}, and this release reads {FORMAT}"))),
        }
    }

    /// What is left where a ledger was, so that no server goes back to it and to the keys that were revoked since.
    pub fn forwarding_note(to: &str) -> Bytes {
        format!(r#"{{"moved_to":{},"format":{FORMAT}}}"#, serde_json::Value::from(to)).into()
    }

    pub fn is_forwarding_note(stored: &[u8]) -> bool {
        stored.starts_with(br#"{"moved_to":"#)
    }

    /// Makes the next version, with these overrides in place of those of the same paths.
    pub fn revise(
        &mut self,
        (action, actor): (&str, &Actor),
        differences: &[Difference],
        changes: Vec<(Path, Option<Override>)>,
    ) {
        self.version += 1;
        self.history.push_back(Revision {
            version: self.version,
            at: SystemClock.now(),
            by: actor.name.clone(),
            reason: actor.reason.clone(),
            action: action.into(),
            differences: differences.iter().take(KEPT_DIFFERENCES).cloned().collect(),
            more_differences: differences.len().saturating_sub(KEPT_DIFFERENCES) as u64,
            undo: Ledger::set(&mut self.overrides, changes),
        });
    }

    /// Forgets the oldest revisions for which there is no room.
    pub fn encode(&mut self) -> Result<Bytes, Error> {
        self.format = FORMAT;
        self.history.drain(..self.history.len().saturating_sub(REVISIONS));
        loop {
            let json = serde_json::to_vec(self).map_err(|_| super::invalid("a value of it cannot be stored"))?;
            match self.history.len() {
                _ if json.len() <= ARCHIVE_BYTES => return Ok(json.into()),
                revisions @ 2.. => drop(self.history.drain(..revisions.div_ceil(8))),
                _ => {
                    let why = format!("the live changes take {} bytes, and the limit is {ARCHIVE_BYTES}", json.len());
                    return Err(Error::new(Code::TooLarge, why));
                }
            }
        }
    }

    /// Puts each override in place of the one with its path, or with `None` takes that away. Returns the earlier ones.
    fn set(overrides: &mut Vec<Override>, changes: Vec<(Path, Option<Override>)>) -> Vec<(Path, Option<Override>)> {
        let mut by_path =
            indexmap::IndexMap::<_, _>::from_iter(overrides.drain(..).map(|it| (it.path.clone(), Some(it))));
        let earlier =
            changes.into_iter().map(|(path, next)| (path.clone(), by_path.insert(path, next).flatten())).collect();
        overrides.extend(by_path.into_values().flatten());
        earlier
    }

    pub fn overrides_in(&self, version: u64) -> Result<Vec<Override>, Error> {
        let oldest = self.history.front().map_or(self.version, |first| first.version - 1);
        if !(oldest..=self.version).contains(&version) {
            let why = format!("the history has the versions {oldest} to {}, and not {version}", self.version);
            return Err(Error::new(Code::UnknownVersion, why));
        }
        let mut overrides = self.overrides.clone();
        for revision in self.history.iter().rev().take_while(|revision| revision.version > version) {
            Ledger::set(&mut overrides, revision.undo.clone());
        }
        Ok(overrides)
    }
}
