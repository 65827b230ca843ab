//! How the streams are doing, and what needs a person.

use super::Caller;
use crate::text;
use futures_util::future::{join_all, try_join_all};
use tmc_engine::{
    Clock, Counts, GroupOverview, Job, JobState, Overview, RouteOverview, Stream, SystemClock, Task, Totals,
};
use tmc_lifecycle::{Error, RouteRule};
use tmc_proto as pb;

impl Caller {
    pub async fn status(&self, request: pb::StreamsRequest) -> Result<pb::ServerStatus, Error> {
        self.status_where(&request.stream, |_| true).await
    }

    /// Without the streams that another node owns, so that a sum over all nodes counts each once.
    pub async fn status_of_node(&self) -> Result<pb::ServerStatus, Error> {
        self.status_where("", |stream| !stream.is_owned_elsewhere()).await
    }

    async fn status_where(&self, name: &str, counts: fn(&&Stream) -> bool) -> Result<pb::ServerStatus, Error> {
        let mut streams = match name {
            "" if self.has_picked_no_app() => self.api.engine.all_streams().collect(),
            name => self.streams(name)?,
        };
        streams.retain(counts);
        let mut status = pb::ServerStatus { version: env!("CARGO_PKG_VERSION").into(), ..Default::default() };
        if !self.is_confined_to_app() {
            let damaged = |detail| pb::Alert { kind: "damaged".into(), detail, ..Default::default() };
            status.alerts.extend(self.api.stores.embedded.iter().flat_map(|store| store.damage()).map(damaged));
        }
        for (name, unfinished) in &self.api.stores.stranded {
            if self.has_picked_no_app() || self.app().is_ok_and(|app| app == name.app) {
                let detail = format!("transactions that wait for the stream to be configured again: {unfinished}");
                let (kind, app, stream) = ("removed_stream".into(), Some(name.app.clone()), Some(name.stream.clone()));
                status.alerts.push(pb::Alert { kind, detail, app, stream, route: None });
            }
        }
        for (of, overview) in streams.iter().zip(join_all(streams.iter().map(|of| of.overview())).await) {
            match overview {
                Ok(overview) => {
                    status.alerts.extend(alerts(of, &overview));
                    status.streams.push(stream(of, overview));
                }
                Err(error) => status.alerts.push(alert(of, "unavailable", None, error.detail)),
            }
        }
        Ok(status)
    }

    pub async fn list_routes(&self, request: pb::StreamsRequest) -> Result<pb::RouteList, Error> {
        Ok(pb::RouteList { routes: look_at(self.streams(&request.stream)?).await?.flat_map(|it| it.routes).collect() })
    }

    pub async fn list_jobs(&self, request: pb::StreamsRequest) -> Result<pb::JobList, Error> {
        Ok(pb::JobList { jobs: look_at(self.streams(&request.stream)?).await?.flat_map(|it| it.jobs).collect() })
    }

    pub async fn list_groups(&self, pb::GroupsRequest { topic }: pb::GroupsRequest) -> Result<pb::GroupList, Error> {
        let streams = if topic.is_empty() { self.streams("")? } else { vec![self.stream_of_queue(&topic)?] };
        let groups = look_at(streams).await?.flat_map(|it| it.groups);
        Ok(pb::GroupList { groups: groups.filter(|group| topic.is_empty() || group.topic == topic).collect() })
    }
}

async fn look_at(streams: Vec<&Stream>) -> Result<impl Iterator<Item = pb::StreamStatus>, Error> {
    let overviews = try_join_all(streams.iter().map(|of| of.overview())).await?;
    Ok(streams.into_iter().zip(overviews).map(|(of, overview)| stream(of, overview)))
}

fn alert(of: &Stream, kind: &str, route: Option<&String>, detail: String) -> pb::Alert {
    let name = of.name().clone();
    pb::Alert { kind: kind.into(), detail, app: Some(name.app), stream: Some(name.stream), route: route.cloned() }
}

fn alerts(of: &Stream, overview: &Overview) -> Vec<pb::Alert> {
    let (mut alerts, counts) = (Vec::new(), &overview.counts);
    let mut raise = |kind, route, detail| alerts.push(alert(of, kind, route, detail));
    if !overview.has_room {
        raise("disk_full", None, "the disk is nearly full, so prepares are refused".into());
    }
    for (kind, count, what) in [
        ("conflict", counts.conflicts, "open conflicts to release or dismiss"),
        ("in_doubt", counts.in_doubt, "transactions in doubt to commit or roll back"),
        ("dead", counts.dead, "dead transactions to resend or discard"),
    ] {
        if count > 0 {
            raise(kind, None, format!("{what}: {count}"));
        }
    }
    for trouble in &overview.troubles {
        raise(&trouble.kind, None, trouble.detail.clone());
    }
    for route in &overview.routes {
        if let Some(outage) = route.outage.as_ref().filter(|outage| outage.needs_a_person(SystemClock.now())) {
            raise("outage", Some(&route.name), format!("down since {}: {}", text::of_time(outage.since), outage.error));
        }
        if !route.configured && route.pending > 0 {
            let detail = format!("messages that wait for the route to be configured again: {}", route.pending);
            raise("removed_route", Some(&route.name), detail);
        }
    }
    for group in overview.groups.iter().filter(|group| group.idle) {
        let detail =
            format!("no consumer since {}, and messages waiting: {}", text::of_time(group.active_at), group.lag);
        raise("idle_group", Some(&group.route), detail);
    }
    // What a later group fails to read again leaves its transaction delivered.
    for group in overview.groups.iter().filter(|group| group.dead > 0 && counts.dead == 0) {
        raise("dead", Some(&group.route), format!("dead messages to resend or discard: {}", group.dead));
    }
    for job in overview.jobs.iter().filter(|job| !job.has_ended()) {
        if let Some(error) = &job.error {
            raise("failing_job", None, format!("job {}: {error}", job.id));
        }
    }
    alerts
}

pub fn stream(of: &Stream, overview: Overview) -> pb::StreamStatus {
    let Counts { prepared, in_doubt, committed, dead, conflicts } = overview.counts;
    let Totals { prepares, commits, rollbacks, checks, confirmations, failures, writes } = overview.totals;
    pb::StreamStatus {
        app: of.name().app.clone(),
        name: of.name().stream.clone(),
        counts: Some(pb::Counts { prepared, in_doubt, committed, dead, conflicts }),
        totals: Some(pb::Totals { prepares, commits, rollbacks, checks, confirmations, failures, writes }),
        checkers: overview.checkers as u32,
        routes: overview.routes.into_iter().map(|it| route(of, it)).collect(),
        groups: overview.groups.into_iter().map(|it| group(of, it)).collect(),
        jobs: overview.jobs.into_iter().map(|it| job(of, it)).collect(),
    }
}

fn route(of: &Stream, route: RouteOverview) -> pb::Route {
    let RouteOverview { name, configured, paused, outage, pending, dead, in_flight } = route;
    let topic = match of.policy().routes.iter().find(|rule| rule.name == name) {
        Some(rule) => Some(rule.topic.as_str()),
        None => name.strip_suffix(&RouteRule::to_queue("").name).filter(|_| configured),
    };
    let (topic, stream) = (topic.map(String::from), of.name().stream.clone());
    let outage = outage.map(|outage| pb::Outage {
        since: text::of_time(outage.since),
        probe_at: text::of_time(outage.probe_at(false)),
        error: outage.error,
    });
    pb::Route { name, stream, topic, configured, paused, outage, pending, dead, in_flight }
}

fn group(of: &Stream, group: GroupOverview) -> pb::Group {
    let GroupOverview { topic, name, route, filter, paused, lag, dead, in_flight, active_at, idle } = group;
    let (stream, active_at) = (of.name().stream.clone(), text::of_time(active_at));
    let (tags, filter) = (filter.tags, filter.expression);
    pb::Group { name, topic, stream, route, tags, filter, paused, lag, dead, in_flight, active_at, idle }
}

pub fn job(of: &Stream, job: Job) -> pb::Job {
    let request = job.request;
    let task = match request.task {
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
        since: request.since.map(text::of_time),
        until: request.until.map(text::of_time),
        rate: request.rate,
        by: request.actor.name,
        reason: request.actor.reason,
    }
}
