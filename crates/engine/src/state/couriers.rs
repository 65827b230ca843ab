//! What each lane has in memory, and which lanes need a turn.

use super::StreamState;
use super::groups::Consumers;
use super::window::Window;
use crate::marks::{KeyHash, Line, List};
use crate::{Destination, Traffic};
use foldhash::HashMap;
use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use tmc_lifecycle::{LaneId, LaneKind, RouteHealth, Time};

pub struct Courier {
    pub due: Window,
    /// By sequence number and message.
    pub flights: HashMap<(u64, u16), Flight>,
    pub bytes_in_flight: usize,
    /// Keys whose next message may be free to go. It was taken from `due` when it was found to be held back.
    pub unblocked: BTreeSet<KeyHash>,
    has_held_back: bool,
    pub destination: Option<Arc<dyn Destination>>,
    pub health: RouteHealth,
    pub consumers: Consumers,
    pub traffic: Traffic,
    is_active: bool,
    wake_at: Time,
}

/// A message on its way to a destination, or leased to a consumer.
pub struct Flight {
    pub token: u64,
    pub waiting_since: Time,
    pub sent_at: Time,
    pub expires_at: Time,
    pub bytes: usize,
}

#[derive(Default)]
pub struct Couriers {
    all: Vec<Courier>,
    active: Vec<LaneId>,
    timers: BTreeSet<(Time, LaneId)>,
    holding_back: Vec<LaneId>,
    awaiting_write: BTreeSet<LaneId>,
}

impl Couriers {
    pub fn has(&self, lane: LaneId) -> bool {
        lane.index() < self.all.len()
    }

    pub fn activate(&mut self, lane: LaneId) -> &mut Courier {
        let courier = &mut self.all[lane.index()];
        if !std::mem::replace(&mut courier.is_active, true) {
            self.active.push(lane);
        }
        courier
    }

    pub fn activate_all(&mut self) {
        (0..self.all.len() as u32).for_each(|lane| _ = self.activate(LaneId(lane)));
    }

    /// The lanes that were activated or whose time has come, oldest first, so that a route goes before its groups.
    pub fn take_active(&mut self, now: Time) -> Vec<LaneId> {
        while let Some(&(_, lane)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.sleep(lane, Time::MAX);
            self.activate(lane);
        }
        self.active.sort_unstable();
        std::mem::take(&mut self.active)
    }

    /// Ends a lane's turn. `ZERO` asks for another at once.
    pub fn end_turn(&mut self, lane: LaneId, wake_at: Time) {
        self[lane].is_active = false;
        if wake_at == Time::ZERO {
            self.activate(lane);
        } else {
            self.sleep(lane, wake_at);
        }
    }

    fn sleep(&mut self, lane: LaneId, wake_at: Time) {
        let before = std::mem::replace(&mut self[lane].wake_at, wake_at);
        if before != wake_at {
            self.timers.remove(&(before, lane));
            self.timers.extend((wake_at != Time::MAX).then_some((wake_at, lane)));
        }
    }

    pub fn wake_at(&self) -> Time {
        if self.active.is_empty() { self.timers.first().map_or(Time::MAX, |(at, _)| *at) } else { Time::ZERO }
    }

    pub fn wake_when_written(&mut self, lane: LaneId) {
        self.awaiting_write.insert(lane);
    }

    pub fn written(&mut self) {
        std::mem::take(&mut self.awaiting_write).into_iter().for_each(|lane| _ = self.activate(lane));
    }

    pub fn note_held_back(&mut self, lane: LaneId) {
        if !std::mem::replace(&mut self[lane].has_held_back, true) {
            self.holding_back.push(lane);
        }
    }

    /// Something has left this line.
    pub fn unblock(&mut self, line: Line) {
        match line.lane {
            Some(lane) if self[lane].has_held_back => self.unblock_on(lane, line.key),
            Some(_) => {}
            None => (0..self.holding_back.len()).for_each(|at| self.unblock_on(self.holding_back[at], line.key)),
        }
    }

    fn unblock_on(&mut self, lane: LaneId, key: KeyHash) {
        let courier = self.activate(lane);
        courier.unblocked.insert(key);
        // Too many to remember: going through the whole list again finds them too.
        if courier.unblocked.len() > 4 * courier.due.capacity {
            courier.unblocked.clear();
            courier.due.reset();
        }
    }
}

impl Index<LaneId> for Couriers {
    type Output = Courier;

    fn index(&self, lane: LaneId) -> &Courier {
        &self.all[lane.index()]
    }
}

impl IndexMut<LaneId> for Couriers {
    fn index_mut(&mut self, lane: LaneId) -> &mut Courier {
        &mut self.all[lane.index()]
    }
}

impl StreamState {
    /// Gives each new lane a courier, and a line in the directory before any stored transaction can name it.
    pub(super) fn meet_new_lanes(&mut self) {
        for index in self.couriers.all.len()..self.rules.lanes.iter().len() {
            let id = LaneId(index as u32);
            let lane = &self.rules.lanes[id];
            let mut due = Window::new(List::Due(id).whole(), self.shared.window);
            if lane.pending == 0 {
                due.assume_empty();
            }
            self.couriers.all.push(Courier {
                due,
                flights: HashMap::default(),
                bytes_in_flight: 0,
                unblocked: BTreeSet::new(),
                has_held_back: false,
                destination: self.destination_of(id),
                health: RouteHealth::default(),
                consumers: Consumers::default(),
                traffic: Traffic::default(),
                is_active: false,
                wake_at: Time::MAX,
            });
            self.couriers.activate(id);
            self.shared.directory.write().push(lane.clone());
        }
    }

    pub(super) fn destination_of(&self, id: LaneId) -> Option<Arc<dyn Destination>> {
        let lane = &self.rules.lanes[id];
        self.wiring.destinations.get(&lane.name).filter(|_| lane.kind == LaneKind::Route).cloned()
    }

    pub fn set_paused(&mut self, lane: LaneId, paused: bool) {
        self.rules.lanes.change(lane).paused = paused;
        self.shared.directory.write()[lane.index()].paused = paused;
        self.couriers.activate(lane);
    }

    /// Whether a destination still owes a report or, in a handover, a consumer a settlement.
    pub fn is_sending(&self) -> bool {
        let can_end = |courier: &&Courier| self.handing_over || courier.destination.is_some();
        self.couriers.all.iter().filter(can_end).any(|courier| !courier.flights.is_empty())
    }
}
