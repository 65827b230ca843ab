//! A consumer's acks, nacks and releases, from when they are made until the server confirms them.

use crate::link::{SWEEP_GRAIN, backoff};
use crate::{Error, Outcome};
use futures_util::future::BoxFuture;
use prost::Message;
use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use tmc_proto::{ConsumeRequest, Settle, Settled, Settlement};
use tokio::sync::SetOnce;
use tokio::time::Instant;

const BATCH_RECEIPTS: usize = 4096;
const BATCHES_IN_FLIGHT: usize = 16;

#[derive(Debug)]
enum Ending {
    /// With the places in the batch whose receipts were stale.
    Confirmed {
        stale: Vec<usize>,
        repeated: bool,
    },
    Failed(Error),
}

/// An ack, nack or release that is on its way. Drop it to go on, or await it to know that it is on disk.
#[derive(Debug)]
pub struct Settling {
    ending: Arc<SetOnce<Ending>>,
    place: usize,
}

impl Settling {
    pub(super) fn failed(error: Error) -> Settling {
        Settling { ending: Arc::new(SetOnce::new_with(Some(Ending::Failed(error)))), place: 0 }
    }
}

impl IntoFuture for Settling {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.ending.wait().await {
                Ending::Confirmed { stale, .. } if stale.binary_search(&self.place).is_err() => Ok(()),
                // A repeat also finds the receipt stale if the first try worked.
                Ending::Confirmed { repeated, .. } => {
                    Err(Error::new("stale_receipt", "the receipt no longer holds its message").unknown_if(*repeated))
                }
                Ending::Failed(error) => Err(error.clone()),
            }
        })
    }
}

/// Receipts that are settled in the same way. They share the deadline of the first.
struct Batch {
    settle: Settle,
    ending: Arc<SetOnce<Ending>>,
    deadline: Instant,
    may_have_happened: bool,
}

impl Batch {
    fn has_ended(&self) -> bool {
        self.ending.initialized()
    }

    fn takes(&self, how: &Settle) -> bool {
        let Settle { number, settlement, receipts, delay, reason } = &self.settle;
        (*number, settlement, delay, reason) == (0, &how.settlement, &how.delay, &how.reason)
            && receipts.len() < BATCH_RECEIPTS
    }
}

pub fn how(settlement: Settlement) -> Settle {
    Settle { settlement: settlement.into(), ..Settle::default() }
}

/// Bounded by the messages that the server has leased, and by the deadlines.
#[derive(Default)]
pub struct Settles {
    waiting: VecDeque<Batch>,
    flights: VecDeque<Batch>,
    last_number: u64,
    refusals: u32,
    resting_until: Option<Instant>,
    /// The first that failed since it was last taken.
    pub failure: Option<Error>,
}

impl Settles {
    /// `deadline` is called if the receipt starts a batch.
    pub fn add(&mut self, how: &Settle, receipt: String, deadline: impl FnOnce() -> Instant) -> Settling {
        // An ack may pass a few batches, since each receipt is settled only once.
        let joined = self.waiting.iter().rev().take(4).position(|batch| batch.takes(how));
        if joined.is_none() {
            let (settle, ending) = (how.clone(), Arc::default());
            self.waiting.push_back(Batch { settle, ending, deadline: deadline(), may_have_happened: false });
        }
        let at = self.waiting.len() - 1 - joined.unwrap_or(0);
        let batch = &mut self.waiting[at];
        batch.settle.receipts.push(receipt);
        Settling { ending: batch.ending.clone(), place: batch.settle.receipts.len() - 1 }
    }

    pub fn all_sent(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.flights.iter().all(Batch::has_ended)
    }

    pub fn can_send(&self) -> bool {
        !self.waiting.is_empty() && self.flights.len() < BATCHES_IN_FLIGHT && self.resting_until.is_none()
    }

    /// An encoded `ConsumeRequest` with the credit and the next batch.
    pub fn next_frame(&mut self, credit: u32) -> Vec<u8> {
        let mut request = ConsumeRequest { credit, ..ConsumeRequest::default() };
        let sendable = self.can_send();
        let Some(mut batch) = self.waiting.pop_front_if(|_| sendable) else { return request.encode_to_vec() };
        self.last_number += 1;
        request.settles.push(Settle { number: self.last_number, ..batch.settle });
        let frame = request.encode_to_vec();
        batch.settle = request.settles.swap_remove(0);
        self.flights.push_back(batch);
        frame
    }

    pub fn take_reply(&mut self, Settled { number, stale, error }: Settled) -> Result<(), Error> {
        let batch = self.flights.pop_front_if(|batch| batch.settle.number == number);
        let mut batch = batch.ok_or_else(|| Error::bad_reply("the server confirmed a settlement that was not sent"))?;
        match error.map(Error::from) {
            _ if batch.has_ended() => {}
            None => {
                let stale: HashSet<_> = stale.iter().collect();
                let places = batch.settle.receipts.iter().enumerate().filter(|(_, receipt)| stale.contains(receipt));
                let stale = places.map(|(place, _)| place).collect();
                let _ = batch.ending.set(Ending::Confirmed { stale, repeated: batch.may_have_happened });
                self.refusals = 0;
            }
            Some(error) if error.is_passing() => {
                batch.may_have_happened |= error.outcome() == Outcome::Unknown;
                self.resting_until = Some(Instant::now() + backoff(self.refusals));
                self.refusals += 1;
                self.waiting.push_front(batch);
            }
            Some(error) => fail(&batch, error, &mut self.failure),
        }
        Ok(())
    }

    /// What was in flight goes first on the next connection.
    pub fn disconnected(&mut self) {
        for batch in self.flights.drain(..).rev().filter(|batch| !batch.has_ended()) {
            self.waiting.push_front(Batch { may_have_happened: true, ..batch });
        }
    }

    /// Returns when the next sweep is due.
    pub fn sweep(&mut self, now: Instant, trouble: Option<&Error>) -> Option<Instant> {
        self.resting_until.take_if(|until| *until <= now);
        self.fail_due_by(Some(now + SWEEP_GRAIN), || Error::deadline(trouble));
        let unended = self.flights.iter().chain(&self.waiting).filter(|batch| !batch.has_ended());
        unended.map(|batch| batch.deadline).chain(self.resting_until).min()
    }

    /// Fails all of them if there is no `horizon`.
    pub fn fail_due_by(&mut self, horizon: Option<Instant>, error: impl Fn() -> Error) {
        let flights = self.flights.iter().map(|batch| (batch, true));
        for (batch, is_in_flight) in flights.chain(self.waiting.iter().map(|batch| (batch, false))) {
            if !batch.has_ended() && horizon.is_none_or(|horizon| batch.deadline <= horizon) {
                fail(batch, error().unknown_if(is_in_flight), &mut self.failure);
            }
        }
        self.waiting.retain(|batch| !batch.has_ended());
    }
}

fn fail(batch: &Batch, error: Error, first: &mut Option<Error>) {
    let error = error.unknown_if(batch.may_have_happened);
    let (settlement, messages) = (batch.settle.settlement(), batch.settle.receipts.len());
    tracing::warn!(?settlement, messages, %error, "settling failed, so the messages may come again");
    first.get_or_insert_with(|| error.clone());
    let _ = batch.ending.set(Ending::Failed(error));
}
