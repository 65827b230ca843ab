//! What a stream counts and times as it works. Its one task owns the figures, so they are plain integers.

use serde::{Deserialize, Serialize};
use std::time::Duration;
use tmc_lifecycle::Time;

/// The buckets' upper bounds. There are few, since each is a line in a scrape for every stream and route.
pub const LATENCY_BOUNDS_MICROS: [u64; 10] =
    [1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000, 10_000_000, 60_000_000, 600_000_000];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Histogram {
    /// For each bound, what is above the one before. The last is for what is above all.
    pub counts: [u64; LATENCY_BOUNDS_MICROS.len() + 1],
    pub sum_micros: u64,
}

impl Histogram {
    pub(crate) fn add(&mut self, took: Duration, times: u64) {
        let micros = took.as_secs().saturating_mul(1_000_000).saturating_add(took.subsec_micros().into());
        self.counts[LATENCY_BOUNDS_MICROS.iter().take_while(|&&bound| bound < micros).count()] += times;
        self.sum_micros = self.sum_micros.saturating_add(micros.saturating_mul(times));
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }
}

/// What has happened since the stream last started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub prepares: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub checks: u64,
    pub confirmations: u64,
    pub failures: u64,
    pub writes: u64,
    /// From a call's arrival at the stream until its reply is durable.
    pub call_time: Histogram,
    /// Of each write to the store.
    pub sync_time: Histogram,
    /// From prepare to decision, for a transaction that was not decided in one step.
    pub decision_time: Histogram,
    /// Of each call to a checker.
    pub check_time: Histogram,
}

/// What a route or group has carried since the stream last started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Traffic {
    pub confirmations: u64,
    pub failures: u64,
    /// From when a message could first leave until it was confirmed, retries included.
    pub delivery_time: Histogram,
}

/// How check-backs are going, for one fence or for all other transactions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CheckHealth {
    pub fence: Option<String>,
    /// Transactions that a checker has been asked about, and has yet to answer for.
    pub in_flight: u64,
    pub calls: u64,
    pub failures: u64,
    pub answered_at: Option<Time>,
    /// While the latest call is one that failed: when the failures began, and the latest error.
    pub failing: Option<(Time, String)>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_own_bucket() {
        let mut histogram = Histogram::default();
        for (micros, times) in [(0, 1), (1_000, 2), (1_001, 4), (600_000_000, 8), (600_000_001, 16)] {
            histogram.add(Duration::from_micros(micros), times);
        }
        assert_eq!((histogram.counts, histogram.sum_micros), ([3, 4, 0, 0, 0, 0, 0, 0, 0, 8, 16], 14_400_006_020));
    }
}
