//! Transaction ids that fit the two numbers which a Remoting client hands back, so that any node can take its word.

use crate::api::Caller;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use tmc_engine::Stream;
use tmc_lifecycle::rocketmq::ID_STARTS;
use tmc_lifecycle::{Code, Error};

const STREAM_BITS: u32 = 24;
/// Each of the two numbers ends in this many bits that the process drew.
const DRAWN_BITS: u32 = 11;
const PLACE_BITS: u32 = STREAM_BITS + DRAWN_BITS;
/// Both numbers must be positive in Java.
const LONGEST_AGE: u64 = (1 << (63 - PLACE_BITS)) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Remoting,
    Grpc,
}

/// Names a transaction and, if it was handed out with a check-back, that too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub protocol: Protocol,
    /// The microsecond of the prepare.
    pub number: u64,
    /// The check's age in milliseconds plus one, or else zero; then the stream.
    pub rest: u64,
}

impl Ticket {
    pub fn id(self) -> String {
        Ticket { rest: self.place(), ..self }.text()
    }

    /// The id, with more digits for a check.
    pub fn text(self) -> String {
        format!("{}{:016x}{:09x}", ID_STARTS[self.protocol as usize], self.number, self.rest)
    }

    pub fn parse(text: &str) -> Option<Ticket> {
        let digits =
            |protocol| Some((protocol, text.strip_prefix(ID_STARTS[protocol as usize])?.split_at_checked(16)?));
        let (protocol, (number, rest)) = digits(Protocol::Remoting).or_else(|| digits(Protocol::Grpc))?;
        Some(Ticket {
            protocol,
            number: u64::from_str_radix(number, 16).ok()?,
            rest: u64::from_str_radix(rest, 16).ok()?,
        })
    }

    /// For a check-back that is sent this long after the prepare.
    pub fn for_check(self, age: Duration) -> Ticket {
        Ticket { rest: LONGEST_AGE.min(age.as_millis() as u64 + 1) << PLACE_BITS | self.place(), ..self }
    }

    pub fn age_of_check(self) -> Option<Duration> {
        (self.rest >> PLACE_BITS).checked_sub(1).map(Duration::from_millis)
    }

    pub fn stream(self, caller: &Caller) -> Result<&Stream, Error> {
        stream_with(caller, self.place() >> DRAWN_BITS)
    }

    fn place(self) -> u64 {
        self.rest & ((1 << PLACE_BITS) - 1)
    }
}

pub struct Tickets {
    last: AtomicU64,
    drawn: [u64; 2],
}

impl Tickets {
    pub fn new() -> Tickets {
        Tickets { last: 0.into(), drawn: [(); 2].map(|()| fastrand::u64(..1 << DRAWN_BITS)) }
    }

    pub fn issue(&self, protocol: Protocol, caller: &Caller, stream: &Stream) -> Result<Ticket, Error> {
        stream_with(caller, bits_of(stream))?;
        self.last.fetch_max(microseconds(), Ordering::Relaxed);
        let number = self.last.fetch_add(1, Ordering::Relaxed) << DRAWN_BITS | self.drawn[0];
        Ok(Ticket { protocol, number, rest: bits_of(stream) << DRAWN_BITS | self.drawn[1] })
    }
}

fn bits_of(stream: &Stream) -> u64 {
    stream.key() & ((1 << STREAM_BITS) - 1)
}

fn stream_with(caller: &Caller, bits: u64) -> Result<&Stream, Error> {
    let mut alike = caller.streams_to_read("")?.into_iter().filter(|stream| bits_of(stream) == bits);
    let stream = alike.next().ok_or_else(foreign)?;
    let Some(other) = alike.next() else { return Ok(stream) };
    let detail = format!("RocketMQ clients cannot tell {} from {}: rename one stream", stream.name(), other.name());
    Err(Error::new(Code::InvalidField, detail))
}

pub fn foreign() -> Error {
    Error::new(Code::UnknownTransaction, "the transaction is of none of this application's streams")
}

pub fn microseconds() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

#[cfg(test)]
mod tests {
    use super::*;
    use tmc_lifecycle::Content;

    #[test]
    fn a_check_keeps_the_id_and_is_never_taken_for_the_first_word() {
        let ticket = Ticket { protocol: Protocol::Grpc, number: 7, rest: (1 << PLACE_BITS) - 1 };
        assert!(Content { id: ticket.id(), ..Content::default() }.is_from_rocketmq());
        assert_eq!(ticket.age_of_check(), None);
        for (age, kept) in [(0, 0), (5001, 5001), (1 << 40, LONGEST_AGE - 1)] {
            let check = Ticket::parse(&ticket.for_check(Duration::from_millis(age)).text()).unwrap();
            assert_eq!((check.id(), check.age_of_check()), (ticket.id(), Some(Duration::from_millis(kept))));
            assert!(i64::try_from(check.rest).is_ok());
        }
    }
}
