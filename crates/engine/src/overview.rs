//! How a stream is doing, and the operators' controls over its routes and groups.

use crate::ages::find_oldest;
use crate::cluster::questions;
use crate::mailbox::Work;
use crate::state::StreamState;
use crate::stream::read_failed;
use crate::{CheckHealth, Job, JobRequest, Stream, Task, Totals, Traffic};
use serde::{Deserialize, Serialize};
use tmc_lifecycle::{Actor, Code, Error, FilterText, LaneId, Offset, Outage, Time};
use tokio::sync::oneshot;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    /// By the clock that all its other times are on.
    pub now: Time,
    /// When the totals began.
    pub started_at: Time,
    /// When the oldest transaction that is prepared or in doubt was prepared.
    pub oldest_undecided_at: Option<Time>,
    /// Since when the message that has waited longest could have been delivered.
    pub oldest_undelivered_at: Option<Time>,
    pub counts: Counts,
    pub totals: Totals,
    /// The configured checker, if any, and the producers connected as checkers.
    pub checkers: usize,
    pub checks: Vec<CheckHealth>,
    pub routes: Vec<RouteOverview>,
    pub groups: Vec<GroupOverview>,
    pub jobs: Vec<Job>,
    pub has_room: bool,
    pub troubles: Vec<crate::Trouble>,
}

/// The unfinished transactions there are now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub prepared: u64,
    pub in_doubt: u64,
    pub committed: u64,
    pub dead: u64,
    pub conflicts: u64,
}

impl Counts {
    pub fn unfinished(&self) -> u64 {
        self.prepared + self.in_doubt + self.committed + self.dead
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RouteOverview {
    pub lane: LaneId,
    pub name: String,
    /// False for a route that left the configuration. Its backlog waits for a route of the same name.
    pub configured: bool,
    pub paused: bool,
    pub outage: Option<Outage>,
    pub pending: u64,
    pub dead: u64,
    pub in_flight: u64,
    pub traffic: Traffic,
    pub oldest_undelivered_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupOverview {
    pub lane: LaneId,
    /// The first message that it has yet to meet, while it is behind.
    pub unread: Option<Offset>,
    pub topic: String,
    pub name: String,
    /// The name that the group has as a route.
    pub route: String,
    pub filter: FilterText,
    pub paused: bool,
    /// Messages that the group has yet to ack or to pass, those in flight included.
    pub lag: u64,
    pub dead: u64,
    pub in_flight: u64,
    /// The last receive or ack or, if there was none, the stream's start.
    pub active_at: Time,
    /// Messages are waiting and no consumer has come for a long time.
    pub idle: bool,
    pub traffic: Traffic,
    pub oldest_undelivered_at: Option<Time>,
}

impl Stream {
    pub async fn overview(&self) -> Result<Overview, Error> {
        self.ask(questions::Survey {}).await
    }

    pub(crate) async fn overview_here(&self) -> Result<Overview, Error> {
        self.completed_by_store(self.control(|state, now| Ok(state.overview(now))).await?).await
    }

    /// For monitoring a stream that runs on this node. It asks no other node and causes no write, so its counts may be
    /// a batch ahead of the store.
    pub async fn glance(&self) -> Result<Overview, Error> {
        let (reply, answer) = oneshot::channel();
        let look = Box::new(move |state: &mut StreamState, now| drop(reply.send(state.overview(now))));
        self.completed_by_store(self.request(Work::Control(look), 0, answer).await?).await
    }

    async fn completed_by_store(&self, mut overview: Overview) -> Result<Overview, Error> {
        let tenure = self.tenure()?;
        find_oldest(&*tenure, &mut overview).await.map_err(read_failed)?;
        Ok(Overview { has_room: tenure.has_room(), ..overview })
    }

    /// How many calls that came to this node ended in an error, by its code.
    pub fn call_errors(&self) -> Vec<(&'static str, u64)> {
        self.shared.mailbox.call_errors.lock().iter().map(|(&code, &count)| (code, count)).collect()
    }

    /// Stops or restarts delivery on a route, or to a group. The pause outlasts a restart.
    pub async fn set_paused(&self, route: &str, paused: bool, actor: Actor) -> Result<(), Error> {
        actor.validate()?;
        self.ask(questions::SetPaused { route: route.into(), paused }).await?;
        self.audit(if paused { "pause" } else { "resume" }, route, &actor);
        Ok(())
    }

    pub(crate) async fn set_paused_here(&self, route: String, paused: bool) -> Result<(), Error> {
        self.control(move |state, _| state.rules.lanes.find(&route).map(|lane| state.set_paused(lane, paused))).await
    }

    /// Makes a group read again all that is kept and was committed at or after `from`.
    pub async fn rewind_group(&self, topic: &str, group: &str, from: Time, actor: Actor) -> Result<(), Error> {
        actor.validate()?;
        self.ask(questions::Rewind { topic: topic.into(), group: group.into(), from }).await?;
        self.audit("rewind", &format!("{topic}/queue/{group}"), &actor);
        Ok(())
    }

    pub(crate) async fn rewind_here(&self, topic: String, group: String, from: Time) -> Result<(), Error> {
        self.control(move |state, _| find_group(state, &topic, &group).map(|lane| state.rewind(lane, from))).await
    }

    /// The job that it returns finishes the messages that waited only for this group.
    pub async fn delete_group(&self, topic: &str, group: &str, actor: Actor) -> Result<Job, Error> {
        actor.validate()?;
        let job =
            self.ask(questions::DeleteGroup { topic: topic.into(), group: group.into(), actor: actor.clone() }).await?;
        self.audit("delete", &format!("{topic}/queue/{group}"), &actor);
        Ok(job)
    }

    pub(crate) async fn delete_group_here(&self, topic: String, group: String, by: Actor) -> Result<Job, Error> {
        let job = self.control(move |state, now| {
            let lane = find_group(state, &topic, &group)?;
            let route = Some(state.rules.lanes[lane].name.clone());
            let job = state.start_job(JobRequest { route, ..JobRequest::new(Task::ForgetGroup, by) }, now)?;
            state.delete_group(lane);
            Ok(job)
        });
        job.await
    }

    fn audit(&self, action: &str, route: &str, actor: &Actor) {
        tracing::info!(stream = %self.name(), action, route, by = actor.name, reason = actor.reason, "an operator acted");
    }
}

fn find_group(state: &StreamState, topic: &str, group: &str) -> Result<LaneId, Error> {
    let unknown = || Error::new(Code::UnknownRoute, format!("the topic {topic:?} has no group {group:?}"));
    state.rules.lanes.find_group(topic, group).ok_or_else(unknown)
}
