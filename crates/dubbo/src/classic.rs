//! `dubbo://`: frames of a 16-byte header and a body, which carry calls, replies and events.

use crate::hessian::{Reader, Value, Writer};
use crate::{Malformed, malformed};

pub const HEADER_BYTES: usize = 16;
/// The first byte of every frame.
pub const MAGIC: u8 = 0xda;
const SECOND_MAGIC: u8 = 0xbb;

const REQUEST: u8 = 0x80;
const TWO_WAY: u8 = 0x40;
const EVENT: u8 = 0x20;
const SERIALIZATION: u8 = 0x1f;
const HESSIAN2: u8 = 2;

const OK: u8 = 20;
const SERVICE_ERROR: u8 = 70;
const WIRE_VERSION: &str = "2.0.2";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    flags: u8,
    status: u8,
    pub id: u64,
    pub body_bytes: usize,
}

impl Header {
    /// `None` until all of it has arrived.
    pub fn read(input: &[u8]) -> Result<Option<Header>, Malformed> {
        if input.iter().zip([MAGIC, SECOND_MAGIC]).any(|(&found, magic)| found != magic) {
            return malformed("this is not a dubbo:// frame");
        }
        Ok(input.first_chunk::<HEADER_BYTES>().map(|&[_, _, flags, status, id @ .., a, b, c, d]| Header {
            flags,
            status,
            id: u64::from_be_bytes(id),
            body_bytes: u32::from_be_bytes([a, b, c, d]) as usize,
        }))
    }

    pub fn is_request(&self) -> bool {
        self.flags & REQUEST != 0
    }

    pub fn is_event(&self) -> bool {
        self.flags & EVENT != 0
    }

    pub fn wants_reply(&self) -> bool {
        self.is_request() && self.flags & TWO_WAY != 0
    }

    fn reader<'a>(&self, body: &'a [u8]) -> Result<Reader<'a>, Malformed> {
        match self.flags & SERIALIZATION {
            HESSIAN2 => Ok(Reader::new(body)),
            other => malformed(format!("the serialization is number {other}, and TMC speaks only hessian2")),
        }
    }

    /// An event that wants a reply is a heartbeat, and gets its own body back in whatever serialization it has.
    pub fn answer_event(&self, body: &[u8], out: &mut Vec<u8>) {
        if self.wants_reply() {
            write_frame(out, EVENT | self.flags & SERIALIZATION, OK, self.id, |out| out.extend(body));
        }
    }
}

fn write_frame(out: &mut Vec<u8>, flags: u8, status: u8, id: u64, write_body: impl FnOnce(&mut Vec<u8>)) {
    out.extend([MAGIC, SECOND_MAGIC, flags, status]);
    out.extend(id.to_be_bytes());
    out.extend([0; 4]);
    let start = out.len();
    write_body(out);
    let length = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&length.to_be_bytes());
}

/// Tells a consumer to send its next calls to other providers.
pub fn write_read_only_event(out: &mut Vec<u8>) {
    write_frame(out, REQUEST | EVENT | HESSIAN2, 0, 0, |out| Writer::new(out).text("R"));
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub service: String,
    pub version: Option<String>,
    pub method: String,
    /// The JVM's descriptors of the parameters, such as `Ljava/lang/String;Z`.
    pub parameters: String,
    pub arguments: Vec<Value>,
    pub attachments: Value,
}

impl Call {
    pub fn read(header: &Header, body: &[u8]) -> Result<Call, Malformed> {
        let mut reader = header.reader(body)?;
        let mut text = || match reader.value()? {
            Value::Text(text) => Ok(Some(text)),
            Value::Null => Ok(None),
            _ => malformed("a call does not start with its service, version, method and parameter types"),
        };
        let (_, service, version) = (text()?, text()?.unwrap_or_default(), text()?);
        let (method, parameters) = (text()?.unwrap_or_default(), text()?.unwrap_or_default());
        let arguments = (0..count_of(&parameters)).map(|_| reader.value()).collect::<Result<_, _>>()?;
        Ok(Call { service, version, method, parameters, arguments, attachments: reader.value()? })
    }

    pub fn write(&self, id: u64, out: &mut Vec<u8>) {
        write_frame(out, REQUEST | TWO_WAY | HESSIAN2, 0, id, |out| {
            let (mut writer, version) = (Writer::new(out), self.version.as_deref().unwrap_or("0.0.0"));
            for text in [WIRE_VERSION, &self.service, version, &self.method, &self.parameters] {
                writer.text(text);
            }
            self.arguments.iter().chain([&self.attachments]).for_each(|value| writer.value(value));
        });
    }
}

/// A parameter is a letter, or `L`, a class and `;`. An array has `[` before that.
fn count_of(parameters: &str) -> usize {
    let primitives = |part: &str| part.bytes().take_while(|&it| it != b'L').filter(|&it| it != b'[').count();
    parameters.split(';').map(|part| primitives(part) + usize::from(part.contains('L'))).sum()
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Returned(Value),
    /// A consumer throws this exception.
    Threw(Value),
    /// A consumer tries another provider.
    Failed(String),
}

impl Reply {
    pub fn read(header: &Header, body: &[u8]) -> Result<Reply, Malformed> {
        let mut reader = header.reader(body)?;
        // The kinds from 3 on are followed by attachments.
        match (header.status, reader.value()?) {
            (OK, Value::Int(0 | 3)) => reader.value().map(Reply::Threw),
            (OK, Value::Int(1 | 4)) => reader.value().map(Reply::Returned),
            (OK, Value::Int(2 | 5)) => Ok(Reply::Returned(Value::Null)),
            (OK, _) => malformed("a reply does not start with its kind"),
            (_, Value::Text(why)) => Ok(Reply::Failed(why)),
            (status, _) => Ok(Reply::Failed(format!("status {status}"))),
        }
    }

    pub fn write(&self, id: u64, out: &mut Vec<u8>) {
        let status = if let Reply::Failed(_) = self { SERVICE_ERROR } else { OK };
        write_frame(out, HESSIAN2, status, id, |out| {
            let mut writer = Writer::new(out);
            match self {
                Reply::Returned(Value::Null) => writer.int(2),
                Reply::Returned(value) | Reply::Threw(value) => {
                    writer.int(matches!(self, Reply::Returned(_)).into());
                    writer.value(value);
                }
                Reply::Failed(why) => writer.text(why),
            }
        });
    }
}
