//! Telling an outage from bad messages, and probing until it ends (G9).

use crate::policy::doubled;
use crate::timeline::shortened;
use crate::{Retry, Time};
use serde::{Deserialize, Serialize};
use std::time::Duration;

const FIRST_PROBE_GAP: Duration = Duration::from_millis(100);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// This many unclear failures with no success between look like an outage.
const UNCLEAR_STREAK: u32 = 5;
const ALERT_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Time,
    pub error: String,
    /// With whichever message has waited longest.
    any: Probes,
    /// With a message that has never failed. These back off apart, so that a few bad messages that look like an outage
    /// do not keep a good one waiting.
    untried: Probes,
    /// The endpoint asked to be left alone until then.
    hold_until: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Probes {
    next_at: Time,
    sent: u32,
}

pub(crate) fn probe_gap(earlier_probes: u32, retry: &Retry) -> Duration {
    doubled(FIRST_PROBE_GAP, earlier_probes).min(retry.probe_gap())
}

impl Outage {
    pub fn probe_at(&self, untried: bool) -> Time {
        if untried { self.untried } else { self.any }.next_at.max(self.hold_until)
    }

    pub fn needs_a_person(&self, now: Time) -> bool {
        now.since(self.since) >= ALERT_AFTER
    }
}

#[derive(Debug, Default)]
pub struct RouteHealth {
    outage: Option<Outage>,
    worked_at: Time,
    unclear_streak: u32,
}

impl RouteHealth {
    pub fn outage(&self) -> Option<&Outage> {
        self.outage.as_ref()
    }

    /// When the latest message that the route confirmed was sent.
    pub fn worked_at(&self) -> Time {
        self.worked_at
    }

    pub fn confirmed(&mut self, sent_at: Time) {
        self.worked_at = self.worked_at.max(sent_at);
        self.answered(sent_at);
    }

    /// A refusal also shows that the destination is there, unless the message left before the trouble began.
    pub fn answered(&mut self, sent_at: Time) {
        self.unclear_streak = 0;
        self.outage.take_if(|outage| sent_at >= outage.since.max(outage.hold_until));
    }

    pub fn unavailable(&mut self, error: &str, retry_after: Option<Duration>, retry: &Retry, now: Time) {
        let probes = Probes { next_at: now + probe_gap(0, retry), sent: 0 };
        let fresh = Outage { since: now, error: String::new(), any: probes, untried: probes, hold_until: Time::ZERO };
        let outage = self.outage.get_or_insert(fresh);
        outage.error = shortened(error.into());
        if let Some(wait) = retry_after {
            outage.hold_until = outage.hold_until.max(now + wait.min(LONGEST_RETRY_AFTER));
        }
    }

    pub fn unclear(&mut self, error: &str, retry: &Retry, now: Time) {
        self.unclear_streak = self.unclear_streak.saturating_add(1);
        if self.unclear_streak >= UNCLEAR_STREAK {
            self.unavailable(error, None, retry, now);
        }
    }

    /// The route may lead elsewhere now, so it is tried at once. An outage lasts until something gets through.
    pub fn reconfigured(&mut self, now: Time) {
        if let Some(outage) = &mut self.outage {
            let at_once = Probes { next_at: now, sent: 0 };
            (outage.any, outage.untried, outage.hold_until) = (at_once, at_once, Time::ZERO);
        }
    }

    /// Counts a probe that is leaving now, and sets the time of the next.
    pub fn probing(&mut self, untried: bool, retry: &Retry, now: Time) {
        if let Some(outage) = &mut self.outage {
            let probes = if untried { &mut outage.untried } else { &mut outage.any };
            probes.sent = probes.sent.saturating_add(1);
            probes.next_at = now + probe_gap(probes.sent, retry);
        }
    }
}
