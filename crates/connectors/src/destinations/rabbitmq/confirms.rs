//! Matching returns to their messages.
//!
//! RabbitMQ returns an unroutable message and then acks it. lapin queues the return and hands it to whichever publish
//! is confirmed next, which may be another. So returns are pooled and matched by message id. As every confirm takes
//! one return if any is queued, a confirmed message's return can still be queued only if another return has come out
//! ahead of its own confirm. Messages are therefore settled at moments when none has.

use futures_util::future::BoxFuture;
use std::collections::HashSet;
use std::task::{Context, Poll};
use tmc_lifecycle::MessageId;

pub struct Confirm {
    pub is_ack: bool,
    /// Of any message on the channel.
    pub returned: Option<MessageId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Acked,
    Nacked,
    Returned,
}

struct Publish<E> {
    ticket: u64,
    id: MessageId,
    state: State<E>,
}

enum State<E> {
    Waiting(BoxFuture<'static, Result<Confirm, E>>),
    Confirmed { is_ack: bool },
    Failed(E),
}

pub struct Confirms<E> {
    publishes: Vec<Publish<E>>,
    returned: HashSet<MessageId>,
}

impl<E> Default for Confirms<E> {
    fn default() -> Self {
        Confirms { publishes: Vec::new(), returned: HashSet::new() }
    }
}

impl<E: Clone> Confirms<E> {
    /// Publishes leave in the order pushed, at the next poll.
    pub fn push(&mut self, ticket: u64, id: MessageId, publish: BoxFuture<'static, Result<Confirm, E>>) {
        self.publishes.push(Publish { ticket, id, state: State::Waiting(publish) });
    }

    pub fn is_empty(&self) -> bool {
        self.publishes.is_empty()
    }

    /// Ready once it has settled something, or with the error that ended the channel.
    pub fn poll(&mut self, context: &mut Context, mut settle: impl FnMut(u64, Verdict)) -> Poll<Result<(), E>> {
        // lapin's thread goes on meanwhile. Only a sweep that finds nothing new has seen one moment.
        while self.sweep(context) {}
        let is_early = |publish: &Publish<E>| !publish.is_confirmed() && self.returned.contains(&publish.id);
        if !self.publishes.iter().any(Publish::is_confirmed) || self.publishes.iter().any(is_early) {
            return self.failure().map_or(Poll::Pending, |error| Poll::Ready(Err(error)));
        }
        self.publishes.retain(|publish| {
            let State::Confirmed { is_ack } = publish.state else { return true };
            let answer = if is_ack { Verdict::Acked } else { Verdict::Nacked };
            settle(publish.ticket, if self.returned.contains(&publish.id) { Verdict::Returned } else { answer });
            false
        });
        self.returned.clear();
        Poll::Ready(self.failure().map_or(Ok(()), Err))
    }

    /// Only the oldest publish is sure to get the broker's reason. A later one may just find the channel closing.
    fn failure(&self) -> Option<E> {
        match &self.publishes.iter().find(|publish| !publish.is_confirmed())?.state {
            State::Failed(error) => Some(error.clone()),
            _ => None,
        }
    }

    /// Returns whether any of them ended.
    fn sweep(&mut self, context: &mut Context) -> bool {
        let mut found = false;
        for publish in &mut self.publishes {
            let State::Waiting(future) = &mut publish.state else { continue };
            let Poll::Ready(result) = future.as_mut().poll(context) else { continue };
            found = true;
            publish.state = match result {
                Ok(Confirm { is_ack, returned }) => {
                    self.returned.extend(returned);
                    State::Confirmed { is_ack }
                }
                Err(error) => State::Failed(error),
            };
        }
        found
    }
}

impl<E> Publish<E> {
    fn is_confirmed(&self) -> bool {
        matches!(self.state, State::Confirmed { .. })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use parking_lot::Mutex;
    use std::collections::{BTreeMap, VecDeque};
    use std::sync::Arc;
    use std::task::Waker;

    const MESSAGES: u64 = 12;

    fn id(seq: u64) -> MessageId {
        MessageId { nonce: 0, seq, index: 0 }
    }

    /// The broker and lapin's thread. They confirm in any order, and move on between any two polls.
    struct Model {
        random: fastrand::Rng,
        unconfirmed: Vec<u64>,
        unroutable: HashSet<u64>,
        yet_to_return: HashSet<u64>,
        queued_returns: VecDeque<u64>,
        confirmed: BTreeMap<u64, Confirm>,
    }

    impl Model {
        fn step(&mut self) {
            let Some(&seq) = self.random.choice(&self.unconfirmed) else { return };
            if self.yet_to_return.remove(&seq) {
                return self.queued_returns.push_back(seq);
            }
            self.unconfirmed.retain(|other| *other != seq);
            self.confirmed.insert(seq, Confirm { is_ack: true, returned: self.queued_returns.pop_front().map(id) });
        }
    }

    #[test]
    fn the_oldest_publish_gives_the_reason_for_a_closed_channel() {
        let (mut confirms, context) = (Confirms::default(), &mut Context::from_waker(Waker::noop()));
        let (reject, rejected) = tokio::sync::oneshot::channel();
        confirms.push(1, id(1), Box::pin(async { Err(rejected.await.unwrap()) }));
        confirms.push(2, id(2), Box::pin(async { Err("closing") }));
        assert_eq!(confirms.poll(context, |_, _| unreachable!()), Poll::Pending);
        reject.send("too large").unwrap();
        assert_eq!(confirms.poll(context, |_, _| unreachable!()), Poll::Ready(Err("too large")));
    }

    #[test]
    fn a_return_always_finds_its_own_message() {
        for seed in 0..5000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let unroutable: HashSet<u64> = (0..MESSAGES).filter(|_| random.bool()).collect();
            let (unconfirmed, queued_returns, confirmed) = Default::default();
            let yet_to_return = unroutable.clone();
            let model = Model { random, unconfirmed, unroutable, yet_to_return, queued_returns, confirmed };
            let (model, mut confirms) = (Arc::new(Mutex::new(model)), Confirms::<()>::default());
            let (mut unsent, mut verdicts) = (0..MESSAGES, BTreeMap::new());
            for _ in 0..1000 {
                for seq in unsent.by_ref().take(3) {
                    let model = model.clone();
                    model.lock().unconfirmed.push(seq);
                    let publish = std::future::poll_fn(move |_| {
                        let mut model = model.lock();
                        if model.random.u8(..3) == 0 {
                            model.step();
                        }
                        model.confirmed.remove(&seq).map_or(Poll::Pending, |confirm| Poll::Ready(Ok(confirm)))
                    });
                    confirms.push(seq, id(seq), Box::pin(publish));
                }
                let settle = |seq, verdict| assert_eq!(verdicts.insert(seq, verdict), None);
                let _ = confirms.poll(&mut Context::from_waker(Waker::noop()), settle);
            }
            let right = |seq| if model.lock().unroutable.contains(&seq) { Verdict::Returned } else { Verdict::Acked };
            assert_eq!(verdicts, (0..MESSAGES).map(|seq| (seq, right(seq))).collect(), "seed {seed}");
        }
    }
}
