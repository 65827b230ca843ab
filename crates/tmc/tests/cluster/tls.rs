//! TLS between nodes.

use crate::nodes::{self, POSTGRES, data_source, owner_of};
use crate::support::*;
use serde_json::json;
use tmc_testbed::{Certificates, Server};

/// Each node takes a call, so one of them forwards it.
async fn all_take_calls(nodes: &[Server]) {
    owner_of(nodes, "default").await;
    for node in nodes {
        let large = json!({"messages": [{"topic": "t", "body": "x".repeat(1 << 20)}]});
        let id = text(&node.http.prepare(large).await["id"]);
        assert_eq!(text(&node.http.look(&id).await["messages"][0]["body"]).len(), 1 << 20);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_turns_tls_on_node_by_node_and_then_trusts_only_its_authority() {
    let (certificates, base) = (Certificates::make(), data_source("main", &POSTGRES.create_database("secure")));
    let optional = certificates.section().replace("client_ca_file", "allow_plaintext = true\n#");
    let mut nodes = nodes::start([base.clone(), base.clone() + &optional]).await;
    all_take_calls(&nodes).await;
    for (at, section) in [(0, optional), (1, certificates.section()), (0, certificates.section())] {
        nodes[at].terminate().await;
        nodes[at].configure(&(base.clone() + &section));
        nodes[at].launch().await;
        nodes[at].http = nodes[at].http.over_tls(&certificates);
        all_take_calls(&nodes).await;
    }

    let foreign = Certificates::make();
    let stranger = Server::start(TMC, &(base + &foreign.section())).await;
    let is_shut_out = |cluster: &serde_json::Value| {
        let node = find(&cluster["data_sources"][0]["nodes"], "address", &nodes[0].address());
        node["error"].to_string().contains("invalid peer certificate")
    };
    stranger.http.over_tls(&foreign).until("/v1/cluster", is_shut_out).await;
}
