//! A stream's memory, as step functions with no I/O. The runner calls them in this order, again and again:
//!
//! 1. [`StreamState::take_mail`] names the transactions that the waiting calls need, and `apply` runs the calls.
//! 2. If `must_write`, `take_batch` goes to the store. The other steps go on until `written` releases its replies.
//! 3. `dispatch` starts deliveries and checks, and names what it has to read first; `scanned` and `loaded` supply that.
//! 4. `trim` keeps memory within its budget.

mod activity;
mod cache;
mod changes;
mod checks;
mod couriers;
mod dispatch;
mod groups;
mod intake;
mod jobs;
mod order;
mod reads;
mod rewiring;
mod routes;
mod spans;
mod turns;
mod window;

pub use cache::Budget;
pub use checks::Inquired;
pub use groups::Waiter;

use crate::mailbox::Work;
use crate::marks::List;
use crate::rows::{Header, Rows};
use crate::stream::Shared;
use crate::wiring::Wiring;
use crate::{Overview, Totals};
use bytes::Bytes;
use cache::Cache;
use changes::Unwritten;
use checks::Checks;
use couriers::Couriers;
use jobs::Jobs;
use order::Lines;
use std::collections::VecDeque;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error, Rules, State, Time};
use window::Window;

pub struct StreamState {
    shared: Arc<Shared>,
    wiring: Arc<Wiring>,
    pub rules: Rules,
    pub jobs: Jobs,
    header: Header,
    totals: Totals,
    recorder: crate::activity::Recorder,
    nonce: u64,
    next_token: u64,
    started_at: Time,
    stopping: bool,
    /// It is stopping for another node to go on, so consumers can still settle and need not leave.
    handing_over: bool,
    queue: VecDeque<Work>,
    cache: Cache,
    unwritten: Unwritten,
    couriers: Couriers,
    lines: Lines,
    checks: Checks,
    /// Prepared transactions, for `in_doubt_after`.
    doubts: Window,
    /// Transactions that a group is rereading, for `retention`.
    rereads: Window,
}

impl StreamState {
    pub fn new(shared: Arc<Shared>, rows: Vec<(u64, Bytes)>) -> Result<StreamState, Error> {
        let Rows { header, lanes, jobs, moving } = Rows::decode(rows)?;
        moving.map_or(Ok(()), |moving| Err(Error::new(Code::Unavailable, moving.to_string())))?;
        let (mut random, wiring) = (shared.random.lock().fork(), shared.wiring.read().clone());
        let mut state = StreamState {
            rules: Rules::new(wiring.policy.clone(), lanes)?,
            jobs: Jobs::new(jobs),
            header,
            totals: Totals::default(),
            recorder: Default::default(),
            nonce: random.u64(..),
            next_token: random.u64(..u64::MAX / 2),
            started_at: shared.clock.now(),
            stopping: false,
            handing_over: false,
            queue: VecDeque::new(),
            cache: Cache::new(shared.cache_budget.clone()),
            unwritten: Unwritten::default(),
            couriers: Couriers::default(),
            lines: Lines::new(shared.window),
            checks: Checks::new(&shared, &wiring),
            doubts: Window::new(List::State(State::Prepared).whole(), shared.window),
            rereads: Window::new(List::Rereads.whole(), shared.window),
            wiring,
            shared,
        };
        state.shared.directory.write().clear();
        state.meet_new_lanes();
        state.report_backlog();
        state.start_recording();
        Ok(state)
    }

    /// When there is next something to do, if no call comes first.
    pub fn wake_at(&self) -> Time {
        if !self.queue.is_empty() && !self.unwritten.is_full() {
            return Time::ZERO;
        }
        self.write_at().min(self.couriers.wake_at()).min(self.timers_at())
    }

    /// From now on nothing is sent or leased.
    pub fn begin_stopping(&mut self, handing_over: bool) {
        (self.stopping, self.handing_over) = (true, handing_over);
        self.couriers.activate_all();
    }

    /// Whether more calls can be applied before the next write.
    pub fn has_room(&self) -> bool {
        !self.unwritten.is_full()
    }

    pub fn is_drained(&self) -> bool {
        self.queue.is_empty() && self.shared.mailbox.is_empty()
    }

    pub fn trim(&mut self) {
        self.cache.trim();
        self.lines.trim();
    }

    /// Leaves the shared budget to the streams that are busy.
    pub fn shrink_if_idle(&mut self) {
        if self.cache.clear_if_unused() {
            self.lines.forget();
            self.unwritten.shrink();
        }
    }

    pub fn overview(&self, now: Time) -> Overview {
        let lanes = || self.rules.lanes.iter().map(|(id, _)| id);
        Overview {
            now,
            started_at: self.started_at,
            oldest_undecided_at: None,
            oldest_undelivered_at: None,
            checks: self.checks.health(),
            counts: self.header.counts.clone(),
            totals: self.totals.clone(),
            checkers: self.shared.checkers.lock().len(),
            routes: lanes().filter_map(|id| self.route_overview(id)).collect(),
            groups: lanes().filter_map(|id| self.group_overview(id, now)).collect(),
            jobs: self.jobs.all().cloned().collect(),
            has_room: true,
            troubles: self.shared.troubles.lock().values().cloned().collect(),
        }
    }
}
