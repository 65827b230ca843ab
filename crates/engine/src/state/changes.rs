//! From a changed transaction to the batch, the windows and the counts.

use super::StreamState;
use crate::codec::{Encoder, encode};
use crate::marks::{self, Line, List};
use crate::rows::{HEADER_KEY, job_key, lane_key};
use crate::store::{Batch, Mark, MarkChange};
use std::ops::Range;
use std::time::Duration;
use tmc_lifecycle::{Applied, Command, Content, Outcome, Record, State, Time, Transaction};
use tokio::sync::oneshot;

/// How long changes that nobody waits for are held back. A sync of their own would delay the next prepare by one.
const LINGER: Duration = Duration::from_millis(2);
const BATCH_BYTES: usize = 4 << 20;

/// All that the store does not have yet.
#[derive(Default)]
pub struct Unwritten {
    touched: Vec<Touched>,
    marks_before: Vec<Mark>,
    /// The bodies of new transactions among the touched.
    touched_bytes: usize,
    batch: Batch,
    seqs: Vec<u64>,
    replies: Vec<Box<dyn FnOnce() + Send>>,
    /// Someone is waiting, or nothing may be sent until this is durable.
    urgent: bool,
    since: Option<Time>,
    encoder: Encoder,
}

struct Touched {
    seq: u64,
    is_new: bool,
    marks_before: Range<usize>,
}

impl Unwritten {
    pub fn is_full(&self) -> bool {
        self.batch.size() + self.touched_bytes >= BATCH_BYTES
    }

    pub fn hurry(&mut self) {
        self.urgent = true;
    }

    pub fn hold<T: Send + 'static>(&mut self, reply: oneshot::Sender<T>, value: T) {
        self.replies.push(Box::new(move || drop(reply.send(value))));
    }

    pub fn shrink(&mut self) {
        if self.batch.is_empty() && self.replies.is_empty() {
            *self = Unwritten::default();
        }
    }
}

impl StreamState {
    pub fn reply_when_durable<T: Send + 'static>(&mut self, reply: oneshot::Sender<T>, value: T) {
        self.unwritten.hold(reply, value);
        self.unwritten.hurry();
    }

    /// Gives new content its place in the stream.
    pub(super) fn placer(&self, now: Time) -> impl FnOnce(Content) -> Record + use<> {
        let (seq, nonce) = (self.header.last_seq + 1, self.nonce);
        move |content| Record { seq, nonce, prepared_at: now, content }
    }

    pub(super) fn create(&mut self, transaction: Transaction) {
        let seq = transaction.record.seq;
        self.header.last_seq = seq;
        self.totals.prepares += 1;
        count_decision(&mut self.totals, &transaction);
        self.unwritten.touched_bytes += transaction.record.content.size();
        self.unwritten.touched.push(Touched { seq, is_new: true, marks_before: 0..0 });
        let slot = self.cache.insert(transaction, true);
        (slot.touched, slot.unwritten) = (true, true);
    }

    /// Runs a command on a transaction that is in memory, or returns `None` if it is gone.
    pub(super) fn execute(&mut self, seq: u64, command: Command, now: Time) -> Option<(Applied, &Transaction)> {
        let slot = self.cache.slot(seq).filter(|slot| !slot.transaction.status.deleted)?;
        let (unwritten, was_undecided) = (&mut self.unwritten, slot.transaction.status.decision.is_none());
        let start = unwritten.marks_before.len();
        if !slot.touched {
            marks::collect(&slot.transaction, &mut unwritten.marks_before);
        }
        let applied = self.rules.apply(&mut slot.transaction, command, now);
        if applied.changed && !slot.touched {
            (slot.touched, slot.unwritten) = (true, true);
            unwritten.touched.push(Touched { seq, is_new: false, marks_before: start..unwritten.marks_before.len() });
        } else {
            unwritten.marks_before.truncate(start);
        }
        if was_undecided {
            count_decision(&mut self.totals, &slot.transaction);
        }
        Some((applied, &slot.transaction))
    }

    /// Puts the touched transactions in the batch, and brings the windows and counts up to date with their marks.
    pub(super) fn index_changes(&mut self, now: Time) {
        self.meet_new_lanes();
        let mut touched = std::mem::take(&mut self.unwritten.touched);
        let mut encoder = std::mem::take(&mut self.unwritten.encoder);
        for Touched { seq, is_new, marks_before } in touched.drain(..) {
            let (Some(slot), unwritten) = (self.cache.slot(seq), &mut self.unwritten) else { continue };
            slot.touched = false;
            unwritten.seqs.push(seq);
            let before = (!is_new).then(|| &unwritten.marks_before[marks_before]);
            for (mark, change) in encoder.push(&slot.transaction, before, &mut unwritten.batch) {
                if *change != MarkChange::Kept {
                    self.follow(mark, *change == MarkChange::Added);
                }
            }
        }
        (self.unwritten.touched, self.unwritten.encoder, self.unwritten.touched_bytes) = (touched, encoder, 0);
        self.unwritten.marks_before.clear();
        if self.unwritten.since.is_none() && (self.has_changes() || !self.unwritten.replies.is_empty()) {
            self.unwritten.since = Some(now);
        }
    }

    fn follow(&mut self, mark: &Mark, added: bool) {
        let list = List::of(mark);
        if let Some(count) = self.header.count_of(list, |lane| self.rules.lanes.change(lane)) {
            *count = if added { *count + 1 } else { count.saturating_sub(1) };
        }
        let window = match list {
            List::State(State::Prepared) => Some(&mut self.doubts),
            List::Checks => Some(&mut self.checks.due),
            List::Rereads => Some(&mut self.rereads),
            List::Due(lane) => Some(&mut self.couriers.activate(lane).due),
            List::State(_) | List::Conflicts | List::Dead(_) | List::Queue(_) => None,
            List::Key(key) => {
                let line = Line::at(key, mark.position);
                if !added {
                    self.couriers.unblock(line);
                }
                self.lines.window(line)
            }
        };
        match window {
            Some(window) if added => window.insert(*mark),
            Some(window) => window.remove(mark),
            None => {}
        }
    }

    pub fn has_changes(&self) -> bool {
        !self.unwritten.batch.is_empty() || self.rules.lanes.has_changes() || self.jobs.has_changes()
    }

    pub(super) fn write_at(&self) -> Time {
        match self.unwritten.since {
            _ if self.unwritten.urgent || self.unwritten.is_full() => Time::ZERO,
            Some(since) => since + LINGER,
            None => Time::MAX,
        }
    }

    pub fn must_write(&self, now: Time) -> bool {
        // The second case is a clock that was set back.
        self.write_at() <= now || self.unwritten.since.is_some_and(|since| now < since)
    }

    pub fn take_batch(&mut self) -> Batch {
        let next = self.unwritten.batch.sized_alike();
        let mut batch = std::mem::replace(&mut self.unwritten.batch, next);
        if !batch.is_empty() {
            batch.rows.push((HEADER_KEY, Some(encode(&self.header))));
        }
        let lanes = &mut self.rules.lanes;
        batch.rows.extend(lanes.take_changed().into_iter().map(|id| (lane_key(id), Some(encode(&lanes[id])))));
        batch.rows.extend(self.jobs.take_changed().map(|(id, job)| (job_key(id), job.map(encode))));
        self.totals.writes += u64::from(!batch.is_empty());
        batch
    }

    pub fn written(&mut self) {
        let unwritten = &mut self.unwritten;
        (unwritten.urgent, unwritten.since) = (false, None);
        unwritten.replies.drain(..).for_each(|reply| reply());
        unwritten.seqs.drain(..).for_each(|seq| self.cache.written(seq));
    }
}

fn count_decision(totals: &mut crate::Totals, transaction: &Transaction) {
    match transaction.status.decision.as_ref().map(|decision| decision.outcome) {
        Some(Outcome::Commit) => totals.commits += 1,
        Some(Outcome::Rollback) => totals.rollbacks += 1,
        None => {}
    }
}
