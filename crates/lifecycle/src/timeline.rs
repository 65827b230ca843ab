use crate::{Action, Actor, Decider, DeliveryState, LaneId, Outcome, Scope, Status, Time, Transaction, Verdict};
use serde::{Deserialize, Serialize};

const KEPT_EVENTS: usize = 100;
const ERROR_BYTES: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub at: Time,
    pub what: Happening,
    /// The same thing several times in a row is one event, from `at` to `last_at`.
    pub times: u32,
    pub last_at: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Happening {
    Prepared,
    Checked(Verdict),
    /// A rollback without a fence that came before `max_transaction_time` (G7).
    CheckedTooEarly,
    /// An answer that came after the decision (G5).
    CheckedTooLate(Outcome),
    InDoubt,
    Decided {
        outcome: Outcome,
        by: Decider,
    },
    /// The producer asked for this outcome after the other was decided for it.
    ConflictOpened(Outcome),
    ReleasedFrom {
        id: String,
    },
    Failed {
        message: u16,
        lane: LaneId,
        error: String,
        spent_attempt: bool,
    },
    /// The destination confirmed, and the consumer's ack is awaited.
    Sent {
        message: u16,
        lane: LaneId,
    },
    Delivered {
        message: u16,
        lane: LaneId,
    },
    Dead {
        message: u16,
        lane: LaneId,
    },
    Operated {
        action: Action,
        actor: Box<Actor>,
        scope: Scope,
    },
    /// Stands for `times` events that were dropped to keep the timeline short.
    Omitted,
    /// No route's filter took this message.
    Unmatched {
        message: u16,
    },
    /// A commit by business key, which may be that of the transaction with this id (G6).
    KeyShared {
        with: String,
    },
}

impl Event {
    fn once(at: Time, what: Happening) -> Event {
        Event { at, what, times: 1, last_at: at }
    }
}

/// Errors come from outside, and are stored again with each change.
pub fn shortened(mut error: String) -> String {
    error.truncate(error.floor_char_boundary(ERROR_BYTES));
    error
}

impl Status {
    pub(crate) fn note(&mut self, at: Time, what: Happening) {
        if let Some(last) = self.events.last_mut().filter(|last| last.what == what) {
            (last.times, last.last_at) = (last.times.saturating_add(1), at);
            return;
        }
        self.events.push(Event::once(at, what));
        if self.events.len() > KEPT_EVENTS {
            self.omit_one();
        }
    }

    /// Keeps the beginning, the end and, for as long as possible, what people did.
    fn omit_one(&mut self) {
        let gap = KEPT_EVENTS / 4;
        if self.events[gap].what != Happening::Omitted {
            self.events.insert(gap, Event { times: 0, ..Event::once(self.events[gap].at, Happening::Omitted) });
        }
        while self.events.len() > KEPT_EVENTS {
            let routine = |&at: &usize| match &self.events[at].what {
                Happening::Operated { .. } => false,
                // The rule on shared keys reads these.
                shared @ Happening::KeyShared { .. } => self.events[..at].iter().any(|event| event.what == *shared),
                _ => true,
            };
            let dropped = self.events.remove((gap + 1..KEPT_EVENTS).find(routine).unwrap_or(gap + 1));
            let omitted = &mut self.events[gap];
            (omitted.times, omitted.last_at) = (omitted.times.saturating_add(dropped.times), dropped.last_at);
        }
    }
}

impl Transaction {
    /// Everything that happened, oldest first. The usual events are derived, so the usual transaction stores none.
    pub fn timeline(&self) -> Vec<Event> {
        let status = &self.status;
        let mut events = Vec::new();
        if !self.record.content.messages.is_empty() {
            events.push(Event::once(self.record.prepared_at, Happening::Prepared));
        }
        let before_decision = |event: &&Event| {
            use Happening::{Checked, CheckedTooEarly, InDoubt, KeyShared, ReleasedFrom};
            matches!(event.what, Checked(_) | CheckedTooEarly | InDoubt | KeyShared { .. } | ReleasedFrom { .. })
        };
        events.extend(status.events.iter().filter(before_decision).cloned());
        if let Some(decision) = &status.decision {
            let decided = Happening::Decided { outcome: decision.outcome, by: decision.by.clone() };
            events.push(Event::once(decision.at, decided));
            let committed = if decision.outcome == Outcome::Commit { self.record.content.messages.len() } else { 0 };
            let unmatched = (0..committed as u16).filter(|&message| status.of_message(message).is_empty());
            events.extend(unmatched.map(|message| Event::once(decision.at, Happening::Unmatched { message })));
        }
        events.extend(status.events.iter().filter(|event| !before_decision(event)).cloned());
        let delivered =
            status.deliveries.iter().filter(|it| it.state == DeliveryState::Delivered && it.offset.is_none());
        events.extend(
            delivered.map(|it| Event::once(it.at, Happening::Delivered { message: it.message, lane: it.lane })),
        );
        events.sort_by_key(|event| event.at);
        events
    }

    /// The latest error of one delivery.
    pub fn last_error(&self, of_message: u16, on_lane: LaneId) -> Option<&str> {
        self.status.events.iter().rev().find_map(|event| match &event.what {
            Happening::Failed { message, lane, error, .. } if (*message, *lane) == (of_message, on_lane) => {
                Some(error.as_str())
            }
            _ => None,
        })
    }
}
