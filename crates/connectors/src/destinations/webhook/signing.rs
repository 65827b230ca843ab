//! Signatures as the Standard Webhooks specification has them.

use crate::Secret;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// The specification's shortest key.
const MIN_KEY_BYTES: usize = 24;

pub struct Signer {
    keys: Vec<Hmac<Sha256>>,
}

impl Signer {
    pub fn new(secrets: &[Secret]) -> Result<Signer, String> {
        let keys = secrets.iter().map(key).collect::<Option<_>>().ok_or(
            "each of `secrets` must be whsec_ and at least 24 bytes in base64, as from `openssl rand -base64 32`",
        )?;
        Ok(Signer { keys })
    }

    /// The value of `webhook-signature`, with one signature for each key. `None` without keys.
    pub fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> Option<String> {
        let head = format!("{id}.{timestamp}.");
        let signatures = self.keys.iter().map(|key| {
            let digest = key.clone().chain_update(&head).chain_update(body).finalize().into_bytes();
            format!("v1,{}", BASE64_STANDARD.encode(digest))
        });
        signatures.reduce(|all, next| format!("{all} {next}"))
    }
}

fn key(secret: &Secret) -> Option<Hmac<Sha256>> {
    let text = secret.expose().trim();
    let key = BASE64_STANDARD_NO_PAD.decode(text.strip_prefix("whsec_").unwrap_or(text).trim_end_matches('=')).ok()?;
    Hmac::new_from_slice(&key).ok().filter(|_| key.len() >= MIN_KEY_BYTES)
}
