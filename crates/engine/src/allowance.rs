//! One application's use of its quota, over all its streams on all nodes.

use crate::{Counts, Stream, StreamName};
use futures_util::future::join_all;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::time::Duration;
use tmc_lifecycle::{Error, Meter, Quota, Time};
use tokio::time::{Instant, timeout};

/// How often a node asks what the application's streams on other nodes have used.
pub const SURVEY_GAP: Duration = Duration::from_millis(500);

pub struct Allowance {
    /// The meter has a clock of its own, since each data source has another.
    began: Instant,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    meter: Meter,
    streams: BTreeMap<String, Share>,
}

#[derive(Default)]
struct Share {
    unfinished: u64,
    /// As its owner last counted them, while that is another node.
    prepares: Option<u64>,
}

impl Usage {
    fn share(&mut self, stream: &str) -> &mut Share {
        if !self.streams.contains_key(stream) {
            self.streams.insert(stream.into(), Share::default());
        }
        self.streams.get_mut(stream).expect("it was just added")
    }
}

impl Allowance {
    pub fn new() -> Allowance {
        Allowance { began: Instant::now(), usage: Mutex::default() }
    }

    pub fn set_quota(&self, quota: Quota) {
        self.usage.lock().meter.quota = quota;
    }

    fn now(&self) -> Time {
        Time::ZERO + self.began.elapsed()
    }

    /// For a transaction that is stored. It counts as unfinished until its stream next reports.
    pub fn admit(&self, stream: &StreamName) -> Result<(), Error> {
        let mut usage = self.usage.lock();
        usage.meter.admit(self.now())?;
        usage.meter.unfinished += 1;
        usage.share(&stream.stream).unfinished += 1;
        Ok(())
    }

    pub fn admit_unstored(&self) -> Result<(), Error> {
        self.usage.lock().meter.admit(self.now())
    }

    /// `prepares` is the total of a stream that another node runs.
    pub fn report(&self, stream: &StreamName, counts: &Counts, prepares: Option<u64>) {
        let (mut usage, unfinished) = (self.usage.lock(), counts.unfinished());
        let before = std::mem::replace(usage.share(&stream.stream), Share { unfinished, prepares });
        usage.meter.unfinished = usage.meter.unfinished + unfinished - before.unfinished;
        let since = prepares.zip(before.prepares).map_or(0, |(now, before)| now.saturating_sub(before));
        usage.meter.spend(since.try_into().unwrap_or(u32::MAX), self.now());
    }
}

/// `streams` are one application's.
pub async fn survey(streams: Vec<&Stream>) {
    let Some(allowance) = streams.first().and_then(|first| first.shared.wiring.read().allowance.clone()) else {
        return;
    };
    if streams.iter().any(|stream| stream.is_served_here()) {
        let report = async |stream: &&Stream| {
            if let Ok(Ok(overview)) = timeout(SURVEY_GAP, stream.overview()).await {
                allowance.report(stream.name(), &overview.counts, Some(overview.totals.prepares));
            }
        };
        join_all(streams.iter().filter(|stream| stream.is_owned_elsewhere()).map(report)).await;
    }
}
