//! From RocketMQ's messages to a prepare.

use super::ticket::Ticket;
use std::net::IpAddr;
use std::time::Duration;
use tmc_lifecycle::{Code, Content, Error, Message, Prepare, Schedule, Time, limits};
use tmc_remoting::properties::{self, KEYS, ORDER_KEY, TAGS, UNIQ_KEY};

/// What TMC adds to a consumer's message, which the application may send on as it is.
pub const ID: &str = "tmc-id";
pub const TRANSACTION: &str = "tmc-transaction";
pub const RECEIPT: &str = "tmc-receipt";

/// The seconds of RocketMQ's default `messageDelayLevel`.
const DELAY_LEVELS: [u64; 18] = [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];

pub fn delay_of(level: u64) -> Option<Duration> {
    Some(Duration::from_secs(DELAY_LEVELS[(level.checked_sub(1)? as usize).min(DELAY_LEVELS.len() - 1)]))
}

/// A message, with what its properties say of its transaction.
pub struct Draft {
    pub message: Message,
    pub is_half: bool,
    pub check_after: Option<Duration>,
}

impl Draft {
    pub fn new(topic: String, body: Vec<u8>) -> Draft {
        Draft { message: Message { topic, body: body.into(), ..Message::default() }, is_half: false, check_after: None }
    }

    pub fn take_property(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let unfit = |_| Error::new(Code::InvalidField, format!("the property `{name}` is not a whole number"));
        let number = || value.trim().parse::<i64>().map(|number| number.max(0) as u64).map_err(unfit);
        let message = &mut self.message;
        match name {
            TAGS => message.tag = Some(value).filter(|tag| !tag.is_empty()).map(String::from),
            "TRAN_MSG" => self.is_half = value.eq_ignore_ascii_case("true"),
            "DELAY" => message.schedule = delay_of(number()?).map_or(message.schedule, Schedule::AfterCommit),
            "TIMER_DELAY_SEC" => message.schedule = Schedule::AfterCommit(Duration::from_secs(number()?)),
            "TIMER_DELAY_MS" => message.schedule = Schedule::AfterCommit(Duration::from_millis(number()?)),
            "TIMER_DELIVER_MS" | "__STARTDELIVERTIME" => message.schedule = Schedule::At(Time(number()?)),
            "CHECK_IMMUNITY_TIME_IN_SECONDS" | "CheckImmunityTimeInSeconds" => {
                self.check_after = Some(Duration::from_secs(number()?)).filter(|after| !after.is_zero());
            }
            ID | TRANSACTION | RECEIPT => {}
            _ if properties::is_reserved(name) => {}
            _ => self.set_header(name, value)?,
        }
        Ok(())
    }

    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let headers = &mut self.message.headers;
        headers.retain(|(other, _)| other != name);
        headers.push((name.into(), value.into()));
        limits::at_most("headers on a message", headers.len(), limits::HEADERS)
    }
}

/// A half message is prepared, and any other is committed with it. A batch shares its first message's keys.
pub fn prepare(ticket: Ticket, origin: IpAddr, drafts: Vec<Draft>) -> Result<Prepare, Error> {
    let first = drafts.first().ok_or_else(|| Error::new(Code::EmptyTransaction, "the batch is empty"))?;
    let (commit, check_after) = (!first.is_half, first.check_after);
    let order_key = key(&first.message, ORDER_KEY).map(String::from);
    if drafts.iter().any(|it| it.is_half != first.is_half || key(&it.message, ORDER_KEY) != order_key.as_deref()) {
        return Err(Error::new(Code::InvalidField, format!("a batch's messages differ in {ORDER_KEY} or TRAN_MSG")));
    }
    let fits = |key: &&str| (1..=limits::KEY_BYTES).contains(&key.len());
    let first_key = key(&first.message, KEYS).and_then(|keys| keys.split(' ').find(fits));
    let business_key = first_key.or(key(&first.message, UNIQ_KEY).filter(fits)).map(String::from);
    // The engine keeps this vector, so it gets no spare capacity.
    let mut messages = Vec::with_capacity(drafts.len());
    for Draft { mut message, .. } in drafts {
        message.key = key(&message, KEYS).filter(|keys| order_key.is_none() && fits(keys)).map(String::from);
        messages.push(message);
    }
    let origin = Some(origin.to_canonical().to_string());
    let content = Content { id: ticket.id(), business_key, order_key, origin, fence: None, messages };
    Ok(Prepare { content, check_after, commit, only_to_queue: false })
}

fn key<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    message.header(name).filter(|key| !key.is_empty())
}
