//! How the streams are doing.

use super::Caller;
use super::alerts::alerts_of;
use crate::text;
use futures_util::future::{join_all, try_join_all};
use tmc_engine::{
    CheckHealth, Clock, Counts, GroupOverview, Histogram, Job, JobState, LATENCY_BOUNDS_MICROS, Overview,
    RouteOverview, Stream, SystemClock, Task, Totals, Traffic,
};
use tmc_lifecycle::{Error, RouteRule};
use tmc_proto as pb;

impl Caller {
    pub async fn status(&self, request: pb::StreamsRequest) -> Result<pb::ServerStatus, Error> {
        let streams = self.streams_in_sight(&request.stream)?;
        let mut status = pb::ServerStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            alerts: self.alerts_in_sight(),
            latency_bounds_micros: LATENCY_BOUNDS_MICROS.into(),
            ..Default::default()
        };
        for (of, overview) in streams.iter().zip(join_all(streams.iter().map(|of| of.overview())).await) {
            status.alerts.extend(alerts_of(of, &overview));
            status.streams.extend(overview.map(|overview| stream(of, overview)));
        }
        Ok(pb::ServerStatus { now: text::of_time(SystemClock.now()), ..status })
    }

    /// An empty name stands for all. An operator who picks no application sees every application's.
    pub(super) fn streams_in_sight(&self, name: &str) -> Result<Vec<&Stream>, Error> {
        match name {
            "" if self.has_picked_no_app() => Ok(self.snapshot.catalog.all_streams().collect()),
            name => self.streams_to_read(name),
        }
    }

    pub(super) fn alerts_in_sight(&self) -> Vec<pb::Alert> {
        let is_in_sight = |alert: &pb::Alert| match &alert.app {
            Some(app) => self.has_picked_no_app() || self.app().is_ok_and(|own| own == app),
            None => !self.is_confined_to_app(),
        };
        self.api.alerts_of_node().into_iter().filter(is_in_sight).collect()
    }

    pub async fn list_routes(&self, request: pb::StreamsRequest) -> Result<pb::RouteList, Error> {
        Ok(pb::RouteList {
            routes: look_at(self.streams_to_read(&request.stream)?).await?.flat_map(|it| it.routes).collect(),
        })
    }

    pub async fn list_jobs(&self, request: pb::StreamsRequest) -> Result<pb::JobList, Error> {
        Ok(pb::JobList {
            jobs: look_at(self.streams_to_read(&request.stream)?).await?.flat_map(|it| it.jobs).collect(),
        })
    }

    pub async fn list_groups(&self, pb::GroupsRequest { topic }: pb::GroupsRequest) -> Result<pb::GroupList, Error> {
        let streams =
            if topic.is_empty() { self.streams_to_read("")? } else { vec![self.stream_of_queue_to_read(&topic)?] };
        let groups = look_at(streams).await?.flat_map(|it| it.groups);
        Ok(pb::GroupList { groups: groups.filter(|group| topic.is_empty() || group.topic == topic).collect() })
    }
}

async fn look_at(streams: Vec<&Stream>) -> Result<impl Iterator<Item = pb::StreamStatus>, Error> {
    let overviews = try_join_all(streams.iter().map(|of| of.overview())).await?;
    Ok(streams.into_iter().zip(overviews).map(|(of, overview)| stream(of, overview)))
}

pub fn stream(of: &Stream, overview: Overview) -> pb::StreamStatus {
    let Counts { prepared, in_doubt, committed, dead, conflicts } = overview.counts;
    let Totals { prepares, commits, rollbacks, checks, confirmations, failures, writes, .. } = overview.totals;
    let latencies = pb::Latencies {
        call: histogram(&overview.totals.call_time),
        sync: histogram(&overview.totals.sync_time),
        decision: histogram(&overview.totals.decision_time),
        check: histogram(&overview.totals.check_time),
    };
    pb::StreamStatus {
        app: of.name().app.clone(),
        name: of.name().stream.clone(),
        counts: Some(pb::Counts { prepared, in_doubt, committed, dead, conflicts }),
        totals: Some(pb::Totals { prepares, commits, rollbacks, checks, confirmations, failures, writes }),
        checkers: overview.checkers as u32,
        routes: overview.routes.into_iter().map(|it| route(of, it)).collect(),
        groups: overview.groups.into_iter().map(|it| group(of, it)).collect(),
        jobs: overview.jobs.into_iter().map(|it| job(of, it)).collect(),
        started_at: text::of_time(overview.started_at),
        latencies: Some(latencies),
        checks: overview.checks.into_iter().map(check_health).collect(),
        oldest_undecided_at: overview.oldest_undecided_at.map(text::of_time),
        oldest_undelivered_at: overview.oldest_undelivered_at.map(text::of_time),
    }
}

fn histogram(of: &Histogram) -> Option<pb::Histogram> {
    let counts = if of.count() == 0 { Vec::new() } else { of.counts.into() };
    Some(pb::Histogram { counts, sum_micros: of.sum_micros })
}

fn traffic(Traffic { confirmations, failures, delivery_time }: Traffic) -> Option<pb::Traffic> {
    Some(pb::Traffic { confirmations, failures, latency: histogram(&delivery_time) })
}

fn check_health(
    CheckHealth { fence, in_flight, calls, failures, answered_at, failing }: CheckHealth,
) -> pb::CheckHealth {
    let (failing_since, error) = failing.map(|(since, error)| (text::of_time(since), error)).unzip();
    let answered_at = answered_at.map(text::of_time);
    pb::CheckHealth { fence, in_flight, calls, failures, answered_at, failing_since, error }
}

fn route(of: &Stream, route: RouteOverview) -> pb::Route {
    let RouteOverview { name, configured, paused, outage, pending, dead, in_flight, .. } = route;
    let (traffic, oldest_undelivered_at) = (traffic(route.traffic), route.oldest_undelivered_at.map(text::of_time));
    let policy = of.policy();
    let topic = match policy.routes.iter().find(|rule| rule.name == name) {
        Some(rule) => Some(rule.topic.as_str()),
        None => name.strip_suffix(&RouteRule::to_queue("").name).filter(|_| configured),
    };
    let (topic, stream) = (topic.map(String::from), of.name().stream.clone());
    let outage = outage.map(|outage| pb::Outage {
        since: text::of_time(outage.since),
        probe_at: text::of_time(outage.probe_at(false)),
        error: outage.error,
    });
    pb::Route {
        name,
        stream,
        topic,
        configured,
        paused,
        outage,
        pending,
        dead,
        in_flight,
        traffic,
        oldest_undelivered_at,
    }
}

fn group(of: &Stream, group: GroupOverview) -> pb::Group {
    let GroupOverview { topic, name, route, filter, paused, lag, dead, in_flight, active_at, idle, .. } = group;
    let (traffic, oldest_undelivered_at) = (traffic(group.traffic), group.oldest_undelivered_at.map(text::of_time));
    let (stream, active_at) = (of.name().stream.clone(), text::of_time(active_at));
    let (tags, filter) = (filter.tags, filter.expression);
    pb::Group {
        name,
        topic,
        stream,
        route,
        tags,
        filter,
        paused,
        lag,
        dead,
        in_flight,
        active_at,
        idle,
        traffic,
        oldest_undelivered_at,
    }
}

pub fn job(of: &Stream, job: Job) -> pb::Job {
    let (sweep, request) = (job.sweep().cloned(), job.request);
    let task = match &request.task {
        Task::Sweep(sweep) => sweep.deed.name(),
        Task::ResendDead => "resend",
        Task::Replay => "replay",
        Task::ForgetGroup => "forget_group",
    };
    let state = match job.state {
        JobState::Running => "running",
        JobState::Paused => "paused",
        JobState::Done => "done",
        JobState::Cancelled => "cancelled",
    };
    pb::Job {
        id: job.id,
        stream: of.name().stream.clone(),
        task: task.into(),
        state: state.into(),
        done: job.done,
        total: job.total,
        reached: job.reached.map(text::of_time),
        error: job.error,
        started_at: text::of_time(job.started_at),
        topic: request.topic,
        route: request.route,
        cause: sweep.and_then(|sweep| sweep.cause),
        since: request.since.map(text::of_time),
        until: request.until.map(text::of_time),
        rate: request.rate,
        by: request.actor.name,
        reason: request.actor.reason,
    }
}
