//! Protobuf for tonic, with a limit on the fields in a request. Two bytes can stand for an empty message that takes
//! hundreds in memory, so a limit on bytes is not enough.

use crate::{BatchRequest, ConsumeRequest, Error, NackRequest, PrepareRequest, ReceiptsRequest, SessionRequest};
use bytes::Buf;
use prost::Message;
use std::any::TypeId;
use std::marker::PhantomData;
use tonic::Status;
use tonic::codec::{self, DecodeBuf};
use tonic_prost::ProstEncoder;

/// A field takes two or three reads, so a request may have 400,000.
const READS: usize = 1_200_000;

const REQUESTS_WITH_LISTS: [TypeId; 6] = [
    TypeId::of::<PrepareRequest>(),
    TypeId::of::<BatchRequest>(),
    TypeId::of::<SessionRequest>(),
    TypeId::of::<ConsumeRequest>(),
    TypeId::of::<ReceiptsRequest>(),
    TypeId::of::<NackRequest>(),
];

pub type Codec<T, U> = Metering<T, U, false>;
/// For the requests of another contract, which are all limited.
pub type StrictCodec<T, U> = Metering<T, U, true>;

pub struct Metering<T, U, const ALL: bool>(PhantomData<(T, U)>);

impl<T, U, const ALL: bool> Default for Metering<T, U, ALL> {
    fn default() -> Self {
        Metering(PhantomData)
    }
}

impl<T: Message + 'static, U: Message + Default + 'static, const ALL: bool> codec::Codec for Metering<T, U, ALL> {
    type Encode = T;
    type Decode = U;
    type Encoder = ProstEncoder<T>;
    type Decoder = Self;

    fn encoder(&mut self) -> ProstEncoder<T> {
        ProstEncoder::default()
    }

    fn decoder(&mut self) -> Self {
        Metering::default()
    }
}

impl<T, U: Message + Default + 'static, const ALL: bool> codec::Decoder for Metering<T, U, ALL> {
    type Item = U;
    type Error = Status;

    fn decode(&mut self, frame: &mut DecodeBuf) -> Result<Option<U>, Status> {
        let decoded = if ALL || REQUESTS_WITH_LISTS.contains(&TypeId::of::<U>()) {
            let mut metered = Metered { rest: frame.chunk(), reads: 0 };
            let decoded = U::decode(&mut metered);
            if metered.reads >= READS {
                let detail = "the request is past the limit of 400000 fields".into();
                let refusal = Error { code: "limit_exceeded".into(), detail, outcome: "none".into(), state: None };
                return Err(refusal.into_status(tonic::Code::InvalidArgument));
            }
            frame.advance(frame.remaining());
            decoded
        } else {
            U::decode(frame)
        };
        decoded.map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}

/// Ends early when it has been read from too often.
struct Metered<'a> {
    rest: &'a [u8],
    reads: usize,
}

impl Buf for Metered<'_> {
    fn remaining(&self) -> usize {
        self.rest.len()
    }

    fn chunk(&self) -> &[u8] {
        self.rest
    }

    fn advance(&mut self, bytes: usize) {
        self.reads += 1;
        self.rest = self.rest.get(bytes..).filter(|_| self.reads < READS).unwrap_or_default();
    }
}
