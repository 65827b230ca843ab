//! Each call, written once for both front ends. They turn a request into the contract's types and ask a [`Caller`].

mod access;
mod alerts;
mod cluster;
mod operations;
mod queue;
mod readings;
mod status;
mod timeline;
mod transactions;
mod views;

pub use access::{Caller, Holder, Keys};
pub use alerts::alerts_of;
pub use queue::{receive_of, received, settlement_of};
pub use readings::{Reading, Readings};
pub use transactions::call_of;
pub use views::{failure, message};

use crate::server::Stores;
use std::collections::BTreeSet;
use std::sync::Arc;
use tmc_engine::Engine;
use tmc_lifecycle::{Code, Error, limits};
use tokio_util::sync::CancellationToken;

pub struct Api {
    pub engine: Engine,
    pub stores: Stores,
    /// Where other nodes reach this one.
    pub address: String,
    pub stopping: CancellationToken,
    pub tls: Option<Arc<crate::server::Tls>>,
    keys: Keys,
    apps: BTreeSet<Arc<str>>,
    /// For a caller whose key names no application: the only one, or else `default`.
    usual_app: Option<Arc<str>>,
    /// The limit on a transaction in the stream that allows the largest.
    transaction_bytes: usize,
}

impl Api {
    pub fn new(engine: Engine, stores: Stores, address: String, keys: Keys) -> Api {
        let apps: BTreeSet<Arc<str>> = engine.all_streams().map(|stream| stream.name().app.as_str().into()).collect();
        let usual_app = if apps.len() == 1 { apps.first() } else { apps.get("default") }.cloned();
        let body_bytes = engine.all_streams().map(|stream| stream.policy().max_body_bytes).max().unwrap_or_default();
        let transaction_bytes = limits::transaction_bytes(body_bytes);
        Api {
            engine,
            stores,
            address,
            stopping: CancellationToken::new(),
            tls: None,
            keys,
            apps,
            usual_app,
            transaction_bytes,
        }
    }

    pub fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Leaves room for base64 and escapes.
    pub fn max_json_bytes(&self) -> usize {
        2 * self.transaction_bytes
    }

    /// Leaves room for field tags and lengths.
    pub fn max_frame_bytes(&self) -> usize {
        self.transaction_bytes + self.transaction_bytes / 8
    }

    pub fn readiness(&self) -> Result<(), Error> {
        self.engine.trouble().map_or(Ok(()), |why| Err(Error::new(Code::Unavailable, why)))
    }
}
