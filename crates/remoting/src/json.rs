//! The JSON encoding of a frame's header.

use crate::frame::{FIELDS, Fields, VERSION};
use crate::{Encoding, Frame, malformed};
use bytes::{BufMut, BytesMut};
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;
use tmc_lifecycle::Error;

#[derive(Deserialize)]
struct Read<'a> {
    code: i32,
    #[serde(default)]
    opaque: i32,
    #[serde(default)]
    flag: i32,
    remark: Option<String>,
    #[serde(borrow, rename = "extFields")]
    fields: Option<ReadFields<'a>>,
}

struct ReadFields<'a>(Fields<'a>);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for ReadFields<'a> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(ReadFields(Vec::with_capacity(16)))
    }
}

impl<'de: 'a, 'a> Visitor<'de> for ReadFields<'a> {
    type Value = ReadFields<'a>;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object of fields")
    }

    /// Values should be strings, but the C++ client writes some numbers bare.
    fn visit_map<M: MapAccess<'de>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some((Text(name), value)) = map.next_entry::<Text, &RawValue>()? {
            let value = match value.get() {
                _ if self.0.len() == FIELDS => return Err(de::Error::custom("too many fields")),
                "null" => continue,
                text if text.starts_with('"') => serde_json::from_str::<Text>(text).map_err(de::Error::custom)?.0,
                bare => bare.into(),
            };
            self.0.push((name, value));
        }
        Ok(self)
    }
}

pub fn parse(header: &[u8]) -> Result<Frame<'_>, Error> {
    let unread = |error: serde_json::Error| malformed(format!("a frame's header fails at byte {}", error.column()));
    let Read { code, opaque, flag, remark, fields } = serde_json::from_slice(header).map_err(unread)?;
    let (remark, fields) = (remark.unwrap_or_default().into(), fields.map(|fields| fields.0).unwrap_or_default());
    Ok(Frame { encoding: Encoding::Json, code, opaque, flag, remark, fields, body: &[] })
}

#[derive(Serialize)]
struct Written<'a> {
    code: i32,
    language: &'a str,
    version: i16,
    opaque: i32,
    flag: i32,
    #[serde(skip_serializing_if = "str::is_empty")]
    remark: &'a str,
    #[serde(rename = "extFields", serialize_with = "as_map")]
    fields: &'a Fields<'a>,
}

fn as_map<S: Serializer>(fields: &Fields, out: S) -> Result<S::Ok, S::Error> {
    out.collect_map(fields.iter().map(|(name, value)| (name, value)))
}

pub fn write(frame: &Frame, out: &mut BytesMut) {
    let &Frame { code, opaque, flag, ref remark, ref fields, .. } = frame;
    let header = Written { code, language: "JAVA", version: VERSION, opaque, flag, remark, fields };
    serde_json::to_writer(out.writer(), &header).expect("plain data always fits a buffer");
}
