//! The alert webhook of a cluster.

use crate::load::stream_config;
use crate::nodes::{self, POSTGRES, data_source, owner_of, spread_evenly};
use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Arrival, Endpoint, Proxy, eventually};

/// Each change of this kind, with its `node`.
fn heard(requests: &[Arrival], kind: &str) -> Vec<Value> {
    let changes = requests.iter().flat_map(|request| {
        let body: Value = serde_json::from_str(request.text()).unwrap();
        let alerts = body["alerts"].as_array().unwrap().clone();
        alerts.into_iter().map(move |alert| with(alert, json!({"node": body["node"]})))
    });
    changes.filter(|alert| alert["kind"] == kind).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_streams_owner_tells_of_it_and_a_database_outage_is_one_alert() {
    let (pager, link) = (Endpoint::start(), Proxy::to(POSTGRES.port()));
    let url = POSTGRES.create_database("alerts").replace(&POSTGRES.port().to_string(), &link.port().to_string());
    let alerts = format!("[alerts]\nurl = '{}'\nevery = '50ms'\n", pager.url());
    let config = alerts + &data_source("main", &url) + &stream_config("orders") + &stream_config("mail");
    let mut nodes = nodes::start([config.clone(), config]).await;
    let owner = owner_of(&nodes, "orders").await;
    let (other, path) = (nodes[1 - owner].http.clone(), "/v1/streams/orders/transactions");
    let delayed = json!({"id": "a", "commit": true, "messages": [{"topic": "orders", "body": "", "delay": "1h"}]});
    other.post(path, delayed).await.expect(201);
    other.send("POST", &format!("{path}/a/mark-dead"), "").await.ok();
    pager.inbox.until(|requests| !heard(requests, "dead").is_empty()).await;
    let first = heard(&pager.inbox.all(), "dead").remove(0);
    assert_eq!((text(&first["node"]), text(&first["stream"])), (nodes[owner].address(), "orders".into()));

    // The heir goes on under the same id.
    nodes.remove(owner).terminate().await;
    spread_evenly(&nodes).await;
    pager.inbox.until(|requests| heard(requests, "dead").len() >= 2).await;

    let of_database = |requests: &[Arrival], status: &str| {
        heard(requests, "unavailable").iter().any(|it| it["data_source"] == "main" && it["status"] == status)
    };
    link.cut().await;
    pager.inbox.until(|requests| of_database(requests, "firing")).await;
    link.heal().await;
    pager.inbox.until(|requests| of_database(requests, "resolved")).await;
    let discard = format!("{path}/a/discard");
    eventually("the stream takes calls", async || other.send("POST", &discard, "").await.status == 200).await;
    pager.inbox.until(|requests| heard(requests, "dead").len() >= 3).await;
    let changes = json!(heard(&pager.inbox.all(), "dead"));
    assert_eq!(each(&changes, "status"), ["firing", "firing", "resolved"]);
    assert_eq!(each(&changes, "id"), [&*text(&first["id"]); 3]);
}
