//! Reads. They go straight to the store, so they see only what is durable and never hold up the stream's task.

use crate::bisection::seqs_around;
use crate::calls::{unknown_message, unknown_transaction};
use crate::cluster::questions;
use crate::marks::{KeyHash, Line, List};
use crate::store::{Direction, Key, Mark, Scan, Search, Tenure};
use crate::stream::read_failed;
use crate::{Stream, decode_transaction};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;
use tmc_lifecycle::{
    Code, Delivery, DeliveryState, Error, Lane, LaneId, LaneKind, MessageId, Scope, State, Time, Transaction, limits,
};

pub(crate) const PAGE_BYTES: usize = 16 << 20;
/// A query that has looked at this many transactions ends its page, however short, with a cursor.
const EXAMINED: usize = 200_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Query {
    pub state: Option<State>,
    pub business_key: Option<String>,
    pub topic: Option<String>,
    /// A route or group. With `state` dead, it is the route that must be dead.
    pub route: Option<String>,
    /// With a dead message, on `route` if that is given, that died of this.
    pub cause: Option<String>,
    pub conflict: Option<bool>,
    /// Prepared at or after.
    pub since: Option<Time>,
    /// Prepared before.
    pub until: Option<Time>,
    pub oldest_first: bool,
    pub limit: usize,
    pub cursor: Option<String>,
    /// A query that has run this long ends its page too.
    pub patience: Option<Duration>,
}

impl Default for Query {
    fn default() -> Query {
        let (state, business_key, topic, route, conflict) = (None, None, None, None, None);
        Query {
            state,
            business_key,
            topic,
            route,
            cause: None,
            conflict,
            since: None,
            until: None,
            oldest_first: false,
            limit: 50,
            cursor: None,
            patience: None,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Page {
    pub transactions: Vec<Transaction>,
    /// Where to go on from, if there may be more.
    pub next: Option<String>,
}

impl Page {
    fn ending_at(self, place: Option<Cursor>) -> Page {
        Page { next: place.map(|(position, seq)| format!("{position}-{seq}")), ..self }
    }
}

/// A place in the order of a listing: the position in a list, or else the time of prepare, and the sequence number.
type Cursor = (u64, u64);

pub(crate) fn parse_cursor(text: &str) -> Result<Cursor, Error> {
    let parsed = text.split_once('-').and_then(|(position, seq)| Some((position.parse().ok()?, seq.parse().ok()?)));
    let valid = parsed.filter(|(_, seq)| (1..Mark::MAX_SEQ).contains(seq));
    valid.ok_or_else(|| Error::new(Code::InvalidField, "`cursor` is not the `next` of an earlier page"))
}

impl Stream {
    pub async fn get(&self, id: &str) -> Result<Transaction, Error> {
        self.ask(questions::Get { id: id.into() }).await?.ok_or_else(|| unknown_transaction(id))
    }

    pub(crate) async fn get_here(&self, id: String) -> Result<Option<Transaction>, Error> {
        self.read(Key::Id(&id)).await
    }

    pub async fn get_message(&self, id: MessageId) -> Result<Transaction, Error> {
        let found = self.ask(questions::GetBySeq { seq: id.seq }).await?;
        found.filter(|found| found.record.holds(id)).ok_or_else(|| unknown_message(id))
    }

    pub(crate) async fn get_by_seq_here(&self, seq: u64) -> Result<Option<Transaction>, Error> {
        self.read(Key::Seq(seq)).await
    }

    async fn read(&self, key: Key<'_>) -> Result<Option<Transaction>, Error> {
        Ok(load_one(&*self.tenure()?, key).await?.filter(|found| self.is_kept(found)))
    }

    /// The id of the earlier transaction that keeps a delivery waiting for its order key, if one does (G8).
    pub async fn held_back_by(&self, transaction: &Transaction, delivery: &Delivery) -> Result<Option<String>, Error> {
        let Some(key) = KeyHash::of(transaction).filter(|_| delivery.state == DeliveryState::Pending) else {
            return Ok(None);
        };
        self.ask(questions::AheadOf { line: Line { key, lane: Some(delivery.lane) }, seq: transaction.record.seq })
            .await
    }

    pub(crate) async fn ahead_of_here(&self, line: Line, own_seq: u64) -> Result<Option<String>, Error> {
        let front = |line: Line| Scan { range: line.range(), direction: Direction::Ascending, limit: 1 };
        let fronts = self.tenure()?.scan(&[Line { lane: None, ..line }, line].map(front)).await.map_err(read_failed)?;
        match fronts.iter().flatten().map(|mark| mark.seq).min().filter(|seq| *seq < own_seq) {
            Some(seq) => Ok(self.read(Key::Seq(seq)).await?.map(|earlier| earlier.record.content.id.clone())),
            None => Ok(None),
        }
    }

    fn is_kept(&self, transaction: &Transaction) -> bool {
        !transaction.status.has_expired(self.policy().retention, self.shared.clock.now())
    }

    pub(crate) fn has_queue(&self, topic: &str) -> bool {
        let is_it = |lane: &Lane| matches!(lane.kind, LaneKind::Queue { .. }) && lane.name == topic;
        self.find_in_lanes(|lanes| lanes.iter().position(is_it)).is_some()
    }

    pub async fn list(&self, query: &Query) -> Result<Page, Error> {
        self.ask(questions::List { query: query.clone() }).await
    }

    pub(crate) async fn list_here(&self, query: Query) -> Result<Page, Error> {
        self.list_from(&query, None).await
    }

    /// Looks only at the transactions in `list`, if it is given.
    pub(crate) async fn list_from(&self, query: &Query, list: Option<List>) -> Result<Page, Error> {
        limits::at_most("`limit`", query.limit, limits::PAGE)?;
        if query.limit == 0 {
            return Err(Error::new(Code::InvalidField, "`limit` must be above zero"));
        }
        let deadline = query.patience.map(|patience| tokio::time::Instant::now() + patience);
        let lane = self.lane_of(query).await?;
        let tenure = self.tenure()?;
        // A later group's dead messages leave their transactions delivered, so they are found by the group's own list.
        let is_group = |lane: &LaneId| {
            self.shared.directory.read().get(lane.index()).is_some_and(|it| matches!(it.kind, LaneKind::Group(_)))
        };
        let dead_in_group = lane.filter(|lane| query.state == Some(State::Dead) && is_group(lane)).map(List::Dead);
        let source = match list.or(dead_in_group) {
            Some(list) => Source::List(list),
            None => Source::choose(&*tenure, query).await?,
        };
        let mut after = query.cursor.as_deref().map(parse_cursor).transpose()?;
        let (mut page, mut bytes, mut examined, mut step) = (Page::default(), 0, 0, query.limit + 1);
        loop {
            let candidates = source.next(&*tenure, query, after, step).await?;
            if candidates.is_empty() {
                return Ok(page);
            }
            if examined > 0 && deadline.is_some_and(|deadline| deadline <= tokio::time::Instant::now()) {
                return Ok(page.ending_at(after));
            }
            let keys: Vec<Key> = candidates.iter().map(|&(_, seq)| Key::Seq(seq)).collect();
            for (loaded, mut place) in
                tenure.load(&keys, PAGE_BYTES).await.map_err(read_failed)?.into_iter().zip(candidates)
            {
                let stored = decode_transaction(loaded)?;
                if let Source::Seqs(_) = source {
                    let prepared_at = stored.as_ref().map(|stored| stored.record.prepared_at.0);
                    place.0 = prepared_at.or(after.map(|(time, _)| time)).unwrap_or_else(|| self.shared.clock.now().0);
                }
                let found = stored.filter(|found| self.is_kept(found) && self.matches(query, lane, found));
                let page_is_full = page.transactions.len() == query.limit || bytes >= PAGE_BYTES;
                if (found.is_some() && page_is_full) || examined == EXAMINED {
                    return Ok(page.ending_at(after));
                }
                bytes += found.as_ref().map_or(0, |found| found.record.content.weight());
                page.transactions.extend(found);
                (after, examined) = (Some(place), examined + 1);
            }
            step = (2 * step).min(if deadline.is_some() { 1024 } else { 4096 });
        }
    }

    pub(crate) async fn lane_of(&self, query: &Query) -> Result<Option<LaneId>, Error> {
        let Some(name) = query.route.clone() else { return Ok(None) };
        self.control(move |state, _| state.rules.lanes.find(&name)).await.map(Some)
    }

    pub(crate) fn matches(&self, query: &Query, lane: Option<LaneId>, transaction: &Transaction) -> bool {
        let Transaction { record, status } = transaction;
        let content = &record.content;
        let narrowed_to_dead = query.state == Some(State::Dead) && query.topic.is_some();
        query.state.is_none_or(|state| state == status.state() || (state == State::Dead && lane.is_some()))
            && query.conflict.is_none_or(|open| open == status.has_open_conflict())
            && query
                .business_key
                .as_ref()
                .is_none_or(|key| Some(key) == content.business_key.as_ref() || content.aliases().any(|it| it == key))
            && query.topic.as_ref().is_none_or(|topic| content.messages.iter().any(|message| message.topic == *topic))
            && query.since.is_none_or(|since| record.prepared_at >= since)
            && query.until.is_none_or(|until| record.prepared_at < until)
            && query.cause.as_ref().is_none_or(|cause| dead_of(transaction, lane, cause).next().is_some())
            && (!(lane.is_some() || narrowed_to_dead) || self.has_delivery(query, lane, transaction))
    }

    fn has_delivery(&self, query: &Query, lane: Option<LaneId>, transaction: &Transaction) -> bool {
        let directory = self.shared.directory.read();
        let queue_of = |lane: LaneId| match &directory.get(lane.index())?.kind {
            LaneKind::Group(group) => Some(group.queue),
            _ => None,
        };
        let chosen = Scope { message: None, lane, topic: query.topic.clone() }.choose(transaction, queue_of);
        let is_dead = |&at: &usize| transaction.status.deliveries[at].state == DeliveryState::Dead;
        if query.state == Some(State::Dead) { chosen.iter().any(is_dead) } else { !chosen.is_empty() }
    }
}

/// The deliveries that died of a cause.
pub(crate) fn dead_of<'a>(
    transaction: &'a Transaction,
    lane: Option<LaneId>,
    cause: &'a str,
) -> impl Iterator<Item = &'a Delivery> {
    let on_lane = transaction.dead_deliveries().filter(move |(dead, _)| lane.is_none_or(|lane| lane == dead.lane));
    on_lane.filter_map(move |(dead, own)| (own == cause).then_some(dead))
}

pub(crate) async fn load_one(tenure: &dyn Tenure, key: Key<'_>) -> Result<Option<Transaction>, Error> {
    tenure.load(&[key], 0).await.map_err(read_failed)?.pop().map_or(Ok(None), decode_transaction)
}

/// The narrowest index that holds everything a query can match.
enum Source {
    List(List),
    Seqs(Range<u64>),
}

impl Source {
    async fn choose(tenure: &dyn Tenure, query: &Query) -> Result<Source, Error> {
        let mut seqs = 0..Mark::MAX_SEQ;
        match query.state {
            _ if query.business_key.is_some() => return Ok(Source::Seqs(seqs)),
            _ if query.conflict == Some(true) => return Ok(Source::List(List::Conflicts)),
            Some(state) if state != State::Delivered => return Ok(Source::List(List::State(state))),
            _ => {}
        }
        if let Some(since) = query.since {
            seqs.start = seqs_around(tenure, since).await?.start;
        }
        if let Some(until) = query.until {
            seqs.end = seqs_around(tenure, until).await?.end;
        }
        Ok(Source::Seqs(seqs))
    }

    async fn next(
        &self,
        tenure: &dyn Tenure,
        query: &Query,
        after: Option<Cursor>,
        limit: usize,
    ) -> Result<Vec<Cursor>, Error> {
        let direction = if query.oldest_first { Direction::Ascending } else { Direction::Descending };
        match self {
            Source::Seqs(all) => {
                let seqs = match (after, direction) {
                    (None, _) => all.clone(),
                    (Some((_, seq)), Direction::Ascending) => seq + 1..all.end,
                    (Some((_, seq)), Direction::Descending) => all.start..seq,
                };
                let search = Search { business_key: query.business_key.as_deref(), seqs, direction, limit };
                Ok(crate::aliases::search(tenure, search)
                    .await
                    .map_err(read_failed)?
                    .into_iter()
                    .map(|seq| (0, seq))
                    .collect())
            }
            Source::List(list) => {
                let times = query.since.unwrap_or(Time::ZERO).0..=query.until.unwrap_or(Time::MAX).0;
                let (first, last) = Mark::range(list.id(), times).into_inner();
                let range = match (after, direction) {
                    (None, _) => first..=last,
                    (Some((position, seq)), Direction::Ascending) => Mark { position, seq: seq + 1, ..first }..=last,
                    (Some((position, seq)), Direction::Descending) => first..=Mark { position, seq: seq - 1, ..last },
                };
                let marks = tenure.scan(&[Scan { range, direction, limit }]).await.map_err(read_failed)?;
                Ok(marks.into_iter().flatten().map(|mark| (mark.position, mark.seq)).dedup().collect())
            }
        }
    }
}
