//! The bounded queue into a stream's task.

use crate::state::{StreamState, Waiter};
use crate::{Call, Receive, Reply, Report, Settlement};
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, VecDeque};
use std::vec::IntoIter;
use tmc_lifecycle::{Code, Command, Error, LaneId, MessageId, Time, Verdict};
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

pub const STOPPING: &str = "the server is stopping";
pub const RETIRED: &str = "the configuration has changed the stream's data source, or removed the stream";
/// What one call costs in memory, apart from its text and bodies.
pub const CALL_WEIGHT: usize = 400;
/// This many calls are worth a pass of their own while a write is under way. Fewer can wait for it to end.
const CROWD: usize = 128;
const SHED_PREPARES_AT: usize = 32 << 20;
const SHED_EVERYTHING_AT: usize = 2 * SHED_PREPARES_AT + (128 << 20);

pub enum Work {
    Calls {
        calls: IntoIter<Result<Call, Error>>,
        replies: Vec<Reply>,
        reply: oneshot::Sender<Vec<Reply>>,
        came_at: Instant,
    },
    Receive(Box<Receive>, Waiter),
    Settle {
        topic: String,
        group: String,
        receipts: IntoIter<MessageId>,
        settlement: Settlement,
        patient: bool,
        stale: Vec<String>,
        reply: oneshot::Sender<Vec<String>>,
    },
    Landings(IntoIter<Landing>),
    Verdicts {
        sent_at: Time,
        verdicts: IntoIter<(u64, Verdict)>,
    },
    /// One command for many transactions. Answers with the number that changed.
    Bulk {
        seqs: IntoIter<u64>,
        command: Box<Command>,
        changed: u64,
        reply: oneshot::Sender<u64>,
    },
    /// Anything that needs no transaction.
    Control(Control),
}

impl Work {
    fn goes_first(&self) -> bool {
        matches!(self, Work::Receive(..) | Work::Settle { .. } | Work::Landings(_))
    }
}

pub type Control = Box<dyn FnOnce(&mut StreamState, Time) + Send>;

/// The end of one try at a delivery.
pub struct Landing {
    pub lane: LaneId,
    pub seq: u64,
    pub message: u16,
    pub token: u64,
    pub report: Report,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Load {
    Normal,
    /// Prepares are shed, so that what has begun can finish.
    High,
    Full,
}

impl Load {
    pub fn at(weight: usize) -> Load {
        match weight {
            ..SHED_PREPARES_AT => Load::Normal,
            SHED_PREPARES_AT..SHED_EVERYTHING_AT => Load::High,
            _ => Load::Full,
        }
    }

    pub fn refusal() -> Error {
        Error::new(Code::Overloaded, "too many calls are waiting for this stream")
    }
}

#[derive(Default)]
pub struct Mailbox {
    inner: Mutex<Inner>,
    bell: Notify,
    crowd_bell: Notify,
    /// By code. They are counted here because many such calls never reach the stream's task.
    pub call_errors: Mutex<BTreeMap<&'static str, u64>>,
}

#[derive(Default)]
struct Inner {
    work: VecDeque<Work>,
    /// Receives and settlements. They go ahead of `work`, so that large prepares cannot starve consumers.
    consuming: VecDeque<Work>,
    consuming_weight: usize,
    /// Bounded by the routes' capacities.
    landings: Vec<Landing>,
    weight: usize,
    /// Why calls are turned away.
    closed: Option<String>,
    stopping: bool,
    /// The stream is to go to another node, once what is on its way has landed.
    winding_down: bool,
    /// How often it has been opened.
    term: u64,
}

impl Inner {
    fn is_empty(&self) -> bool {
        self.work.is_empty() && self.consuming.is_empty() && self.landings.is_empty()
    }

    fn is_crowded(&self) -> bool {
        self.weight + self.consuming_weight >= CROWD * CALL_WEIGHT
    }
}

impl Mailbox {
    pub fn load(&self) -> Load {
        Load::at(self.inner.lock().weight)
    }

    /// Fails with why it is closed.
    pub fn entrance(&self) -> Result<Entrance<'_>, String> {
        let inner = self.inner.lock();
        inner.closed.clone().map_or(Ok(Entrance { mailbox: self, inner }), Err)
    }

    pub fn term(&self) -> Result<u64, String> {
        self.entrance().map(|entrance| entrance.term())
    }

    pub fn post(&self, work: Work, bytes: usize) -> Result<(), Error> {
        self.entrance().map_err(|why| Error::new(Code::Unavailable, why))?.post(work, bytes)
    }

    /// For work that the stream made itself, and has bounded.
    pub fn add(&self, work: Work) {
        self.inner.lock().work.push_back(work);
    }

    pub fn land(&self, landing: Landing) {
        let mut inner = self.inner.lock();
        inner.landings.push(landing);
        let first = inner.landings.len() == 1;
        drop(inner);
        if first {
            self.nudge();
        }
    }

    /// Moves what waits into `queue`, each kind only once the last of its kind has been worked through.
    pub fn take(&self, queue: &mut VecDeque<Work>) {
        let mut inner = self.inner.lock();
        let takes_first = !queue.front().is_some_and(Work::goes_first);
        if queue.back().is_none_or(Work::goes_first) {
            queue.append(&mut inner.work);
            inner.weight = 0;
        }
        if takes_first {
            inner.consuming.drain(..).rev().for_each(|work| queue.push_front(work));
            inner.consuming_weight = 0;
            if !inner.landings.is_empty() {
                queue.push_front(Work::Landings(std::mem::take(&mut inner.landings).into_iter()));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.inner.lock().is_empty()
    }

    pub fn nudge(&self) {
        self.bell.notify_one();
    }

    pub async fn rung(&self) {
        self.bell.notified().await;
    }

    pub async fn crowded(&self) {
        while !self.inner.lock().is_crowded() {
            self.crowd_bell.notified().await;
        }
    }

    pub fn open(&self) {
        let mut inner = self.inner.lock();
        if !inner.stopping {
            (inner.closed, inner.winding_down, inner.term) = (None, false, inner.term + 1);
        }
    }

    /// Turns calls away. Those that wait are still served.
    pub fn shut(&self, why: &str) {
        self.inner.lock().closed.get_or_insert_with(|| why.into());
    }

    /// Turns calls away, and drops those that wait.
    pub fn close(&self, why: String) {
        self.inner.lock().closed = Some(why);
        self.take(&mut VecDeque::new());
    }

    /// Turns calls away for good. Those that wait are still served.
    pub fn stop(&self, why: &str) {
        let mut inner = self.inner.lock();
        (inner.stopping, inner.closed) = (true, Some(why.into()));
        self.nudge();
    }

    pub fn is_stopping(&self) -> bool {
        self.inner.lock().stopping
    }

    pub fn wind_down(&self) {
        self.inner.lock().winding_down = true;
        self.nudge();
    }

    pub fn is_winding_down(&self) -> bool {
        self.inner.lock().winding_down
    }
}

/// Keeps a mailbox open while it is held.
pub struct Entrance<'a> {
    mailbox: &'a Mailbox,
    inner: MutexGuard<'a, Inner>,
}

impl Entrance<'_> {
    pub fn term(&self) -> u64 {
        self.inner.term
    }

    pub fn post(self, work: Work, bytes: usize) -> Result<(), Error> {
        self.post_all([(work, bytes)])
    }

    pub fn post_all(self, all: impl IntoIterator<Item = (Work, usize)>) -> Result<(), Error> {
        if Load::at(self.inner.weight + self.inner.consuming_weight) == Load::Full {
            return Err(Load::refusal());
        }
        self.post_admitted(all);
        Ok(())
    }

    /// For work that another queue has bounded.
    pub fn post_admitted(self, all: impl IntoIterator<Item = (Work, usize)>) {
        let Entrance { mailbox, mut inner } = self;
        for (work, bytes) in all {
            let items = match &work {
                Work::Calls { calls, .. } => calls.len(),
                Work::Settle { receipts, .. } => receipts.len() / 8,
                _ => 0,
            };
            let weight = bytes + CALL_WEIGHT * (items + 1);
            if work.goes_first() {
                inner.consuming_weight += weight;
                inner.consuming.push_back(work);
            } else {
                inner.weight += weight;
                inner.work.push_back(work);
            }
        }
        let is_crowded = inner.is_crowded();
        drop(inner);
        mailbox.nudge();
        if is_crowded {
            mailbox.crowd_bell.notify_one();
        }
    }
}
