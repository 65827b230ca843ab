//! The calls of the built-in queue's consumers.

use crate::Stream;
use crate::mailbox::Work;
use crate::state::Waiter;
use std::future::Future;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Filter, Message, MessageId, Record, limits};
use tokio::sync::oneshot;

#[derive(Clone, Debug)]
pub struct Receive {
    pub topic: String,
    pub group: String,
    pub max: usize,
    pub wait: Duration,
    pub visibility: Duration,
    /// Becomes a new group's filter, and must equal an existing group's.
    pub filter: Option<Filter>,
}

impl Receive {
    pub fn new(topic: String, group: String) -> Receive {
        Receive { topic, group, max: 10, wait: Duration::ZERO, visibility: Duration::from_secs(30), filter: None }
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

#[derive(Clone, Debug)]
pub enum Settlement {
    Ack,
    /// Spends an attempt. The message returns after `delay`, or else by the retry policy.
    Nack {
        delay: Option<Duration>,
        reason: Option<String>,
    },
    /// The consumer never started on the message. It returns at once and no attempt is spent.
    Release,
}

impl Stream {
    /// Leases up to `max` messages, waiting up to `wait` for the first. Dropping the future gives up the wait.
    pub async fn receive(&self, receive: Receive) -> Result<Vec<Received>, Error> {
        receive.validate()?;
        let (reply, answer) = oneshot::channel();
        let until = self.shared.clock.now() + receive.wait;
        let waiter = Waiter { max: receive.max, visibility: receive.visibility, until, reply };
        self.request(Work::Receive(Box::new(receive), waiter), 0, answer).await?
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
            let (reply, answer) = oneshot::channel();
            let (topic, group, weight) = (topic.into(), group.into(), stale.iter().map(String::len).sum());
            self.request(
                Work::Settle { topic, group, receipts: parsed.into_iter(), settlement, patient, stale, reply },
                weight,
                answer,
            )
        });
        async move { answer?.await }
    }
}
