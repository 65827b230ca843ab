//! A cluster's nodes in ZooKeeper, through expired sessions and an outage. No JVM but ZooKeeper's takes part.

use crate::support::*;
use serde_json::json;
use tmc_dubbo::{Protocol, Provider};
use tmc_testbed::{Postgres, Proxy, Server, ZooKeeper, eventually, free_port};
use zookeeper_client::Client;

async fn until_members(zookeeper: &Client, nodes: &[&Server]) {
    let mut expected = Vec::from_iter(nodes.iter().map(|node| node.address()));
    expected.sort();
    eventually("these are the members", async || children(zookeeper, "/tmc/nodes").await == expected).await;
}

fn wakes(node: &Server, by: &str) -> usize {
    node.log().matches(&format!("wakes the lease logic node=\"{by}\"")).count()
}

async fn send(node: &Server, id: &str) {
    let transaction = json!({"id": id, "commit": true, "messages": [{"topic": "t", "body": id}]});
    let path = "/v1/streams/default/transactions";
    eventually("the node takes it", async || node.http.post(path, transaction.clone()).await.status < 300).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn zookeeper_wakes_the_nodes_and_they_outlive_its_sessions_and_outages() {
    let (zookeeper, postgres) = (ZooKeeper::start(), Postgres::start());
    let (proxy, database) = (Proxy::to(zookeeper.port()), postgres.url("postgres"));
    let address = format!("zookeeper://tmc:hush@127.0.0.1:{}?session=3000", proxy.port());
    let node = || {
        let (mut server, port) = stopped_tmc(&format!(
            "registry = {address:?}\n[coordinator]\nzookeeper = {address:?}\n\
             [data_sources.main]\nurl = {database:?}\n[apps.default]"
        ));
        server.environment.push(("TMC_LOG".into(), "warn,tmc=debug".into()));
        (server, port)
    };
    let ((mut first, first_port), (mut second, second_port)) = (node(), node());
    let mut visitor = visit(&zookeeper).await;

    // A ZooKeeper that is down does not stop start-up.
    proxy.cut().await;
    first.launch().await;
    send(&first, "before").await;
    proxy.heal().await;
    until_members(&visitor, &[&first]).await;
    let configuration =
        async |visitor: &Client| visitor.get_data("/tmc/configuration").await.map(|it| it.0).unwrap_or_default();
    eventually("it watches", async || !configuration(&visitor).await.is_empty() && wakes(&first, "configuration") > 0)
        .await;

    let (before, of_nodes, of_configuration) =
        (configuration(&visitor).await, wakes(&first, "nodes"), wakes(&first, "configuration"));
    second.launch().await;
    until_members(&visitor, &[&first, &second]).await;
    until_registered(&visitor, &[first_port, second_port]).await;
    second.http.post("/v1/config", json!({"edits": [{"path": "apps.added", "value": ""}]})).await.ok();
    eventually("the change is announced", async || configuration(&visitor).await != before).await;
    eventually("it is heard", async || {
        wakes(&first, "nodes") > of_nodes && wakes(&first, "configuration") > of_configuration
    })
    .await;

    // Both sessions expire. ZooKeeper lists no node, and the cluster goes on.
    proxy.stall();
    until_members(&visitor, &[]).await;
    until_registered(&visitor, &[]).await;
    send(&second, "expired").await;
    proxy.heal().await;
    until_members(&visitor, &[&first, &second]).await;
    until_registered(&visitor, &[first_port, second_port]).await;

    // The owner dies while ZooKeeper is down, and the other takes over.
    zookeeper.service.kill();
    first.kill();
    send(&second, "outage").await;
    zookeeper.service.restart();
    visitor = visit(&zookeeper).await;
    until_members(&visitor, &[&second]).await;
    let of_nodes = wakes(&second, "nodes");
    first.launch().await;
    until_registered(&visitor, &[first_port, second_port]).await;
    eventually("the watch works again", async || wakes(&second, "nodes") > of_nodes).await;
    assert_eq!(transactions(&first.http, "default", "").await.len(), 3);
    assert!(!second.log().contains("hush"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_registers_as_configured_and_replaces_the_entry_that_a_crash_left() {
    let (zookeeper, public) = (ZooKeeper::start(), format!("localhost:{}", free_port()));
    let (visitor, parent) = (visit(&zookeeper).await, PROVIDERS.replacen("dubbo", "east/shop", 1));
    let registry = format!("{}?group=east/shop&session=60000", zookeeper.url());
    let settings = "protocols = [\"TRI\"]\ngroup = \"payments\"\nversion = \"2\"";
    let (mut server, _) = start_tmc(&format!("registry = {registry:?}\nadvertise = {public:?}\n{settings}")).await;
    eventually("it is registered", async || !children(&visitor, &parent).await.is_empty()).await;
    let [name] = &children(&visitor, &parent).await[..] else { panic!("there are several entries") };
    let entry = Provider::from_node_name(name).unwrap();
    assert_eq!((entry.protocol, &entry.address), (Protocol::Triple, &public));
    assert_eq!((entry.parameter("group"), entry.parameter("version")), (Some("payments"), Some("2")));

    let path = format!("{parent}/{name}");
    let session = async || visitor.check_stat(&path).await.unwrap().map(|stat| stat.ephemeral_owner);
    let crashed = session().await;
    server.crash_and_restart().await;
    eventually("the new session has it", async || session().await.is_some_and(|it| Some(it) != crashed)).await;
    assert_eq!(server.terminate().await, Some(0));
    assert_eq!(session().await, None);
}
