//! What a stream has done in the last minutes. Its own task keeps this as it works, so an idle stream pays nothing.

use crate::Stream;
use crate::cluster::questions;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;
use tmc_lifecycle::{Error, LaneId, Time};

const STEP_MILLIS: u64 = 2000;
const RATE_MILLIS: u64 = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activity {
    /// The number of the step that is not over yet.
    pub step: u64,
    /// Oldest first. A step in which nothing was written has none.
    pub points: Vec<Point>,
    /// The backlog before the first point.
    pub backlog: u64,
    pub prepares_per_second: f64,
    /// Messages a second that a route confirmed or a group acked, by its name.
    pub rates: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Point {
    /// Steps since 1970.
    pub step: u64,
    pub prepares: u32,
    pub confirmations: u32,
    pub failures: u32,
    /// From when a message was first due until its confirmation.
    pub slowest_millis: u32,
    pub total_millis: u64,
    /// Committed transactions that are not delivered yet.
    pub backlog: u64,
}

impl Activity {
    pub const STEP: Duration = Duration::from_millis(STEP_MILLIS);
    pub const STEPS: usize = 300;
}

impl Stream {
    pub async fn activity(&self) -> Result<Activity, Error> {
        self.ask(questions::Recent {}).await
    }

    pub(crate) async fn activity_here(&self) -> Result<Activity, Error> {
        self.control(|state, now| Ok(state.activity(now))).await
    }
}

/// A rate over a sliding window, from the counts of two fixed ones.
#[derive(Clone, Copy, Default)]
struct Meter {
    window: u64,
    counts: [u64; 2],
    /// The last reading of the running total that it follows, if it follows one.
    total: u64,
}

impl Meter {
    fn counts_at(&self, now: Time) -> [u64; 2] {
        match (now.0 / RATE_MILLIS).saturating_sub(self.window) {
            0 => self.counts,
            1 => [self.counts[1], 0],
            _ => [0, 0],
        }
    }

    fn add(&mut self, count: u64, now: Time) {
        let [before, current] = self.counts_at(now);
        (self.window, self.counts) = (now.0 / RATE_MILLIS, [before, current + count]);
    }

    /// Returns by how much the total has grown.
    fn follow(&mut self, total: u64, now: Time) -> u64 {
        let more = total.saturating_sub(std::mem::replace(&mut self.total, total));
        self.add(more, now);
        more
    }

    fn per_second(&self, now: Time) -> f64 {
        let ([before, current], overlap) = (self.counts_at(now), RATE_MILLIS - now.0 % RATE_MILLIS);
        (before as f64 * overlap as f64 / RATE_MILLIS as f64 + current as f64) * 1000.0 / RATE_MILLIS as f64
    }
}

#[derive(Default)]
pub struct Recorder {
    points: VecDeque<Point>,
    backlog_before: u64,
    prepares: Meter,
    lanes: Vec<Meter>,
}

impl Recorder {
    /// `queue_ends` has an entry for each lane.
    pub fn new(backlog: u64, queue_ends: impl Iterator<Item = u64>) -> Recorder {
        let lanes = queue_ends.map(|total| Meter { total, ..Meter::default() }).collect();
        Recorder { backlog_before: backlog, lanes, ..Recorder::default() }
    }

    fn point(&mut self, now: Time) -> &mut Point {
        let step = now.0 / STEP_MILLIS;
        if self.points.back().is_none_or(|last| last.step < step) {
            let backlog = self.points.back().map_or(self.backlog_before, |last| last.backlog);
            if let Some(oldest) = (self.points.len() > Activity::STEPS).then(|| self.points.pop_front()).flatten() {
                self.backlog_before = oldest.backlog;
            }
            self.points.push_back(Point { step, backlog, ..Point::default() });
        }
        let last = self.points.len() - 1;
        &mut self.points[last]
    }

    fn lane(&mut self, lane: LaneId) -> &mut Meter {
        self.lanes.resize(self.lanes.len().max(lane.index() + 1), Meter::default());
        &mut self.lanes[lane.index()]
    }

    pub fn writing(&mut self, prepares: u64, backlog: u64, now: Time) {
        let more = self.prepares.follow(prepares, now);
        let point = self.point(now);
        (point.prepares, point.backlog) = (point.prepares.saturating_add(more as u32), backlog);
    }

    pub fn queued(&mut self, queue: LaneId, end: u64, now: Time) {
        self.lane(queue).follow(end, now);
    }

    pub fn failed(&mut self, now: Time) {
        self.point(now).failures += 1;
    }

    pub fn confirmed(&mut self, lane: LaneId, due_at: Time, now: Time) {
        self.lane(lane).add(1, now);
        let (point, millis) = (self.point(now), now.0.saturating_sub(due_at.0));
        (point.confirmations, point.total_millis) = (point.confirmations + 1, point.total_millis + millis);
        point.slowest_millis = point.slowest_millis.max(millis.try_into().unwrap_or(u32::MAX));
    }

    /// Each route or group comes with the lane that counts for it.
    pub fn activity(&self, lanes: impl Iterator<Item = (String, LaneId)>, now: Time) -> Activity {
        let rate = |lane: LaneId| self.lanes.get(lane.index()).map_or(0.0, |meter| meter.per_second(now));
        Activity {
            step: now.0 / STEP_MILLIS,
            points: self.points.iter().copied().collect(),
            backlog: self.backlog_before,
            prepares_per_second: self.prepares.per_second(now),
            rates: lanes.map(|(name, lane)| (name, rate(lane))).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_rate_reads_true_and_fades_and_old_points_go() {
        let mut recorder = Recorder::default();
        for tenth in 0..10_000 {
            recorder.writing(5 * tenth, tenth, Time(100 * tenth));
        }
        let at = |millis| recorder.activity(std::iter::empty(), Time(millis));
        let activity = at(999_999);
        assert!((activity.prepares_per_second - 50.0).abs() < 0.5, "{}", activity.prepares_per_second);
        assert_eq!(activity.points.len(), Activity::STEPS + 1);
        assert!(activity.points.iter().all(|point| point.prepares == 100));
        assert_eq!(activity.backlog + 20, activity.points[0].backlog);
        assert_eq!([1_005_000, 1_010_000].map(|it| at(it).prepares_per_second), [25.0, 0.0]);
    }
}
