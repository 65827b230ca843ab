//! Live changes in a cluster.

use crate::load::{Load, stream_config};
use crate::nodes::{self, MARIADB, POSTGRES, data_source, spread_evenly};
use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use tmc_testbed::{Endpoint, Http, Reply, Server, eventually};

async fn set(http: &Http, path: &str, value: &str) -> Reply {
    http.post("/v1/config", json!({"edits": [{"path": path, "value": value}]})).await
}

/// Returns once no node is behind.
async fn change(nodes: &[Server], through: usize, path: &str, value: &str) {
    assert_eq!(set(&nodes[through].http, path, value).await.ok()["applied"], true);
    let version = nodes[through].http.get("/v1/config").await.ok()["version"].take();
    for node in nodes {
        node.http.until("/v1/config/history?limit=1", |history| history["revisions"][0]["version"] == version).await;
    }
}

async fn all_transactions(http: &Http) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(at) = cursor {
        let mut page = http.get(&format!("/v1/streams/orders/transactions?limit=1000&cursor={at}")).await.ok();
        all.append(page["transactions"].as_array_mut().unwrap());
        cursor = page["next"].as_str().map(String::from);
    }
    all
}

#[tokio::test(flavor = "multi_thread")]
async fn a_route_is_added_and_its_destination_changed_on_three_nodes_under_load_with_nothing_lost() {
    let config = data_source("main", &POSTGRES.create_database("live")) + &stream_config("orders");
    let nodes = nodes::start(vec![config; 3]).await;
    let (load, hooks) = (
        Load::start(nodes.iter().map(Server::address).collect(), "orders", 2).await,
        [(); 2].map(|()| Endpoint::start()),
    );
    let webhook = |hook: &Endpoint| format!("kind = 'webhook'\nurl = '{}'", hook.url());
    load.goes_on().await;
    change(&nodes, 0, "destinations.hook", &webhook(&hooks[0])).await;
    change(&nodes, 1, "apps.default.streams.orders.routes", "topic = 'orders'\ndestination = 'hook'").await;
    let routed_from = time(&moment().await.into());
    hooks[0].inbox.first_arrivals(100).await;
    change(&nodes, 2, "destinations.hook", &webhook(&hooks[1])).await;
    hooks[1].inbox.first_arrivals(100).await;
    assert!(load.conclude().await.arrivals > 200);

    let arrivals = Vec::from_iter(hooks.iter().flat_map(|hook| hook.inbox.all()));
    let arrived = BTreeSet::from_iter(arrivals.iter().map(|it| it.header("tmc-transaction").unwrap().to_owned()));
    assert_eq!(arrived.len(), arrivals.len(), "a change is no fault, so nothing comes twice");
    for transaction in all_transactions(&nodes[0].http).await {
        let (has_arrived, is_delivered) =
            (arrived.contains(&text(&transaction["id"])), transaction["state"] == "delivered");
        assert!(
            has_arrived == is_delivered || !has_arrived && time(&transaction["prepared_at"]) < routed_from,
            "{transaction}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn data_sources_streams_keys_and_quotas_reach_every_node() {
    let main = POSTGRES.create_database("live_sources");
    let mut nodes = nodes::start(vec![data_source("main", &main) + &stream_config("orders"); 2]).await;
    let (bulk, empty) = (MARIADB.create_database("live_bulk"), MARIADB.create_database("live_empty"));
    let refusal =
        async |path, value: &str| set(&nodes[0].http, path, value).await.refused(400, "invalid_configuration");
    assert!(refusal("data_sources.twin", &format!("url = '{main}'")).await.contains("are one database"));
    assert!(refusal("data_sources.main", &format!("url = '{bulk}'")).await.contains("only the start-up file"));
    assert!(refusal("apps.default.streams.own", "data_source = 'embedded'").await.contains("only one node"));
    change(&nodes, 0, "data_sources.bulk", &format!("url = '{bulk}'")).await;
    assert!(refusal("apps.default.streams.orders", "data_source = 'bulk'").await.contains("tmc store move"));

    change(&nodes, 1, "apps.default.streams.default", &format!("data_source = 'bulk'\n{TO_QUEUE}")).await;
    assert_eq!(MARIADB.query("live_bulk", "SELECT count(*) FROM tmc_default_default"), "0\n");
    nodes[0].http.prepare(one("a")).await;
    assert!(refusal("data_sources.bulk", &format!("url = '{empty}'")).await.contains("does not hold its stream"));
    change(&nodes, 0, "data_sources.bulk", &format!("url = '{bulk}?sslmode=disable'")).await;
    nodes[1].http.act("a", "commit").await.ok();

    change(&nodes, 0, "apps.default", "quota.backlog = 1").await;
    spread_evenly(&nodes).await;
    let mut sent = 0;
    eventually("the other stream's backlog counts", async || {
        sent += 1;
        let (path, id) = ("/v1/streams/orders/transactions", sent.to_string());
        let reply = nodes[0].http.post(path, json!({"id": id, "messages": [{"topic": "orders", "body": ""}]})).await;
        nodes[0].http.post(&format!("{path}/{id}/rollback"), json!({})).await.ok();
        reply.status == 429
    })
    .await;

    let key = text(&nodes[0].http.post("/v1/keys", json!({"operator": "root"})).await.ok()["key"]);
    eventually("the other node needs the key", async || nodes[1].http.get("/v1/status").await.status == 401).await;
    nodes[1].crash_and_restart().await;
    assert_eq!(nodes[1].http.with_key(&key).consume("g", 1).await, ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_cannot_run_a_version_says_so_and_catches_up_when_it_can() {
    let nodes = nodes::start(vec![data_source("main", &POSTGRES.create_database("live_behind")); 2]).await;
    nodes[0].http.until("/v1/cluster", |it| it["data_sources"][0]["nodes"].as_array().unwrap().len() == 2).await;
    std::fs::write(nodes[0].folder().join("url"), "http://127.0.0.1:1").unwrap();
    let change = set(&nodes[0].http, "destinations.hook", "kind = 'webhook'\nurl.file = 'url'").await.ok();
    assert!(text(&change["warnings"][0]).contains(&nodes[1].address()), "{change}");
    eventually("it raises an alert", async || nodes[1].http.alerts().await == ["configuration"]).await;
    nodes[1].http.prepare(one("a")).await;
    std::fs::copy(nodes[0].folder().join("url"), nodes[1].folder().join("url")).unwrap();
    eventually("it has caught up", async || nodes[1].http.alerts().await.is_empty()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn live_changes_and_keys_come_along_when_an_embedded_server_grows_into_a_database() {
    let (mut server, nobody) = start("").await;
    let (main, bulk) = (POSTGRES.create_database("live_grown"), MARIADB.create_database("live_moved"));
    set(&nobody, "apps.default.streams.default", TO_QUEUE).await.ok();
    set(&nobody, "data_sources.bulk", &format!("url = '{bulk}'")).await.ok();
    let root = nobody.with_key(&text(&nobody.post("/v1/keys", json!({"operator": "root"})).await.ok()["key"]));
    root.prepare(one("a")).await;
    server.configure(&data_source("main", &main));
    for arguments in [&["--from", "embedded"][..], &["--from", "main", "--to", "bulk"]] {
        server.terminate().await;
        let mut command = std::process::Command::new(TMC);
        tmc_testbed::output_of(
            command.args(["store", "move", "--config", "tmc.toml"]).args(arguments).current_dir(server.folder()),
        );
        server.launch().await;
        nobody.get("/v1/status").await.refused(401, "unauthenticated");
        root.look("a").await;
    }
    assert!(root.get("/v1/config").await.text.contains(r#"data_source = \"bulk\""#));

    server.configure("");
    assert_eq!(server.try_launch(&[]).await, Err(Some(1)));
    assert!(server.log().contains("it was moved to the data source \"main\""));
}
