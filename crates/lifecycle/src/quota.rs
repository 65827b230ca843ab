//! How much one application may bring. Only new transactions are refused, so what has begun can always finish.

use crate::{Code, Error, Time};

/// Credit is counted in thousandths, which makes a millisecond's share of any rate whole.
const ONE: i64 = 1000;
/// The most that other nodes' use can put a meter in debt, in seconds of its rate.
const DEBT_SECONDS: i64 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// New transactions a second. One second's worth can come at once.
    pub rate: Option<u32>,
    /// Unfinished transactions.
    pub backlog: Option<u64>,
    pub disabled: bool,
}

#[derive(Debug, Default)]
pub struct Meter {
    pub quota: Quota,
    pub unfinished: u64,
    spent: i64,
    refilled_at: Time,
}

impl Meter {
    /// Lets one new transaction in, and counts it against the rate.
    pub fn admit(&mut self, now: Time) -> Result<(), Error> {
        let Quota { rate, backlog, disabled } = self.quota;
        if disabled {
            return Err(Error::new(Code::AppDisabled, "the application is disabled, so it can begin no transaction"));
        }
        if let Some(limit) = backlog.filter(|limit| self.unfinished >= *limit) {
            let why = format!("the application has reached its quota of {limit} unfinished transactions");
            return Err(Error::new(Code::QuotaExceeded, why));
        }
        self.spend(0, now);
        if let Some(rate) = rate.filter(|rate| self.spent + ONE > ONE * i64::from(*rate)) {
            let why = format!("the application has reached its quota of {rate} new transactions a second");
            return Err(Error::new(Code::QuotaExceeded, why));
        }
        self.spent += ONE;
        Ok(())
    }

    /// Counts transactions that were let in elsewhere.
    pub fn spend(&mut self, count: u32, now: Time) {
        let rate = i64::from(self.quota.rate.unwrap_or_default());
        let millis = now.since(std::mem::replace(&mut self.refilled_at, now)).as_millis().min(60_000) as i64;
        self.spent = (self.spent + ONE * i64::from(count) - rate * millis).clamp(0, (1 + DEBT_SECONDS) * ONE * rate);
    }
}
