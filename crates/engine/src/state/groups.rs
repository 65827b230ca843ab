//! The built-in queue's consumers: long polls, leases, and groups that are behind.

use super::StreamState;
use super::dispatch::{Room, Stop};
use super::reads::{READ_AHEAD, Reader, Reads, Taken};
use super::window::Window;
use crate::mailbox::Load;
use crate::marks::List;
use crate::store::Mark;
use crate::{GroupOverview, Receive, Received, Settlement};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tmc_lifecycle::{Attempt, Command, Error, LaneId, MessageId, Offset, Time, limits};
use tokio::sync::oneshot;

const WAITERS: usize = 16_384;
const LEASES: usize = 65_536;
/// More than one batch takes in, and less than gRPC clients accept by default.
const REPLY_BYTES: usize = 3 << 20;
/// How long past its wait a receive is kept while the store is still being searched for it.
const OVERTIME: Duration = Duration::from_secs(1);
/// Leases are searched for expired ones no more often than this.
const SWEEP_GAP: Duration = Duration::from_millis(10);
const IDLE_AFTER: Duration = Duration::from_secs(600);

pub struct Waiter {
    pub max: usize,
    pub visibility: Duration,
    pub in_turn: Option<u64>,
    pub until: Time,
    pub reply: oneshot::Sender<Result<Vec<Received>, Error>>,
}

#[derive(Default)]
pub struct Consumers {
    pub(super) waiters: VecDeque<Waiter>,
    /// The consumer whose turn it is, if they take turns.
    pub(super) turn: Option<u64>,
    /// No waiter's time is up before this.
    first_deadline: Option<Time>,
    /// No lease ends before this.
    sweep_at: Option<Time>,
    /// The tokens of leases that have ended, until their transactions are in memory.
    expired: BTreeMap<(u64, u16), u64>,
    /// The next messages of the topic while the group is behind, and the offset where they end.
    pub unread: Option<(Window, u64)>,
    active_at: Time,
    /// The batch that stores the group. No consumer is answered before that, or a crash could undo its joining.
    joined_in: u64,
}

fn earlier(slot: &mut Option<Time>, time: Time) {
    *slot = Some(slot.map_or(time, |other| other.min(time)));
}

impl StreamState {
    pub(super) fn start_waiting(&mut self, receive: &Receive, waiter: Waiter, now: Time) {
        let lanes_before = self.rules.lanes.iter().len();
        let lane = match self.rules.lanes.join(&receive.topic, &receive.group, receive.filter.as_ref()) {
            Ok(lane) => lane,
            Err(error) => return drop(waiter.reply.send(Err(error))),
        };
        if self.rules.lanes.iter().len() > lanes_before {
            self.meet_new_lanes();
            self.unwritten.hurry();
            self.couriers[lane].consumers.joined_in = self.unwritten.number();
        }
        let consumers = &mut self.couriers.activate(lane).consumers;
        consumers.active_at = now;
        if consumers.waiters.len() == WAITERS {
            consumers.waiters.retain(|waiter| !waiter.reply.is_closed());
        }
        if consumers.waiters.len() == WAITERS {
            return drop(waiter.reply.send(Err(Load::refusal())));
        }
        earlier(&mut consumers.first_deadline, waiter.until);
        consumers.waiters.push_back(waiter);
    }

    /// Returns false for a stale receipt.
    pub(super) fn settle(&mut self, lane: LaneId, receipt: MessageId, settlement: &Settlement, now: Time) -> bool {
        if let Settlement::Renew { visibility } = settlement {
            return self.renew(lane, receipt, now + limits::VISIBILITY.min(*visibility));
        }
        let Some(flight) = self.end_flight(lane, receipt.seq, receipt.index, receipt.nonce) else { return false };
        self.couriers[lane].consumers.active_at = now;
        let attempt = match settlement {
            Settlement::Ack => Some(Attempt::Confirmed),
            Settlement::Nack { delay, reason } => Some(Attempt::Refused {
                error: reason.as_deref().unwrap_or("the consumer nacked it").into(),
                delay: *delay,
            }),
            Settlement::Skip => Some(Attempt::Skipped),
            Settlement::GiveUp { reason } => Some(Attempt::GivenUp { error: reason.clone() }),
            Settlement::Release | Settlement::Renew { .. } => None,
        };
        self.after_flight(lane, (receipt.seq, receipt.index), flight, attempt, now);
        true
    }

    fn renew(&mut self, lane: LaneId, receipt: MessageId, until: Time) -> bool {
        let (courier, message) = (self.couriers.activate(lane), (receipt.seq, receipt.index));
        let Some(flight) = courier.flights.get_mut(&message).filter(|it| it.token == receipt.nonce) else {
            return false;
        };
        flight.expires_at = until;
        courier.consumers.expired.remove(&message);
        earlier(&mut courier.consumers.sweep_at, until);
        true
    }

    /// Returns when the group next needs a turn.
    pub(super) fn serve_group(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> Time {
        if self.handing_over {
            self.answer_empty(lane, now);
            return self.couriers[lane].consumers.first_deadline.unwrap_or(Time::MAX);
        }
        if self.stopping || !self.rules.lanes.is_live(lane) {
            self.answer_empty(lane, Time::MAX);
            return Time::MAX;
        }
        if !self.unwritten.is_durable(self.couriers[lane].consumers.joined_in) {
            self.couriers.wake_when_written(lane);
            return Time::MAX;
        }
        let leases_left = self.end_expired_leases(lane, now, reads);
        let stop = if self.rules.lanes[lane].paused { Stop::NoRoom } else { self.serve_waiters(lane, now, reads) };
        if leases_left || stop == Stop::Unfinished || (stop == Stop::NothingDue && self.catch_up(lane, now, reads)) {
            self.answer_empty(lane, now - OVERTIME);
            return Time::ZERO;
        }
        if stop == Stop::Unsynced {
            self.answer_empty(lane, now - OVERTIME);
            return Time::MAX;
        }
        self.answer_empty(lane, now);
        let courier = &self.couriers[lane];
        let due_at = (stop == Stop::NothingDue).then(|| courier.due.earliest());
        [due_at, courier.consumers.first_deadline, courier.consumers.sweep_at]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(Time::MAX)
    }

    fn serve_waiters(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> Stop {
        while let Some(waiter) = self.couriers[lane].next_waiter() {
            if waiter.reply.is_closed() {
                continue;
            }
            let messages = waiter.max.min(LEASES - self.couriers[lane].flights.len());
            let expires_at = now + waiter.visibility;
            let (received, stop) =
                self.take_flights(lane, Room { messages, bytes: REPLY_BYTES, expires_at }, now, reads);
            let consumers = &mut self.couriers[lane].consumers;
            if received.is_empty() {
                consumers.waiters.push_front(waiter);
                return stop;
            }
            earlier(&mut consumers.sweep_at, expires_at);
            if let Err(Ok(unclaimed)) = waiter.reply.send(Ok(received)) {
                for message in unclaimed {
                    self.settle(lane, MessageId { nonce: message.token, ..message.id() }, &Settlement::Release, now);
                }
            }
        }
        let consumers = &mut self.couriers[lane].consumers;
        consumers.first_deadline.take_if(|_| consumers.waiters.is_empty());
        Stop::NoRoom
    }

    /// Ends the waits that run no longer than `until`.
    fn answer_empty(&mut self, lane: LaneId, until: Time) {
        let consumers = &mut self.couriers[lane].consumers;
        if consumers.first_deadline.take_if(|first| *first <= until).is_none() {
            return;
        }
        for waiter in std::mem::take(&mut consumers.waiters) {
            if waiter.until <= until {
                let _ = waiter.reply.send(Ok(Vec::new()));
            } else {
                earlier(&mut consumers.first_deadline, waiter.until);
                consumers.waiters.push_back(waiter);
            }
        }
    }

    /// Returns whether some are left for the next turn.
    fn end_expired_leases(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> bool {
        let courier = &mut self.couriers[lane];
        if courier.consumers.sweep_at.take_if(|at| *at <= now).is_some() {
            for (&message, flight) in &courier.flights {
                if flight.expires_at <= now {
                    courier.consumers.expired.insert(message, flight.token);
                } else {
                    earlier(&mut courier.consumers.sweep_at, flight.expires_at.max(now + SWEEP_GAP));
                }
            }
        }
        let expired: Vec<_> =
            courier.consumers.expired.iter().take(READ_AHEAD).map(|(&key, &token)| (key, token)).collect();
        for &((seq, message), token) in &expired {
            if !self.cache.knows(seq) {
                reads.load(seq);
                continue;
            }
            self.couriers[lane].consumers.expired.remove(&(seq, message));
            if let Some(flight) = self.end_flight(lane, seq, message, token) {
                let error = "the consumer did not answer within its visibility time".into();
                let refused = Attempt::Refused { error, delay: Some(Duration::ZERO) };
                // A spent attempt would move the message behind later ones.
                let keeps_its_place = self.couriers[lane].consumers.turn.is_some();
                self.after_flight(lane, (seq, message), flight, (!keeps_its_place).then_some(refused), now);
            }
        }
        if !expired.is_empty() {
            self.index_changes(now);
        }
        !self.couriers[lane].consumers.expired.is_empty()
    }

    /// Lets a group that is behind meet the next page of its topic. Returns false if it is not behind.
    fn catch_up(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> bool {
        let Some((queue, cursor)) = self.rules.lanes.group(lane).map(|group| (group.queue, group.cursor)) else {
            return false;
        };
        let end = self.rules.lanes.end_of(queue);
        if cursor >= end {
            return false;
        }
        let rest = || (Window::new(Mark::range(List::Queue(queue).id(), cursor..=end - 1), self.shared.window), end);
        let end = self.couriers[lane].consumers.unread.get_or_insert_with(rest).1;
        for _ in 0..=READ_AHEAD {
            match self.take_front(Reader::Unread(lane), Time::MAX, reads) {
                Taken::Mark(Mark { position, seq, item, .. }) => {
                    let offset = Offset { queue, number: position };
                    self.execute(seq, Command::Enroll { message: item, group: lane, offset }, now);
                    self.rules.lanes.advance(lane, position + 1);
                    if position + 1 < end {
                        continue;
                    }
                }
                Taken::MustRead => break,
                Taken::Nothing => self.rules.lanes.advance(lane, end),
            }
            self.couriers[lane].consumers.unread = None;
            break;
        }
        true
    }

    pub fn rewind(&mut self, lane: LaneId, from: Time) {
        self.rules.lanes.rewind(lane, from);
        self.couriers.activate(lane).consumers.unread = None;
    }

    pub fn delete_group(&mut self, lane: LaneId) {
        self.rules.lanes.delete_group(lane);
        let courier = self.couriers.activate(lane);
        (courier.flights, courier.bytes_in_flight) = Default::default();
        courier.due.reset();
    }

    pub(super) fn group_overview(&self, id: LaneId, now: Time) -> Option<GroupOverview> {
        let (lanes, courier) = (&self.rules.lanes, &self.couriers[id]);
        let (lane, group) = (&lanes[id], lanes.group(id).filter(|group| !group.deleted)?);
        let lag = lane.pending + lanes.end_of(group.queue) - group.cursor;
        let active_at = courier.consumers.active_at.max(self.started_at);
        let unread = Offset { queue: group.queue, number: group.cursor };
        Some(GroupOverview {
            lane: id,
            unread: (group.cursor < lanes.end_of(group.queue)).then_some(unread),
            topic: lanes[group.queue].name.clone(),
            name: group.name.clone(),
            route: lane.name.clone(),
            filter: group.filter.clone(),
            paused: lane.paused,
            lag,
            dead: lane.dead,
            in_flight: courier.flights.len() as u64,
            active_at,
            idle: lag > 0 && now.since(active_at) >= IDLE_AFTER,
            traffic: courier.traffic.clone(),
            oldest_undelivered_at: None,
        })
    }
}
