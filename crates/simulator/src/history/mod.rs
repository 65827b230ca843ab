//! A record of what callers, checkers and destinations saw, and the one checker of G1 to G11 that reads it.
//!
//! Nothing here looks inside TMC, so the same checker serves the simulator and tests of the real binary.

mod decisions;
mod deliveries;

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tmc_lifecycle::{Code, Content, Message, Outcome, State, Time};

/// What the stream under test was configured to do.
#[derive(Clone)]
pub struct Promises {
    pub max_transaction_time: Duration,
    pub retention: Duration,
    /// The routes and groups that a message must reach.
    pub routes_of: fn(&Message) -> Vec<&'static str>,
    /// Nothing was made to fail, so nothing may arrive twice.
    pub without_faults: bool,
    /// How far apart the clocks of two owners may be.
    pub clock_error: Duration,
}

/// A time, with a count that orders moments within one millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    tick: u64,
    pub time: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Prepare,
    /// A prepare with `"commit": true`.
    Send,
    /// A prepare of the same id with other messages, made after the real one was acknowledged.
    PrepareOther,
    Decide(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Answered(State),
    /// With a code that says that the call surely did not happen.
    Refused(Code),
    Unknown,
}

impl Ending {
    pub fn of_error(code: Code) -> Ending {
        if code.may_have_happened() { Ending::Unknown } else { Ending::Refused(code) }
    }
}

/// A message as a destination or consumer got it.
#[derive(Clone, Debug)]
pub struct Arrival {
    pub route: String,
    pub transaction: String,
    pub message_id: String,
    /// Bodies differ within a transaction, so this also tells which message it is.
    pub body: Vec<u8>,
    pub headers: Vec<(String, String)>,
}

/// A transaction as a get showed it once the faults had ended and the work had drained.
#[derive(Clone, Debug)]
pub struct Reading {
    pub state: State,
    pub decided_by_check: bool,
    pub conflict: bool,
    /// By route and position of the message.
    pub dead: Vec<(String, usize)>,
    pub finished_at: Option<Time>,
}

#[derive(Debug)]
struct Call {
    op: Op,
    began: Moment,
    /// `None` while it has not ended, which is as good as unknown.
    ended: Option<(Moment, Ending)>,
}

#[derive(Debug)]
struct Verdict {
    outcome: Outcome,
    fenced: bool,
    asked: Moment,
}

/// All that was seen of one transaction id.
#[derive(Debug, Default)]
struct Story {
    content: Content,
    calls: Vec<Call>,
    verdicts: Vec<Verdict>,
    arrivals: Vec<(Moment, Arrival)>,
    /// The routes on which a message failed through its own fault.
    faults: Vec<String>,
    end: Option<(Moment, Option<Reading>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// 1 for G1, and so on.
    pub guarantee: u8,
    pub transaction: String,
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "G{} is broken for {:?}: {}", self.guarantee, self.transaction, self.what)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub violations: Vec<Violation>,
    pub transactions: usize,
    /// First arrivals.
    pub arrivals: usize,
    pub duplicates: usize,
}

/// One stream's history. Every method may be called from any thread.
pub struct History {
    promises: Promises,
    clock: Box<dyn Fn() -> Time + Send + Sync>,
    ticks: AtomicU64,
    stories: Mutex<BTreeMap<String, Story>>,
}

/// A call that has begun.
pub struct Begun(String, usize);

impl History {
    pub fn new(promises: Promises, clock: impl Fn() -> Time + Send + Sync + 'static) -> History {
        History { promises, clock: Box::new(clock), ticks: AtomicU64::new(0), stories: Mutex::default() }
    }

    fn note<T>(&self, id: &str, write: impl FnOnce(&mut Story, Moment) -> T) -> T {
        let mut stories = self.stories.lock();
        let now = Moment { tick: self.ticks.fetch_add(1, Ordering::Relaxed), time: (self.clock)() };
        write(stories.entry(id.into()).or_default(), now)
    }

    /// Says what a producer means to send, before its first call.
    pub fn intend(&self, content: &Content) {
        self.note(&content.id, |story, _| story.content = content.clone());
    }

    pub fn begin(&self, id: &str, op: Op) -> Begun {
        self.note(id, |story, began| {
            story.calls.push(Call { op, began, ended: None });
            Begun(id.into(), story.calls.len() - 1)
        })
    }

    pub fn end(&self, Begun(id, call): Begun, ending: Ending) {
        self.note(&id, |story, now| story.calls[call].ended = Some((now, ending)));
    }

    /// A checker is about to give an explicit verdict.
    pub fn verdict(&self, id: &str, outcome: Outcome, fenced: bool) {
        self.note(id, |story, asked| story.verdicts.push(Verdict { outcome, fenced, asked }));
    }

    pub fn arrival(&self, arrival: Arrival) {
        self.note(&arrival.transaction.clone(), |story, now| story.arrivals.push((now, arrival)));
    }

    /// A destination refused a message, or a consumer nacked it or let it time out.
    pub fn fault(&self, id: &str, route: &str) {
        self.note(id, |story, _| story.faults.push(route.into()));
    }

    /// `None` if TMC does not know the id.
    pub fn conclude(&self, id: &str, reading: Option<Reading>) {
        self.note(id, |story, now| story.end = Some((now, reading)));
    }

    pub fn ids(&self) -> Vec<String> {
        self.stories.lock().keys().cloned().collect()
    }

    /// All that was seen of one transaction, for a person to read.
    pub fn story_of(&self, id: &str) -> String {
        self.stories.lock().get(id).map(|story| format!("{story:#?}")).unwrap_or_default()
    }

    pub fn moments(&self) -> u64 {
        self.ticks.load(Ordering::Relaxed)
    }

    /// Every id must have been concluded.
    pub fn check(&self) -> Findings {
        let stories = self.stories.lock();
        let mut findings = Findings { transactions: stories.len(), ..Findings::default() };
        for (id, story) in stories.iter() {
            let mut judge = Judge { id, story, promises: &self.promises, findings: &mut findings };
            judge.decisions();
            judge.deliveries();
        }
        deliveries::check_message_ids(&stories, &mut findings);
        deliveries::check_order(&stories, &self.promises, &mut findings);
        findings
    }
}

struct Judge<'a> {
    id: &'a str,
    story: &'a Story,
    promises: &'a Promises,
    findings: &'a mut Findings,
}

impl Judge<'_> {
    fn forbid(&mut self, is_so: bool, guarantee: u8, what: &str) {
        if is_so {
            self.findings.add(guarantee, self.id, what);
        }
    }
}

impl Findings {
    fn add(&mut self, guarantee: u8, id: &str, what: &str) {
        self.violations.push(Violation { guarantee, transaction: id.into(), what: what.into() });
    }
}

fn outcome_of(state: State) -> Option<Outcome> {
    match state {
        State::Prepared | State::InDoubt => None,
        State::RolledBack => Some(Outcome::Rollback),
        State::Committed | State::Dead | State::Delivered | State::Discarded => Some(Outcome::Commit),
    }
}

impl Call {
    fn prepares(&self) -> bool {
        matches!(self.op, Op::Prepare | Op::Send)
    }

    fn asks_for(&self, outcome: Outcome) -> bool {
        self.op == Op::Decide(outcome) || (self.op == Op::Send && outcome == Outcome::Commit)
    }

    fn ending(&self) -> Ending {
        self.ended.map_or(Ending::Unknown, |(_, ending)| ending)
    }

    fn may_have_happened(&self) -> bool {
        !matches!(self.ending(), Ending::Refused(_))
    }

    /// The decision that the reply told of.
    fn told(&self) -> Option<(Moment, Outcome)> {
        let (at, ending) = self.ended?;
        let outcome = match ending {
            Ending::Answered(state) => outcome_of(state)?,
            Ending::Refused(Code::AlreadyCommitted) => Outcome::Commit,
            Ending::Refused(Code::AlreadyRolledBack) => Outcome::Rollback,
            _ => return None,
        };
        Some((at, outcome))
    }
}

impl Story {
    fn reading(&self) -> Option<&Reading> {
        self.end.as_ref()?.1.as_ref()
    }

    fn prepare_began(&self) -> Option<Moment> {
        self.calls.iter().filter(|call| call.prepares() && call.may_have_happened()).map(|call| call.began).min()
    }

    fn prepare_acknowledged(&self) -> Option<Moment> {
        let answered = |call: &&Call| call.prepares() && matches!(call.ending(), Ending::Answered(_));
        self.calls.iter().filter(answered).filter_map(|call| Some(call.ended?.0)).min()
    }

    /// When a reply first told of this outcome.
    fn told(&self, outcome: Outcome) -> Option<Moment> {
        self.calls.iter().filter_map(Call::told).filter(|told| told.1 == outcome).map(|told| told.0).min()
    }

    /// The first call or verdict that could have brought this outcome about.
    fn first_cause(&self, outcome: Outcome) -> Option<Moment> {
        let calls = self.calls.iter().filter(|call| call.asks_for(outcome) && call.may_have_happened());
        let verdicts = self.verdicts.iter().filter(|verdict| verdict.outcome == outcome);
        calls.map(|call| call.began).chain(verdicts.map(|verdict| verdict.asked)).min()
    }

    fn has_shown(&self, outcome: Outcome) -> bool {
        self.told(outcome).is_some() || self.reading().is_some_and(|reading| outcome_of(reading.state) == Some(outcome))
    }
}
