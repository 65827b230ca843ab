//! Asking checkers about undecided transactions, in batches and no faster than they answer.

use super::StreamState;
use super::reads::{Reader, Reads, Taken};
use super::window::Window;
use crate::cluster::Switchboards;
use crate::mailbox::Work;
use crate::marks::{List, check_mark};
use crate::store::Mark;
use crate::stream::Shared;
use crate::verdicts::verdicts_on;
use crate::wiring::Wiring;
use crate::{CheckHealth, Checker};
use foldhash::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Command, Record, Time, Verdict, shortened};

const INQUIRIES: usize = 8;
const LARGEST_BATCH: usize = 500;
const BATCH_BYTES: usize = 2 << 20;
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Checks {
    /// The first for RocketMQ's producers, one for each configured fence, and the last for all other transactions.
    desks: Vec<Desk>,
    /// Inquiries name their desk by a number that counts on through changes of configuration.
    first_desk: usize,
    asked: HashSet<u64>,
    starting: Vec<Inquiry>,
    /// The last desk's checkers take turns, so that what one does not know is put to another.
    turn: usize,
}

/// Each goes through the whole list at its own pace and passes over the others' transactions, so a checker that is
/// slow or missing holds up no other desk.
struct Desk {
    fence: Option<(String, Arc<dyn Checker>)>,
    due: Window,
    in_flight: usize,
    /// Halves when a checker fails, so that one transaction that it chokes on cannot spoil the others for good.
    batch_size: usize,
    resume_at: Time,
    health: CheckHealth,
}

impl Checks {
    pub fn new(shared: &Arc<Shared>, wiring: &Wiring) -> Checks {
        let mut checks = Checks::default();
        checks.rewire(shared, wiring);
        checks
    }

    pub fn rewire(&mut self, shared: &Arc<Shared>, wiring: &Wiring) {
        let desk = |fence: Option<(String, _)>| {
            let due = Window::new(List::Checks.whole(), shared.window);
            let health = CheckHealth { fence: fence.as_ref().map(|(name, _)| name.clone()), ..CheckHealth::default() };
            Desk { fence, due, in_flight: 0, batch_size: LARGEST_BATCH, resume_at: Time::ZERO, health }
        };
        self.first_desk += self.desks.len();
        let switchboards: Arc<dyn Checker> = Arc::new(Switchboards(shared.clone()));
        let named = [("(rocketmq)".into(), switchboards)].into_iter().chain(wiring.fences.clone());
        self.desks = named.map(Some).chain([None]).map(desk).collect();
    }

    /// Most streams have no RocketMQ producers, so their desk shows only once it is used.
    pub fn health(&self) -> Vec<CheckHealth> {
        let is_unused = self.desks[0].health.calls + self.desks[0].health.in_flight == 0;
        self.desks.iter().skip(is_unused.into()).map(|desk| desk.health.clone()).collect()
    }

    pub fn window(&mut self, desk: usize) -> &mut Window {
        &mut self.desks[desk].due
    }

    pub fn follow(&mut self, mark: &Mark, is_present: bool) {
        for Desk { due, .. } in &mut self.desks {
            if is_present { due.insert(*mark) } else { due.remove(mark) }
        }
    }

    fn desk_of(&self, record: &Record) -> usize {
        if record.content.is_from_rocketmq() {
            return 0;
        }
        let is_named = |desk: &Desk| desk.fence.as_ref().map(|(name, _)| name) == record.content.fence.as_ref();
        (1..self.desks.len()).find(|&at| is_named(&self.desks[at])).unwrap_or(self.desks.len() - 1)
    }
}

pub struct Inquiry {
    desk: usize,
    checker: Arc<dyn Checker>,
    records: Vec<Arc<Record>>,
    sent_at: Time,
}

pub struct Inquired {
    desk: usize,
    sent_at: Time,
    verdicts: Vec<(u64, Verdict)>,
    error: Option<String>,
}

impl Inquiry {
    pub async fn ask(self, shared: Arc<Shared>) -> Inquired {
        let (Inquiry { desk, checker, records, sent_at }, timeout) = (&self, self.checker.timeout());
        let answer = tokio::time::timeout(timeout, checker.check(&shared.name, records)).await;
        let answer = answer.unwrap_or_else(|_| Err(format!("the checker did not answer within {timeout:?}")));
        let verdicts = verdicts_on(shared, records, &answer).await;
        Inquired { desk: *desk, sent_at: *sent_at, verdicts, error: answer.err() }
    }
}

impl StreamState {
    pub(super) fn checks_at(&self) -> Time {
        self.open_desks().map(|desk| self.opens_at(&self.checks.desks[desk])).min().unwrap_or(Time::MAX)
    }

    fn open_desks(&self) -> std::ops::Range<usize> {
        usize::from(self.shared.switchboard.is_none())..self.checks.desks.len()
    }

    /// With no checker, nothing is asked and nothing backs off: all is still due when one connects.
    fn opens_at(&self, desk: &Desk) -> Time {
        if desk.in_flight == INQUIRIES || (desk.fence.is_none() && self.shared.checkers.lock().is_empty()) {
            return Time::MAX;
        }
        desk.due.earliest().max(desk.resume_at)
    }

    pub(super) fn start_checks(&mut self, now: Time, reads: &mut Reads) {
        for desk in self.open_desks() {
            while self.opens_at(&self.checks.desks[desk]) <= now {
                let fence = self.checks.desks[desk].fence.as_ref().map(|(_, fence)| fence.clone());
                let takes_a_turn = fence.is_none();
                let Some(checker) = fence.or_else(|| self.next_checker()) else { break };
                let records = self.take_due_checks(desk, now, reads);
                if records.is_empty() {
                    break;
                }
                self.checks.turn += usize::from(takes_a_turn);
                self.totals.checks += records.len() as u64;
                self.checks.desks[desk].in_flight += 1;
                self.checks.desks[desk].health.in_flight += records.len() as u64;
                self.checks.starting.push(Inquiry {
                    desk: self.checks.first_desk + desk,
                    checker,
                    records,
                    sent_at: now,
                });
            }
        }
    }

    fn next_checker(&self) -> Option<Arc<dyn Checker>> {
        let checkers = self.shared.checkers.lock();
        checkers.get((self.checks.turn + 1) % checkers.len().max(1)).cloned()
    }

    fn take_due_checks(&mut self, desk: usize, now: Time, reads: &mut Reads) -> Vec<Arc<Record>> {
        let (mut records, mut bytes) = (Vec::new(), 0);
        while records.len() < self.checks.desks[desk].batch_size && bytes < BATCH_BYTES {
            let Taken::Mark(mark) = self.take_front(Reader::Checks(desk), now, reads) else { break };
            let Some(transaction) = self.cache.get(mark.seq) else { continue };
            let is_for_this_desk = self.checks.desk_of(&transaction.record) == desk;
            if is_for_this_desk && check_mark(transaction) == Some(mark) && self.checks.asked.insert(mark.seq) {
                bytes += transaction.record.content.size();
                records.push(transaction.record.clone());
            }
        }
        records
    }

    pub fn take_inquiries(&mut self) -> Vec<Inquiry> {
        std::mem::take(&mut self.checks.starting)
    }

    pub fn inquired(&mut self, Inquired { desk, sent_at, verdicts, error }: Inquired, now: Time) {
        self.totals.check_time.add(now.since(sent_at), 1);
        if let Some(desk) = desk.checked_sub(self.checks.first_desk) {
            let failed = error.is_some();
            self.note_answer(desk, verdicts.len(), error, now);
            let desk = &mut self.checks.desks[desk];
            desk.in_flight -= 1;
            if failed {
                desk.batch_size = desk.batch_size.min(verdicts.len()).div_ceil(2);
                desk.resume_at = now + PAUSE_AFTER_FAILURE;
            } else {
                desk.batch_size = (2 * desk.batch_size).min(LARGEST_BATCH);
            }
        }
        self.shared.mailbox.add(Work::Verdicts { sent_at, verdicts: verdicts.into_iter() });
    }

    /// Only a change between working and failing goes to the log.
    fn note_answer(&mut self, desk: usize, asked: usize, error: Option<String>, now: Time) {
        let (stream, health) = (&self.shared.name, &mut self.checks.desks[desk].health);
        let (fence, failing_since) = (health.fence.as_deref(), health.failing.take().map(|(since, _)| since));
        health.in_flight -= asked as u64;
        health.calls += 1;
        let Some(error) = error.map(shortened) else {
            if failing_since.is_some() {
                tracing::info!(%stream, fence, "check-backs work again");
            }
            health.answered_at = Some(now);
            return;
        };
        if failing_since.is_none() {
            tracing::warn!(%stream, fence, error, "check-backs fail, and will be repeated");
        }
        health.failures += 1;
        health.failing = Some((failing_since.unwrap_or(now), error));
    }

    pub(super) fn take_verdict(&mut self, seq: u64, sent_at: Time, verdict: Verdict, now: Time) {
        self.checks.asked.remove(&seq);
        self.trace_check(seq, sent_at, &verdict, now);
        let checked = self.execute(seq, Command::Checked { sent_at, verdict }, now);
        if let Some(mark) = checked.and_then(|(_, transaction)| check_mark(transaction)) {
            self.checks.follow(&mark, true);
        }
    }
}
