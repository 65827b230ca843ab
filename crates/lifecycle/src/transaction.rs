use crate::{Code, Decider, Error, Event, LaneId, Outcome, Record, Time};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    Prepared,
    InDoubt,
    Committed,
    Dead,
    Delivered,
    RolledBack,
    Discarded,
}

impl State {
    pub const ALL: [State; 7] = [
        State::Prepared,
        State::InDoubt,
        State::Committed,
        State::Dead,
        State::Delivered,
        State::RolledBack,
        State::Discarded,
    ];

    pub fn name(self) -> &'static str {
        match self {
            State::Prepared => "prepared",
            State::InDoubt => "in_doubt",
            State::Committed => "committed",
            State::Dead => "dead",
            State::Delivered => "delivered",
            State::RolledBack => "rolled_back",
            State::Discarded => "discarded",
        }
    }

    pub fn is_finished(self) -> bool {
        matches!(self, State::Delivered | State::RolledBack | State::Discarded)
    }
}

impl FromStr for State {
    type Err = Error;

    fn from_str(text: &str) -> Result<State, Error> {
        let wanted = text.replace('-', "_");
        State::ALL.into_iter().find(|state| state.name().eq_ignore_ascii_case(&wanted)).ok_or_else(|| {
            let known = State::ALL.map(State::name).join(", ");
            Error::new(Code::InvalidField, format!("`state` is one of {known}, not {text:?}"))
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub outcome: Outcome,
    pub by: Decider,
    pub at: Time,
}

/// The producer contradicted a decision that was made for it (G5).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Conflict {
    Open,
    Dismissed,
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeliveryState {
    Pending,
    /// The destination has it, and the consumer's own ack is missing.
    AwaitingAck,
    /// In the built-in queue, and not yet done with by every group.
    Queued,
    Delivered,
    Dead,
    Discarded,
    /// A group's filter passed over it.
    Skipped,
}

impl DeliveryState {
    pub fn name(self) -> &'static str {
        match self {
            DeliveryState::Pending => "pending",
            DeliveryState::AwaitingAck => "awaiting_ack",
            DeliveryState::Queued => "queued",
            DeliveryState::Delivered => "delivered",
            DeliveryState::Dead => "dead",
            DeliveryState::Discarded => "discarded",
            DeliveryState::Skipped => "skipped",
        }
    }

    /// Whether its lane still has to send it.
    pub fn is_due_again(self) -> bool {
        matches!(self, DeliveryState::Pending | DeliveryState::AwaitingAck)
    }

    pub fn is_finished(self) -> bool {
        matches!(self, DeliveryState::Delivered | DeliveryState::Discarded | DeliveryState::Skipped)
    }
}

/// A message's place in a topic of the built-in queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offset {
    pub queue: LaneId,
    pub number: u64,
}

/// One message on one route, or in one group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    pub message: u16,
    pub lane: LaneId,
    pub state: DeliveryState,
    /// When the next try is due or, if there is none, when the state was reached.
    pub at: Time,
    pub attempts: u32,
    /// Failures in a row that spent no attempt.
    pub stalls: u32,
    /// When the last try failed in a way that may have been the route's fault.
    pub unclear_at: Option<Time>,
    pub offset: Option<Offset>,
    /// A group is reading a message that was already finished. That changes neither state nor expiry.
    pub rereading: bool,
}

impl Delivery {
    pub(crate) fn new(message: u16, lane: LaneId, state: DeliveryState, at: Time) -> Delivery {
        Delivery { message, lane, state, at, attempts: 0, stalls: 0, unclear_at: None, offset: None, rereading: false }
    }

    pub(crate) fn enter(&mut self, state: DeliveryState, at: Time) {
        (self.state, self.at) = (state, at);
    }

    pub fn is_untried(&self) -> bool {
        self.attempts == 0 && self.stalls == 0
    }

    /// Whether later messages with the same order key must wait for this one (G8).
    pub fn holds_key(&self) -> bool {
        matches!(self.state, DeliveryState::Pending | DeliveryState::Dead)
    }
}

/// All of a transaction that changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub decision: Option<Decision>,
    pub in_doubt: bool,
    /// When the next check-back is due, while there is no decision.
    pub check_at: Time,
    pub checks: u32,
    pub conflict: Option<Conflict>,
    /// Sorted by message.
    pub deliveries: SmallVec<[Delivery; 2]>,
    pub finished_at: Option<Time>,
    pub deleted: bool,
    /// What the other fields do not tell. [`Transaction::timeline`] gives the whole story.
    pub events: Vec<Event>,
}

impl Status {
    pub fn state(&self) -> State {
        match &self.decision {
            None if self.in_doubt => State::InDoubt,
            None => State::Prepared,
            Some(Decision { outcome: Outcome::Rollback, .. }) => State::RolledBack,
            Some(_) => self.delivery_state(),
        }
    }

    /// Dead comes first, so that a slow route cannot hide a dead one.
    fn delivery_state(&self) -> State {
        let mut state = State::Delivered;
        for delivery in self.deliveries.iter().filter(|delivery| !delivery.rereading) {
            match delivery.state {
                DeliveryState::Dead => return State::Dead,
                DeliveryState::Discarded if state == State::Delivered => state = State::Discarded,
                other if !other.is_finished() => state = State::Committed,
                _ => {}
            }
        }
        state
    }

    pub fn has_open_conflict(&self) -> bool {
        self.conflict == Some(Conflict::Open)
    }

    pub(crate) fn note_if_finished(&mut self, now: Time) {
        let finished = self.state().is_finished() && !self.has_open_conflict();
        self.finished_at = finished.then(|| self.finished_at.unwrap_or(now));
    }

    pub fn has_expired(&self, retention: Duration, now: Time) -> bool {
        self.deleted || self.expires_from().is_some_and(|from| from + retention <= now)
    }

    /// The time from which `retention` runs, once nothing is left to do but forget the transaction (G11).
    pub fn expires_from(&self) -> Option<Time> {
        if self.deleted {
            return Some(Time::ZERO);
        }
        self.finished_at.filter(|_| self.deliveries.iter().all(|delivery| delivery.state.is_finished()))
    }

    pub fn delivery(&self, message: u16, lane: LaneId) -> Option<&Delivery> {
        self.position(message, lane).map(|at| &self.deliveries[at])
    }

    pub(crate) fn position(&self, message: u16, lane: LaneId) -> Option<usize> {
        self.of_message(message).find(|&at| self.deliveries[at].lane == lane)
    }

    pub(crate) fn of_message(&self, message: u16) -> Range<usize> {
        self.deliveries.partition_point(|delivery| delivery.message < message)
            ..self.deliveries.partition_point(|delivery| delivery.message <= message)
    }

    pub(crate) fn add_delivery(&mut self, delivery: Delivery) {
        self.deliveries.insert(self.of_message(delivery.message).end, delivery);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub record: Arc<Record>,
    pub status: Status,
}
