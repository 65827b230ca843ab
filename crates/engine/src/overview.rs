//! How a stream is doing, and the operators' controls over its routes and groups.

use crate::cluster::questions;
use crate::state::StreamState;
use crate::{Job, JobRequest, Stream, Task};
use serde::{Deserialize, Serialize};
use tmc_lifecycle::{Actor, Code, Error, FilterText, LaneId, Outage, Time};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Overview {
    pub counts: Counts,
    pub totals: Totals,
    /// The configured checker, if any, and the producers connected as checkers.
    pub checkers: usize,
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

/// What has happened since the stream last started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub prepares: u64,
    pub commits: u64,
    pub rollbacks: u64,
    pub checks: u64,
    pub confirmations: u64,
    pub failures: u64,
    pub writes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RouteOverview {
    pub name: String,
    /// False for a route that left the configuration. Its backlog waits for a route of the same name.
    pub configured: bool,
    pub paused: bool,
    pub outage: Option<Outage>,
    pub pending: u64,
    pub dead: u64,
    pub in_flight: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GroupOverview {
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
}

impl Stream {
    pub async fn overview(&self) -> Result<Overview, Error> {
        self.ask(questions::Survey {}).await
    }

    pub(crate) async fn overview_here(&self) -> Result<Overview, Error> {
        let overview = self.control(|state, now| Ok(state.overview(now))).await?;
        Ok(Overview { has_room: self.tenure()?.has_room(), ..overview })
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
        tracing::info!(stream = %self.name(), action, ?route, by = ?actor.name, reason = ?actor.reason, "an operator acted");
    }
}

fn find_group(state: &StreamState, topic: &str, group: &str) -> Result<LaneId, Error> {
    let unknown = || Error::new(Code::UnknownRoute, format!("the topic {topic:?} has no group {group:?}"));
    state.rules.lanes.find_group(topic, group).ok_or_else(unknown)
}
