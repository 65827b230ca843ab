//! The gRPC contract of TMC, package `tmc.v1`: its types, clients and server traits.
//!
//! Replies serialize to the JSON of the HTTP interface, and most requests deserialize from it.

mod body;
mod codec;
mod error;

pub use body::Body;
pub use codec::StrictCodec;
pub use v1::*;

#[allow(clippy::large_enum_variant, reason = "a box would cost an allocation for each prepare")]
mod v1 {
    tonic::include_proto!("tmc.v1");
}

/// The encoded `FileDescriptorSet` of the contract, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The header or metadata with which an operator picks an application.
pub const APP_METADATA: &str = "tmc-app";
