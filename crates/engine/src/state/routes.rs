//! Sending on routes, pausing them in an outage, and feeding the built-in queue.

use super::StreamState;
use super::dispatch::{Room, Stop};
use super::reads::Reads;
use crate::destination::ReturnAddress;
use crate::mailbox::Landing;
use crate::store::Mark;
use crate::{Parcel, Received, Report, RouteOverview};
use tmc_lifecycle::{Attempt, Command, Delivery, LaneId, LaneKind, Time};

/// Well within the cache, so that a transaction need not be read again when its confirmation comes.
const BYTES_IN_FLIGHT: usize = 16 << 20;
const LOOKS_FOR_UNTRIED: usize = 32;

impl StreamState {
    /// Returns when the route next needs a turn.
    pub(super) fn serve_route(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> Time {
        let lanes = &self.rules.lanes;
        if self.stopping || lanes[lane].paused || !lanes.is_live(lane) {
            return Time::MAX;
        }
        let stop = if lanes.feeds(lane).is_some() {
            self.append_due(lane, now, reads)
        } else {
            self.send_due(lane, now, reads)
        };
        let courier = &self.couriers[lane];
        let probes = courier.health.outage().into_iter().flat_map(|outage| [false, true].map(|it| outage.probe_at(it)));
        let due_at = courier.due.earliest();
        match stop {
            Stop::Unfinished => Time::ZERO,
            _ => probes.chain([due_at]).filter(|&at| at > now).min().unwrap_or(Time::MAX),
        }
    }

    fn append_due(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> Stop {
        self.recall_unblocked(lane, reads);
        let mut looks = 0;
        while !self.unwritten.is_full() {
            match self.next_free(lane, &mut looks, now, reads) {
                Ok(mark) => drop(self.execute(mark.seq, Command::Append { message: mark.item, lane }, now)),
                Err(_) if !self.couriers[lane].unblocked.is_empty() => return Stop::Unfinished,
                Err(stop) => return stop,
            }
            // The next message of the same key is free only once this one has left its line.
            self.index_changes(now);
        }
        self.couriers.wake_when_written(lane);
        Stop::Unsynced
    }

    fn send_due(&mut self, lane: LaneId, now: Time, reads: &mut Reads) -> Stop {
        let courier = &self.couriers[lane];
        let Some(destination) = courier.destination.clone() else { return Stop::NoRoom };
        let messages = destination.capacity().saturating_sub(courier.flights.len());
        let room =
            Room { messages, bytes: BYTES_IN_FLIGHT.saturating_sub(courier.bytes_in_flight), expires_at: Time::MAX };
        let (flights, stop) = match courier.health.outage() {
            None => self.take_flights(lane, room, now, reads),
            Some(_) if room.messages == 0 || room.bytes == 0 => return Stop::NoRoom,
            Some(outage) => self.take_probe(lane, [false, true].map(|it| outage.probe_at(it) <= now), now, reads),
        };
        if !flights.is_empty() {
            let parcel = |Received { record, index, token, .. }| {
                Parcel::new(record, index, ReturnAddress::Stream { mailbox: self.shared.mailbox.clone(), lane, token })
            };
            destination.send(flights.into_iter().map(parcel).collect());
        }
        stop
    }

    fn take_probe(
        &mut self,
        lane: LaneId,
        [any_is_due, untried_is_due]: [bool; 2],
        now: Time,
        reads: &mut Reads,
    ) -> (Vec<Received>, Stop) {
        let is_untried = |mark: &&Mark| {
            self.cache
                .get(mark.seq)
                .and_then(|it| it.status.delivery(mark.item, lane))
                .is_some_and(Delivery::is_untried)
        };
        let latest = self.couriers[lane].due.until(now).rev().take(if untried_is_due { LOOKS_FOR_UNTRIED } else { 0 });
        let (untried, mut stop) = (latest.filter(is_untried).copied().collect::<Vec<_>>(), Stop::NoRoom);
        let mut is_free = |mark: &Mark| self.is_free(lane, mark, now, reads).inspect_err(|why| stop = *why) == Ok(true);
        let untried = untried.into_iter().find(|mark| is_free(mark));
        let (probes, stop) = match untried {
            Some(mark) => {
                self.couriers[lane].due.remove(&mark);
                (Vec::from_iter(self.take_off(lane, &mark, Time::MAX, now)), Stop::Unfinished)
            }
            None if any_is_due => {
                self.take_flights(lane, Room { messages: 1, bytes: 1, expires_at: Time::MAX }, now, reads)
            }
            None => (Vec::new(), stop),
        };
        if stop == Stop::Unsynced {
            self.couriers.wake_when_written(lane);
        }
        if !probes.is_empty() {
            self.couriers[lane].health.probing(untried.is_some(), &self.rules.lanes.retry(lane), now);
        }
        (probes, stop)
    }

    pub(super) fn land(&mut self, Landing { lane, seq, message, token, report }: Landing, now: Time) {
        // After a failed write, a report can name a lane that was never stored.
        if !self.couriers.has(lane) {
            return;
        }
        let Some(flight) = self.end_flight(lane, seq, message, token) else { return };
        let (health, retry) = (&mut self.couriers[lane].health, self.rules.lanes.retry(lane));
        let was_down = health.outage().is_some();
        let attempt = match report {
            Report::Confirmed => {
                health.confirmed(flight.sent_at);
                Attempt::Confirmed
            }
            Report::Refused(error) => {
                health.answered(flight.sent_at);
                Attempt::Refused { error, delay: None }
            }
            Report::Unavailable { error, retry_after } => {
                health.unavailable(&error, retry_after, &retry, now);
                Attempt::Unavailable { error }
            }
            Report::Unclear(error) => {
                health.unclear(&error, &retry, now);
                Attempt::Unclear { error, route_worked_at: health.worked_at() }
            }
        };
        let (stream, route) = (&self.shared.name, &self.rules.lanes[lane].name);
        match health.outage() {
            Some(outage) if !was_down => {
                tracing::warn!(%stream, route, error = outage.error, "a route is paused by an outage")
            }
            None if was_down => tracing::info!(%stream, route, "a route works again"),
            _ => {}
        }
        self.after_flight(lane, (seq, message), flight, Some(attempt), now);
    }

    pub(super) fn route_overview(&self, id: LaneId) -> Option<RouteOverview> {
        let (lane, courier, configured) = (&self.rules.lanes[id], &self.couriers[id], self.rules.lanes.is_live(id));
        let matters = lane.kind == LaneKind::Route && (configured || lane.pending + lane.dead > 0);
        matters.then(|| RouteOverview {
            lane: id,
            name: lane.name.clone(),
            configured,
            paused: lane.paused,
            outage: courier.health.outage().cloned(),
            pending: lane.pending,
            dead: lane.dead,
            in_flight: courier.flights.len() as u64,
            traffic: courier.traffic.clone(),
            oldest_undelivered_at: None,
        })
    }
}
