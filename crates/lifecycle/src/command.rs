use crate::{LaneId, Offset, Prepare, Sibling, Time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Commit,
    Rollback,
}

/// The person behind an operator's call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub name: String,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Decider {
    Producer,
    CheckBack,
    Operator(Box<Actor>),
}

/// A checker's answer about one transaction.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Decided {
        outcome: Outcome,
        fenced: bool,
    },
    /// Anything but an explicit verdict, with the cause.
    Unknown(String),
    /// Some transaction with its business key committed. These are the others that have the key.
    CommitByKey(Vec<Sibling>),
}

/// How one try at a delivery ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Attempt {
    /// The destination has the message, or a consumer of the queue acked it.
    Confirmed,
    /// The fault is this message's. It is tried again after `delay`, or else by the retry policy.
    Refused { error: String, delay: Option<Duration> },
    /// The fault is the route's.
    Unavailable { error: String },
    /// It could be either. `route_worked_at` is when the latest message that the route confirmed was sent.
    Unclear { error: String, route_worked_at: Time },
    /// A consumer of the queue wants no further attempt.
    GivenUp { error: String },
    /// A consumer's own filter passed over it.
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// The dead deliveries in scope or, if there are none, the delivered ones.
    Resend,
    /// Only the dead ones, as a bulk resend does.
    ResendDead,
    /// Only the delivered ones, as the replay of a time range does.
    Replay,
    MarkDead,
    Discard,
    Check,
    Release,
    Dismiss,
    Delete {
        force: bool,
    },
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Action::Resend | Action::ResendDead => "resend",
            Action::Replay => "replay",
            Action::MarkDead => "mark-dead",
            Action::Discard => "discard",
            Action::Check => "check",
            Action::Release => "release",
            Action::Dismiss => "dismiss",
            Action::Delete { .. } => "delete",
        }
    }
}

/// Narrows an action to some of a transaction's deliveries. A route to the queue includes its groups.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub message: Option<u16>,
    pub lane: Option<LaneId>,
    pub topic: Option<String>,
}

/// Everything that can happen to an existing transaction.
#[derive(Clone, Debug)]
pub enum Command {
    /// Its id is prepared again.
    Repeat(Box<Prepare>),
    Decide {
        outcome: Outcome,
        by: Decider,
    },
    Checked {
        sent_at: Time,
        verdict: Verdict,
    },
    Hear(crate::rocketmq::Word),
    /// Time has passed or a group has gone: applies whatever follows from that alone.
    Review,
    /// A delivery that waited for its time or its key may now enter the built-in queue. The transaction's later
    /// messages that are due go with it.
    Append {
        message: u16,
        lane: LaneId,
    },
    /// A group that is behind reaches this message.
    Enroll {
        message: u16,
        group: LaneId,
        offset: Offset,
    },
    Attempted {
        message: u16,
        lane: LaneId,
        attempt: Attempt,
    },
    /// The consumer behind a `confirm = "consumer"` route has the message.
    Acknowledge {
        message: u16,
        lane: Option<LaneId>,
    },
    Operate {
        action: Action,
        actor: Box<Actor>,
        scope: Scope,
    },
}
