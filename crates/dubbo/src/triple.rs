//! `tri://` for plain Java interfaces: gRPC whose one message wraps Hessian values.

use crate::hessian::{Reader, Value, Writer};
use crate::{Malformed, malformed};
use bytes::{Buf, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{self, DecodeBuf, EncodeBuf};

pub const GROUP_HEADER: &str = "tri-service-group";
pub const VERSION_HEADER: &str = "tri-service-version";
/// Marks a reply whose value is an exception to throw.
pub const EXCEPTION_HEADER: &str = "tri-exception-code";

/// Triple's name for Hessian2.
const HESSIAN2: &str = "hessian4";
/// A Java method has no more parameters.
const MAX_VALUES: usize = 255;

/// A call's arguments, or a reply's one value, with their Java types.
#[derive(Message)]
struct Envelope {
    #[prost(string, tag = "1")]
    serialization: String,
    #[prost(bytes = "vec", repeated, tag = "2")]
    values: Vec<Vec<u8>>,
    #[prost(string, repeated, tag = "3")]
    types: Vec<String>,
}

pub fn wrap(values: &[Value], types: &[&str]) -> Bytes {
    let (values, types) = (values.iter().map(Writer::bytes_of).collect(), types.iter().map(|&it| it.into()).collect());
    Envelope { serialization: HESSIAN2.into(), values, types }.encode_to_vec().into()
}

/// Walks the fields itself, since a derived decoder would gather any number of them before they could be counted.
pub fn unwrap(mut envelope: &[u8]) -> Result<Vec<Value>, Malformed> {
    const SERIALIZATION: u8 = 1 << 3 | 2;
    const VALUE: u8 = 2 << 3 | 2;
    const TYPE: u8 = 3 << 3 | 2;
    let (mut values, mut reader) = (Vec::new(), Reader::default());
    while let Some(&key) = envelope.split_off_first() {
        let length = prost::decode_length_delimiter(&mut envelope).ok();
        match (key, length.and_then(|length| envelope.split_off(..length))) {
            (SERIALIZATION, Some(b"hessian4" | b"hessian2")) | (TYPE, Some(_)) => {}
            (SERIALIZATION, Some(_)) => return malformed("the serialization is another, and TMC speaks only hessian2"),
            (VALUE, Some(bytes)) if values.len() < MAX_VALUES => {
                reader = reader.followed_by(bytes);
                values.push(reader.value()?);
            }
            _ => return malformed("this is not Triple's envelope for a Java interface"),
        }
    }
    Ok(values)
}

/// Lets tonic carry envelopes as they are.
#[derive(Clone, Copy)]
pub struct Codec;

impl codec::Codec for Codec {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Codec;
    type Decoder = Codec;

    fn encoder(&mut self) -> Codec {
        Codec
    }

    fn decoder(&mut self) -> Codec {
        Codec
    }
}

impl codec::Encoder for Codec {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, envelope: Bytes, out: &mut EncodeBuf) -> Result<(), Status> {
        bytes::BufMut::put(out, envelope);
        Ok(())
    }
}

impl codec::Decoder for Codec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, input: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(input.copy_to_bytes(input.remaining())))
    }
}
