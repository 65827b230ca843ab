//! When a row of a producer's fence table may be deleted.

use crate::{Outcome, Status, Time};
use std::time::Duration;

/// How long fence rows stay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FenceRetention {
    /// From the decision.
    pub commits: Duration,
    /// From the insert. It must outlast the day within which an SDK may still commit.
    pub rollbacks: Duration,
}

impl Default for FenceRetention {
    fn default() -> FenceRetention {
        FenceRetention { commits: Duration::from_secs(3600), rollbacks: Duration::from_secs(30 * 24 * 3600) }
    }
}

impl FenceRetention {
    /// No younger row may go. For a rollback row, that is the whole rule.
    pub fn least_age(&self, outcome: Outcome) -> Duration {
        match outcome {
            Outcome::Commit => self.commits,
            Outcome::Rollback => self.rollbacks,
        }
    }

    /// `stored` is the transaction's durable status, if the stream has it, and `retention` is the stream's.
    pub fn frees_commit_row(&self, age: Duration, stored: Option<&Status>, retention: Duration, now: Time) -> bool {
        match stored {
            // The row is the evidence for whoever settles the conflict.
            Some(status) if status.has_open_conflict() => false,
            Some(status) => status.decision.as_ref().is_some_and(|decision| decision.at + self.commits <= now),
            // It has expired, unless it is too young for that: then this server never had it, or lost it to a restore.
            None => age >= retention.saturating_add(self.commits),
        }
    }
}
