//! The operators' actions on transactions, jobs, routes and groups.

use super::{Caller, status, views};
use crate::text;
use tmc_engine::{Call, Deed, JobRequest, JobState, Sweep, Target, Task};
use tmc_lifecycle::{Action, Code, Error};
use tmc_proto as pb;

impl Caller {
    pub async fn operate(&self, action: Action, request: pb::ActionRequest) -> Result<pb::TransactionSummary, Error> {
        let pb::ActionRequest { stream, id, by, reason, message, route } = request;
        let target = Box::new(Target { message: message.map(|id| id.parse()).transpose()?, route });
        let call = Call::Operate { id, action, actor: Box::new(self.actor(by, reason)?), target };
        self.stream(&stream)?.call(call).await.map(views::summary)
    }

    pub async fn delete(&self, request: pb::DeleteRequest) -> Result<pb::Transaction, Error> {
        let pb::DeleteRequest { stream, id, by, reason, force } = request;
        self.may_act()?;
        let as_it_was = self.get(pb::GetRequest { stream: stream.clone(), id: id.clone() }).await?;
        let request = pb::ActionRequest { stream, id, by, reason, message: None, route: None };
        self.operate(Action::Delete { force: force.unwrap_or_default() }, request).await?;
        Ok(as_it_was)
    }

    pub async fn start_job(&self, request: pb::StartJobRequest) -> Result<pb::Job, Error> {
        let task = task_of(&request.task, request.state, request.cause, text::time_from("as_of", request.as_of)?)?;
        let usual = JobRequest::new(task, self.actor(request.by, request.reason)?);
        let job = JobRequest {
            topic: request.topic,
            route: request.route,
            since: text::time_from("since", request.since)?,
            until: text::time_until("until", request.until)?,
            rate: request.rate.unwrap_or(usual.rate),
            ..usual
        };
        let stream = self.stream(&request.stream)?;
        Ok(status::job(stream, stream.start_job(job).await?))
    }

    pub async fn job(&self, request: pb::JobRequest) -> Result<pb::Job, Error> {
        let stream = self.stream_to_read(&request.stream)?;
        Ok(status::job(stream, stream.job(request.id).await?))
    }

    pub async fn steer_job(&self, to: JobState, request: pb::JobRequest) -> Result<pb::Job, Error> {
        let stream = self.stream(&request.stream)?;
        Ok(status::job(stream, stream.steer_job(request.id, to).await?))
    }

    pub async fn set_paused(&self, paused: bool, request: pb::RouteRequest) -> Result<pb::Route, Error> {
        let (stream, name) = (self.stream(&request.stream)?, request.route);
        stream.set_paused(&name, paused, self.actor(request.by, request.reason)?).await?;
        // The pause is stored, so a failure to count the backlog must not be reported as a failure of the call.
        let pb::StreamStatus { routes, groups, .. } =
            status::stream(stream, stream.overview().await.unwrap_or_default());
        let found = routes.into_iter().chain(groups.into_iter().map(group_as_route)).find(|route| route.name == name);
        Ok(found.unwrap_or(pb::Route { name, stream: stream.name().stream.clone(), paused, ..Default::default() }))
    }

    pub async fn rewind_group(&self, request: pb::RewindRequest) -> Result<pb::Group, Error> {
        let pb::RewindRequest { topic, group: name, since, by, reason } = request;
        let (stream, since) = (self.stream_of_queue(&topic)?, text::time_from("since", since)?);
        stream.rewind_group(&topic, &name, since.unwrap_or_default(), self.actor(by, reason)?).await?;
        let groups = status::stream(stream, stream.overview().await.unwrap_or_default()).groups;
        let found = groups.into_iter().find(|group| group.topic == topic && group.name == name);
        Ok(found.unwrap_or(pb::Group { name, topic, stream: stream.name().stream.clone(), ..Default::default() }))
    }

    pub async fn delete_group(&self, request: pb::GroupRequest) -> Result<pb::Job, Error> {
        let (stream, actor) = (self.stream_of_queue(&request.topic)?, self.actor(request.by, request.reason)?);
        Ok(status::job(stream, stream.delete_group(&request.topic, &request.group, actor).await?))
    }
}

fn task_of(
    name: &str,
    state: Option<String>,
    cause: Option<String>,
    as_of: Option<tmc_lifecycle::Time>,
) -> Result<Task, Error> {
    let (name, state) = (name.to_ascii_lowercase().replace('_', "-"), state.map(|it| it.parse()).transpose()?);
    let is_narrowed = state.is_some() || cause.is_some() || as_of.is_some();
    match (name.as_str(), Deed::ALL.into_iter().find(|deed| deed.name() == name)) {
        ("resend", _) if !is_narrowed => Ok(Task::ResendDead),
        ("replay", _) if !is_narrowed => Ok(Task::Replay),
        ("replay", _) => Err(Error::new(Code::InvalidField, "a replay takes no `state`, `cause` or `as_of`")),
        (_, Some(deed)) => Ok(Task::Sweep(Box::new(Sweep::new(deed, state, cause, as_of)?))),
        _ => {
            let known = Deed::ALL.map(Deed::name).join(", ");
            Err(Error::new(Code::InvalidField, format!("`task` is one of {known}, replay")))
        }
    }
}

fn group_as_route(group: pb::Group) -> pb::Route {
    let pb::Group { route, stream, topic, paused, lag, dead, in_flight, traffic, oldest_undelivered_at, .. } = group;
    let topic = Some(topic);
    pb::Route {
        name: route,
        stream,
        topic,
        configured: true,
        paused,
        outage: None,
        pending: lag,
        dead,
        in_flight,
        traffic,
        oldest_undelivered_at,
    }
}
