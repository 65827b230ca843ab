//! Choosing what leaves next. Routes and groups take their messages in the same way.

use super::StreamState;
use super::cache::Slot;
use super::couriers::Flight;
use super::order::MustRead;
use super::reads::{READ_AHEAD, Reader, Reads, Taken};
use crate::Received;
use crate::marks::{KeyHash, due_mark};
use crate::store::Mark;
use std::collections::hash_map::Entry;
use tmc_lifecycle::{Attempt, Command, DeliveryState, LaneId, LaneKind, Time};

/// How many marks one turn looks at, so that a long list does not keep calls waiting.
pub const TURN: usize = 16_384;

/// How much a lane can take in this turn.
pub struct Room {
    pub messages: usize,
    pub bytes: usize,
    /// When the flights end by themselves.
    pub expires_at: Time,
}

/// Why a lane's turn brought no more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    NothingDue,
    NoRoom,
    /// There may be more, after the reads that were asked for or in the next turn.
    Unfinished,
    /// The next message waits for a decision to be durable, or for room in the batch. The lane gets another turn after the next write.
    Unsynced,
}

impl StreamState {
    /// Starts all that can start from memory, and returns what must be read for the rest.
    pub fn dispatch(&mut self, now: Time) -> Reads {
        let mut reads = Reads::default();
        if !self.stopping {
            self.run_timers(now, &mut reads);
            self.start_checks(now, &mut reads);
        }
        for lane in self.couriers.take_active(now) {
            let wake_at = match self.rules.lanes[lane].kind {
                LaneKind::Route => self.serve_route(lane, now, &mut reads),
                LaneKind::Group(_) => self.serve_group(lane, now, &mut reads),
                LaneKind::Queue { .. } => Time::MAX,
            };
            self.couriers.end_turn(lane, wake_at);
            self.index_changes(now);
        }
        reads
    }

    fn run_timers(&mut self, now: Time, reads: &mut Reads) {
        let policy = &self.rules.policy;
        for (reader, until) in
            [(Reader::Doubts, now - policy.in_doubt_after), (Reader::Rereads, now - policy.retention)]
        {
            for _ in 0..READ_AHEAD {
                let Taken::Mark(mark) = self.take_front(reader, until, reads) else { break };
                self.execute(mark.seq, Command::Review, now);
            }
        }
        self.index_changes(now);
    }

    pub(super) fn timers_at(&self) -> Time {
        if self.stopping {
            return Time::MAX;
        }
        let policy = &self.rules.policy;
        (self.doubts.earliest() + policy.in_doubt_after)
            .min(self.rereads.earliest() + policy.retention)
            .min(self.checks_at())
    }

    /// Takes the next of a lane's due messages that is free to leave, or says why there is none.
    pub(super) fn next_free(
        &mut self,
        lane: LaneId,
        looks: &mut usize,
        now: Time,
        reads: &mut Reads,
    ) -> Result<Mark, Stop> {
        while *looks < TURN {
            *looks += 1;
            let mark = match self.take_front(Reader::Due(lane), now, reads) {
                Taken::Mark(mark) => mark,
                Taken::MustRead => break,
                Taken::Nothing => return Err(Stop::NothingDue),
            };
            match self.is_free(lane, &mark, now, reads) {
                Ok(true) => return Ok(mark),
                Ok(false) => {}
                Err(stop) => {
                    self.couriers[lane].due.insert(mark);
                    match stop {
                        Stop::Unsynced => self.couriers.wake_when_written(lane),
                        _ => self.read_lines_ahead(lane, now, reads),
                    }
                    return Err(stop);
                }
            }
        }
        Err(Stop::Unfinished)
    }

    /// A mark that is not free may be dropped: whatever holds it puts it back.
    pub(super) fn is_free(&mut self, lane: LaneId, mark: &Mark, now: Time, reads: &mut Reads) -> Result<bool, Stop> {
        let Some(Slot { transaction, commanded_in, .. }) = self.cache.peek(mark.seq) else { return Ok(false) };
        if !self.unwritten.is_durable(*commanded_in) {
            return Err(Stop::Unsynced);
        }
        let current = transaction.status.delivery(mark.item, lane).filter(|it| due_mark(mark.seq, it) == Some(*mark));
        let Some(delivery) = current.filter(|_| !self.couriers[lane].flights.contains_key(&(mark.seq, mark.item)))
        else {
            return Ok(false);
        };
        if self.rules.is_out_of_resends(delivery) {
            self.execute(mark.seq, Command::Review, now);
            return Ok(false);
        }
        let Some(key) = KeyHash::of(transaction).filter(|_| delivery.state == DeliveryState::Pending) else {
            return Ok(true);
        };
        if self.lines.hold_back(key, lane, mark, reads).map_err(|MustRead| Stop::Unfinished)? {
            self.couriers.note_held_back(lane);
            return Ok(false);
        }
        if self.unwritten.follows_unsynced_decision(key, mark.seq) { Err(Stop::Unsynced) } else { Ok(true) }
    }

    fn read_lines_ahead(&mut self, lane: LaneId, now: Time, reads: &mut Reads) {
        for mark in self.couriers[lane].due.until(now).take(READ_AHEAD) {
            if let Some(key) = self.cache.get(mark.seq).and_then(KeyHash::of) {
                let _ = self.lines.hold_back(key, lane, mark, reads);
            }
        }
    }

    /// Puts as many free messages in flight as there is room for.
    pub(super) fn take_flights(
        &mut self,
        lane: LaneId,
        room: Room,
        now: Time,
        reads: &mut Reads,
    ) -> (Vec<Received>, Stop) {
        let keys_left = self.recall_unblocked(lane, reads);
        let (mut taken, mut looks, bytes_before) = (Vec::new(), 0, self.couriers[lane].bytes_in_flight);
        while taken.len() < room.messages && self.couriers[lane].bytes_in_flight - bytes_before < room.bytes {
            match self.next_free(lane, &mut looks, now, reads) {
                Ok(mark) => taken.extend(self.take_off(lane, &mark, room.expires_at, now)),
                Err(stop) => return (taken, if keys_left { Stop::Unfinished } else { stop }),
            }
        }
        (taken, Stop::NoRoom)
    }

    pub(super) fn take_off(&mut self, lane: LaneId, mark: &Mark, expires_at: Time, now: Time) -> Option<Received> {
        let transaction = &self.cache.slot(mark.seq)?.transaction;
        let delivery = transaction.status.delivery(mark.item, lane)?;
        let (attempt, waiting_since) = (delivery.attempts + 1, transaction.waiting_since(delivery));
        let (record, token) = (transaction.record.clone(), self.next_token);
        self.next_token += 1;
        let bytes = record.content.messages[usize::from(mark.item)].size();
        let courier = &mut self.couriers[lane];
        courier.flights.insert((mark.seq, mark.item), Flight { token, waiting_since, sent_at: now, expires_at, bytes });
        courier.bytes_in_flight += bytes;
        Some(Received { record, index: mark.item, attempt, token })
    }

    /// Ends a flight, unless the token is an earlier attempt's.
    pub(super) fn end_flight(&mut self, lane: LaneId, seq: u64, message: u16, token: u64) -> Option<Flight> {
        let courier = self.couriers.activate(lane);
        let Entry::Occupied(entry) = courier.flights.entry((seq, message)) else { return None };
        let flight = (entry.get().token == token).then(|| entry.remove())?;
        courier.bytes_in_flight -= flight.bytes;
        Some(flight)
    }

    /// Applies how a flight ended. A delivery that is still due goes back in the window, even if nothing changed.
    pub(super) fn after_flight(
        &mut self,
        lane: LaneId,
        (seq, message): (u64, u16),
        flight: Flight,
        attempt: Option<Attempt>,
        now: Time,
    ) {
        if let Some(attempt) = attempt {
            self.trace_flight(lane, (seq, message), &flight, &attempt, now);
            let (totals, traffic) = (&mut self.totals, &mut self.couriers[lane].traffic);
            if attempt == Attempt::Confirmed {
                (totals.confirmations, traffic.confirmations) = (totals.confirmations + 1, traffic.confirmations + 1);
                traffic.delivery_time.add(now.since(flight.waiting_since), 1);
                self.recorder.confirmed(lane, flight.waiting_since, now);
            } else if attempt != Attempt::Skipped {
                (totals.failures, traffic.failures) = (totals.failures + 1, traffic.failures + 1);
                self.recorder.failed(now);
            }
            self.execute(seq, Command::Attempted { message, lane, attempt }, now);
        }
        let delivery = self.cache.get(seq).and_then(|transaction| transaction.status.delivery(message, lane));
        if let Some(mark) = delivery.and_then(|delivery| due_mark(seq, delivery)) {
            self.couriers[lane].due.insert(mark);
        }
    }
}
