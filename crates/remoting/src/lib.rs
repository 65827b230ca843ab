//! RocketMQ's Remoting protocol, without I/O. The front end speaks it as a server, and the destination as a client.

mod body;
pub mod code;
mod cursor;
mod frame;
mod json;
mod message;
pub mod properties;
mod route;
mod signature;

pub use body::Compression;
pub use frame::{Encoding, Frame};
pub use message::{Sent, Stored, message_id};
pub use route::{Broker, Route};
pub use signature::Key;

use tmc_lifecycle::{Code, Error};

fn malformed(detail: impl Into<String>) -> Error {
    Error::new(Code::Malformed, detail)
}
