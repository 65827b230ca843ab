use crate::cursor::Cursor;
use crate::{json, malformed};
use bytes::{BufMut, BytesMut};
use std::borrow::Cow;
use std::str::FromStr;
use tmc_lifecycle::{Code, Error};

const RESPONSE: i32 = 1;
const ONE_WAY: i32 = 2;
/// Release 4.9.8. Brokers ask more of clients that claim a later one.
pub(crate) const VERSION: i16 = 409;
/// Holds the longest properties, even if JSON escapes every byte.
const HEADER_BYTES: usize = 256 << 10;
pub(crate) const FIELDS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Json,
    Binary,
}

pub(crate) type Fields<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

/// A request or a response.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Frame<'a> {
    pub encoding: Encoding,
    pub code: i32,
    /// Chosen by a request, and repeated by its response.
    pub opaque: i32,
    pub flag: i32,
    pub remark: Cow<'a, str>,
    pub fields: Fields<'a>,
    pub body: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn request(code: i32, opaque: i32) -> Frame<'a> {
        Frame { code, opaque, ..Frame::default() }
    }

    pub fn one_way(code: i32) -> Frame<'a> {
        Frame { code, flag: ONE_WAY, ..Frame::default() }
    }

    pub fn response(code: i32, opaque: i32) -> Frame<'a> {
        Frame { code, opaque, flag: RESPONSE, ..Frame::default() }
    }

    pub fn with(mut self, name: &'a str, value: impl Into<Cow<'a, str>>) -> Frame<'a> {
        self.fields.push((name.into(), value.into()));
        self
    }

    pub fn is_response(&self) -> bool {
        self.flag & RESPONSE != 0
    }

    pub fn is_one_way(&self) -> bool {
        self.flag & ONE_WAY != 0
    }

    /// An empty field counts as missing. Of those with one name, the last counts.
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().rfind(|(it, _)| it == name).map(|(_, value)| &**value).filter(|value| !value.is_empty())
    }

    pub fn text(&self, name: &str) -> Result<&str, Error> {
        self.field(name).ok_or_else(|| Error::new(Code::InvalidField, format!("the field `{name}` is missing")))
    }

    pub fn number<T: FromStr>(&self, name: &str) -> Result<T, Error> {
        let unfit = |_| Error::new(Code::InvalidField, format!("the field `{name}` is not a number in its range"));
        self.text(name)?.parse().map_err(unfit)
    }

    /// Reads the first frame, and says how many bytes it took. `None` means that more must come first.
    pub fn parse(bytes: &'a [u8], limit: usize) -> Result<Option<(Frame<'a>, usize)>, Error> {
        let mut cursor = Cursor(bytes);
        let Ok(length) = cursor.number(4).map(|length| length as usize) else { return Ok(None) };
        if length > limit {
            return Err(Error::new(Code::TooLarge, format!("a frame has {length} bytes, and the limit is {limit}")));
        }
        let Ok(mut cursor) = cursor.take(length).map(Cursor) else { return Ok(None) };
        let (encoding, header) = (cursor.number(1)?, cursor.bytes(3)?);
        let frame = match encoding {
            _ if header.len() > HEADER_BYTES => return Err(malformed("a frame's header is too long")),
            0 => json::parse(header)?,
            1 => parse_binary(Cursor(header))?,
            other => return Err(malformed(format!("there is no header encoding {other}"))),
        };
        Ok(Some((Frame { body: cursor.0, ..frame }, 4 + length)))
    }

    pub fn write(&self, out: &mut BytesMut) {
        let start = out.len();
        out.put_u64(0);
        match self.encoding {
            Encoding::Json => json::write(self, out),
            Encoding::Binary => self.write_binary(out),
        }
        let header = (out.len() - start - 8) as u64;
        let lengths = (4 + header + self.body.len() as u64) << 32 | (self.encoding as u64) << 24 | header;
        out[start..start + 8].copy_from_slice(&lengths.to_be_bytes());
        out.put_slice(self.body);
    }

    fn write_binary(&self, out: &mut BytesMut) {
        out.put_i16(self.code as i16);
        out.put_u8(0);
        out.put_i16(VERSION);
        out.put_i32(self.opaque);
        out.put_i32(self.flag);
        put_counted(out, 4, self.remark.as_bytes());
        out.put_u32(self.fields.iter().map(|(name, value)| 6 + name.len() + value.len()).sum::<usize>() as u32);
        for (name, value) in &self.fields {
            put_counted(out, 2, name.as_bytes());
            put_counted(out, 4, value.as_bytes());
        }
    }
}

pub(crate) fn put_counted(out: &mut impl BufMut, width: usize, bytes: &[u8]) {
    out.put_uint(bytes.len() as u64, width);
    out.put_slice(bytes);
}

fn parse_binary(mut header: Cursor) -> Result<Frame, Error> {
    let (code, _language_and_version) = (i32::from(header.number(2)? as i16), header.take(3)?);
    let (opaque, flag, remark) = (header.number(4)? as i32, header.number(4)? as i32, header.text(4)?.into());
    let (mut map, mut fields) = (Cursor(header.bytes(4)?), Vec::with_capacity(16));
    while !map.0.is_empty() {
        if fields.len() == FIELDS {
            return Err(malformed("a frame has too many fields"));
        }
        fields.push((map.text(2)?.into(), map.text(4)?.into()));
    }
    Ok(Frame { encoding: Encoding::Binary, code, opaque, flag, remark, fields, body: &[] })
}
