//! Dubbo's wire formats, for the front end and the checker alike. Nothing here does I/O.

pub mod classic;
pub mod hessian;
mod provider;
pub mod triple;

pub use provider::{Protocol, Provider, Service};

/// The method by which a caller that has none of the service's classes calls any other.
pub const GENERIC_METHOD: &str = "$invoke";

/// Why some bytes are not what Dubbo writes. It quotes none of them, since they may hold a key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub String);

fn malformed<T>(why: impl Into<String>) -> Result<T, Malformed> {
    Err(Malformed(why.into()))
}
