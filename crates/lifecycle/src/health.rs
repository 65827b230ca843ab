//! Telling an outage from bad messages, and probing until it ends (G9).

use crate::policy::doubled;
use crate::timeline::shortened;
use crate::{Retry, Time};
use std::time::Duration;

const FIRST_PROBE_GAP: Duration = Duration::from_millis(100);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// This many different messages failing unclearly, with no success between, look like an outage.
const UNCLEAR_STREAK: u32 = 8;
const ALERT_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    pub since: Time,
    pub error: String,
    pub probe_at: Time,
    pub probes: u32,
    /// The endpoint asked to be left alone until then.
    hold_until: Time,
}

impl Outage {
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
        self.unclear_streak = 0;
        self.answered(sent_at);
    }

    /// A refusal also shows that the destination is there, unless the message left before the trouble began.
    pub fn answered(&mut self, sent_at: Time) {
        self.outage.take_if(|outage| sent_at >= outage.since.max(outage.hold_until));
    }

    pub fn unavailable(&mut self, error: &str, retry_after: Option<Duration>, retry: &Retry, now: Time) {
        let first_probe_at = now + FIRST_PROBE_GAP.min(retry.probe_gap());
        let fresh =
            Outage { since: now, error: String::new(), probe_at: first_probe_at, probes: 0, hold_until: Time::ZERO };
        let outage = self.outage.get_or_insert(fresh);
        outage.error = shortened(error.into());
        if let Some(wait) = retry_after {
            outage.hold_until = outage.hold_until.max(now + wait.min(LONGEST_RETRY_AFTER));
            outage.probe_at = outage.probe_at.max(outage.hold_until);
        }
    }

    pub fn unclear(&mut self, error: &str, first_of_its_message: bool, retry: &Retry, now: Time) {
        self.unclear_streak += u32::from(first_of_its_message && self.outage.is_none());
        if self.unclear_streak >= UNCLEAR_STREAK {
            self.unavailable(error, None, retry, now);
        }
    }

    /// Counts a probe that is leaving now, and sets the time of the next.
    pub fn probing(&mut self, retry: &Retry, now: Time) {
        if let Some(outage) = &mut self.outage {
            outage.probes = outage.probes.saturating_add(1);
            outage.probe_at = now + doubled(FIRST_PROBE_GAP, outage.probes).min(retry.probe_gap());
        }
    }
}
