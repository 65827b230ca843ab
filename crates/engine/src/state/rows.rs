//! What a stream stores besides its transactions.

use crate::codec::decode;
use crate::{Counts, Job};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tmc_lifecycle::{Code, Error, Lane, LaneId};

pub const HEADER_KEY: u64 = 0;
const LANES: u64 = 1 << 32;
const JOBS: u64 = 2 << 32;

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

#[derive(Default)]
pub struct Rows {
    pub header: Header,
    pub lanes: Vec<Lane>,
    pub jobs: Vec<Job>,
}

impl Rows {
    pub fn decode(stored: Vec<(u64, Bytes)>) -> Result<Rows, Error> {
        let mut rows = Rows::default();
        for (key, value) in stored {
            match key {
                HEADER_KEY => rows.header = decode(&value)?,
                JOBS.. => rows.jobs.push(decode(&value)?),
                _ if key == lane_key(LaneId(rows.lanes.len() as u32)) => rows.lanes.push(decode(&value)?),
                _ => return Err(Error::new(Code::Damaged, "a stored route or group is missing")),
            }
        }
        Ok(rows)
    }
}
