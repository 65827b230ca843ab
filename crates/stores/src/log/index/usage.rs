//! Estimating how much of the log is garbage, without reading it.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tmc_lifecycle::Time;

/// What a transaction's earlier statuses usually take. They are not worth copying the transaction for.
const USUAL_STATUS_BYTES: i64 = 256;

/// One segment's part in the estimate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub segment: u32,
    pub bytes: u32,
    /// Bytes that later entries replace, beyond what is usual for the transactions that start here.
    churn: i64,
    /// For each stream, the latest `expires_from` written here, and the bytes that expire by then, wherever they lie.
    finished: BTreeMap<u32, (Time, u64)>,
}

impl Usage {
    pub fn new(segment: u32) -> Usage {
        Usage { segment, ..Usage::default() }
    }

    pub fn count_start(&mut self, carried: bool) {
        self.churn -= if carried { 0 } else { USUAL_STATUS_BYTES };
    }

    pub fn count_churn(&mut self, bytes: u32) {
        self.churn += i64::from(bytes);
    }

    pub fn count_finish(&mut self, stream: u32, expires_from: Time, bytes: u64, carried: bool) {
        let (latest, total) = self.finished.entry(stream).or_default();
        // An index keeps whole seconds.
        *latest = Time(expires_from.0.next_multiple_of(1000)).max(*latest);
        *total += bytes + if carried { 0 } else { USUAL_STATUS_BYTES as u64 };
    }
}

/// Segments are reclaimed oldest first, or an old status could outlive the one that replaced it. That is worth doing
/// while half of some stretch from the oldest on is garbage, so that no more is copied than is freed.
pub fn worth_reclaiming<'a>(
    usages: impl Iterator<Item = &'a Usage>,
    purge_times: &BTreeMap<u32, Time>,
    least: u64,
) -> bool {
    let (mut bytes, mut churn, mut expired) = (0, 0, 0);
    for usage in usages {
        let is_purged = |stream, latest| purge_times.get(stream).is_some_and(|until| latest <= until);
        expired += usage
            .finished
            .iter()
            .filter(|(stream, (latest, _))| is_purged(*stream, latest))
            .map(|(_, it)| it.1)
            .sum::<u64>();
        (bytes, churn) = (bytes + u64::from(usage.bytes), churn + usage.churn);
        if expired.saturating_add_signed(churn).max(expired) >= least.max(bytes / 2) {
            return true;
        }
    }
    false
}
