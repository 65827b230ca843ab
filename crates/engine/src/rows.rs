//! What a stream stores besides its transactions.

use crate::codec::decode;
use crate::marks::List;
use crate::{Counts, Job};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tmc_lifecycle::{Code, Error, Lane, LaneId, State};

pub const HEADER_KEY: u64 = 0;
pub const LANES: u64 = 1 << 32;
pub const JOBS: u64 = 2 << 32;
pub const MOVE_KEY: u64 = 3 << 32;

/// Keeps a stream from being run in a data source that `tmc store move` has touched.
#[derive(Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
pub enum Move {
    #[error("it is an unfinished copy from the data source {from:?}; repeat `tmc store move`")]
    Arriving { from: String },
    #[error("it was moved to the data source {to:?}; set its `data_source` to that")]
    Left { to: String },
}

pub fn lane_key(lane: LaneId) -> u64 {
    LANES + u64::from(lane.0)
}

pub fn job_key(job: u32) -> u64 {
    JOBS + u64::from(job)
}

#[derive(Default, Serialize, Deserialize)]
pub struct Header {
    pub last_seq: u64,
    pub counts: Counts,
}

impl Header {
    /// The stored count of a list's marks, if it has one.
    pub fn count_of<'a>(&'a mut self, list: List, lane: impl FnOnce(LaneId) -> &'a mut Lane) -> Option<&'a mut u64> {
        match list {
            List::State(State::Prepared) => Some(&mut self.counts.prepared),
            List::State(State::InDoubt) => Some(&mut self.counts.in_doubt),
            List::State(State::Committed) => Some(&mut self.counts.committed),
            List::State(State::Dead) => Some(&mut self.counts.dead),
            List::Conflicts => Some(&mut self.counts.conflicts),
            List::Due(id) => Some(&mut lane(id).pending),
            List::Dead(id) => Some(&mut lane(id).dead),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Rows {
    pub header: Header,
    pub lanes: Vec<Lane>,
    pub jobs: Vec<Job>,
    pub moving: Option<Move>,
}

impl Rows {
    pub fn decode(stored: Vec<(u64, Bytes)>) -> Result<Rows, Error> {
        let mut rows = Rows::default();
        for (key, value) in stored {
            match key {
                HEADER_KEY => rows.header = decode(&value)?,
                MOVE_KEY => rows.moving = Some(decode(&value)?),
                JOBS.. => rows.jobs.push(decode(&value)?),
                _ if key == lane_key(LaneId(rows.lanes.len() as u32)) => rows.lanes.push(decode(&value)?),
                _ => return Err(Error::new(Code::Damaged, "a stored route or group is missing")),
            }
        }
        Ok(rows)
    }
}
