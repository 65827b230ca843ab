//! Asking checkers about undecided transactions, in batches and no faster than they answer.

use super::StreamState;
use super::reads::{Reader, Reads, Taken};
use super::window::Window;
use crate::Checker;
use crate::mailbox::Work;
use crate::marks::{List, check_mark};
use crate::stream::Shared;
use foldhash::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Command, Record, Time, Verdict};

const INQUIRIES: usize = 8;
const LARGEST_BATCH: usize = 500;
const BATCH_BYTES: usize = 2 << 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub struct Checks {
    pub due: Window,
    asked: HashSet<u64>,
    starting: Vec<Inquiry>,
    in_flight: usize,
    /// Halves when a checker fails, so that one transaction that it chokes on cannot spoil the others for good.
    batch_size: usize,
    resume_at: Time,
    /// Checkers take turns, so that what one does not know is put to another.
    turn: usize,
}

impl Checks {
    pub fn new(window: usize) -> Checks {
        let due = Window::new(List::Checks.whole(), window);
        let (asked, starting, in_flight, resume_at, turn) = Default::default();
        Checks { due, asked, starting, in_flight, batch_size: LARGEST_BATCH, resume_at, turn }
    }
}

pub struct Inquiry {
    checker: Arc<dyn Checker>,
    records: Vec<Arc<Record>>,
    sent_at: Time,
}

pub struct Inquired {
    sent_at: Time,
    verdicts: Vec<(u64, Verdict)>,
    failed: bool,
}

impl Inquiry {
    pub async fn ask(self, shared: Arc<Shared>) -> Inquired {
        let timeout = self.checker.timeout();
        let answer = tokio::time::timeout(timeout, self.checker.check(&shared.name, &self.records)).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("the checker did not answer within {timeout:?}")));
        let verdict = |record: &Arc<Record>| match &answer {
            Ok(answer) => (record.seq, answer.verdict_on(&record.content.id)),
            Err(error) => (record.seq, Verdict::Unknown(error.clone())),
        };
        Inquired {
            sent_at: self.sent_at,
            verdicts: self.records.iter().map(verdict).collect(),
            failed: answer.is_err(),
        }
    }
}

impl StreamState {
    /// With no checker, nothing is asked and nothing backs off: all is still due when one connects.
    pub(super) fn checks_at(&self) -> Time {
        if self.checks.in_flight == INQUIRIES || self.shared.checkers.lock().is_empty() {
            return Time::MAX;
        }
        self.checks.due.earliest().max(self.checks.resume_at)
    }

    pub(super) fn start_checks(&mut self, now: Time, reads: &mut Reads) {
        while self.checks_at() <= now {
            self.checks.turn += 1;
            let checkers = self.shared.checkers.lock();
            let Some(checker) = checkers.get(self.checks.turn % checkers.len().max(1)).cloned() else { return };
            drop(checkers);
            let records = self.take_due_checks(now, reads);
            if records.is_empty() {
                self.checks.turn -= 1;
                return;
            }
            self.totals.checks += records.len() as u64;
            self.checks.in_flight += 1;
            self.checks.starting.push(Inquiry { checker, records, sent_at: now });
        }
    }

    fn take_due_checks(&mut self, now: Time, reads: &mut Reads) -> Vec<Arc<Record>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while records.len() < self.checks.batch_size && bytes < BATCH_BYTES {
            let Taken::Mark(mark) = self.take_front(Reader::Checks, now, reads) else { break };
            let Some(transaction) = self.cache.get(mark.seq) else { continue };
            if check_mark(transaction) == Some(mark) && self.checks.asked.insert(mark.seq) {
                bytes += transaction.record.content.size();
                records.push(transaction.record.clone());
            }
        }
        records
    }

    pub fn take_inquiries(&mut self) -> Vec<Inquiry> {
        std::mem::take(&mut self.checks.starting)
    }

    pub fn inquired(&mut self, Inquired { sent_at, verdicts, failed }: Inquired, now: Time) {
        let checks = &mut self.checks;
        checks.in_flight -= 1;
        if failed {
            checks.batch_size = checks.batch_size.min(verdicts.len()).div_ceil(2);
            checks.resume_at = now + PAUSE_AFTER_FAILURE;
        } else {
            checks.batch_size = (2 * checks.batch_size).min(LARGEST_BATCH);
        }
        self.shared.mailbox.add(Work::Verdicts { sent_at, verdicts: verdicts.into_iter() });
    }

    pub(super) fn take_verdict(&mut self, seq: u64, sent_at: Time, verdict: Verdict, now: Time) {
        self.checks.asked.remove(&seq);
        let checked = self.execute(seq, Command::Checked { sent_at, verdict }, now);
        if let Some(mark) = checked.and_then(|(_, transaction)| check_mark(transaction)) {
            self.checks.due.insert(mark);
        }
    }
}
