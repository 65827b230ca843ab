//! One data source's round: beat, judge who is alive, take the streams that have no owner, and tell each stream its duty.

use super::notice::Notice;
use super::peers::{Peers, SHORT_LEASE};
use super::plan::{Placing, plan};
use super::wire::Request;
use super::{Census, Duty, Node, NodeId, NodeState, NodeView, RETRY_GAP, Seat, Source, Tenancy, seats};
use crate::Stream;
use crate::codec::encode;
use crate::store::StoreError;
use futures_util::future::join_all;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const BEAT_GAP: Duration = Duration::from_millis(200);
/// A node that is silent for this long is dead.
pub const LEASE: Duration = Duration::from_secs(3);
/// After an outage of the data source every lease looks expired, so the others get this long to beat again. Any node
/// takes a stream that the planned one has left alone for this long, and a stream rests as long before it moves again.
pub const SETTLING: Duration = Duration::from_secs(1);
/// So that taking many streams does not hold up the next beat.
const TAKEN_IN_A_ROUND: usize = 32;

pub struct Keeper {
    source: Arc<Source>,
    tenancy: Arc<Tenancy>,
    /// As they were when the round began.
    streams: Arc<BTreeMap<u64, Stream>>,
    /// Each stream's live owner, and since when that is so.
    owners: BTreeMap<u64, (Option<NodeId>, Instant)>,
    peers: Peers,
    heard_at: Option<Instant>,
}

impl Keeper {
    pub fn new(tenancy: Arc<Tenancy>) -> Keeper {
        let (source, (streams, owners, heard_at)) = (tenancy.source.clone(), Default::default());
        Keeper { peers: Peers::new(source.clone()), source, tenancy, streams, owners, heard_at }
    }

    /// Runs until the engine stops or the source retires. The links last until the keeper is dropped.
    pub async fn run(mut self) -> Keeper {
        let source = self.source.clone();
        let rounds = async {
            loop {
                self.streams = self.tenancy.streams.get();
                self.owners.retain(|key, _| self.streams.contains_key(key));
                let beaten = self.beat().await;
                self.note_trouble(beaten.as_ref().err());
                match beaten {
                    Ok((census, notice)) => self.act_on(census, notice).await,
                    Err(error) => self.do_without(error).await,
                }
                sleep(RETRY_GAP).await;
                let _ = timeout(BEAT_GAP - RETRY_GAP, source.bell.notified()).await;
            }
        };
        source.me.left.run_until_cancelled(source.retired.run_until_cancelled(rounds)).await;
        let name = source.view.lock().name.clone();
        source.me.placings.lock().remove(&name);
        let _ = timeout(SETTLING, source.roster().leave(source.me.id)).await;
        self
    }

    async fn beat(&mut self) -> Result<(Census, Notice), StoreError> {
        let Source { me, clock, .. } = &*self.source;
        let streams = self.streams.keys().copied().collect();
        let (leaving, has_own_streams, version) =
            (me.leaving.is_cancelled(), me.has_own_streams, me.version.load(Relaxed));
        let notice = Notice { leaving, streams, has_own_streams, version, cannot_reach: self.peers.unreachable() };
        let node = Node { id: me.id, address: me.membership.address.clone(), notice: encode(&notice) };
        let (began, asked_at) = (Instant::now(), clock.own_time());
        // The first beat may have tables to make.
        let limit = if self.heard_at.is_some() { LEASE } else { 10 * LEASE };
        let silent = |_| Err(StoreError::Failed(format!("it did not answer within {limit:?}")));
        let census = timeout(limit, self.source.roster().beat(&node)).await.unwrap_or_else(silent)?;
        clock.set(census.now, asked_at);
        if self.heard_at.replace(began).is_none_or(|before| before.elapsed() > LEASE - SETTLING) {
            self.peers.steady_since = Instant::now();
        }
        *self.source.secret.lock() = Some(census.secret.clone());
        Ok((census, notice))
    }

    fn note_trouble(&self, trouble: Option<&StoreError>) {
        let mut view = self.source.view.lock();
        match (std::mem::replace(&mut view.trouble, trouble.cloned()), trouble) {
            (None, Some(error)) => tracing::error!(data_source = view.name, %error, "a data source is down"),
            (Some(_), None) => tracing::info!(data_source = view.name, "a data source works again"),
            _ => {}
        }
    }

    async fn act_on(&mut self, mut census: Census, own_notice: Notice) {
        let (me, (nodes, notices)): (_, (Vec<_>, Vec<_>)) =
            (self.source.me.id, self.peers.judge(&census.members).into_iter().unzip());
        let is_shunned = |nodes: &[NodeView]| nodes.iter().any(|node| node.is_this_one && node.is_shunned);
        if is_shunned(&nodes) && !is_shunned(&self.source.view.lock().nodes) {
            tracing::warn!(
                address = self.source.me.membership.address,
                "no other node can connect to this one, so check --advertise"
            );
        }
        let is_alive = |id: &NodeId| nodes.iter().any(|node| node.id == *id && node.state != NodeState::Dead);
        let planned = self.plan(&census, &nodes, &notices);

        let mut taken = 0;
        for (stream, seat) in seats(self.streams.values()) {
            let recorded = census.owners.get(&seat.key).copied();
            let (owner, target) = (recorded.filter(is_alive), planned.get(&seat.key).copied());
            let known = self.owners.entry(seat.key).or_insert((owner, Instant::now()));
            if known.0 != owner {
                *known = (owner, Instant::now());
            }
            let has_settled = known.1.elapsed() >= SETTLING;
            let link = |node: Option<NodeId>| self.source.link(node?);
            let heir = link(target).filter(|link| link.trouble().is_none() && (has_settled || own_notice.leaving));
            seat.set_duty(match owner {
                Some(owner) if owner == me => heir.map_or(Duty::Serve, |heir| Duty::HandOver(heir.node)),
                Some(_) => link(owner).map_or(Duty::Wait, Duty::Follow),
                None if own_notice.leaving || !(target == Some(me) || (has_settled && !is_shunned(&nodes))) => {
                    Duty::Wait
                }
                None if taken == TAKEN_IN_A_ROUND => {
                    self.source.ring();
                    Duty::Wait
                }
                None => match timeout(SETTLING, self.source.assign(stream.name(), recorded, Some(me))).await {
                    Ok(Ok(true)) => {
                        taken += 1;
                        census.owners.insert(seat.key, me);
                        Duty::Serve
                    }
                    Ok(Ok(false)) => Duty::Wait,
                    Ok(Err(StoreError::Unusable(why))) => Duty::Refuse(why),
                    _ => {
                        taken = TAKEN_IN_A_ROUND;
                        Duty::Wait
                    }
                },
            });
        }
        let owner_of = |seat: &Seat| census.owners.get(&seat.key).copied().filter(is_alive);
        let streams =
            seats(self.streams.values()).map(|(stream, seat)| (stream.name().clone(), owner_of(seat))).collect();
        let mut view = self.source.view.lock();
        (view.nodes, view.streams) = (nodes, streams);
    }

    /// A node that no other can reach gets only the streams that no other has configured.
    fn plan(&self, census: &Census, nodes: &[NodeView], notices: &[Notice]) -> BTreeMap<u64, NodeId> {
        let mut candidates = BTreeMap::<u64, Vec<NodeId>>::new();
        for are_shunned in [true, false] {
            let mut these = BTreeMap::<u64, Vec<NodeId>>::new();
            for (node, notice) in
                nodes.iter().zip(notices).filter(|(it, _)| it.can_own() && it.is_shunned == are_shunned)
            {
                notice.streams.iter().for_each(|stream| these.entry(*stream).or_default().push(node.id));
            }
            candidates.append(&mut these);
        }
        let placing = |(stream, candidates)| Placing { stream, owner: census.owners.get(&stream).copied(), candidates };
        let (name, mut all) = (self.source.view.lock().name.clone(), self.source.me.placings.lock());
        all.insert(name, candidates.into_iter().map(placing).collect());
        plan(&all.values().flatten().cloned().collect::<Vec<_>>())
    }

    /// Once its lease is over, a node that is cut off asks its peers which streams they run.
    async fn do_without(&mut self, error: StoreError) {
        if self.heard_at.is_some_and(|at| at.elapsed() < LEASE) {
            return;
        }
        let links = Vec::from_iter(self.source.links.lock().values().cloned());
        let served =
            join_all(links.iter().map(|link| timeout(SHORT_LEASE, link.ask::<BTreeSet<u64>>(&Request::Served))));
        let served =
            Vec::from_iter(served.await.into_iter().map(|it| it.ok().and_then(Result::ok).unwrap_or_default()));
        let why = format!("the data source {:?} is down: {error}", self.source.view.lock().name);
        for (_, seat) in seats(self.streams.values()) {
            let owner = links.iter().zip(&served).find(|(_, served)| served.contains(&seat.key));
            seat.set_duty(owner.map_or_else(|| Duty::Refuse(why.clone()), |(link, _)| Duty::Follow(link.clone())));
        }
    }
}
