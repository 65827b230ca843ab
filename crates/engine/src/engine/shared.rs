//! How the engine joins the nodes on its shared stores, and leaves them.

use super::Engine;
use super::running::{Running, cannot_start};
use crate::cluster::{self, Duty, Me, Seat, seats};
use crate::{Connection, NodeState, NodeView, SourceView, Stream};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tmc_lifecycle::{Code, Error};
use tokio::time::{sleep, timeout};

const SETTLE_WITHIN: Duration = Duration::from_secs(5);
/// Long enough to tell a node that beats from one that has just died.
const MEETING_TIME: Duration = Duration::from_secs(1);
pub const STOP_WITHIN: Duration = Duration::from_secs(10);
/// How long a node that has left goes on telling its peers to call elsewhere.
const LINGER: Duration = Duration::from_secs(1);

impl Engine {
    /// Gives the streams on shared stores a few seconds to find owners, and fails if one needs a person first.
    pub async fn settle(&self) -> Result<(), Error> {
        let is_settled = |(stream, seat): (&Stream, &Seat)| {
            stream.is_served_here() || matches!(seat.duty(), Duty::Follow(_)) || seat.why_hopeless().is_some()
        };
        let catalog = self.catalog();
        wait_until(SETTLE_WITHIN, || seats(catalog.all_streams()).all(is_settled)).await;
        self.refuse_twin().await?;
        let mut names = BTreeMap::new();
        for source in catalog.tenancies.iter().map(|it| &it.source) {
            let name = source.view().name;
            if let Some(other) = source.secret().and_then(|secret| names.insert(secret, name.clone())) {
                let why = format!("the data sources {other:?} and {name:?} are one database; keep only one of them");
                return Err(Error::new(Code::Unavailable, why));
            }
        }
        seats(catalog.all_streams())
            .try_for_each(|(stream, seat)| seat.fault().map_or(Ok(()), |why| Err(cannot_start(stream, why))))
    }

    /// Two nodes that each have a store of their own would each run its streams.
    async fn refuse_twin(&self) -> Result<(), Error> {
        let twin = |silent_within| {
            let mut nodes = self.sources().into_iter().flat_map(|source| source.nodes);
            nodes.find(|node| node.has_own_streams && !node.is_this_one && node.silent_for < silent_within)
        };
        if self.me.as_ref().is_none_or(|me| !me.has_own_streams) || twin(MEETING_TIME).is_none() {
            return Ok(());
        }
        sleep(MEETING_TIME).await;
        let Some(NodeView { address, .. }) = twin(MEETING_TIME) else { return Ok(()) };
        let why = "a stream in the embedded store can be on only one node, so give each a SQL data source";
        Err(Error::new(Code::Unavailable, format!("the node at {address} has embedded streams too; {why}")))
    }

    /// The shared data sources.
    pub fn sources(&self) -> Vec<SourceView> {
        self.catalog().tenancies.iter().map(|it| it.source.view()).collect()
    }

    /// The nodes that are running, as far as this one knows.
    fn nodes(&self) -> Vec<NodeView> {
        let all = Vec::from_iter(self.catalog().tenancies.iter().flat_map(|it| it.source.nodes()));
        all.into_iter().filter(|node| !matches!(node.state, NodeState::Dead | NodeState::Leaving)).collect()
    }

    /// Whether this is the node to do what one is enough for. Two may think so for a moment.
    pub fn is_first_node(&self) -> bool {
        self.nodes().iter().min_by_key(|node| node.id).is_none_or(|first| first.is_this_one)
    }

    /// Tells the other nodes which version of the configuration this one runs.
    pub fn announce_version(&self, version: u64) {
        self.me.iter().for_each(|me| me.version.store(version, Relaxed));
        self.read_rosters_now();
    }

    /// Waits a while for the other nodes to run this version or a later one. Gives the addresses of those that do not.
    pub async fn nodes_behind(&self, version: u64, patience: Duration) -> BTreeSet<String> {
        let behind = || self.nodes().into_iter().filter(|node| !node.is_this_one && node.version < version);
        wait_until(patience, || behind().next().is_none()).await;
        behind().map(|node| node.address).collect()
    }

    /// Has the lease logic read each shared data source's roster now, and not at its next beat. It decides as ever.
    pub fn read_rosters_now(&self) {
        self.catalog().tenancies.iter().for_each(|it| it.source.ring());
    }

    /// Answers another node for as long as it stays connected.
    pub async fn host(&self, connection: impl Connection) {
        let tenancies = self.catalog().tenancies.clone();
        if let Err(error) = cluster::host(connection, &tenancies).await {
            tracing::debug!(%error, "a node's connection has ended");
        }
    }

    /// Gives this node's streams to others, if there are any. Calls are taken throughout and afterwards.
    pub async fn hand_over(&self) {
        let catalog = self.catalog();
        for source in catalog.tenancies.iter().map(|it| &it.source) {
            source.me.leaving.cancel();
            source.ring();
        }
        let is_done =
            |(_, seat): (_, &Seat)| seat.source.has_said_goodbye() && !matches!(seat.duty(), Duty::HandOver(_));
        wait_until(SETTLE_WITHIN, || seats(catalog.all_streams()).all(is_done)).await;
    }
}

pub async fn leave(me: &Me, running: &mut Running) {
    me.stopping.cancel();
    let _ = timeout(STOP_WITHIN, running.join_runners()).await;
    me.left.cancel();
    running.join_keepers().await;
    wait_until(LINGER, || me.guests.is_empty()).await;
}

async fn wait_until(limit: Duration, holds: impl Fn() -> bool) {
    let _ = timeout(limit, async {
        while !holds() {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
