//! The nodes, and which of them owns which stream.

use super::parts::{Place, badge, heading, table};
use super::visit::Visit;
use super::{Answer, layout};
use maud::{Markup, html};
use tmc_proto as pb;

pub async fn show(v: Visit) -> Answer {
    let (cluster, title) = (v.caller_in(None)?.cluster(pb::ClusterRequest {}).await?, v.t("Cluster", "集群"));
    let about = v.t(
        "One node owns each stream, and any node takes any call.",
        "每个流归一个节点所有，任何节点都能接收任何调用。",
    );
    let content = html! {
        (heading(title, about, html! { span.muted { "TMC " (env!("CARGO_PKG_VERSION")) } }))
        @for source in &cluster.data_sources { (data_source(&v, &cluster.node, source)) }
    };
    layout::live_page(&v, title, content)
}

fn data_source(v: &Visit, own: &str, it: &pb::DataSource) -> Markup {
    let alone = [pb::Node { address: own.into(), state: "live".into(), ..<_>::default() }];
    let is_embedded = it.name == crate::config::EMBEDDED;
    let streams_of = |owner: Option<&String>| {
        let owned = it.streams.iter().filter(move |placement| placement.owner.as_ref() == owner);
        let places = owned.map(|placement| Place { app: &placement.app, stream: &placement.stream });
        html! { td.wide { .chips { @for place in places { a.chip href=(place.list(&[])) { (place) } } } } }
    };
    let rows = html! {
        @for node in if is_embedded { &alone[..] } else { &it.nodes } {
            tr {
                td {
                    span.mono { (node.address) }
                    @if node.address == own { small.cut.muted { (v.t("serves this page", "本页由它提供")) } }
                }
                td {
                    (badge(v, if node.state == "dead" { "gone" } else { &node.state }))
                    @if let Some(error) = &node.error { small.cut.muted title=(error) { (error) } }
                }
                td.number.muted { (node.silent_for) }
                @if node.state == "dead" { td {} } @else { (streams_of(Some(&node.address))) }
            }
        }
        @if it.streams.iter().any(|placement| placement.owner.is_none()) {
            tr { td.muted colspan="3" { (v.t("Between two owners", "正在交接")) } (streams_of(None)) }
        }
    };
    let columns = v.t(["Node", "State", ">Silent for", "Owns"], ["节点", "状态", ">距上次续约", "拥有的流"]);
    html! {
        section.card {
            header {
                h2 { (it.name) " " small.muted { (v.t("data source", "数据源")) } }
                (badge(v, if it.error.is_some() { "down" } else { "healthy" }))
            }
            @if let Some(error) = &it.error { p.note { code.error { (error) } } }
            (table(&columns, rows))
            @if is_embedded {
                p.note.muted {
                    (v.t(
                        "The embedded store has one node. To run several, put streams on a SQL data source.",
                        "内嵌存储只有一个节点。要运行多个节点，请把流放到 SQL 数据源上。",
                    ))
                }
            }
        }
    }
}
