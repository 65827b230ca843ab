//! `tmc cluster status`.

use super::output::{escaped, or_dash, table};
use super::remote::{Remote, reply};
use itertools::Itertools;
use tmc_proto as pb;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// Show the nodes, and which of them owns which stream
    Status,
}

impl Verb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        let cluster = reply(remote.operations.get_cluster(pb::ClusterRequest {})).await?;
        remote.show(&cluster, view)
    }
}

fn view(pb::Cluster { node, data_sources }: &pb::Cluster) -> String {
    let outage = |it: &pb::DataSource| Some(format!("The data source {:?} is down: {}", it.name, it.error.as_ref()?));
    let head = [format!("As {node} sees it")].into_iter().chain(data_sources.iter().filter_map(outage));
    let nodes = data_sources.iter().flat_map(|source| source.nodes.iter().map(|node| node_row(source, node)));
    let streams = data_sources.iter().flat_map(|source| {
        source.streams.iter().map(|it| [it.app.clone(), it.stream.clone(), source.name.clone(), or_dash(&it.owner)])
    });
    let has_nodes = data_sources.iter().any(|source| !source.nodes.is_empty());
    let sections = [
        Some(head.map(|line| escaped(&line)).join("\n")),
        has_nodes.then(|| table(&["NODE", "DATA SOURCE", "STATE", "LAST BEAT", "STREAMS"], nodes)),
        Some(table(&["APP", "STREAM", "DATA SOURCE", "OWNER"], streams)),
    ];
    sections.into_iter().flatten().join("\n\n")
}

fn node_row(source: &pb::DataSource, node: &pb::Node) -> [String; 5] {
    let owned = source.streams.iter().filter(|it| node.state != "dead" && it.owner.as_ref() == Some(&node.address));
    let state = [&node.state].into_iter().chain(&node.error).join(": ");
    [node.address.clone(), source.name.clone(), state, format!("{} ago", node.silent_for), owned.count().to_string()]
}
