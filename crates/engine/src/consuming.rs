//! The calls of the built-in queue's consumers.

use crate::Stream;
use crate::cluster::{Leases, questions};
use crate::mailbox::{STOPPING, Work};
use crate::state::Waiter;
use crate::stream::answer_of;
use futures_util::future::Either;
use serde::{Deserialize, Serialize};
use std::future::Future;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Filter, Message, MessageId, Record, Time, limits};
use tokio::sync::oneshot;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receive {
    pub topic: String,
    pub group: String,
    pub max: usize,
    pub wait: Duration,
    pub visibility: Duration,
    /// Becomes a new group's filter, and must equal an existing group's.
    pub filter: Option<Filter>,
    /// Names a consumer that is served only while no other holds any of the group's messages.
    pub in_turn: Option<u64>,
}

impl Receive {
    pub fn new(topic: String, group: String) -> Receive {
        Receive {
            topic,
            group,
            max: 10,
            wait: Duration::ZERO,
            visibility: Duration::from_secs(30),
            filter: None,
            in_turn: None,
        }
    }

    fn validate(&self) -> Result<(), Error> {
        limits::name("topic", &self.topic)?;
        limits::name("group", &self.group)?;
        limits::at_most("`max`", self.max, limits::BATCH)?;
        limits::no_longer("wait", self.wait, limits::WAIT)?;
        limits::no_longer("visibility", self.visibility, limits::VISIBILITY)?;
        if self.max == 0 || self.visibility.is_zero() {
            return Err(Error::new(Code::InvalidField, "`max` and `visibility` must be above zero"));
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub struct Received {
    /// From another node, the transaction's other messages may be left empty.
    pub record: Arc<Record>,
    pub index: u16,
    /// 1 for the first.
    pub attempt: u32,
    pub(crate) token: u64,
}

impl Received {
    pub fn id(&self) -> MessageId {
        self.record.message_id(self.index)
    }

    pub fn message(&self) -> &Message {
        &self.record.content.messages[usize::from(self.index)]
    }

    /// The message's id, with this attempt's token in place of the nonce.
    pub fn receipt(&self) -> String {
        MessageId { nonce: self.token, ..self.id() }.to_text()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Settlement {
    Ack,
    /// Spends an attempt. The message returns after `delay`, or else by the retry policy.
    Nack {
        delay: Option<Duration>,
        reason: Option<String>,
    },
    /// The consumer never started on the message. It returns at once and no attempt is spent.
    Release,
    /// The consumer's own filter does not take the message.
    Skip,
    /// The message is dead at once.
    GiveUp {
        reason: String,
    },
    /// The consumer keeps the message, for this long from now.
    Renew {
        visibility: Duration,
    },
}

impl Stream {
    /// Leases up to `max` messages, waiting up to `wait` for the first. Dropping the future gives up the wait.
    pub async fn receive(&self, receive: Receive) -> Result<Vec<Received>, Error> {
        receive.validate()?;
        let leases = self.ask(questions::Receive { until: self.shared.clock.now() + receive.wait, receive });
        Ok(match &self.shared.seat {
            Some(seat) => seat.stopping.run_until_cancelled(leases).await.transpose()?.unwrap_or_default().0,
            None => leases.await?.0,
        })
    }

    pub(crate) async fn receive_here(&self, receive: Receive, until: Time) -> Result<Leases, Error> {
        let (reply, answer) = oneshot::channel();
        let waiter =
            Waiter { max: receive.max, visibility: receive.visibility, in_turn: receive.in_turn, until, reply };
        self.request(Work::Receive(Box::new(receive), waiter), 0, answer).await?.map(Leases)
    }

    /// For messages that were leased and never reached a consumer, so that they spend no attempt.
    pub fn give_back(&self, Receive { topic, group, .. }: &Receive, messages: &[Received]) {
        drop(self.settle(topic, group, messages.iter().map(Received::receipt).collect(), Settlement::Release, true));
    }

    /// Queues the settlement at once, and gives the receipts that no longer hold a message when it is durable.
    /// A `patient` caller has gone on with its work, so its acks may wait a moment to share another call's sync.
    pub fn settle(
        &self,
        topic: &str,
        group: &str,
        receipts: Vec<String>,
        settlement: Settlement,
        patient: bool,
    ) -> impl Future<Output = Result<Vec<String>, Error>> + Send + use<> {
        let delay = if let Settlement::Nack { delay, .. } = settlement { delay } else { None };
        let valid = limits::at_most("receipts in one call", receipts.len(), limits::BATCH)
            .and_then(|()| limits::no_longer("delay", delay.unwrap_or_default(), limits::DELAY));
        let answer = valid.map(|()| {
            let (mut parsed, mut stale) = (Vec::with_capacity(receipts.len()), Vec::new());
            for receipt in receipts {
                match receipt.parse() {
                    Ok(receipt) => parsed.push(receipt),
                    Err(_) => stale.push(receipt),
                }
            }
            let settle =
                questions::Settle { group: (topic.into(), group.into()), receipts: parsed, settlement, patient };
            let mailbox = &self.shared.mailbox;
            let settled = match mailbox.entrance() {
                Ok(entrance) => {
                    let (work, answer) = settle.into_work();
                    Either::Right(answer_of(entrance.post(work, 0), answer, mailbox.clone()))
                }
                Err(_) => {
                    let (stream, failed) = (self.clone(), |_| Err(Error::new(Code::OutcomeUnknown, STOPPING)));
                    let asking = tokio::spawn(async move { stream.ask(settle).await });
                    Either::Left(async move { asking.await.unwrap_or_else(failed) })
                }
            };
            (settled, stale)
        });
        async move {
            let (settled, mut stale) = answer?;
            stale.extend(settled.await?);
            Ok(stale)
        }
    }

    pub(crate) async fn settle_here(
        &self,
        group: (String, String),
        receipts: Vec<MessageId>,
        settlement: Settlement,
        patient: bool,
    ) -> Result<Vec<String>, Error> {
        let (work, answer) = questions::Settle { group, receipts, settlement, patient }.into_work();
        self.request(work, 0, answer).await
    }
}

impl questions::Settle {
    fn into_work(self) -> (Work, oneshot::Receiver<Vec<String>>) {
        let questions::Settle { group: (topic, group), receipts, settlement, patient } = self;
        let ((reply, answer), receipts) = (oneshot::channel(), receipts.into_iter());
        (Work::Settle { topic, group, receipts, settlement, patient, stale: Vec::new(), reply }, answer)
    }
}
