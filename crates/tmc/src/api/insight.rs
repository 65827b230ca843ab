//! Reads that span streams: the search, why messages are dead, and recent activity.

use super::{Caller, views};
use crate::text;
use futures_util::future::join_all;
use tmc_engine::{Activity, Cause, DeadOnRoute, Point, Query, Stream};
use tmc_lifecycle::{Code, Error, RouteRule, Time};
use tmc_proto as pb;

impl Caller {
    /// An operator who picks no application reaches the streams of all.
    pub fn streams_in_view(&self, name: &str) -> Result<Vec<Stream>, Error> {
        if !self.has_picked_no_app() {
            return Ok(self.streams_to_read(name)?.into_iter().cloned().collect());
        }
        let all = self.snapshot.catalog.all_streams();
        let streams = Vec::from_iter(all.filter(|it| name.is_empty() || it.name().stream == name).cloned());
        if streams.is_empty() && !name.is_empty() {
            return Err(Error::new(Code::UnknownStream, format!("there is no stream {name:?}")));
        }
        Ok(streams)
    }

    pub async fn search(&self, request: pb::SearchRequest) -> Result<pb::SearchReply, Error> {
        let usual = Query::default();
        let query = Query {
            state: request.state.map(|state| state.parse()).transpose()?,
            topic: request.topic,
            route: request.route,
            cause: request.cause,
            conflict: request.conflict,
            since: text::time_from("since", request.since)?,
            until: text::time_until("until", request.until)?,
            limit: request.limit.map_or(usual.limit, |limit| limit as usize),
            cursor: request.cursor,
            ..usual
        };
        let streams = self.streams_in_view(request.stream.as_deref().unwrap_or_default())?;
        let findings = tmc_engine::search(streams, query, request.q).await?;
        let found = |(stream, transaction): (Stream, _)| pb::Found {
            app: stream.name().app.clone(),
            transaction: Some(views::transaction(&stream, &transaction, false)),
        };
        Ok(pb::SearchReply {
            results: findings.found.into_iter().map(found).collect(),
            next: findings.next,
            reached: findings.reached.map(text::of_time),
            unanswered: findings.failed.into_iter().map(|(stream, error)| unanswered(&stream, error)).collect(),
        })
    }

    pub async fn list_causes(&self, request: pb::StreamsRequest) -> Result<pb::CauseList, Error> {
        let (streams, mut list) = (self.streams_in_view(&request.stream)?, pb::CauseList::default());
        for (stream, answer) in streams.iter().zip(join_all(streams.iter().map(Stream::causes)).await) {
            match answer {
                Ok(routes) => list.routes.extend(routes.into_iter().map(|route| dead_on(stream, route))),
                Err(error) => list.unanswered.push(unanswered(stream, error)),
            }
        }
        list.routes.sort_by_key(|route| std::cmp::Reverse(route.dead));
        Ok(list)
    }

    pub async fn activity(&self, request: pb::StreamsRequest) -> Result<pb::Activity, Error> {
        let streams = self.streams_in_view(&request.stream)?;
        let answers = streams.iter().zip(join_all(streams.iter().map(Stream::activity)).await);
        let answers = Vec::from_iter(answers.filter_map(|(stream, answer)| Some((stream, answer.ok()?))));
        let samples = samples(&Vec::from_iter(answers.iter().map(|(_, activity)| activity)));
        Ok(pb::Activity { samples, streams: answers.into_iter().map(stream_activity).collect() })
    }
}

fn unanswered(stream: &Stream, error: Error) -> pb::Unanswered {
    let name = stream.name().clone();
    pb::Unanswered { app: name.app, stream: name.stream, error: Some(views::failure(error)) }
}

fn dead_on(stream: &Stream, DeadOnRoute { route, dead, examined, causes }: DeadOnRoute) -> pb::DeadOnRoute {
    let cause = |it: Cause| pb::Cause {
        cause: it.text,
        count: it.count,
        oldest: text::of_time(it.oldest),
        newest: text::of_time(it.newest),
    };
    let (name, causes) = (stream.name().clone(), causes.into_iter().map(cause).collect());
    pb::DeadOnRoute { app: name.app, stream: name.stream, route, dead, examined, causes }
}

fn samples(streams: &[&Activity]) -> Vec<pb::Sample> {
    let end = streams.iter().map(|activity| activity.step).min().unwrap_or_default();
    let steps = end.saturating_sub(Activity::STEPS as u64)..end;
    let mut sums = Vec::from_iter(steps.map(|step| Point { step, ..Point::default() }));
    for activity in streams {
        let (mut points, mut backlog) = (activity.points.iter().peekable(), activity.backlog);
        for sum in &mut sums {
            while let Some(point) = points.next_if(|point| point.step <= sum.step) {
                backlog = point.backlog;
                if point.step == sum.step {
                    sum.prepares += point.prepares;
                    sum.confirmations += point.confirmations;
                    sum.failures += point.failures;
                    sum.total_millis += point.total_millis;
                    sum.slowest_millis = sum.slowest_millis.max(point.slowest_millis);
                }
            }
            sum.backlog += backlog;
        }
    }
    let per_second = |count| f64::from(count) / Activity::STEP.as_secs_f64();
    let sample = |sum: Point| pb::Sample {
        at: text::of_time(Time(sum.step * Activity::STEP.as_millis() as u64)),
        prepares_per_second: per_second(sum.prepares),
        confirmations_per_second: per_second(sum.confirmations),
        failures_per_second: per_second(sum.failures),
        mean_latency_ms: (sum.confirmations > 0).then(|| sum.total_millis as f64 / f64::from(sum.confirmations)),
        max_latency_ms: (sum.confirmations > 0).then_some(sum.slowest_millis.into()),
        backlog: sum.backlog,
    };
    sums.into_iter().map(sample).collect()
}

fn stream_activity((stream, activity): (&Stream, Activity)) -> pb::StreamActivity {
    let policy = stream.policy();
    let route = |(name, messages_per_second): (String, f64)| {
        let implied = name.strip_suffix(&RouteRule::to_queue("").name).filter(|_| policy.any_topic);
        let rule = policy.routes.iter().find(|rule| rule.name == name).cloned().or(implied.map(RouteRule::to_queue));
        let (destination, queue) = rule.map(|rule| (Some(rule.destination), rule.queue)).unwrap_or_default();
        pb::RouteActivity { name, destination, queue, messages_per_second }
    };
    pb::StreamActivity {
        app: stream.name().app.clone(),
        name: stream.name().stream.clone(),
        prepares_per_second: activity.prepares_per_second,
        routes: activity.rates.into_iter().map(route).collect(),
    }
}
