//! A browser's session: its key and a time limit, sealed under that key's own hash.
//!
//! No node stores anything, so every node opens it, and none can once the key is revoked. The session does not give
//! the key away, and the hash alone does not make one.

use super::{Api, KeyHash};
use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use sha2::{Digest, Sha256};
use std::time::Duration;
use tmc_engine::{Clock, SystemClock};
use tmc_lifecycle::Time;

pub const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);

impl Api {
    pub fn seal_session(&self, key: &str) -> Option<String> {
        seal(key.trim(), SystemClock.now() + SESSION_LIFE)
    }

    /// The key that a session stands for, while both are valid.
    pub fn open_session(&self, session: &str) -> Option<String> {
        open(
            session,
            self.live.snapshot().keys.iter().filter(|(_, key)| key.works()).map(|(hash, _)| hash),
            SystemClock.now(),
        )
    }
}

fn cipher(hash: &KeyHash) -> Option<RandomizedNonceKey> {
    RandomizedNonceKey::new(&AES_256_GCM, &Sha256::new_with_prefix("tmc session").chain_update(hash.bytes()).finalize())
        .ok()
}

fn seal(key: &str, ends_at: Time) -> Option<String> {
    let mut sealed = [&ends_at.0.to_be_bytes(), key.as_bytes()].concat();
    let nonce = cipher(&KeyHash::of(key))?.seal_in_place_append_tag(Aad::empty(), &mut sealed).ok()?;
    Some(BASE64.encode([nonce.as_ref().as_slice(), &sealed].concat()))
}

/// A session does not name its key, so each is tried.
fn open<'a>(session: &str, mut hashes: impl Iterator<Item = &'a KeyHash>, now: Time) -> Option<String> {
    let bytes = BASE64.decode(session).ok()?;
    let (nonce, sealed) = bytes.split_first_chunk::<NONCE_LEN>()?;
    hashes.find_map(|hash| {
        let mut sealed = sealed.to_vec();
        let plain = cipher(hash)?.open_in_place(Nonce::from(nonce), Aad::empty(), &mut sealed).ok()?;
        let (ends_at, key) = plain.split_first_chunk()?;
        String::from_utf8(key.to_vec()).ok().filter(|_| now.0 < u64::from_be_bytes(*ends_at))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_opens_only_while_its_key_is_known_and_its_time_lasts() {
        let hashes = ["other", "secret"].map(KeyHash::of);
        let session = seal("secret", Time(100)).unwrap();
        assert_eq!(open(&session, hashes.iter(), Time(99)).as_deref(), Some("secret"));
        assert_eq!(open(&session, hashes.iter(), Time(100)), None);
        assert_eq!(open(&session, hashes[..1].iter(), Time(99)), None);
        for cut in 0..session.len() {
            assert_eq!(open(&session[..cut], hashes.iter(), Time(99)), None);
        }
    }
}
