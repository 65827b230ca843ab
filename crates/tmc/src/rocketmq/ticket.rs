//! Transaction ids that fit the two numbers which a Remoting client hands back, so that any node can take its word.

use anyhow::bail;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use tmc_engine::{Engine, Stream};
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

    fn place(self) -> u64 {
        self.rest & ((1 << PLACE_BITS) - 1)
    }
}

pub struct Tickets {
    last: AtomicU64,
    drawn: [u64; 2],
    /// By application, each with the bits that stand for it.
    streams: HashMap<String, Vec<(u64, Stream)>>,
}

impl Tickets {
    pub fn new(engine: &Engine) -> anyhow::Result<Tickets> {
        let mut streams = HashMap::<_, Vec<(u64, Stream)>>::new();
        for stream in engine.all_streams() {
            let (name, bits) = (stream.name(), stream.name().key() & ((1 << STREAM_BITS) - 1));
            let of_app = streams.entry(name.app.clone()).or_default();
            if let Some((_, other)) = of_app.iter().find(|(theirs, _)| *theirs == bits) {
                bail!("RocketMQ clients cannot tell the streams {name} and {} apart: rename one", other.name());
            }
            of_app.push((bits, stream.clone()));
        }
        Ok(Tickets { last: 0.into(), drawn: [(); 2].map(|()| fastrand::u64(..1 << DRAWN_BITS)), streams })
    }

    pub fn issue(&self, protocol: Protocol, stream: &Stream) -> Ticket {
        self.last.fetch_max(microseconds(), Ordering::Relaxed);
        let number = self.last.fetch_add(1, Ordering::Relaxed) << DRAWN_BITS | self.drawn[0];
        let known = self.of_app(&stream.name().app).find(|(_, it)| it.name() == stream.name());
        Ticket { protocol, number, rest: known.map_or(0, |(bits, _)| *bits) << DRAWN_BITS | self.drawn[1] }
    }

    pub fn stream_of(&self, app: &str, ticket: Ticket) -> Result<&Stream, Error> {
        let found = self.of_app(app).find(|(bits, _)| *bits == ticket.place() >> DRAWN_BITS);
        found.map(|(_, stream)| stream).ok_or_else(foreign)
    }

    fn of_app(&self, app: &str) -> impl Iterator<Item = &(u64, Stream)> + use<'_> {
        self.streams.get(app).into_iter().flatten()
    }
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
