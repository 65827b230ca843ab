//! The two ways in which a consumer sends back a message that it failed on.

use super::{Consuming, Done, RETRY};
use crate::api::Caller;
use crate::rocketmq::intake::{RECEIPT, delay_of};
use crate::rocketmq::remoting::outbox::{Asker, Outbox};
use crate::rocketmq::remoting::queue::Held;
use crate::rocketmq::remoting::sending::Letter;
use crate::rocketmq::remoting::subscription::Subscription;
use crate::rocketmq::{given_up, qualified};
use futures_util::FutureExt;
use std::time::Duration;
use tmc_engine::Settlement;
use tmc_lifecycle::{Code, Error};
use tmc_remoting::{Frame, properties};

const RECEIPT_BYTES: usize = 32;

fn retry_or_give_up(is_last: bool, delay: Option<Duration>) -> Settlement {
    if is_last { given_up() } else { Settlement::Nack { delay, reason: Some("the consumer sent it back".into()) } }
}

impl Consuming {
    /// Every subscription whose messages an offset can still ack.
    fn holders(&mut self) -> impl Iterator<Item = &mut Subscription> {
        self.departed.iter_mut().chain([&mut self.subscriptions]).flat_map(|it| it.values_mut())
    }

    pub(super) fn take_back(&mut self, frame: &Frame) -> Result<(), Error> {
        let (asker, log_offset, level) =
            (Asker::of(frame), frame.number("offset")?, frame.number::<i64>("delayLevel")?);
        let retries = frame.number("maxReconsumeTimes").unwrap_or(u32::MAX);
        let settlement = |held: &Held| retry_or_give_up(level < 0 || held.attempt > retries, delay_of(level as u64));
        let settling = self.holders().find_map(|it| it.take_back(log_offset, &settlement));
        let settling = settling.ok_or_else(|| Error::new(Code::UnknownMessage, "this connection does not hold it"))?;
        self.running.push(settling.map(move |settled| Done::Settled(asker, settled)).boxed());
        Ok(())
    }

    /// The Java client's other way to send a message back, which may come by any node.
    pub fn take_back_as_message(&mut self, caller: &Caller, letter: &Letter, out: &Outbox) -> Result<(), Error> {
        let receipt = properties::split(letter.properties).find(|(name, _)| *name == RECEIPT);
        let foreign =
            || Error::new(Code::InvalidField, "only a message that TMC gave a consumer can go to a retry topic");
        let (receipt, topic) = receipt.and_then(|(_, it)| it.split_at_checked(RECEIPT_BYTES)).ok_or_else(foreign)?;
        let is_last =
            letter.number("reconsumeTimes", "j")? > letter.number("maxReconsumeTimes", "l")?.or(Some(i32::MAX));
        // An orderly consumer retries by itself, and sends back only what it gives up.
        let is_last = is_last || self.orderly_groups.contains(&letter.topic[RETRY.len()..]);
        let (asker, group) = (Asker::of(letter.frame), qualified(&out.namespace, &letter.topic[RETRY.len()..]));
        for queue in self.holders().flat_map(|it| &mut it.queues) {
            queue.held.retain(|held| held.receipt != receipt);
        }
        let stream = caller.stream_of_queue(topic)?;
        let settling = stream.settle(topic, &group, vec![receipt.into()], retry_or_give_up(is_last, None), false);
        self.running.push(settling.map(move |settled| Done::Settled(asker, settled)).boxed());
        Ok(())
    }
}
