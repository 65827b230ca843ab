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
    let has_several_apps = !streams.iter().map(|it| &it.app).all_equal();
    let named = |app: &str, stream: &str| if has_several_apps { format!("{app}/{stream}") } else { stream.into() };
    let (mut routes, mut groups) = (Vec::new(), Vec::new());
    for pb::StreamStatus { app, name, routes: own_routes, groups: own_groups, .. } in streams {
        routes.extend(own_routes.iter().map(|it| pb::Route { stream: named(app, name), ..it.clone() }));
        groups.extend(own_groups.iter().map(|it| pb::Group { stream: named(app, name), ..it.clone() }));
    }
    let has_ended = |job: &pb::Job| matches!(&*job.state, "done" | "cancelled");
    let jobs: Vec<_> = streams.iter().flat_map(|it| it.jobs.clone()).filter(|job| !has_ended(job)).collect();
    let verdict = if alerts.is_empty() { "nothing needs a person" } else { "something needs a person" };
    let alert = |it: &pb::Alert| {
        let stream = it.app.as_ref().zip(it.stream.as_ref()).map(|(app, stream)| named(app, stream));
        [it.kind.clone(), or_dash(&stream), or_dash(&it.route), it.detail.clone()]
    };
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
