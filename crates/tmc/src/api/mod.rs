//! Each call, written once for both front ends. They turn a request into the contract's types and ask a [`Caller`].

mod access;
mod alerts;
mod applications;
mod cluster;
mod configuration;
mod insight;
mod keys;
mod operations;
mod queue;
mod readings;
mod session;
mod status;
mod timeline;
mod transactions;
mod views;

pub use access::Caller;
pub use alerts::alerts_of;
pub use applications::owner_of;
pub use keys::{Holder, Key, KeyHash, Keys, Role};
pub use queue::{receive_of, received, settlement_of};
pub use readings::{Reading, Readings};
pub use session::SESSION_LIFE;
pub use transactions::call_of;
pub use views::{failure, message};

use crate::live::Follower;
use crate::server::Stores;
use tmc_engine::Engine;
use tmc_lifecycle::{Code, Error};
use tokio_util::sync::CancellationToken;

pub struct Api {
    pub engine: Engine,
    pub stores: Stores,
    pub live: Follower,
    /// Where other nodes reach this one.
    pub address: String,
    pub stopping: CancellationToken,
    pub tls: Option<std::sync::Arc<crate::server::Tls>>,
}

impl Api {
    pub fn has_keys(&self) -> bool {
        self.live.snapshot().needs_keys
    }

    /// Leaves room for base64 and escapes.
    pub fn max_json_bytes(&self) -> usize {
        2 * self.live.snapshot().transaction_bytes
    }

    /// Leaves room for field tags and lengths.
    pub fn max_frame_bytes(&self) -> usize {
        self.live.snapshot().transaction_bytes / 8 * 9
    }

    pub fn readiness(&self) -> Result<(), Error> {
        self.engine.trouble().map_or(Ok(()), |why| Err(Error::new(Code::Unavailable, why)))
    }
}
