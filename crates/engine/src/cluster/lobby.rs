//! Where producers' calls wait while this node is not running their stream. They leave in the order that they came.

use super::link::Link;
use super::wire::{Answered, Miss, Request};
use super::{Duty, PATIENCE, Seat};
use crate::mailbox::{CALL_WEIGHT, Load, Mailbox, RETIRED, Work};
use crate::{Call, Reply, Stream};
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

/// One is being written by the owner, one forms its next batch, and one is on its way.
const BATCHES_IN_FLIGHT: usize = 3;
const BATCH_WEIGHT: usize = 2 << 20;

/// The calls of one submission.
pub struct Party {
    pub calls: Vec<Result<Call, Error>>,
    /// Of their text and bodies.
    pub bytes: usize,
    pub reply: oneshot::Sender<Vec<Reply>>,
}

impl Party {
    pub fn into_work(self) -> (Work, usize) {
        let Party { calls, bytes, reply } = self;
        let (replies, came_at) = (Vec::with_capacity(calls.len()), tokio::time::Instant::now());
        (Work::Calls { replies, calls: calls.into_iter(), reply, came_at }, bytes)
    }

    fn weight(&self) -> usize {
        self.bytes + CALL_WEIGHT * (self.calls.len() + 1)
    }

    fn fail(self, error: &Error) {
        let _ = self.reply.send(self.calls.into_iter().map(|call| call.and(Err(error.clone()))).collect());
    }
}

/// Each with the time when it gives up.
type Parties = VecDeque<(Party, Instant)>;

#[derive(Default)]
pub struct Lobby {
    queue: Mutex<Queue>,
    bell: Notify,
}

#[derive(Default)]
struct Queue {
    waiting: Parties,
    /// Also of those that are on their way to the owner, since they may come back.
    weight: usize,
    is_closed: bool,
}

impl Lobby {
    pub fn load(&self) -> Load {
        Load::at(self.queue.lock().weight)
    }

    /// A party goes straight into an open mailbox, unless it would overtake another.
    pub fn admit(&self, party: Party, mailbox: &Mailbox) -> Result<(), Error> {
        let mut queue = self.queue.lock();
        if queue.weight == 0
            && let Ok(entrance) = mailbox.entrance()
        {
            let (work, bytes) = party.into_work();
            return entrance.post(work, bytes);
        }
        if queue.is_closed {
            return Err(Error::new(Code::Unavailable, RETIRED));
        }
        if Load::at(queue.weight) == Load::Full {
            return Err(Load::refusal());
        }
        queue.weight += party.weight();
        queue.waiting.push_back((party, Instant::now() + PATIENCE));
        self.bell.notify_one();
        Ok(())
    }

    /// Nothing may be on its way to another node. Returns why the mailbox is closed, if parties are left.
    pub fn let_in(&self, mailbox: &Mailbox) -> Result<(), String> {
        let mut queue = self.queue.lock();
        if !queue.waiting.is_empty() {
            let entrance = mailbox.entrance()?;
            queue.weight = 0;
            let parties = std::mem::take(&mut queue.waiting).into_iter().map(|(party, _)| party);
            entrance.post_admitted(parties.filter(|party| !party.reply.is_closed()).map(Party::into_work));
        }
        Ok(())
    }

    pub fn close(&self) {
        self.queue.lock().is_closed = true;
        self.turn_away(Instant::now() + PATIENCE, RETIRED.into());
    }

    fn turn_away(&self, until: Instant, why: String) {
        let (mut queue, error) = (self.queue.lock(), Error::new(Code::Unavailable, why));
        while let Some((party, _)) = queue.waiting.pop_front_if(|(_, gives_up_at)| *gives_up_at <= until) {
            queue.weight -= party.weight();
            party.fail(&error);
        }
    }

    /// Leaves out those whose caller has gone.
    fn take_batch(&self) -> Option<Parties> {
        let (mut queue, mut batch, mut weight) = (self.queue.lock(), Parties::new(), 0);
        while let Some((party, gives_up_at)) = queue.waiting.pop_front_if(|_| weight < BATCH_WEIGHT) {
            if party.reply.is_closed() {
                queue.weight -= party.weight();
            } else {
                weight += party.weight();
                batch.push_back((party, gives_up_at));
            }
        }
        (!batch.is_empty()).then_some(batch)
    }

    fn see_off(&self, batch: Parties, mut answer: impl FnMut(Party)) {
        self.queue.lock().weight -= batch.iter().map(|(party, _)| party.weight()).sum::<usize>();
        batch.into_iter().for_each(|(party, _)| answer(party));
    }

    fn put_back(&self, mut parties: Parties) {
        let waiting = &mut self.queue.lock().waiting;
        parties.append(waiting);
        *waiting = parties;
    }
}

/// The term in which the owner took the calls, and each party's replies.
pub type Taken = (u64, Vec<Vec<Reply>>);

impl Stream {
    pub(crate) async fn tend_lobby(&self, seat: &Seat) {
        loop {
            let sent = match seat.duty() {
                Duty::Follow(link) => forward(seat, &link).await,
                _ => seat.lobby.let_in(&self.shared.mailbox),
            };
            match (sent, seat.why_hopeless()) {
                (Ok(()), _) if !seat.lobby.queue.lock().waiting.is_empty() => {}
                (Ok(()), _) => seat.lobby.bell.notified().await,
                (Err(_), Some(why)) => {
                    seat.lobby.turn_away(Instant::now() + PATIENCE, why);
                    seat.lobby.bell.notified().await;
                }
                (Err(why), None) => {
                    seat.lobby.turn_away(Instant::now(), why);
                    seat.look_again().await;
                }
            }
        }
    }
}

/// Runs until the owner changes, or gives why it took no more. No batch is on its way when it returns.
///
/// The first batch goes alone, and the others name the term that took it. So once the owner refuses one it refuses all
/// that follow, and they can be sent again in order.
async fn forward(seat: &Seat, link: &Arc<Link>) -> Result<(), String> {
    let (lobby, mut moved) = (&seat.lobby, std::pin::pin!(seat.stops_following(link)));
    let (mut flying, mut refused, mut term, mut ending) = (FuturesOrdered::new(), Parties::new(), None, None);
    loop {
        let has_room = ending.is_none() && flying.len() < if term.is_some() { BATCHES_IN_FLIGHT } else { 1 };
        if let Some(batch) = has_room.then(|| lobby.take_batch()).flatten() {
            let parties = batch.iter().map(|(party, _)| party.calls.as_slice().into()).collect();
            let pending = link.send(&Request::Calls { stream: seat.key, term, parties });
            if let Err(Miss::NotHere(why)) = &pending {
                ending = Some(Err(why.clone()));
            }
            flying.push_back(async move { (batch, async { pending?.answer().await }.await) });
            continue;
        }
        tokio::select! {
            biased;
            Some((mut batch, answered)) = flying.next() => match answered as Answered<Taken> {
                Ok((taken_in, replies)) => {
                    term = Some(taken_in);
                    let mut replies = replies.into_iter();
                    // A party that gets no replies has an unknown outcome.
                    lobby.see_off(batch, |Party { calls, reply, .. }| {
                        let _ = replies.next().filter(|it| it.len() == calls.len()).map(|it| reply.send(it));
                    });
                }
                Err(Miss::NotHere(why)) => {
                    refused.append(&mut batch);
                    ending = Some(Err(why));
                }
                Err(Miss::Lost(why)) => {
                    lobby.see_off(batch, |party| party.fail(&Error::new(Code::OutcomeUnknown, why.clone())));
                    ending = Some(Err(why));
                }
            },
            () = &mut moved, if ending.is_none() => ending = Some(Ok(())),
            () = lobby.bell.notified(), if has_room => {}
            else => break,
        }
    }
    lobby.put_back(refused);
    ending.unwrap_or(Ok(()))
}
