use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;

/// A message's body in JSON: text if it is UTF-8, and base64 otherwise.
#[derive(Default, Serialize, ToSchema)]
pub struct Body<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

impl Body<'_> {
    pub(crate) fn write<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        let body = str::from_utf8(bytes).ok();
        Body { body, body_base64: body.is_none().then(|| BASE64_STANDARD.encode(bytes)) }.serialize(serializer)
    }

    pub(crate) fn write_if_present<S: Serializer>(bytes: &Option<Bytes>, serializer: S) -> Result<S::Ok, S::Error> {
        match bytes {
            Some(bytes) => Body::write(bytes, serializer),
            None => Body::default().serialize(serializer),
        }
    }
}
