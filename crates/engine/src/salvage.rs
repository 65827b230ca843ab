//! Making a stream whole again from what is left of a damaged store.

use crate::codec::{Encoder, decode, encode};
use crate::marks::List;
use crate::rows::{HEADER_KEY, Header, JOBS, LANES, lane_key};
use crate::store::Batch;
use bytes::Bytes;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_lifecycle::{DeliveryState, Lane, LaneId, LaneKind, Offset, State, Status, Time, Transaction};

/// Takes each surviving transaction, and works out the rows that agree with them all.
pub struct Salvage {
    header: Header,
    lanes: Vec<Lane>,
    jobs: Vec<(u64, Option<Bytes>)>,
    encoder: Encoder,
}

/// The lane, or a stand-in that shows its deliveries to an operator if its row is lost.
fn lane_in(lanes: &mut Vec<Lane>, id: LaneId) -> &mut Lane {
    while lanes.len() <= id.index() {
        lanes.push(Lane {
            name: format!("(lost route {})", lanes.len()),
            kind: LaneKind::Route,
            paused: false,
            pending: 0,
            dead: 0,
        });
    }
    &mut lanes[id.index()]
}

impl Salvage {
    /// Takes the last version of each row that could be read.
    pub fn new(rows: BTreeMap<u64, Bytes>) -> Salvage {
        let last_seq =
            rows.get(&HEADER_KEY).and_then(|row| decode::<Header>(row).ok()).map_or(0, |header| header.last_seq);
        let mut lanes = Vec::new();
        for (key, row) in rows.range(LANES..JOBS) {
            if let Ok(lane) = decode(row) {
                *lane_in(&mut lanes, LaneId((key - LANES) as u32)) = Lane { pending: 0, dead: 0, ..lane };
            }
        }
        let jobs = rows.range(JOBS..).map(|(key, row)| (*key, Some(row.clone()))).collect();
        Salvage { header: Header { last_seq, ..Header::default() }, lanes, jobs, encoder: Encoder::default() }
    }

    pub fn state_of(status: &[u8]) -> Option<State> {
        decode::<Status>(status).ok().map(|status| status.state())
    }

    /// A transaction without its record is lost. One without any status is prepared again, for a check-back to settle.
    pub fn keep(&mut self, seq: u64, record: Option<&[u8]>, status: Option<&[u8]>, batch: &mut Batch) {
        self.header.last_seq = self.header.last_seq.max(seq);
        let Some(record) = record.and_then(|record| decode(record).ok()) else { return };
        let status = status.and_then(|status| decode(status).ok()).unwrap_or_default();
        let transaction = Transaction { record: Arc::new(record), status };
        for (mark, _) in self.encoder.push(&transaction, None, batch) {
            if let Some(count) = self.header.count_of(List::of(mark), |id| lane_in(&mut self.lanes, id)) {
                *count += 1;
            }
        }
        for delivery in &transaction.status.deliveries {
            lane_in(&mut self.lanes, delivery.lane);
            let Some(offset) = delivery.offset else { continue };
            if let LaneKind::Queue { next_offset } = &mut lane_in(&mut self.lanes, offset.queue).kind {
                *next_offset = (offset.number + 1).max(*next_offset);
            }
            if delivery.state == DeliveryState::Queued {
                self.turn_back_groups(offset, |group| transaction.status.delivery(delivery.message, group).is_none());
            }
        }
    }

    /// A group whose cursor is past a message that has no trace of it must meet that message again.
    fn turn_back_groups(&mut self, offset: Offset, has_missed: impl Fn(LaneId) -> bool) {
        for (id, lane) in (0..).map(LaneId).zip(&mut self.lanes) {
            if let LaneKind::Group(group) = &mut lane.kind
                && group.queue == offset.queue
                && group.cursor > offset.number
                && has_missed(id)
            {
                (group.cursor, group.reread_from) = (offset.number, Time::MAX);
            }
        }
    }

    pub fn into_rows(self) -> Vec<(u64, Option<Bytes>)> {
        let lanes = (0..).map(LaneId).zip(&self.lanes).map(|(id, lane)| (lane_key(id), Some(encode(lane))));
        [(HEADER_KEY, Some(encode(&self.header)))].into_iter().chain(lanes).chain(self.jobs).collect()
    }
}
