//! How the engine joins the nodes on its shared stores, and leaves them.

use super::{Engine, cannot_start};
use crate::cluster::{self, Duty, Keeper, Me, Seat, Source};
use crate::{Connection, NodeView, SourceView, Stream};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const SETTLE_WITHIN: Duration = Duration::from_secs(5);
/// Long enough to tell a node that beats from one that has just died.
const MEETING_TIME: Duration = Duration::from_secs(1);
const STOP_WITHIN: Duration = Duration::from_secs(10);
/// How long a node that has left goes on telling its peers to call elsewhere.
const LINGER: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn start_shared(&mut self, source: Arc<Source>, streams: &[Stream]) {
        for stream in streams {
            let (owning, following) = (stream.clone(), stream.clone());
            self.runners.get_mut().spawn(async move {
                let Some(seat) = &owning.shared.seat else { return };
                owning.keep_seat(seat).await;
            });
            self.helpers.spawn(async move {
                let Some(seat) = &following.shared.seat else { return };
                tokio::join!(following.tend_lobby(seat), following.lend_checkers(seat), following.learn_lanes(seat));
            });
        }
        self.keepers.get_mut().spawn(Keeper::new(source.clone(), streams.into()).run());
        self.sources.push((source, streams.into()));
    }

    fn seats(&self) -> impl Iterator<Item = (&Stream, &Seat)> {
        self.sources.iter().flat_map(|(_, streams)| cluster::seats(streams))
    }

    /// Gives the streams on shared stores a few seconds to find owners, and fails if one needs a person first.
    pub async fn settle(&self) -> Result<(), Error> {
        let is_settled = |(stream, seat): (&Stream, &Seat)| {
            stream.is_served_here() || matches!(seat.duty(), Duty::Follow(_)) || seat.why_hopeless().is_some()
        };
        wait_until(SETTLE_WITHIN, || self.seats().all(is_settled)).await;
        self.refuse_twin().await?;
        let mut names = BTreeMap::new();
        for (source, _) in &self.sources {
            let name = source.view().name;
            if let Some(other) = source.secret().and_then(|secret| names.insert(secret, name.clone())) {
                let why = format!("the data sources {other:?} and {name:?} are one database; keep only one of them");
                return Err(Error::new(Code::Unavailable, why));
            }
        }
        self.seats().try_for_each(|(stream, seat)| seat.fault().map_or(Ok(()), |why| Err(cannot_start(stream, why))))
    }

    /// Two nodes that each have a store of their own would each run its streams.
    async fn refuse_twin(&self) -> Result<(), Error> {
        let twin = |silent_within| {
            let mut nodes = self.sources().into_iter().flat_map(|source| source.nodes);
            nodes.find(|node| node.has_own_streams && !node.is_this_one && node.silent_for < silent_within)
        };
        if self.store_troubles.is_empty() || twin(MEETING_TIME).is_none() {
            return Ok(());
        }
        sleep(MEETING_TIME).await;
        let Some(NodeView { address, .. }) = twin(MEETING_TIME) else { return Ok(()) };
        let why = "a stream in the embedded store can be on only one node, so give each a SQL data source";
        Err(Error::new(Code::Unavailable, format!("the node at {address} has embedded streams too; {why}")))
    }

    /// The shared data sources.
    pub fn sources(&self) -> Vec<SourceView> {
        self.sources.iter().map(|(source, _)| source.view()).collect()
    }

    /// Has the lease logic read each shared data source's roster now, and not at its next beat. It decides as ever.
    pub fn read_rosters_now(&self) {
        self.sources.iter().for_each(|(source, _)| source.ring());
    }

    /// Answers another node for as long as it stays connected.
    pub async fn host(&self, connection: impl Connection) {
        if let Err(error) = cluster::host(connection, &self.sources).await {
            tracing::debug!(%error, "a node's connection has ended");
        }
    }

    /// Gives this node's streams to others, if there are any. Calls are taken throughout and afterwards.
    pub async fn hand_over(&self) {
        for (source, _) in &self.sources {
            source.me.leaving.cancel();
            source.ring();
        }
        let is_done =
            |(_, seat): (_, &Seat)| seat.source.has_said_goodbye() && !matches!(seat.duty(), Duty::HandOver(_));
        wait_until(SETTLE_WITHIN, || self.seats().all(is_done)).await;
    }

    pub(super) async fn leave(&self, me: &Me, runners: JoinSet<()>) {
        let keepers = std::mem::take(&mut *self.keepers.lock());
        me.stopping.cancel();
        let _ = timeout(STOP_WITHIN, runners.join_all()).await;
        me.left.cancel();
        let keepers = keepers.join_all().await;
        *self.retired_keepers.lock() = keepers;
        wait_until(LINGER, || me.guests.is_empty()).await;
    }
}

async fn wait_until(limit: Duration, holds: impl Fn() -> bool) {
    let _ = timeout(limit, async {
        while !holds() {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}
