//! One consumer's reading of one topic.

use super::outbox::{Asker, Outbox};
use super::queue::{Held, QUEUES, Queue};
use crate::rocketmq::intake::{ID, RECEIPT, TRANSACTION};
use crate::rocketmq::{LEASE, RENEW_EVERY};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Receive, Received, Settlement, Stream, Wish};
use tmc_lifecycle::{Error, Filter, limits};
use tmc_remoting::code::response;
use tmc_remoting::{Frame, Sent, Stored, properties};
use tokio::time::sleep;

/// A client stores its offsets every few seconds for as long as it has a queue.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);
/// An orderly consumer locks its queues every 20 seconds, and until it does it looks like any other.
const LOCKS_WITHIN: Duration = Duration::from_secs(35);
/// Well above what clients hold by default.
const HELD: usize = 8192;

/// Dropping it releases what the consumer holds.
pub struct Subscription {
    /// Tells it from any other.
    pub number: u64,
    pub stream: Stream,
    pub topic: String,
    group: String,
    /// Shared with its waiting pulls, which must not pass over a message for a filter that has changed or gone.
    pub wish: Option<Arc<Wish>>,
    pub queues: [Queue; QUEUES],
    age: Duration,
    renewed_at: Duration,
}

pub struct Pull {
    pub asker: Asker,
    pub queue: usize,
    pub offset: u64,
    pub max: usize,
    pub wait: Duration,
}

/// What a pull was given. Dropping it releases them.
pub struct Leased {
    stream: Stream,
    receive: Box<Receive>,
    messages: Vec<Received>,
}

impl Drop for Leased {
    fn drop(&mut self) {
        if !self.messages.is_empty() {
            self.stream.give_back(&self.receive, &self.messages);
        }
    }
}

pub fn pulled<'a>(code: i32, next: u64) -> Frame<'a> {
    let frame = Frame::response(code, 0).with("suggestWhichBrokerId", "0").with("minOffset", "0");
    frame.with("nextBeginOffset", next.to_string()).with("maxOffset", next.to_string())
}

impl Subscription {
    pub fn new(stream: Stream, topic: String, group: String) -> Subscription {
        let (wish, queues, age, renewed_at) = Default::default();
        Subscription { number: fastrand::u64(..), stream, topic, group, wish, queues, age, renewed_at }
    }

    fn settle(&self, mut receipts: Vec<String>, settlement: &Settlement) {
        while !receipts.is_empty() {
            let rest = receipts.split_off(receipts.len().min(limits::BATCH));
            let receipts = std::mem::replace(&mut receipts, rest);
            drop(self.stream.settle(&self.topic, &self.group, receipts, settlement.clone(), true));
        }
    }

    pub fn store_offset(&mut self, queue: usize, offset: u64) {
        self.queues[queue].unused_for = Duration::ZERO;
        let receipts = self.queues[queue].take_below(offset);
        self.settle(receipts, &Settlement::Ack);
    }

    /// Gives the receive to run, unless an earlier pull's is still running, which then answers this one.
    pub fn pull(
        &mut self,
        Pull { asker, queue: at, offset, max, wait }: Pull,
        filter: Arc<Filter>,
        is_orderly: bool,
        out: &mut Outbox,
    ) -> Option<impl Future<Output = Result<Leased, Error>> + use<>> {
        let wish = self.wish.get_or_insert_with(|| self.stream.wish(&self.topic, &self.group, filter.clone()));
        wish.change(filter);
        let (queue, wish) = (&mut self.queues[at], Arc::downgrade(wish));
        queue.pull_from(offset);
        if let Some((earlier, its_offset)) = queue.pull.replace((asker, offset)) {
            out.reply(earlier, pulled(response::NOTHING_NEW, its_offset));
            return None;
        }
        let is_orderly = is_orderly || (!queue.began_here && self.age < LOCKS_WITHIN);
        // A client keeps order only within a queue.
        let is_served = (at == 0 || !is_orderly) && queue.held.len() < HELD;
        let (wait, in_turn) = (queue.wait_at_most(wait), is_orderly.then_some(self.number));
        let receive = Receive::new(self.topic.clone(), self.group.clone());
        let receive = Receive { max: max.clamp(1, limits::PAGE), wait, visibility: LEASE, in_turn, ..receive };
        let (stream, returns) = (self.stream.clone(), std::mem::take(&mut queue.returns));
        Some(async move {
            for returns in returns.chunks(limits::BATCH) {
                stream.settle(&receive.topic, &receive.group, returns.into(), Settlement::Release, false).await?;
            }
            if !is_served {
                sleep(wait).await;
            }
            let messages = if is_served { stream.receive_only(receive.clone(), wish).await? } else { Vec::new() };
            Ok(Leased { stream, receive: receive.into(), messages })
        })
    }

    /// `topic` is the name that the client used.
    pub fn answer(&mut self, topic: &str, at: usize, leased: Result<Leased, Error>, out: &mut Outbox) {
        let Some((asker, first)) = self.queues[at].pull.take() else { return };
        let mut messages = match leased {
            Ok(mut leased) => std::mem::take(&mut leased.messages),
            Err(error) => return out.refuse(asker, &error),
        };
        // These would overtake the messages that the client has let go since they were asked for.
        if !self.queues[at].returns.is_empty() {
            self.queues[at].returns.extend(messages.drain(..).map(|message| message.receipt()));
        }
        let size = messages.iter().map(|it| it.message().size() + 400).sum();
        let (mut body, mut offset) = (Vec::with_capacity(size), first);
        for received in messages {
            let (content, message) = (&received.record.content, received.message());
            let (id, receipt) = (received.id().to_text(), received.receipt());
            let more = [(ID, &*id), (TRANSACTION, &content.id), (RECEIPT, &format!("{receipt}{}", self.topic))];
            let properties = match out.properties_of(&id, content, message, &more) {
                Ok(properties) => properties,
                Err(reason) => {
                    self.settle(vec![receipt], &Settlement::GiveUp { reason });
                    continue;
                }
            };
            let (log_offset, attempt) = (fastrand::u64(..1 << 63), received.attempt);
            let stored = Stored {
                topic,
                message: Sent { flag: properties::flag_of(message), body: &message.body, properties: &properties },
                queue: at as u32,
                queue_offset: offset,
                log_offset,
                stored_at: received.record.prepared_at,
                host: out.host,
                retries: attempt - 1,
            };
            stored.write(&mut body);
            let holds_key = content.order_key.is_some();
            self.queues[at].held.push_back(Held { offset, log_offset, receipt, attempt, holds_key });
            offset += 1;
        }
        let Queue { empty_pulls, next, .. } = &mut self.queues[at];
        *next = offset;
        *empty_pulls = if body.is_empty() { empty_pulls.saturating_add(1) } else { 0 };
        let code = if body.is_empty() { response::NOTHING_NEW } else { response::OK };
        out.reply(asker, Frame { body: &body, ..pulled(code, offset) });
    }

    /// Stops holding a message that the consumer failed on, so that no offset acks it.
    pub fn take_back(
        &mut self,
        log_offset: u64,
        settlement: &dyn Fn(&Held) -> Settlement,
    ) -> Option<impl Future<Output = Result<Vec<String>, Error>> + use<>> {
        let find = |queue: &mut Queue| queue.held.remove(queue.held.iter().position(|it| it.log_offset == log_offset)?);
        let held = self.queues.iter_mut().find_map(find)?;
        let settlement = settlement(&held);
        Some(self.stream.settle(&self.topic, &self.group, vec![held.receipt], settlement, false))
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.age += elapsed;
        let mut abandoned = Vec::new();
        for queue in &mut self.queues {
            queue.unused_for += elapsed;
            if queue.unused_for >= ABANDONED_AFTER {
                queue.give_up_from(0);
                abandoned.append(&mut queue.returns);
            }
        }
        self.settle(abandoned, &Settlement::Release);
        if self.age >= self.renewed_at + RENEW_EVERY {
            self.renewed_at = self.age;
            let held = self.queues.iter().flat_map(|queue| &queue.held).map(|held| held.receipt.clone());
            self.settle(held.collect(), &Settlement::Renew { visibility: LEASE });
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.queues.iter_mut().for_each(|queue| queue.give_up_from(0));
        let returns = self.queues.iter_mut().flat_map(|queue| std::mem::take(&mut queue.returns)).collect();
        self.settle(returns, &Settlement::Release);
    }
}
