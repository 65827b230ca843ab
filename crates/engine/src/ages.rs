//! How long the oldest work has waited. Memory has only part of a backlog, so this reads the front of each stored list.

use crate::marks::List;
use crate::store::{Direction, Key, Mark, Scan, StoreError, Tenure};
use crate::{Overview, decode_transaction};
use foldhash::HashMap;
use itertools::Itertools;
use std::ops::RangeInclusive;
use std::time::Duration;
use tmc_lifecycle::{DeliveryState, LaneId, Offset, State, Time};

/// Of the oldest committed transactions, since those that are delayed or wait for another route do not count.
const LOOKS: usize = 16;
const LOAD_BYTES: usize = 1 << 20;
/// A transaction this young is not loaded, so a stream that keeps up costs one scan.
const FRESH: Duration = Duration::from_secs(1);

/// Sets the overview's `oldest_undecided_at` and each `oldest_undelivered_at`.
pub async fn find_oldest(tenure: &dyn Tenure, overview: &mut Overview) -> Result<(), StoreError> {
    let marks = fronts(tenure, overview).await?;
    let is_undecided = |mark: &&Mark| matches!(List::of(mark), List::State(State::Prepared | State::InDoubt));
    overview.oldest_undecided_at = marks.iter().filter(is_undecided).map(|mark| Time(mark.position)).min();

    let (now, mut oldest, mut seqs) = (overview.now, HashMap::<LaneId, Time>::default(), Vec::new());
    let mut note = |lane, since: Time| {
        if since <= now {
            oldest.entry(lane).and_modify(|at| *at = since.min(*at)).or_insert(since);
        }
    };
    for mark in &marks {
        let (list, at) = (List::of(mark), Time(mark.position));
        if let List::Due(lane) = list {
            note(lane, at);
        }
        match list {
            List::State(State::Committed) if now.since(at) >= FRESH => seqs.push(mark.seq),
            // One that is due later may be waiting for a retry.
            List::Due(_) if at > now || now.since(at) >= FRESH => seqs.push(mark.seq),
            List::Queue(_) => seqs.push(mark.seq),
            _ => {}
        }
    }
    let keys = Vec::from_iter(seqs.into_iter().unique().map(Key::Seq));
    let loaded = if keys.is_empty() { Vec::new() } else { tenure.load(&keys, LOAD_BYTES).await? };
    for transaction in loaded.into_iter().filter_map(|loaded| decode_transaction(loaded).ok()?) {
        for delivery in transaction.status.deliveries.iter().filter(|delivery| !delivery.rereading) {
            if delivery.state.is_due_again() {
                note(delivery.lane, transaction.waiting_since(delivery));
            } else if let (DeliveryState::Queued, Some(Offset { queue, number })) = (delivery.state, delivery.offset) {
                let has_yet_to_meet = |unread: Offset| unread.queue == queue && unread.number <= number;
                let behind = overview.groups.iter().filter(|group| group.unread.is_some_and(has_yet_to_meet));
                // The queue's own lane stands for a topic that no group reads.
                behind.map(|group| group.lane).chain([queue]).for_each(|lane| note(lane, delivery.at));
            }
        }
    }
    overview.routes.iter_mut().for_each(|route| route.oldest_undelivered_at = oldest.get(&route.lane).copied());
    overview.groups.iter_mut().for_each(|group| group.oldest_undelivered_at = oldest.get(&group.lane).copied());
    overview.oldest_undelivered_at = oldest.into_values().min();
    Ok(())
}

/// The first marks of the lists that are not empty.
async fn fronts(tenure: &dyn Tenure, overview: &Overview) -> Result<Vec<Mark>, StoreError> {
    let (counts, mut scans) = (&overview.counts, Vec::new());
    let mut look = |range: RangeInclusive<Mark>, limit, length: u64| {
        scans.extend((length > 0).then_some(Scan { range, direction: Direction::Ascending, limit }));
    };
    look(List::State(State::Prepared).whole(), 1, counts.prepared);
    look(List::State(State::InDoubt).whole(), 1, counts.in_doubt);
    look(List::State(State::Committed).whole(), LOOKS, counts.committed);
    overview.routes.iter().for_each(|route| look(List::Due(route.lane).whole(), 1, route.pending));
    for group in &overview.groups {
        look(List::Due(group.lane).whole(), 1, group.lag);
        if let Some(Offset { queue, number }) = group.unread {
            look(Mark::range(List::Queue(queue).id(), number..=u64::MAX), 1, group.lag);
        }
    }
    Ok(if scans.is_empty() { Vec::new() } else { tenure.scan(&scans).await?.concat() })
}
