//! What the stream's task tells its [`Recorder`].

use super::StreamState;
use crate::activity::{Activity, Recorder};
use tmc_lifecycle::{Lane, LaneId, LaneKind, Time};

fn end_of(lane: &Lane) -> Option<u64> {
    if let LaneKind::Queue { next_offset } = lane.kind { Some(next_offset) } else { None }
}

impl StreamState {
    pub(super) fn start_recording(&mut self) {
        let ends = self.rules.lanes.iter().map(|(_, lane)| end_of(lane).unwrap_or(0));
        self.recorder = Recorder::new(self.header.counts.committed, ends);
    }

    pub(super) fn record_write(&mut self, changed: &[LaneId]) {
        let now = self.shared.clock.now();
        self.recorder.writing(self.totals.prepares, self.header.counts.committed, now);
        for (queue, end) in changed.iter().filter_map(|&id| Some((id, end_of(&self.rules.lanes[id])?))) {
            self.recorder.queued(queue, end, now);
        }
    }

    pub fn activity(&self, now: Time) -> Activity {
        let lanes = &self.rules.lanes;
        let senders = lanes.iter().filter(|(_, lane)| end_of(lane).is_none());
        self.recorder.activity(senders.map(|(id, lane)| (lane.name.clone(), lanes.feeds(id).unwrap_or(id))), now)
    }
}
