use super::keeper::LEASE;
use super::{Member, Node, NodeId};
use crate::codec::{decode, encode};
use crate::store::StoreError;
use crate::{Store, StreamName};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// What a node tells its peers through the roster.
#[derive(Default, Serialize, Deserialize)]
pub struct Notice {
    pub leaving: bool,
    /// Those that it has configured on this data source.
    pub streams: BTreeSet<u64>,
    /// It also has streams in a store that only it can open.
    pub has_own_streams: bool,
    /// Of the configuration that it runs.
    pub version: u64,
    pub cannot_reach: BTreeSet<NodeId>,
}

impl Notice {
    pub fn of(member: &Member) -> Notice {
        decode(&member.node.notice).unwrap_or_default()
    }
}

/// The address of a live node that has a stream configured. The roster is read as a node that is leaving.
pub async fn node_with(store: &dyn Store, name: &StreamName) -> Result<Option<String>, StoreError> {
    let Some(roster) = store.roster() else { return Ok(None) };
    let notice = encode(&Notice { leaving: true, ..Notice::default() });
    let visitor = Node { id: NodeId(fastrand::u64(1..1 << 63)), address: String::new(), notice };
    let census = roster.beat(&visitor).await?;
    roster.leave(visitor.id).await?;
    let has_it = |member: &Member| member.silent_for <= LEASE && Notice::of(member).streams.contains(&name.key());
    Ok(census.members.into_iter().find(has_it).map(|member| member.node.address))
}
