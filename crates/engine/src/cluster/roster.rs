//! What the nodes of a cluster keep in the data source that they share. It only places streams: what keeps a stale
//! owner out is the epoch that [`Store::acquire`](crate::Store::acquire) raises.

use crate::StreamName;
use crate::store::StoreError;
use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use tmc_lifecycle::Time;

/// Random, below 2^63 and never zero. A process that restarts is a new node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u64);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub id: NodeId,
    /// Where peers reach it. At most 255 bytes.
    pub address: String,
    /// What else it tells its peers. Opaque, at most 1 MiB, and it rarely changes.
    pub notice: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub node: Node,
    /// Since its last beat, on the data source's clock.
    pub silent_for: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Census {
    /// The data source's clock, read during the call.
    pub now: Time,
    /// Random, and made once with the data source. Peers prove that they know it.
    pub secret: Bytes,
    /// Those that have not left. One that has been silent for an hour may be forgotten.
    pub members: Vec<Member>,
    /// By [`StreamName::key`].
    pub owners: BTreeMap<u64, NodeId>,
}

#[async_trait]
pub trait Roster: Send + Sync {
    /// Joins or renews the node's lease, then reads the roster. It must not wait behind any stream's work.
    async fn beat(&self, node: &Node) -> Result<Census, StoreError>;

    /// Sets the stream's owner to `to` if it is `from`, and says whether it was. The two may be the same.
    async fn assign(&self, name: &StreamName, from: Option<NodeId>, to: Option<NodeId>) -> Result<bool, StoreError>;

    /// Removes the node from the members. Its streams stay as they are.
    async fn leave(&self, node: NodeId) -> Result<(), StoreError>;
}

impl StreamName {
    /// A number for the name that never changes, from 1 to 2^63 - 1.
    pub fn key(&self) -> u64 {
        (xxhash_rust::xxh3::xxh3_64(format!("{}\0{}", self.app, self.stream).as_bytes()) >> 1).max(1)
    }
}
