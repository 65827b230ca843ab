//! One of the queues that a consumer believes it reads.
//!
//! The group's messages are leased from the built-in queue, and numbered from the offset that the pull asks for. An
//! offset that the client stores acks the messages below it. So consumers need no shared offsets or list of members.

use super::outbox::Asker;
use crate::rocketmq::ticket::microseconds;
use std::collections::VecDeque;
use std::time::Duration;

pub const QUEUES: usize = 4;
/// A client stores an offset with each pull. While it holds messages a pull ends early, so that their acks come soon.
const FIRST_WAIT: Duration = Duration::from_millis(50);
/// The next message with the same order key waits for the ack.
const FIRST_WAIT_FOR_KEY: Duration = Duration::from_millis(2);
const LONGEST_EARLY_WAIT: Duration = Duration::from_secs(1);

pub struct Held {
    pub offset: u64,
    /// What the client calls the message when it sends it back.
    pub log_offset: u64,
    pub receipt: String,
    pub attempt: u32,
    pub holds_key: bool,
}

#[derive(Default)]
pub struct Queue {
    /// By offset.
    pub held: VecDeque<Held>,
    /// Messages that the client did not get or has let go. They are released before anything else is leased.
    pub returns: Vec<String>,
    /// The offset after the last message that the client was sent.
    pub next: u64,
    /// The pull that a running receive will answer, and its offset.
    pub pull: Option<(Asker, u64)>,
    /// Whether the client asked this connection where to start, as opposed to going on after a lost one.
    pub began_here: bool,
    pub empty_pulls: u32,
    pub unused_for: Duration,
}

impl Queue {
    /// The offset to start from. It is past any that the client may remember, so no old one can ack a new message.
    pub fn start_over(&mut self) -> u64 {
        self.give_up_from(0);
        self.began_here = true;
        microseconds().max(self.next + 1)
    }

    /// A pull from before `next` says that a response was lost, and one from past it that the client has started over.
    pub fn pull_from(&mut self, offset: u64) {
        self.give_up_from(if offset > self.next { 0 } else { offset });
        (self.next, self.unused_for) = (offset, Duration::ZERO);
    }

    pub fn give_up_from(&mut self, offset: u64) {
        let first = self.held.partition_point(|held| held.offset < offset);
        self.returns.extend(self.held.drain(first..).map(|held| held.receipt));
    }

    /// The receipts of the messages that a stored offset acks. One past `next` is from a new start, and acks none.
    pub fn take_below(&mut self, offset: u64) -> Vec<String> {
        let count = if offset > self.next { 0 } else { self.held.partition_point(|held| held.offset < offset) };
        self.held.drain(..count).map(|held| held.receipt).collect()
    }

    pub fn wait_at_most(&self, asked: Duration) -> Duration {
        if self.held.is_empty() {
            return asked;
        }
        let first = if self.held.iter().any(|held| held.holds_key) { FIRST_WAIT_FOR_KEY } else { FIRST_WAIT };
        first.saturating_mul(2u32.saturating_pow(self.empty_pulls)).min(LONGEST_EARLY_WAIT).min(asked)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hand_out(queue: &mut Queue, receipts: &[&str]) {
        for receipt in receipts {
            let held =
                Held { offset: queue.next, log_offset: 0, receipt: receipt.to_string(), attempt: 1, holds_key: false };
            queue.held.push_back(held);
            queue.next += 1;
        }
    }

    #[test]
    fn an_offset_acks_only_what_the_client_has_seen() {
        let mut queue = Queue::default();
        queue.pull_from(10);
        hand_out(&mut queue, &["a", "b", "lost"]);
        queue.pull_from(12);
        assert_eq!(queue.take_below(11), ["a"]);

        let start = queue.start_over();
        hand_out(&mut queue, &["for the old pull"]);
        assert_eq!(queue.take_below(start).len(), 0);
        queue.pull_from(start);
        assert_eq!(queue.take_below(start).len(), 0);
        assert_eq!(queue.returns, ["lost", "b", "for the old pull"]);
    }
}
