//! The headers that go with a body, whatever the destination.

use tmc_lifecycle::{Content, Message};

pub const KEY: &str = "tmc-key";
pub const CONTENT_TYPE: &str = "content-type";
/// Stands in for a message's id before it has one.
pub const ANY_ID: &str = "00000000000000000000000000000000";

/// TMC's own headers, then the user's. A destination with a field for the key or the content type moves it there.
pub fn labels<'a>(id: &'a str, content: &'a Content, message: &'a Message) -> impl Iterator<Item = (&'a str, &'a str)> {
    let own = [
        ("tmc-id", Some(id)),
        ("tmc-transaction", Some(content.id.as_str())),
        (KEY, content.key_of(message)),
        ("tmc-routing-key", message.routing_key.as_deref()),
        ("tmc-tag", message.tag.as_deref()),
        (CONTENT_TYPE, message.content_type.as_deref().filter(|_| message.header_in_any_case(CONTENT_TYPE).is_none())),
    ];
    let given = message.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    own.into_iter().filter_map(|(name, value)| Some((name, value?))).chain(given)
}

/// Producers give it in the message's field, or as a header.
pub fn content_type(message: &Message) -> Option<&str> {
    message.content_type.as_deref().or_else(|| message.header_in_any_case(CONTENT_TYPE))
}

pub fn has_one_content_type(message: &Message) -> Result<(), String> {
    match (&message.content_type, message.header_in_any_case(CONTENT_TYPE)) {
        (Some(field), Some(header)) if field != header => {
            Err(format!("the content type is {field:?}, but the header `content-type` says {header:?}"))
        }
        _ => Ok(()),
    }
}

/// The bytes of all names and values, with the protocol's own for each header.
pub fn label_bytes(content: &Content, message: &Message, overhead: usize) -> usize {
    labels(ANY_ID, content, message).map(|(name, value)| name.len() + value.len() + overhead).sum()
}
