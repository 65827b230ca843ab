//! Consumers that take turns, so that one at a time has a group's messages and meets them in order.

use super::couriers::Courier;
use super::groups::Waiter;

impl Courier {
    /// The first waiter that may be served. The turn passes only when no message is leased.
    pub(super) fn next_waiter(&mut self) -> Option<Waiter> {
        let (is_free, consumers) = (self.flights.is_empty(), &mut self.consumers);
        let may_go = |waiter: &Waiter| is_free || waiter.in_turn.is_none_or(|own| consumers.turn == Some(own));
        let waiter = consumers.waiters.remove(consumers.waiters.iter().position(may_go)?)?;
        consumers.turn = waiter.in_turn;
        Some(waiter)
    }
}
