//! The calls that start or change transactions.

use crate::Stream;
use crate::cluster::Party;
use crate::mailbox::{Load, Mailbox};
use crate::stream::answer_of;
use serde::{Deserialize, Serialize};
use std::future::Future;
use std::sync::Arc;
use tmc_lifecycle::{
    Action, Actor, Code, Conflict, Decider, Error, MessageId, Outcome, Prepare, Record, State, Transaction, limits,
};
use tokio::sync::oneshot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {
    Prepare(Prepare),
    /// With `by`, the decision is an operator's.
    Decide {
        id: String,
        outcome: Outcome,
        by: Option<Box<Actor>>,
    },
    Operate {
        id: String,
        action: Action,
        actor: Box<Actor>,
        target: Box<Target>,
    },
    /// The consumer's own ack, for a route with `confirm = "consumer"`.
    Acknowledge {
        message: MessageId,
        route: Option<String>,
    },
    Hear {
        id: String,
        word: tmc_lifecycle::rocketmq::Word,
    },
}

/// Narrows an operator's action to one message, or one route or group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    pub message: Option<MessageId>,
    pub route: Option<String>,
}

/// A transaction as a call left it.
#[derive(Clone, Debug)]
pub struct Summary {
    /// From another node, it has only the id and the number of messages.
    pub(crate) record: Arc<Record>,
    pub state: State,
    pub conflict: Option<Conflict>,
    /// Whether this call stored the transaction.
    pub created: bool,
    /// Whether this call did anything, as opposed to repeating an earlier one.
    pub changed: bool,
}

pub type Reply = Result<Summary, Error>;

impl Summary {
    pub(crate) fn of(transaction: &Transaction, created: bool, changed: bool) -> Summary {
        let Transaction { record, status } = transaction;
        Summary { record: record.clone(), state: status.state(), conflict: status.conflict, created, changed }
    }

    pub fn id(&self) -> &str {
        &self.record.content.id
    }

    pub fn message_ids(&self) -> impl Iterator<Item = MessageId> {
        (0..self.record.content.messages.len() as u16).map(|index| self.record.message_id(index))
    }

    /// The id of the transaction that releasing this one's conflict makes.
    pub fn release_id(&self) -> String {
        self.record.release_id()
    }
}

/// The replies to one submission.
pub(crate) struct Replies {
    count: usize,
    answer: oneshot::Receiver<Vec<Reply>>,
    mailbox: Arc<Mailbox>,
}

impl Replies {
    pub(crate) async fn after(self, posted: Result<(), Error>) -> Vec<Reply> {
        answer_of(posted, self.answer, self.mailbox).await.unwrap_or_else(|error| vec![Err(error); self.count])
    }

    /// For the node that the calls came to, so that forwarded ones count once.
    async fn counted_after(self, posted: Result<(), Error>) -> Vec<Reply> {
        let (mailbox, replies) = (self.mailbox.clone(), self.after(posted).await);
        for error in replies.iter().filter_map(|reply| reply.as_ref().err()) {
            *mailbox.call_errors.lock().entry(error.code.name()).or_default() += 1;
        }
        replies
    }
}

impl Stream {
    pub async fn call(&self, call: Call) -> Reply {
        self.submit(vec![Ok(call)]).await.swap_remove(0)
    }

    /// Queues the calls at once, so that they apply in the order submitted, and gives one reply for each when all are
    /// durable. Each succeeds or fails by itself; a call that a front end could not translate passes through as its
    /// error. Dropping the future cancels only calls that are still waiting for the stream to have an owner.
    pub fn submit(&self, calls: Vec<Result<Call, Error>>) -> impl Future<Output = Vec<Reply>> + Send + use<> {
        let ((party, replies), mailbox) = (self.gather(calls), &self.shared.mailbox);
        replies.counted_after(match &self.shared.seat {
            Some(seat) => seat.lobby.admit(party, mailbox),
            None => {
                let (work, bytes) = party.into_work();
                mailbox.post(work, bytes)
            }
        })
    }

    /// Turns each call that cannot be admitted into its error.
    pub(crate) fn gather(&self, mut calls: Vec<Result<Call, Error>>) -> (Party, Replies) {
        let (mailbox, now, count) = (self.shared.mailbox.clone(), self.shared.clock.now(), calls.len());
        let load = self.shared.seat.iter().map(|seat| seat.lobby.load()).fold(mailbox.load(), Load::max);
        let (wiring, mut weight) = (self.wiring(), 0);
        for slot in &mut calls {
            let Ok(call) = slot else { continue };
            let admitted = match call {
                Call::Prepare(_) if load >= Load::High => Err(Load::refusal()),
                Call::Prepare(prepare) => {
                    weight += prepare.content.weight();
                    prepare
                        .validate(wiring.policy.max_body_bytes, now)
                        .and_then(|()| wiring.can_route(&prepare.content))
                }
                Call::Decide { id, by, .. } => {
                    limits::name("id", id).and(by.as_deref().map_or(Ok(()), Actor::validate))
                }
                Call::Operate { actor, .. } => actor.validate(),
                Call::Acknowledge { .. } | Call::Hear { .. } => Ok(()),
            };
            if let Err(error) = admitted {
                *slot = Err(error);
            }
        }
        let (reply, answer) = oneshot::channel();
        (Party { calls, bytes: weight, reply }, Replies { count, answer, mailbox })
    }
}

pub(crate) fn decider(by: Option<Box<Actor>>) -> Decider {
    by.map_or(Decider::Producer, Decider::Operator)
}

pub(crate) fn unknown_transaction(id: &str) -> Error {
    Error::new(Code::UnknownTransaction, format!("the transaction {id:?} was never prepared, or has expired"))
}

pub(crate) fn unknown_message(id: MessageId) -> Error {
    Error::new(Code::UnknownMessage, format!("there is no message {id} here"))
}
