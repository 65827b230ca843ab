//! The layouts of messages in a frame's body.

use crate::cursor::Cursor;
use crate::frame::put_counted;
use bytes::BufMut;
use std::net::SocketAddrV4;
use tmc_lifecycle::{Error, Time, limits};

const MAGIC: u32 = 0xDAA3_20A7;
/// What a stored message has besides its body, topic and properties.
const FIXED_BYTES: usize = 91;

/// A message as a producer sends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sent<'a> {
    /// The application's own number.
    pub flag: i32,
    pub body: &'a [u8],
    pub properties: &'a str,
}

impl<'a> Sent<'a> {
    pub fn batch(body: &'a [u8]) -> Result<Vec<Sent<'a>>, Error> {
        let (mut cursor, mut members) = (Cursor(body), Vec::new());
        while !cursor.0.is_empty() {
            limits::at_most("messages in a batch", members.len() + 1, limits::MESSAGES)?;
            let _size_magic_and_checksum = cursor.take(12)?;
            members.push(Sent { flag: cursor.number(4)? as i32, body: cursor.bytes(4)?, properties: cursor.text(2)? });
        }
        Ok(members)
    }
}

/// A message as a consumer or a checker gets it.
pub struct Stored<'a> {
    /// At most 127 bytes.
    pub topic: &'a str,
    pub message: Sent<'a>,
    pub queue: u32,
    pub queue_offset: u64,
    pub log_offset: u64,
    pub stored_at: Time,
    pub host: SocketAddrV4,
    pub retries: u32,
}

impl Stored<'_> {
    pub fn write(&self, out: &mut Vec<u8>) {
        let Sent { flag, body, properties } = self.message;
        out.put_u32((FIXED_BYTES + body.len() + self.topic.len() + properties.len()) as u32);
        out.put_u32(MAGIC);
        out.put_u32(crc32fast::hash(body) & i32::MAX as u32);
        out.put_u32(self.queue);
        out.put_i32(flag);
        out.put_u64(self.queue_offset);
        out.put_u64(self.log_offset);
        out.put_u32(0);
        // Where and when it was born, then stored.
        for _ in 0..2 {
            out.put_u64(self.stored_at.0);
            out.put_u64(packed(self.host));
        }
        out.put_u32(self.retries);
        out.put_u64(0);
        put_counted(out, 4, body);
        put_counted(out, 1, self.topic.as_bytes());
        put_counted(out, 2, properties.as_bytes());
    }
}

fn packed(host: SocketAddrV4) -> u64 {
    u64::from(host.ip().to_bits()) << 32 | u64::from(host.port())
}

/// Clients take the offset back out of it, and the Go client needs the host to be IPv4.
pub fn message_id(host: SocketAddrV4, log_offset: u64) -> String {
    format!("{:016X}{log_offset:016X}", packed(host))
}
