//! Whether a body becomes a TextMessage, and how the broker wants its text.

use crate::destinations::labels::content_type;
use std::borrow::Cow;
use tmc_lifecycle::Message;

const TEXT_SUBTYPES: [&str; 7] = ["json", "x-ndjson", "xml", "yaml", "x-yaml", "javascript", "x-www-form-urlencoded"];

/// A declared type decides, so that a binary format does not turn into text whenever its bytes happen to allow it.
pub fn as_text(message: &Message) -> Option<&str> {
    let may_be_text = content_type(message).map_or_else(|| !message.body.contains(&0), is_text_type);
    may_be_text.then(|| std::str::from_utf8(&message.body).ok()).flatten()
}

fn is_text_type(content_type: &str) -> bool {
    let content_type = content_type.to_ascii_lowercase();
    let (essence, parameters) = content_type.split_once(';').unwrap_or((&content_type, ""));
    let subtype = essence.rsplit(['/', '+']).next().unwrap_or_default().trim();
    essence.trim().starts_with("text/") || TEXT_SUBTYPES.contains(&subtype) || parameters.contains("charset=utf-8")
}

/// How many characters take four bytes of UTF-8, as emoji do.
pub fn wide_characters(text: &str) -> usize {
    text.bytes().filter(|&byte| byte >= 0xF0).count()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TextEncoding {
    Utf8,
    /// Before 5.18.6 and 6.1.4 the broker stores a body's bytes as they come, and JMS reads them as Java's own UTF-8.
    /// That writes a wide character as two surrogates of three bytes each.
    Surrogates,
    Unknown,
}

impl TextEncoding {
    /// From CONNECTED's `server` header, such as `ActiveMQ/5.17.2`.
    pub fn of_server(server: Option<&str>) -> TextEncoding {
        let release = server.and_then(|server| {
            let mut numbers = server.strip_prefix("ActiveMQ/")?.split(['.', '-']).map(|it| it.parse::<u32>().ok());
            Some((numbers.next()??, numbers.next()??, numbers.next()??))
        });
        match release {
            Some(release) if release < (5, 18, 6) || ((6, 0, 0)..(6, 1, 4)).contains(&release) => Self::Surrogates,
            Some(_) => Self::Utf8,
            None => Self::Unknown,
        }
    }

    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>, String> {
        if self == TextEncoding::Utf8 || wide_characters(text) == 0 {
            return Ok(text.as_bytes().into());
        }
        if self == TextEncoding::Unknown {
            return Err(
                "the broker does not name its ActiveMQ release, so emoji in a text body could be garbled".into()
            );
        }
        let mut bytes = Vec::with_capacity(text.len() + text.len() / 2);
        for character in text.chars() {
            if character.len_utf16() == 1 {
                bytes.extend(character.encode_utf8(&mut [0; 4]).bytes());
                continue;
            }
            for &mut unit in character.encode_utf16(&mut [0; 2]) {
                bytes.extend([0xE0 | (unit >> 12) as u8, 0x80 | (unit >> 6 & 0x3F) as u8, 0x80 | (unit & 0x3F) as u8]);
            }
        }
        Ok(bytes.into())
    }
}

#[cfg(test)]
mod tests {
    use super::TextEncoding::{self, Surrogates, Unknown, Utf8};

    #[test]
    fn the_release_decides_the_encoding() {
        for (server, encoding) in [
            ("ActiveMQ/5.11.0.redhat-630", Surrogates),
            ("ActiveMQ/5.17.7", Surrogates),
            ("ActiveMQ/5.18.5", Surrogates),
            ("ActiveMQ/5.18.6", Utf8),
            ("ActiveMQ/5.19.0-SNAPSHOT", Utf8),
            ("ActiveMQ/6.0.1", Surrogates),
            ("ActiveMQ/6.1.3", Surrogates),
            ("ActiveMQ/6.1.4", Utf8),
            ("ActiveMQ/Snapshot", Unknown),
        ] {
            assert_eq!(TextEncoding::of_server(Some(server)), encoding, "{server}");
        }
    }

    #[test]
    fn an_unknown_release_gets_no_emoji() {
        assert_eq!(Unknown.encode("中文").unwrap(), "中文".as_bytes());
        assert!(Unknown.encode("😀").unwrap_err().contains("emoji"));
    }
}
