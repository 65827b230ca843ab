//! What this node knows of one shared data source and of the others on it.

use super::clock::SourceClock;
use super::link::Link;
use super::plan::Placing;
use super::{Network, NodeId, Roster};
use crate::mailbox::Load;
use crate::store::StoreError;
use crate::watched::Watched;
use crate::{Clock, Store, Stream, StreamName};
use bytes::Bytes;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;
use tmc_lifecycle::Error;
use tokio::sync::{Notify, Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// Waiting receives are most of them.
const OPEN_QUESTIONS: usize = 65_536;

/// How a node and its peers reach each other.
#[derive(Clone)]
pub struct Membership {
    pub address: String,
    pub network: Arc<dyn Network>,
}

/// This node.
pub struct Me {
    pub id: NodeId,
    pub membership: Membership,
    /// It also has streams in a store that only it can open.
    pub has_own_streams: bool,
    /// The version of the configuration that it runs.
    pub version: AtomicU64,
    /// It takes no more streams, and hands over those that it has.
    pub leaving: CancellationToken,
    pub stopping: CancellationToken,
    /// It has stopped its streams, and beats no more.
    pub left: CancellationToken,
    /// The nodes that are connected to it.
    pub guests: TaskTracker,
    /// By data source. Streams are spread over the nodes all together.
    pub placings: Mutex<BTreeMap<String, Vec<Placing>>>,
}

impl Me {
    pub fn new(id: NodeId, membership: Membership, has_own_streams: bool) -> Arc<Me> {
        let (version, leaving, stopping, left, guests, placings) = Default::default();
        Arc::new(Me { id, membership, has_own_streams, version, leaving, stopping, left, guests, placings })
    }
}

/// A data source as this node last saw it.
#[derive(Clone, Debug, Default)]
pub struct SourceView {
    pub name: String,
    pub trouble: Option<StoreError>,
    pub nodes: Vec<NodeView>,
    /// Those that this node has configured.
    pub streams: Vec<(StreamName, Option<NodeId>)>,
}

#[derive(Clone, Debug)]
pub struct NodeView {
    pub id: NodeId,
    pub address: String,
    pub is_this_one: bool,
    pub state: NodeState,
    pub silent_for: Duration,
    /// Of the configuration that it runs.
    pub version: u64,
    pub(crate) has_own_streams: bool,
    /// Every other node says that it cannot reach this one.
    pub(crate) is_shunned: bool,
}

impl NodeView {
    pub(super) fn can_own(&self) -> bool {
        !matches!(self.state, NodeState::Dead | NodeState::Leaving)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeState {
    Live,
    Leaving,
    /// It beats, but this node cannot connect to it, for this reason.
    Unreachable(String),
    Dead,
}

/// A data source with this node's streams on it, by key. Each of them holds the source, so it cannot hold them.
pub struct Tenancy {
    pub source: Arc<Source>,
    pub streams: Watched<Arc<BTreeMap<u64, Stream>>>,
}

pub struct Source {
    /// It has left the configuration.
    pub retired: CancellationToken,
    pub me: Arc<Me>,
    pub store: Arc<dyn Store>,
    pub clock: Arc<SourceClock>,
    pub(super) view: Mutex<SourceView>,
    pub(super) secret: Mutex<Option<Bytes>>,
    pub(super) links: Mutex<BTreeMap<NodeId, Arc<Link>>>,
    pub(super) bell: Notify,
    questions: Semaphore,
}

impl Source {
    pub fn new(name: String, store: Arc<dyn Store>, me: Arc<Me>, clock: Arc<dyn Clock>) -> Arc<Source> {
        let (view, (retired, secret, links, bell)) =
            (Mutex::new(SourceView { name, ..Default::default() }), Default::default());
        let (clock, questions) = (Arc::new(SourceClock::new(clock)), Semaphore::new(OPEN_QUESTIONS));
        Arc::new(Source { retired, me, store, clock, view, secret, links, bell, questions })
    }

    pub fn view(&self) -> SourceView {
        self.view.lock().clone()
    }

    pub fn nodes(&self) -> Vec<NodeView> {
        self.view.lock().nodes.clone()
    }

    pub fn trouble(&self) -> Option<StoreError> {
        self.view.lock().trouble.clone()
    }

    /// Whether the others have been told that this node is leaving, or cannot be.
    pub fn has_said_goodbye(&self) -> bool {
        let view = self.view.lock();
        view.trouble.is_some() || view.nodes.iter().any(|node| node.is_this_one && node.state == NodeState::Leaving)
    }

    pub fn secret(&self) -> Option<Bytes> {
        self.secret.lock().clone()
    }

    pub fn link(&self, node: NodeId) -> Option<Arc<Link>> {
        self.links.lock().get(&node).cloned()
    }

    /// Asks the keeper to read the roster now.
    pub fn ring(&self) {
        self.bell.notify_one();
    }

    pub fn roster(&self) -> &dyn Roster {
        self.store.roster().expect("only a store with a roster is shared")
    }

    pub async fn assign(
        &self,
        name: &StreamName,
        from: Option<NodeId>,
        to: Option<NodeId>,
    ) -> Result<bool, StoreError> {
        self.roster().assign(name, from, to).await
    }

    pub(super) fn admit_question(&self) -> Result<SemaphorePermit<'_>, Error> {
        self.questions.try_acquire().map_err(|_| Load::refusal())
    }
}
