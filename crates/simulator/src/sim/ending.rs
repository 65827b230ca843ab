//! After the faults: waits for the work to drain, and reads back what became of every transaction.

use super::faults::operator;
use super::world::{LATE_GROUP, PATIENCE, World};
use crate::history::Reading;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Call, Counts, Query, Stream};
use tmc_lifecycle::{Action, Code, Decider, DeliveryState, Error, State, Time, Transaction};
use tokio::time::sleep;

/// The longest gap between two checks is a minute.
const DRAIN_SECONDS: usize = 90;

pub async fn conclude(world: &Arc<World>) {
    sleep(PATIENCE).await;
    for site in 0..world.sites.len() {
        let Some(stream) = world.stream(site) else { return world.complain("the server did not start".into()) };
        let concluded = async {
            drain(world, site, &stream).await?;
            read_back(world, site, &stream).await
        };
        if let Err(error) = concluded.await {
            world.complain(format!("a call failed with no fault: {error}"));
        }
    }
    let names = world.disk.lock().contents().into_keys().collect::<Vec<_>>();
    let spans = names.iter().filter_map(|name| name.strip_suffix(".idx")?.split_once('-'));
    world.count_many("merged indexes", spans.filter(|(first, last)| first != last).count() as u64);
    let oldest = names.iter().find_map(|name| name.strip_suffix(".log")?.parse::<u64>().ok());
    world.count_many("reclaimed segments", oldest.map_or(0, |oldest| oldest - 1));
}

/// Dead messages with an order key hold others back, so the operator resends until none of those is left.
async fn drain(world: &World, site: usize, stream: &Stream) -> Result<(), Error> {
    for route in ["all", "work/queue", LATE_GROUP] {
        let _ = stream.set_paused(route, false, operator()).await;
    }
    let mut calm_seconds = 0;
    for _ in 0..DRAIN_SECONDS {
        sleep(Duration::from_secs(1)).await;
        let (overview, all) = (stream.overview().await?, list(stream, Query::default()).await?);
        let is_ordered_and_dead = |it: &Transaction| {
            it.record.content.order_key.is_some()
                && it.status.deliveries.iter().any(|it| it.state == DeliveryState::Dead)
        };
        for stuck in all.iter().filter(|it| is_ordered_and_dead(it)) {
            let (id, actor) = (stuck.record.content.id.clone(), Box::new(operator()));
            stream.call(Call::Operate { id, action: Action::ResendDead, actor, target: Box::default() }).await?;
        }
        let is_due = |it: &Transaction| it.status.deliveries.iter().any(|delivery| delivery.state.is_due_again());
        let is_busy = |it: &Transaction| it.status.decision.is_none() || is_ordered_and_dead(it) || is_due(it);
        let is_idle = !all.iter().any(is_busy)
            && overview.groups.len() == 2
            && overview.groups.iter().all(|group| group.lag == 0);
        calm_seconds = if is_idle && overview.jobs.iter().all(|job| job.has_ended()) { calm_seconds + 1 } else { 0 };
        if calm_seconds == 2 {
            return Ok(());
        }
    }
    let stuck = list(stream, Query { state: Some(State::Committed), ..Query::default() }).await?;
    let stuck = Vec::from_iter(stuck.iter().map(|it| (it.record.seq, &it.record.content.order_key, &it.status)));
    world.complain(format!("{} did not drain: {stuck:?}\n{:?}", world.sites[site].name, stream.overview().await?));
    Ok(())
}

async fn list(stream: &Stream, mut query: Query) -> Result<Vec<Transaction>, Error> {
    let mut all = Vec::new();
    loop {
        let page = stream.list(&query).await?;
        all.extend(page.transactions);
        query.cursor = page.next;
        if query.cursor.is_none() {
            return Ok(all);
        }
    }
}

async fn read_back(world: &World, site: usize, stream: &Stream) -> Result<(), Error> {
    let (history, mut kept) = (&world.sites[site].history, Vec::new());
    for id in history.ids() {
        let found = match stream.get(&id).await {
            Err(error) if error.code == Code::UnknownTransaction => None,
            found => Some(found?),
        };
        history.conclude(&id, found.as_ref().map(|found| reading(stream, found)));
        kept.extend(found);
    }
    let count = |state| kept.iter().filter(|it| it.status.state() == state).count() as u64;
    let conflicts = kept.iter().filter(|it| it.status.has_open_conflict()).count() as u64;
    let counts = Counts { prepared: 0, in_doubt: 0, committed: 0, dead: count(State::Dead), conflicts };
    let told = stream.overview().await?.counts;
    if told != counts {
        world.complain(format!("the stream counts {told:?}, and there are {counts:?}"));
    }
    world.count_many("conflicts", conflicts);
    world.count_many("dead transactions", counts.dead);
    world.count_many("expired or never stored", (history.ids().len() - kept.len()) as u64);
    world.count_many(
        "decided by check-back",
        kept.iter().filter(|it| reading(stream, it).decided_by_check).count() as u64,
    );
    compare_lists(world, stream, &kept).await
}

fn reading(stream: &Stream, Transaction { status, .. }: &Transaction) -> Reading {
    let dead = status.deliveries.iter().filter(|delivery| delivery.state == DeliveryState::Dead);
    Reading {
        state: status.state(),
        decided_by_check: status.decision.as_ref().is_some_and(|decision| decision.by == Decider::CheckBack),
        conflict: status.has_open_conflict(),
        dead: dead.map(|delivery| (stream.lane_name(delivery.lane), delivery.message.into())).collect(),
        finished_at: status.finished_at,
    }
}

/// Pages through random queries, and compares them with filtering what get returned.
async fn compare_lists(world: &World, stream: &Stream, kept: &[Transaction]) -> Result<(), Error> {
    for _ in 0..4 {
        let time = || {
            world.chance(30).then(|| Time(world.calm_at.0 - world.pick(0..world.scenario.duration.as_millis() as u64)))
        };
        let query = Query {
            state: world.chance(50).then(|| world.choose(&[State::Dead, State::Delivered, State::RolledBack])),
            business_key: world.chance(25).then(|| format!("order-{}", world.pick(0..20))),
            conflict: world.chance(20).then(|| world.chance(50)),
            since: time(),
            until: time(),
            oldest_first: world.chance(50),
            limit: world.choose(&[3, 20, 1000]),
            ..Query::default()
        };
        let listed: Vec<u64> = list(stream, query.clone()).await?.iter().map(|it| it.record.seq).collect();
        let matches = |Transaction { record, status }: &&Transaction| {
            query.state.is_none_or(|state| status.state() == state)
                && (query.business_key.is_none() || query.business_key == record.content.business_key)
                && query.conflict.is_none_or(|open| status.has_open_conflict() == open)
                && (query.since.unwrap_or(Time::ZERO)..query.until.unwrap_or(Time::MAX)).contains(&record.prepared_at)
        };
        let may_be_listed: BTreeSet<u64> = kept.iter().filter(matches).map(|it| it.record.seq).collect();
        let mut must_be_listed = kept
            .iter()
            .filter(matches)
            .filter(|it| it.status.finished_at.is_none_or(|at| at + stream.policy().retention > world.now()));
        let is_in_order = listed.is_sorted_by(|one, next| one != next && (one < next) == query.oldest_first);
        if !is_in_order
            || !listed.iter().all(|seq| may_be_listed.contains(seq))
            || !must_be_listed.all(|it| listed.contains(&it.record.seq))
        {
            world.complain(format!("{query:?} listed {listed:?}, and {may_be_listed:?} match"));
        }
    }
    Ok(())
}
