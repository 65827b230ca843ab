//! From a changed transaction to the batch, the windows and the counts.

use super::{StreamState, spans};
use crate::codec::{Encoder, encode};
use crate::marks::{self, KeyHash, Line, List};
use crate::rows::{HEADER_KEY, job_key, lane_key};
use crate::store::{Batch, Mark, MarkChange};
use foldhash::HashMap;
use std::ops::Range;
use std::time::Duration;
use tmc_lifecycle::{Applied, Command, Content, Outcome, Record, State, Time, Transaction};
use tokio::sync::oneshot;
use tokio::time::Instant;

/// How long changes that nobody waits for are held back. A sync of their own would delay the next prepare by one.
const LINGER: Duration = Duration::from_millis(2);
const BATCH_BYTES: usize = 2 << 20;

/// All that the store does not have yet. The next batch forms while one is being written.
#[derive(Default)]
pub struct Unwritten {
    touched: Vec<Touched>,
    marks_before: Vec<Mark>,
    /// The bodies of new transactions among the touched.
    touched_bytes: usize,
    batch: Batch,
    forming: Waiting,
    writing: Option<Waiting>,
    /// How many batches are durable.
    written: u64,
    /// Someone is waiting, or something may not be sent until this is durable.
    urgent: bool,
    since: Option<Time>,
    encoder: Encoder,
}

/// What waits for one batch to be durable.
#[derive(Default)]
struct Waiting {
    seqs: Vec<u64>,
    replies: Vec<Box<dyn FnOnce() + Send>>,
    /// For each order key, the first transaction that this batch decides.
    decided: HashMap<KeyHash, u64>,
    /// When each submission came, and how many calls it had.
    calls: Vec<(Instant, u64)>,
    /// When the batch left for the store, unless it is empty.
    sent_at: Option<Instant>,
    spans: Vec<crate::Span>,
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
        self.forming.replies.push(Box::new(move || drop(reply.send(value))));
    }

    pub fn time_calls(&mut self, came_at: Instant, calls: usize) {
        self.forming.calls.push((came_at, calls as u64));
    }

    /// The number of the batch that is forming.
    pub fn number(&self) -> u64 {
        self.written + 1 + u64::from(self.writing.is_some())
    }

    pub fn is_durable(&self, batch: u64) -> bool {
        batch <= self.written
    }

    /// Whether a message is free only because of a decision on an earlier one that a crash could still undo.
    pub fn follows_unsynced_decision(&self, key: KeyHash, seq: u64) -> bool {
        [&self.forming]
            .into_iter()
            .chain(&self.writing)
            .any(|batch| batch.decided.get(&key).is_some_and(|first| *first < seq))
    }

    pub fn shrink(&mut self) {
        if self.since.is_none() && self.writing.is_none() {
            *self = Unwritten { written: self.written, ..Unwritten::default() };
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
        if self.shared.tracer.is_some() {
            self.unwritten.forming.spans.extend(spans::of_prepare(&transaction));
        }
        self.unwritten.touched_bytes += transaction.record.content.weight();
        self.unwritten.touched.push(Touched { seq, is_new: true, marks_before: 0..0 });
        let (slot, batch) = (self.cache.insert(transaction, true), self.unwritten.number());
        (slot.touched, slot.unwritten_in, slot.commanded_in) = (true, Some(batch), batch);
    }

    /// Runs a command on a transaction that is in memory, or returns `None` if it is gone.
    pub(super) fn execute(&mut self, seq: u64, command: Command, now: Time) -> Option<(Applied, &Transaction)> {
        let slot = self.cache.slot(seq).filter(|slot| !slot.transaction.status.deleted)?;
        let (unwritten, was_undecided) = (&mut self.unwritten, slot.transaction.status.decision.is_none());
        let start = unwritten.marks_before.len();
        if !slot.touched {
            marks::collect(&slot.transaction, &mut unwritten.marks_before);
        }
        let decides = matches!(
            command,
            Command::Decide { .. }
                | Command::Repeat(_)
                | Command::Hear(_)
                | Command::Checked { .. }
                | Command::Operate { .. }
        );
        let applied = self.rules.apply(&mut slot.transaction, command, now);
        if applied.changed && decides {
            slot.commanded_in = unwritten.number();
        }
        if applied.changed && !slot.touched {
            (slot.touched, slot.unwritten_in) = (true, Some(unwritten.number()));
            unwritten.touched.push(Touched { seq, is_new: false, marks_before: start..unwritten.marks_before.len() });
        } else {
            unwritten.marks_before.truncate(start);
        }
        if was_undecided && slot.transaction.status.decision.is_some() {
            count_decision(&mut self.totals, &slot.transaction);
            self.totals.decision_time.add(now.since(slot.transaction.record.prepared_at), 1);
            if self.shared.tracer.is_some() {
                unwritten.forming.spans.extend(spans::of_decision(&slot.transaction));
            }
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
            unwritten.forming.seqs.push(seq);
            let was_commanded = slot.commanded_in == unwritten.number();
            let is_decided_now = was_commanded && slot.transaction.status.decision.is_some();
            if let Some(key) = KeyHash::of(&slot.transaction).filter(|_| is_decided_now) {
                unwritten.forming.decided.entry(key).and_modify(|first| *first = seq.min(*first)).or_insert(seq);
            }
            let before = (!is_new).then(|| &unwritten.marks_before[marks_before]);
            for (mark, change) in encoder.push(&slot.transaction, before, &mut unwritten.batch) {
                // An ack and a resend in one pass can leave a mark as it was, although its window gave it away.
                if *change != MarkChange::Kept || was_commanded {
                    self.follow(mark, *change);
                }
            }
        }
        (self.unwritten.touched, self.unwritten.encoder, self.unwritten.touched_bytes) = (touched, encoder, 0);
        self.unwritten.marks_before.clear();
        if self.unwritten.since.is_none() && (self.has_changes() || !self.unwritten.forming.replies.is_empty()) {
            self.unwritten.since = Some(now);
        }
    }

    fn follow(&mut self, mark: &Mark, change: MarkChange) {
        let (list, is_present) = (List::of(mark), change != MarkChange::Removed);
        if let Some(count) = self.header.count_of(list, |lane| self.rules.lanes.change(lane)) {
            *count = (*count + u64::from(change == MarkChange::Added)).saturating_sub(u64::from(!is_present));
        }
        let window = match list {
            List::State(State::Prepared) => Some(&mut self.doubts),
            List::Checks => return self.checks.follow(mark, is_present),
            List::Rereads => Some(&mut self.rereads),
            List::Due(lane) => Some(&mut self.couriers.activate(lane).due),
            List::State(_) | List::Conflicts | List::Aliases | List::Dead(_) | List::Queue(_) => None,
            List::Key(key) => {
                let line = Line::at(key, mark.position);
                if !is_present {
                    self.couriers.unblock(line);
                }
                self.lines.window(line)
            }
        };
        match window {
            Some(window) if is_present => window.insert(*mark),
            Some(window) => window.remove(mark),
            None => {}
        }
    }

    fn has_changes(&self) -> bool {
        !self.unwritten.batch.is_empty() || self.rules.lanes.has_changes() || self.jobs.has_changes()
    }

    pub(super) fn write_at(&self) -> Time {
        match self.unwritten.since {
            _ if self.unwritten.writing.is_some() => Time::MAX,
            _ if self.unwritten.urgent || self.unwritten.is_full() => Time::ZERO,
            Some(since) => since + LINGER,
            None => Time::MAX,
        }
    }

    pub fn must_write(&self, now: Time) -> bool {
        // The second case is a clock that was set back.
        let write_at = self.write_at();
        write_at <= now || (write_at != Time::MAX && now + LINGER < write_at)
    }

    /// A batch with only the stream's header. Writing it alone shows whether the store takes writes.
    pub fn header_batch(&self) -> Batch {
        let mut batch = Batch::default();
        batch.rows.push((HEADER_KEY, Some(encode(&self.header))));
        batch
    }

    /// The batch before it must have been written.
    pub fn take_batch(&mut self) -> Batch {
        let next = self.unwritten.batch.sized_alike();
        let mut batch = std::mem::replace(&mut self.unwritten.batch, next);
        let changed = self.rules.lanes.take_changed();
        if !batch.is_empty() {
            batch.rows.extend(self.header_batch().rows);
            self.record_write(&changed);
        }
        let lanes = &self.rules.lanes;
        batch.rows.extend(changed.into_iter().map(|id| (lane_key(id), Some(encode(&lanes[id])))));
        batch.rows.extend(self.jobs.take_changed().map(|(id, job)| (job_key(id), job.map(encode))));
        let unwritten = &mut self.unwritten;
        unwritten.forming.sent_at = (!batch.is_empty()).then(Instant::now);
        let next = Waiting { seqs: Vec::with_capacity(unwritten.forming.seqs.len()), ..Waiting::default() };
        (unwritten.writing, unwritten.urgent, unwritten.since) =
            (Some(std::mem::replace(&mut unwritten.forming, next)), false, None);
        self.report_backlog();
        self.totals.writes += u64::from(!batch.is_empty());
        batch
    }

    /// Returns how many changes the batch had.
    pub fn written(&mut self) -> usize {
        let Some(Waiting { seqs, replies, calls, sent_at, spans, .. }) = self.unwritten.writing.take() else {
            return 0;
        };
        self.unwritten.written += 1;
        let now = Instant::now();
        sent_at.into_iter().for_each(|sent_at| self.totals.sync_time.add(now - sent_at, 1));
        calls.into_iter().for_each(|(came_at, calls)| self.totals.call_time.add(now - came_at, calls));
        replies.into_iter().for_each(|reply| reply());
        seqs.iter().for_each(|&seq| self.cache.written(seq, self.unwritten.written));
        self.end_spans(spans);
        self.couriers.written();
        seqs.len()
    }
}

fn count_decision(totals: &mut crate::Totals, transaction: &Transaction) {
    match transaction.status.decision.as_ref().map(|decision| decision.outcome) {
        Some(Outcome::Commit) => totals.commits += 1,
        Some(Outcome::Rollback) => totals.rollbacks += 1,
        None => {}
    }
}
