//! `tmc status`.

use super::output::{escaped, or_dash, table};
use super::remote::{Remote, reply};
use super::{jobs, routes};
use itertools::Itertools;
use tmc_proto as pb;

pub async fn run(remote: &mut Remote) -> anyhow::Result<()> {
    let request = remote.streams();
    let status = reply(remote.operations.get_status(request)).await?;
    remote.show(&status, view)
}

fn view(pb::ServerStatus { version, alerts, streams, .. }: &pb::ServerStatus) -> String {
    let routes: Vec<_> = streams.iter().flat_map(|it| it.routes.clone()).collect();
    let groups: Vec<_> = streams.iter().flat_map(|it| it.groups.clone()).collect();
    let has_ended = |job: &pb::Job| matches!(&*job.state, "done" | "cancelled");
    let jobs: Vec<_> = streams.iter().flat_map(|it| it.jobs.clone()).filter(|job| !has_ended(job)).collect();
    let verdict = if alerts.is_empty() { "nothing needs a person" } else { "something needs a person" };
    let alert = |it: &pb::Alert| [it.kind.clone(), or_dash(&it.stream), or_dash(&it.route), it.detail.clone()];
    let counts = ["APP", "STREAM", "PREPARED", "IN DOUBT", "COMMITTED", "DEAD", "CONFLICTS", "CHECKERS"];
    let sections = [
        Some(escaped(&format!("TMC {version}: {verdict}"))),
        (!alerts.is_empty()).then(|| table(&["ALERT", "STREAM", "ROUTE", "DETAIL"], alerts.iter().map(alert))),
        Some(table(&counts, streams.iter().map(stream))),
        (!routes.is_empty()).then(|| routes::route_listing(&routes)),
        (!groups.is_empty()).then(|| routes::group_listing(&groups)),
        (!jobs.is_empty()).then(|| jobs::listing(&jobs)),
    ];
    sections.into_iter().flatten().join("\n\n")
}

fn stream(it: &pb::StreamStatus) -> [String; 8] {
    let pb::Counts { prepared, in_doubt, committed, dead, conflicts } = it.counts.unwrap_or_default();
    let cells: [&dyn ToString; 8] =
        [&it.app, &it.name, &prepared, &in_doubt, &committed, &dead, &conflicts, &it.checkers];
    cells.map(ToString::to_string)
}
