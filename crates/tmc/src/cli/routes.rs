//! `tmc route` and `tmc group`.

use super::output::{or_dash, table};
use super::remote::{Remote, reply};
use super::{ActorArgs, jobs, moment};
use clap::{Args, Subcommand};
use itertools::Itertools;
use tmc_proto as pb;

#[derive(Subcommand)]
pub enum RouteVerb {
    /// List routes with their backlogs
    List,
    /// Stop delivery on a route, or to a group. The pause outlasts a restart
    Pause(RouteArgs),
    /// Start delivery again
    Resume(RouteArgs),
}

#[derive(Args)]
pub struct RouteArgs {
    /// A route's name, or TOPIC/queue/GROUP for a group
    route: String,
    #[command(flatten)]
    actor: ActorArgs,
}

impl RouteArgs {
    async fn request(self, remote: &mut Remote) -> anyhow::Result<pb::RouteRequest> {
        let RouteArgs { route, actor } = self;
        remote.infer_stream(None, Some(&route)).await?;
        Ok(pb::RouteRequest { stream: remote.stream.clone(), route, by: actor.by(), reason: actor.reason })
    }
}

impl RouteVerb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        let mut calls = remote.operations.clone();
        let route = match self {
            RouteVerb::List => {
                let list = reply(calls.list_routes(remote.streams())).await?;
                return remote.show(&list, |list| route_listing(&list.routes));
            }
            RouteVerb::Pause(args) => reply(calls.pause_route(args.request(remote).await?)).await?,
            RouteVerb::Resume(args) => reply(calls.resume_route(args.request(remote).await?)).await?,
        };
        remote.show(&route, |route| route_listing(std::slice::from_ref(route)))
    }
}

pub fn route_listing(routes: &[pb::Route]) -> String {
    let row = |it: &pb::Route| {
        let state = match &it.outage {
            _ if !it.configured => "removed".into(),
            _ if it.paused => "paused".into(),
            Some(outage) => format!("down since {}: {}", outage.since, outage.error),
            None => "ok".into(),
        };
        let [pending, in_flight, dead] = [it.pending, it.in_flight, it.dead].map(|count| count.to_string());
        [it.name.clone(), it.stream.clone(), or_dash(&it.topic), pending, in_flight, dead, state]
    };
    table(&["ROUTE", "STREAM", "TOPIC", "PENDING", "IN FLIGHT", "DEAD", "STATE"], routes.iter().map(row))
}

#[derive(Subcommand)]
pub enum GroupVerb {
    /// List groups with their lag
    List {
        /// Only this topic's
        topic: Option<String>,
    },
    /// Make a group read again what is kept
    Rewind {
        #[command(flatten)]
        group: GroupArgs,
        /// Only what was committed at or after this time, or this long ago
        #[arg(long, value_name = "TIME", value_parser = moment)]
        since: Option<String>,
    },
    /// Delete a group, and give up what it has not read
    Delete(GroupArgs),
}

#[derive(Args)]
pub struct GroupArgs {
    topic: String,
    group: String,
    #[command(flatten)]
    actor: ActorArgs,
}

impl GroupVerb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        match self {
            GroupVerb::List { topic } => {
                let request = pb::GroupsRequest { topic: topic.unwrap_or_default() };
                let mut list = reply(remote.operations.list_groups(request)).await?;
                list.groups.retain(|group| remote.stream.is_empty() || group.stream == remote.stream);
                remote.show(&list, |list| group_listing(&list.groups))
            }
            GroupVerb::Rewind { group: GroupArgs { topic, group, actor }, since } => {
                actor.confirm(&format!("Rewind the group {group:?} of {topic:?}? Its consumers get duplicates."))?;
                let request = pb::RewindRequest { topic, group, since, by: actor.by(), reason: actor.reason };
                let group = reply(remote.operations.rewind_group(request)).await?;
                remote.show(&group, |group| group_listing(std::slice::from_ref(group)))
            }
            GroupVerb::Delete(GroupArgs { topic, group, actor }) => {
                actor.confirm(&format!("Delete the group {group:?} of {topic:?}? Messages no longer wait for it."))?;
                let request = pb::GroupRequest { topic, group, by: actor.by(), reason: actor.reason };
                let job = reply(remote.operations.delete_group(request)).await?;
                remote.show(&job, jobs::details)
            }
        }
    }
}

pub fn group_listing(groups: &[pb::Group]) -> String {
    let row = |it: &pb::Group| {
        let state = [(it.paused, "paused"), (it.idle, "idle")].into_iter().find(|(holds, _)| *holds);
        let state = state.map_or("ok", |(_, state)| state).into();
        let filter = Some(it.tags.iter().chain(&it.filter).join("; ")).filter(|filter| !filter.is_empty());
        let [lag, in_flight, dead] = [it.lag, it.in_flight, it.dead].map(|count| count.to_string());
        [it.topic.clone(), it.name.clone(), lag, in_flight, dead, it.active_at.clone(), state, or_dash(&filter)]
    };
    table(&["TOPIC", "GROUP", "LAG", "IN FLIGHT", "DEAD", "ACTIVE", "STATE", "FILTER"], groups.iter().map(row))
}
