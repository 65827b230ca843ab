//! Finding a time among the sequence numbers, which are in the order of prepare.

use crate::decode_transaction;
use crate::query::load_one;
use crate::store::{Direction, Key, Mark, Search, Tenure};
use crate::stream::read_failed;
use itertools::Itertools;
use std::ops::Range;
use tmc_lifecycle::{Error, Time};

const PROBES: u64 = 32;
const PROBE_BYTES: usize = 1 << 20;

/// Bisects by time of prepare. All below the range were prepared before `time`, and none above it was.
pub async fn seqs_around(tenure: &dyn Tenure, time: Time) -> Result<Range<u64>, Error> {
    let mut unsure = narrowed(tenure, time).await?;
    while !unsure.is_empty() {
        let middle = unsure.start.midpoint(unsure.end);
        let search = Search { business_key: None, seqs: middle..unsure.end, direction: Direction::Ascending, limit: 1 };
        let Some(&seq) = tenure.search(search).await.map_err(read_failed)?.first() else {
            unsure.end = middle;
            continue;
        };
        match load_one(tenure, Key::Seq(seq)).await? {
            Some(found) if found.record.prepared_at < time => unsure.start = seq + 1,
            Some(_) => unsure.end = middle,
            None => break,
        }
    }
    Ok(unsure)
}

/// Tries many numbers in each read, since a read from a busy database is slow. It stops where too many have expired.
async fn narrowed(tenure: &dyn Tenure, time: Time) -> Result<Range<u64>, Error> {
    let newest = Search { business_key: None, seqs: 0..Mark::MAX_SEQ, direction: Direction::Descending, limit: 1 };
    let mut unsure = 0..tenure.search(newest).await.map_err(read_failed)?.first().map_or(0, |seq| seq + 1);
    while !unsure.is_empty() {
        let span = unsure.end - unsure.start;
        let keys = Vec::from_iter((0..PROBES).map(|nth| Key::Seq(unsure.start + span * nth / PROBES)).dedup());
        let loaded = tenure.load(&keys, PROBE_BYTES).await.map_err(read_failed)?;
        for found in loaded.into_iter().filter_map(|loaded| decode_transaction(loaded).ok()?) {
            if found.record.prepared_at >= time {
                unsure.end = found.record.seq;
                break;
            }
            unsure.start = found.record.seq + 1;
        }
        if unsure.end - unsure.start > span / 2 {
            break;
        }
    }
    Ok(unsure)
}
