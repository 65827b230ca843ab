//! Who holds which key. Keys are kept and compared as hashes, so the time that a look-up takes says nothing of them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use tmc_engine::{Clock, SystemClock};
use tmc_lifecycle::{Code, Error, Time};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct KeyHash([u8; 32]);

impl KeyHash {
    /// In the configuration, `{ sha256 = "…" }` lists a key without telling it.
    pub const FIELD: &str = "sha256";

    pub fn of(key: &str) -> KeyHash {
        KeyHash(Sha256::digest(key).into())
    }

    /// Gives the key too. It has 244 random bits, so a plain hash of it is safe to keep.
    pub fn of_a_new_key() -> (KeyHash, String) {
        let key = format!("tmc_{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
        (KeyHash::of(&key), key)
    }

    pub(super) fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    pub fn id(&self) -> String {
        const_hex::encode(&self.0[..6])
    }
}

impl fmt::Display for KeyHash {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&const_hex::encode(self.0))
    }
}

impl FromStr for KeyHash {
    type Err = const_hex::FromHexError;

    fn from_str(text: &str) -> Result<KeyHash, Self::Err> {
        const_hex::decode_to_array(text).map(KeyHash)
    }
}

impl From<KeyHash> for String {
    fn from(hash: KeyHash) -> String {
        hash.to_string()
    }
}

impl TryFrom<String> for KeyHash {
    type Error = const_hex::FromHexError;

    fn try_from(text: String) -> Result<KeyHash, Self::Error> {
        text.parse()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Reads everything, and changes nothing.
    Viewer,
    Admin,
}

impl Role {
    pub const BY_NAME: [(&str, Role); 2] = [("viewer", Role::Viewer), ("admin", Role::Admin)];

    pub fn name(self) -> &'static str {
        Role::BY_NAME[self as usize].0
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    App(Arc<str>),
    Operator(Arc<str>, Role),
}

#[derive(Clone)]
pub struct Key {
    pub holder: Holder,
    /// Only for one that `tmc key` made.
    pub made_at: Option<Time>,
    pub ends_at: Option<Time>,
}

impl From<Holder> for Key {
    fn from(holder: Holder) -> Key {
        Key { holder, made_at: None, ends_at: None }
    }
}

impl Key {
    pub fn works(&self) -> bool {
        self.ends_at.is_none_or(|end| SystemClock.now() < end)
    }
}

#[derive(Clone, Default)]
pub struct Keys {
    by_hash: HashMap<KeyHash, Key>,
    /// Some key was made for a holder that the configuration lacks. It opens nothing, and still keeps everyone else out.
    pub has_orphans: bool,
}

impl Keys {
    /// Returns who had the key before.
    pub fn insert(&mut self, hash: KeyHash, key: Key) -> Option<Holder> {
        self.by_hash.insert(hash, key).map(|before| before.holder)
    }

    pub fn end(&mut self, hash: &KeyHash, at: Time) {
        self.by_hash.entry(*hash).and_modify(|key| key.ends_at = Some(at));
    }

    pub fn is_empty(&self) -> bool {
        self.by_hash.is_empty() && !self.has_orphans
    }

    /// With a key that is not due to end.
    pub fn has_an_admin(&self) -> bool {
        self.by_hash.values().any(|key| matches!(key.holder, Holder::Operator(_, Role::Admin)) && key.ends_at.is_none())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&KeyHash, &Key)> {
        self.by_hash.iter()
    }

    pub fn working(&self, hash: &KeyHash) -> Result<&Key, Error> {
        let unknown = || Error::new(Code::Unauthenticated, "the key is not known, or was revoked or rotated");
        self.by_hash.get(hash).filter(|key| key.works()).ok_or_else(unknown)
    }
}
