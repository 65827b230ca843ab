//! A producer's unanswered calls: waiting for a frame, in flight, or resting before another try.

use super::call::{Call, push_header};
use crate::Error;
use crate::link::{SWEEP_GRAIN, backoff};
use prost::Message;
use std::collections::VecDeque;
use tmc_proto::{Calls, SessionOpened};
use tokio::time::Instant;

/// While one frame is being synced, the next ones travel and are decoded.
const FRAMES_IN_FLIGHT: usize = 32;
const FRAME_CALLS: usize = 256;
const FRAME_BYTES: usize = 1 << 20;
/// A frame's key, length and number.
const FRAME_HEADER_BYTES: usize = 22;
const PREPARES_WAIT_AT: usize = 48 << 20;
/// Higher, so that what has begun can finish.
const ALL_WAIT_AT: usize = 64 << 20;

struct Flight {
    number: u64,
    calls: Vec<Call>,
}

#[derive(Default)]
pub struct Backlog {
    waiting: VecDeque<Call>,
    flights: VecDeque<Flight>,
    resting: Vec<(Instant, Call)>,
    weight: usize,
    last_number: u64,
    /// From the latest connection.
    max_frame_bytes: usize,
    max_frame_calls: usize,
    /// Nothing needs a sweep before this.
    sweep_at: Option<Instant>,
    /// The latest failure, to explain a missed deadline.
    pub trouble: Option<Error>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.weight == 0
    }

    pub fn has_room_for(&self, call: &Call) -> bool {
        self.weight < if call.is_prepare { PREPARES_WAIT_AT } else { ALL_WAIT_AT }
    }

    /// Returns whether the next sweep has to come sooner.
    pub fn add(&mut self, mut call: Call) -> bool {
        if !fits(&call, self.max_frame_bytes) {
            call.fail(self.too_large());
            return false;
        }
        self.weight += call.weight();
        let sooner = self.sweep_by(call.deadline);
        self.waiting.push_back(call);
        sooner
    }

    fn sweep_by(&mut self, time: Instant) -> bool {
        let sooner = self.sweep_at.is_none_or(|planned| time < planned);
        if sooner {
            self.sweep_at = Some(time);
        }
        sooner
    }

    fn too_large(&self) -> Error {
        Error::new("too_large", format!("the call is past the server's limit of {} bytes", self.max_frame_bytes))
    }

    pub fn connected(&mut self, opened: &SessionOpened) {
        self.max_frame_bytes = usize::try_from(opened.max_frame_bytes).unwrap_or(usize::MAX);
        self.max_frame_calls = FRAME_CALLS.min(opened.max_frame_calls as usize);
        self.trouble = None;
        // The limit may be lower than the last server's.
        let (limit, error) = (self.max_frame_bytes, self.too_large());
        self.fail_where(|call| !fits(call, limit), &error);
    }

    /// What was in flight goes first on the next connection.
    pub fn disconnected(&mut self, why: &Error) {
        let unanswered = self.flights.drain(..).flat_map(|flight| flight.calls).filter(|call| !call.is_answered());
        for mut call in unanswered.rev() {
            call.may_have_happened = true;
            self.waiting.push_front(call);
        }
        self.trouble = Some(why.clone());
    }

    pub fn can_send(&self) -> bool {
        !self.waiting.is_empty() && self.flights.len() < FRAMES_IN_FLIGHT
    }

    pub fn oldest_flight(&self) -> Option<u64> {
        self.flights.front().map(|flight| flight.number)
    }

    /// An encoded `SessionRequest` with as many of the waiting calls as fit.
    pub fn next_frame(&mut self) -> Vec<u8> {
        let room = FRAME_BYTES.min(self.max_frame_bytes.saturating_sub(FRAME_HEADER_BYTES));
        let (mut count, mut bytes) = (0, 0);
        for call in self.waiting.iter().take(self.max_frame_calls) {
            if count > 0 && bytes + call.encoded.len() > room {
                break;
            }
            (count, bytes) = (count + 1, bytes + call.encoded.len());
        }
        self.last_number += 1;
        let flight = Flight { number: self.last_number, calls: self.waiting.drain(..count).collect() };
        let head = Calls { number: flight.number, calls: Vec::new() };
        let mut frame = Vec::with_capacity(FRAME_HEADER_BYTES + bytes);
        push_header(head.encoded_len() + bytes, &mut frame);
        head.encode_raw(&mut frame);
        flight.calls.iter().for_each(|call| frame.extend_from_slice(&call.encoded));
        self.flights.push_back(flight);
        frame
    }

    /// Gives up the calls that a frame of results is for.
    pub fn land(&mut self, number: u64, results: usize) -> Result<Vec<Call>, Error> {
        let flight = self.flights.pop_front_if(|flight| (flight.number, flight.calls.len()) == (number, results));
        let calls = flight.ok_or_else(|| Error::bad_reply("the server's results do not match the calls sent"))?.calls;
        self.weight -= calls.iter().map(Call::weight).sum::<usize>();
        if self.resting.is_empty() {
            self.trouble = None;
        }
        Ok(calls)
    }

    /// Keeps a call that was refused for a passing reason. A sweep brings it back.
    pub fn rest(&mut self, mut call: Call, why: Error, now: Instant) {
        let until = now + backoff(call.refusals);
        call.refusals += 1;
        self.weight += call.weight();
        self.sweep_by(until.min(call.deadline));
        self.resting.push((until, call));
        self.trouble = Some(why);
    }

    /// Returns when the next sweep is due.
    pub fn sweep(&mut self, now: Instant) -> Option<Instant> {
        let horizon = now + SWEEP_GRAIN;
        if self.sweep_at.is_some_and(|planned| planned <= horizon) {
            self.fail_where(|call| call.deadline <= horizon, &Error::deadline(self.trouble.as_ref()));
            let rested: Vec<_> = self.resting.extract_if(.., |(until, _)| *until <= horizon).collect();
            for (_, call) in rested.into_iter().rev() {
                self.waiting.push_front(call);
            }
            let in_flight = self.flights.iter().flat_map(|flight| &flight.calls).filter(|call| !call.is_answered());
            let resting = self.resting.iter().map(|(until, call)| call.deadline.min(*until));
            self.sweep_at = in_flight.chain(&self.waiting).map(|call| call.deadline).chain(resting).min();
        }
        self.sweep_at
    }

    pub fn fail_where(&mut self, chosen: impl Fn(&Call) -> bool, error: &Error) {
        let in_flight = self.flights.iter_mut().flat_map(|flight| &mut flight.calls).map(|call| (call, true));
        let unsent = self.waiting.iter_mut().chain(self.resting.iter_mut().map(|(_, call)| call));
        for (call, is_in_flight) in in_flight.chain(unsent.map(|call| (call, false))) {
            if !call.is_answered() && chosen(call) {
                self.weight -= call.weight();
                call.fail(error.clone().unknown_if(is_in_flight));
            }
        }
        self.waiting.retain(|call| !call.is_answered());
        self.resting.retain(|(_, call)| !call.is_answered());
    }
}

/// Sending a call that does not fit would end the session for everyone.
fn fits(call: &Call, max_frame_bytes: usize) -> bool {
    call.encoded.len() + FRAME_HEADER_BYTES <= max_frame_bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use tmc_proto::{SessionRequest, call, session_request};

    fn backlog(max_frame_bytes: u64, max_frame_calls: u32) -> Backlog {
        let mut backlog = Backlog::default();
        backlog.connected(&SessionOpened { max_frame_bytes, max_frame_calls, ..Default::default() });
        backlog
    }

    #[test]
    fn frames_keep_the_order_of_calls_and_the_limits_of_the_server() {
        let mut random = fastrand::Rng::with_seed(1);
        let sent: Vec<_> = (0..500).map(|_| call::Call::Commit("x".repeat(random.usize(1..400)))).collect();
        let mut backlog = backlog(1000, 4);
        for call in &sent {
            backlog.add(Call::new(call, Instant::now()));
        }
        let mut seen = Vec::new();
        while backlog.can_send() {
            let frame = backlog.next_frame();
            let Some(session_request::Frame::Calls(calls)) = SessionRequest::decode(&*frame).unwrap().frame else {
                panic!("not a frame of calls");
            };
            assert!(frame.len() <= 1000 && calls.calls.len() <= 4);
            backlog.land(calls.number, calls.calls.len()).unwrap();
            seen.extend(calls.calls.into_iter().filter_map(|call| call.call));
        }
        assert_eq!(seen, sent);
        assert!(backlog.is_empty());
    }

    #[test]
    fn a_full_backlog_still_takes_decisions() {
        let message = tmc_proto::Message { body: vec![0; 1 << 20], ..Default::default() };
        let prepare = call::Call::Prepare(tmc_proto::NewTransaction { messages: vec![message], ..Default::default() });
        let mut backlog = backlog(4 << 20, 10);
        while backlog.has_room_for(&Call::new(&prepare, Instant::now())) {
            backlog.add(Call::new(&prepare, Instant::now()));
        }
        assert_eq!(backlog.waiting.len(), 48);
        assert!(backlog.has_room_for(&Call::new(&call::Call::Commit("a".into()), Instant::now())));
        assert_eq!(backlog.sweep(Instant::now()), None);
        assert!(backlog.is_empty());
    }
}
