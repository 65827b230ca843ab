//! What callers may send. `docs/api.md` lists the same figures.

use crate::{Actor, Code, Error, Message, Prepare, Schedule, Time};
use std::time::Duration;

pub const DEFAULT_BODY_BYTES: usize = 4 << 20;
pub const MAX_BODY_BYTES: usize = 64 << 20;
/// Ids, topics, groups, tags, content types and header names.
pub const NAME_BYTES: usize = 255;
pub const KEY_BYTES: usize = 1024;
pub const REASON_BYTES: usize = 1024;
pub const HEADERS: usize = 256;
pub const HEADER_BYTES: usize = 64 << 10;
pub const MESSAGES: usize = 1000;
/// Calls, receipts or received messages in one request.
pub const BATCH: usize = 10_000;
/// Messages in all the transactions of one request.
pub const REQUEST_MESSAGES: usize = 100_000;
pub const PAGE: usize = 1000;
pub const DELAY: Duration = Duration::from_secs(366 * 24 * 3600);
pub const WAIT: Duration = Duration::from_secs(300);
pub const VISIBILITY: Duration = Duration::from_secs(12 * 3600);
pub const FILTER_BYTES: usize = 4096;
/// Routes, queue topics and groups that one stream has ever had.
pub const LANES: usize = 65_536;

/// The limit on a whole transaction, given the limit on one body.
pub fn transaction_bytes(body_bytes: usize) -> usize {
    (2 * body_bytes).max(16 << 20)
}

pub fn at_most(what: &str, amount: usize, limit: usize) -> Result<(), Error> {
    if amount > limit {
        return Err(Error::new(Code::LimitExceeded, format!("{what}: {amount} is past the limit of {limit}")));
    }
    Ok(())
}

pub fn no_longer(field: &str, duration: Duration, limit: Duration) -> Result<(), Error> {
    if duration > limit {
        return Err(Error::new(Code::LimitExceeded, format!("`{field}` is past the limit of {}s", limit.as_secs())));
    }
    Ok(())
}

fn fits(field: &str, text: Option<&str>, limit: usize) -> Result<(), Error> {
    match text {
        Some(text) if text.len() > limit => at_most(&format!("bytes of `{field}`"), text.len(), limit),
        _ => Ok(()),
    }
}

/// Checks something that must be usable as one segment of a URL's path.
pub fn name(field: &str, text: &str) -> Result<(), Error> {
    fits(field, Some(text), NAME_BYTES)?;
    let fault = match text {
        "" => "is empty",
        "." | ".." => "cannot be `.` or `..`",
        _ if text.bytes().any(|byte| byte.is_ascii_control()) => "has a control character",
        _ => return Ok(()),
    };
    Err(Error::new(Code::InvalidField, format!("`{field}` {fault}")))
}

impl Actor {
    pub fn validate(&self) -> Result<(), Error> {
        name("by", &self.name)?;
        fits("reason", self.reason.as_deref(), REASON_BYTES)
    }
}

impl Prepare {
    /// Refuses what is past a limit or contradicts itself, and sorts the headers.
    pub fn validate(&mut self, body_bytes: usize, now: Time) -> Result<(), Error> {
        let content = &mut self.content;
        name("id", &content.id)?;
        fits("business_key", content.business_key.as_deref(), KEY_BYTES)?;
        fits("order_key", content.order_key.as_deref(), KEY_BYTES)?;
        fits("origin", content.origin.as_deref(), NAME_BYTES)?;
        fits("fence", content.fence.as_deref(), NAME_BYTES)?;
        no_longer("check_after", self.check_after.unwrap_or_default(), DELAY)?;
        if content.messages.is_empty() {
            return Err(Error::new(Code::EmptyTransaction, "a transaction needs at least one message"));
        }
        at_most("messages in a transaction", content.messages.len(), MESSAGES)?;
        for message in &mut content.messages {
            message.validate(body_bytes, now)?;
            if content.order_key.is_some() && message.schedule != Schedule::AtCommit {
                return Err(Error::new(Code::InvalidField, "`order_key` cannot go with `delay` or `deliver_at`"));
            }
        }
        within_size("the transaction", content.size(), transaction_bytes(body_bytes))
    }
}

fn within_size(what: &str, bytes: usize, limit: usize) -> Result<(), Error> {
    if bytes > limit {
        return Err(Error::new(Code::TooLarge, format!("{what} has {bytes} bytes, and the limit is {limit}")));
    }
    Ok(())
}

impl Message {
    fn validate(&mut self, body_bytes: usize, now: Time) -> Result<(), Error> {
        name("topic", &self.topic)?;
        within_size("the body", self.body.len(), body_bytes)?;
        fits("key", self.key.as_deref(), KEY_BYTES)?;
        fits("routing_key", self.routing_key.as_deref(), KEY_BYTES)?;
        fits("tag", self.tag.as_deref(), NAME_BYTES)?;
        fits("content_type", self.content_type.as_deref(), NAME_BYTES)?;
        match self.schedule {
            Schedule::AtCommit => {}
            Schedule::AfterCommit(delay) => no_longer("delay", delay, DELAY)?,
            Schedule::At(time) => no_longer("deliver_at", time.since(now), DELAY)?,
        }
        self.validate_headers()
    }

    fn validate_headers(&mut self) -> Result<(), Error> {
        at_most("headers on a message", self.headers.len(), HEADERS)?;
        let bytes = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        at_most("bytes of headers on a message", bytes, HEADER_BYTES)?;
        self.headers.sort();
        for (at, (header, _)) in self.headers.iter().enumerate() {
            fits("header name", Some(header), NAME_BYTES)?;
            let fault = if header.is_empty() {
                "has no name"
            } else if header.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("tmc-")) {
                "starts with `tmc-`, which is reserved"
            } else if at > 0 && self.headers[at - 1].0 == *header {
                "is given twice"
            } else {
                continue;
            };
            return Err(Error::new(Code::InvalidField, format!("the header {header:?} {fault}")));
        }
        Ok(())
    }
}
