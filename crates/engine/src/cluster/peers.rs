//! The other nodes of one data source: a link to each, and which of them are alive and can be reached.

use super::keeper::{LEASE, SETTLING};
use super::link::Link;
use super::notice::Notice;
use super::{Member, Node, NodeId, NodeState, NodeView, Source, Unreachable};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// A node that refuses connections is dead once it is silent for this long. One that still beats has a wrong address.
pub const SHORT_LEASE: Duration = Duration::from_millis(500);
const SHUNNED: &str = "no other node can connect to it, so check its --advertise";

pub struct Peers {
    source: Arc<Source>,
    peers: BTreeMap<NodeId, Peer>,
    /// Since when this node has been reading the roster without a long gap.
    pub steady_since: Instant,
}

struct Peer {
    _connecting: AbortOnDropHandle<()>,
    was_missing: bool,
    reached_at: Instant,
    is_unreachable: bool,
}

impl Peers {
    pub fn new(source: Arc<Source>) -> Peers {
        Peers { source, peers: BTreeMap::new(), steady_since: Instant::now() }
    }

    pub fn unreachable(&self) -> BTreeSet<NodeId> {
        self.peers.iter().filter(|(_, peer)| peer.is_unreachable).map(|(id, _)| *id).collect()
    }

    /// Leaves out a dead node whose address another has taken.
    pub fn judge(&mut self, members: &[Member]) -> Vec<(NodeView, Notice)> {
        self.keep_links(members);
        let mut nodes = Vec::from_iter(members.iter().map(|member| self.judge_one(member)));
        let living =
            Vec::from_iter(nodes.iter().filter(|it| it.0.state != NodeState::Dead).map(|it| it.0.address.clone()));
        nodes.retain(|(node, _)| node.state != NodeState::Dead || !living.contains(&node.address));
        let is_shunned = |id: NodeId| {
            let mut witnesses = nodes.iter().filter(|(node, _)| node.id != id && node.can_own()).peekable();
            witnesses.peek().is_some() && witnesses.all(|(_, notice)| notice.cannot_reach.contains(&id))
        };
        let shunned = Vec::from_iter(nodes.iter().map(|(node, _)| node.can_own() && is_shunned(node.id)));
        for ((node, _), is_shunned) in nodes.iter_mut().zip(shunned) {
            node.is_shunned = is_shunned;
            if is_shunned && node.state == NodeState::Live {
                node.state = NodeState::Unreachable(SHUNNED.into());
            }
            self.note_reach(node);
        }
        nodes
    }

    fn note_reach(&mut self, node: &NodeView) {
        let Some(peer) = self.peers.get_mut(&node.id) else { return };
        let trouble = self.source.link(node.id).and_then(|link| link.trouble());
        match trouble.filter(|_| node.can_own()) {
            None => (peer.reached_at, peer.is_unreachable) = (Instant::now(), false),
            Some(why) if !peer.is_unreachable && peer.reached_at.elapsed() >= SETTLING => {
                peer.is_unreachable = true;
                tracing::warn!(node = node.address, %why, "another node cannot be reached");
            }
            Some(_) => {}
        }
    }

    fn has_expired(&self, member: &Member) -> bool {
        member.node.id != self.source.me.id && member.silent_for > LEASE && self.steady_since.elapsed() >= SETTLING
    }

    fn judge_one(&self, member: &Member) -> (NodeView, Notice) {
        let (me, notice, Member { node, silent_for }) = (&self.source.me, Notice::of(member), member.clone());
        let trouble = match self.source.link(node.id) {
            _ if node.id == me.id => None,
            _ if node.address == me.membership.address => Some(Unreachable::Gone),
            link => link.and_then(|link| link.trouble()),
        };
        let state = match trouble {
            _ if self.has_expired(member) => NodeState::Dead,
            Some(Unreachable::Gone) if silent_for > SHORT_LEASE => NodeState::Dead,
            _ if notice.leaving => NodeState::Leaving,
            Some(why) => NodeState::Unreachable(why.to_string()),
            None => NodeState::Live,
        };
        let (Node { id, address, .. }, Notice { has_own_streams, version, .. }) = (node, &notice);
        let (is_this_one, has_own_streams, version) = (id == me.id, *has_own_streams, *version);
        (NodeView { id, address, is_this_one, state, silent_for, version, has_own_streams, is_shunned: false }, notice)
    }

    /// A link outlasts its node by a round, in which the calls on it come back and go to the new owner.
    fn keep_links(&mut self, members: &[Member]) {
        let mut links = self.source.links.lock();
        let others = members.iter().filter(|it| it.node.id != self.source.me.id && !self.has_expired(it));
        let others = BTreeMap::from_iter(others.map(|it| (it.node.id, &it.node.address)));
        self.peers.retain(|id, peer| {
            let is_missing = !others.contains_key(id);
            !(std::mem::replace(&mut peer.was_missing, is_missing) && is_missing)
        });
        links.retain(|id, _| self.peers.contains_key(id));
        for (id, address) in others {
            links.entry(id).or_insert_with(|| {
                let link = Link::new(id, address.clone());
                let _connecting =
                    AbortOnDropHandle::new(tokio::spawn(link.clone().keep_connected(self.source.clone())));
                let peer = Peer { _connecting, was_missing: false, reached_at: Instant::now(), is_unreachable: false };
                self.peers.insert(id, peer);
                link
            });
        }
    }
}
