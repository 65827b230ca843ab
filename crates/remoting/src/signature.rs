use crate::Frame;
use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

const SIGNATURE: &str = "Signature";

/// An account's secret key.
#[derive(Clone)]
pub struct Key(Hmac<Sha1>);

impl Key {
    pub fn new(secret: &str) -> Key {
        Key(Hmac::new_from_slice(secret.as_bytes()).expect("a key of any length is allowed"))
    }

    /// Over the fields' values in the order of their names, then the body.
    fn over(&self, frame: &Frame) -> Hmac<Sha1> {
        let mut fields = Vec::from_iter(frame.fields.iter().rev().filter(|(name, _)| name != SIGNATURE));
        fields.sort_by_key(|(name, _)| name);
        // The Java client's binary header has a signed send's fields twice.
        fields.dedup_by_key(|(name, _)| name);
        let mac = fields.iter().fold(self.0.clone(), |mac, (_, value)| mac.chain_update(value.as_bytes()));
        mac.chain_update(frame.body)
    }

    pub fn sign<'a>(&self, access_key: &'a str, frame: Frame<'a>) -> Frame<'a> {
        let frame = frame.with("AccessKey", access_key);
        let signature = BASE64_STANDARD.encode(self.over(&frame).finalize().into_bytes());
        frame.with(SIGNATURE, signature)
    }

    pub fn has_signed(&self, frame: &Frame) -> bool {
        let given = frame.field(SIGNATURE).and_then(|signature| BASE64_STANDARD.decode(signature).ok());
        given.is_some_and(|given| self.over(frame).verify_slice(&given).is_ok())
    }

    pub fn is_same_as(&self, other: &Key) -> bool {
        self.0.clone().finalize() == other.0.clone().finalize()
    }

    /// As the 5.x protocol signs, which is over one text.
    pub fn has_signed_text(&self, text: &[u8], signature: &[u8]) -> bool {
        self.0.clone().chain_update(text).verify_slice(signature).is_ok()
    }
}
