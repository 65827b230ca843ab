//! Several data sources in one deployment, and the ones that a node must not start on.

use crate::load::stream_config;
use crate::nodes::{self, MARIADB, POSTGRES, data_source, spread_evenly};
use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Http, Proxy, Reply, Server, eventually};

async fn send(node: &Http, stream: &str) -> Reply {
    let transaction = json!({"commit": true, "messages": [{"topic": stream, "body": "x"}]});
    node.post(&format!("/v1/streams/{stream}/transactions"), transaction).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_data_source_that_is_down_stops_only_its_streams() {
    let link = Proxy::to(MARIADB.port());
    let second = MARIADB.create_database("mixed").replace(&MARIADB.port().to_string(), &link.port().to_string());
    let sources = data_source("main", &POSTGRES.create_database("mixed")) + &data_source("second", &second);
    let config = sources + &stream_config("orders") + &stream_config("mail") + "data_source = 'second'\n";
    let mut nodes = nodes::start([config.clone(), config]).await;
    spread_evenly(&nodes).await;
    let kept = send(&nodes[0].http, "mail").await.expect(201);

    link.cut().await;
    nodes[1].crash_and_restart().await;
    for node in &nodes {
        eventually("the outage is known", async || send(&node.http, "mail").await.text.contains("is down")).await;
        assert!(send(&node.http, "mail").await.refused(503, "unavailable").contains("\"second\" is down"));
        send(&node.http, "orders").await.expect(201);
        node.http.get("/readyz").await.ok();
        assert_eq!(find(&node.http.get("/v1/status").await.ok()["alerts"], "kind", "unavailable")["stream"], "mail");
    }
    link.heal().await;
    spread_evenly(&nodes).await;
    let path = format!("/v1/streams/mail/transactions/{}", text(&kept["id"]));
    nodes[1].http.until(&path, |found| found["state"] == "committed").await;
}

async fn refusal(config: &str) -> String {
    let mut server = Server::stopped(TMC, config);
    assert_eq!(server.try_launch(&["--listen", &server.address()]).await, Err(Some(1)));
    assert!(!server.log().contains("hunter2"));
    server.log()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_does_not_start_where_it_could_not_keep_its_promises() {
    let url = POSTGRES.create_database("refusals");
    let main = data_source("main", &url);
    let nowhere = data_source("main", &format!("postgres://tmc:hunter2@127.0.0.1:{}/tmc", tmc_testbed::free_port()));
    assert!(refusal(&nowhere).await.contains("\"main\", which keeps the live configuration, cannot be read"));

    let twice = main.clone() + &data_source("again", &url) + &stream_config("a") + &stream_config("b");
    assert!(refusal(&(twice + "data_source = 'again'\n")).await.contains("are one database"));

    let mixed = main + &stream_config("c") + &stream_config("d") + "data_source = 'embedded'\n";
    let first = Server::start(TMC, &mixed).await;
    send(&first.http, "d").await.expect(201);
    assert!(refusal(&mixed).await.contains("can be on only one node"));
    send(&first.http, "c").await.expect(201);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_never_starts_afresh_while_another_data_source_may_hold_it() {
    let (old, new) = (POSTGRES.create_database("old_home"), data_source("next", &POSTGRES.create_database("new_home")));
    let moved = |old: &str| data_source("main", old) + &new + &stream_config("orders") + "data_source = 'next'\n";
    let mut first = Server::start(TMC, &(data_source("main", &old) + &stream_config("orders"))).await;
    assert!(refusal(&moved(&old)).await.contains(&format!("the node at {} has it", first.address())));
    first.http.post("/v1/streams/orders/transactions/finished/rollback", json!({})).await.ok();
    first.terminate().await;
    assert!(refusal(&moved(&old)).await.contains("tmc store move --from main"));
    let down = format!("postgres://tmc@127.0.0.1:{}/tmc", tmc_testbed::free_port());
    assert!(
        refusal(&moved(&down).replace("data_sources.main", "data_sources.old"))
            .await
            .contains("which may hold it, cannot be read")
    );

    let (embedded, _) = start(&stream_config("orders")).await;
    let mut beside = Server::stopped(TMC, &(new + &stream_config("orders") + "data_source = 'next'\n"));
    std::os::unix::fs::symlink(embedded.data(), beside.data()).unwrap();
    assert_eq!(beside.try_launch(&["--listen", &beside.address()]).await, Err(Some(1)));
    assert!(beside.log().contains("which may hold it, cannot be read"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_with_a_wrong_address_says_so_and_gives_its_streams_to_one_that_can_be_reached() {
    let config = data_source("main", &POSTGRES.create_database("advertise")) + &stream_config("orders");
    let (mut hidden, wrong) = (Server::stopped(TMC, &config), format!("127.0.0.1:{}", tmc_testbed::free_port()));
    hidden.try_launch(&["--listen", &hidden.address(), "--advertise", &wrong]).await.unwrap();
    let other = Server::start(TMC, &config).await;
    let has_moved = |cluster: &Value| cluster["data_sources"][0]["streams"][0]["owner"] == other.address();
    let cluster = hidden.http.until("/v1/cluster", has_moved).await;
    assert_eq!(find(&cluster["data_sources"][0]["nodes"], "address", &wrong)["state"], "unreachable");
    assert!(hidden.log().contains("check --advertise"));
    for node in [&hidden, &other] {
        send(&node.http, "orders").await.expect(201);
    }
}
