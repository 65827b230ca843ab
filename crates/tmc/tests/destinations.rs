//! Order on every destination, through an outage of each and through kills of TMC (G8, G9).

use serde_json::{Value, json};
use std::collections::HashSet;
use std::ops::Range;
use tmc_testbed::{ActiveMq, Endpoint, Http, Inbox, Kafka, Proxy, RabbitMq, Server, eventually};

const KEYS: usize = 20;
const ROUNDS: usize = 500;
const STREAM: &str = "/v1/streams/ledger";
const GROUP: &str = "/v1/topics/open.ledger/groups/reader";

/// With one attempt, a message that the outage cost any would be dead, and would hold back its key.
fn config(kafka: &Kafka, rabbitmq: &RabbitMq, activemq: &ActiveMq, webhook: &Proxy) -> String {
    let (kafka, rabbitmq, activemq, webhook) = (kafka.address(), rabbitmq.url(), activemq.url(), webhook.port());
    format!(
        r#"
        [destinations]
        kafka = {{ kind = "kafka", brokers = ["{kafka}"] }}
        rabbitmq = {{ kind = "rabbitmq", url = "{rabbitmq}" }}
        activemq = {{ kind = "activemq", url = "{activemq}" }}
        webhook = {{ kind = "webhook", url = "http://127.0.0.1:{webhook}" }}

        [apps.default.streams.ledger]
        retry = {{ attempts = 1, backoff = "100ms", max_backoff = "500ms" }}
        routes = [
            {{ topic = "open.ledger", destination = "kafka" }},
            {{ topic = "open.ledger", destination = "rabbitmq" }},
            {{ topic = "open.ledger", destination = "activemq" }},
            {{ topic = "open.ledger", destination = "webhook" }},
            {{ topic = "open.ledger", destination = "queue" }},
        ]
        "#
    )
}

/// Commits in the opposite order to the prepares, which are what must count.
async fn produce(http: &Http, rounds: Range<usize>) {
    let ids: Vec<_> = rounds.flat_map(|round| (0..KEYS).map(move |key| (key, format!("{key}-{round}")))).collect();
    let prepares = ids.iter().map(|(key, id)| {
        let messages = [json!({"topic": "open.ledger", "body": id})];
        json!({"prepare": {"id": id, "order_key": key.to_string(), "messages": messages}})
    });
    let calls: Vec<_> = prepares.chain(ids.iter().rev().map(|(_, id)| json!({"commit": id}))).collect();
    let reply = http.post(&format!("{STREAM}/batch"), json!({"calls": calls})).await.ok();
    assert_eq!(reply["results"].as_array().unwrap().iter().find(|result| !result["error"].is_null()), None);
}

/// Adds what the built-in queue gives to `bodies`, until there are `count` different ones.
async fn consume(http: &Http, bodies: &mut Vec<String>, count: usize) {
    let mut seen: HashSet<String> = bodies.iter().cloned().collect();
    while seen.len() < count {
        let request = json!({"max": 100, "wait": "60s", "visibility": "10m"});
        let reply = http.post(&format!("{GROUP}/receive"), request).await.ok();
        let messages = reply["messages"].as_array().unwrap();
        assert!(!messages.is_empty(), "the queue ran dry after {}", seen.len());
        let received = messages.iter().map(|message| message["body"].as_str().unwrap().to_owned());
        bodies.extend(received.filter(|body| seen.insert(body.clone())));
        let receipts: Vec<_> = messages.iter().map(|message| &message["receipt"]).collect();
        http.post(&format!("{GROUP}/ack"), json!({"receipts": receipts})).await.ok();
    }
}

async fn routes(http: &Http) -> Vec<Value> {
    http.get(&format!("{STREAM}/routes")).await.ok()["routes"].as_array().unwrap().clone()
}

async fn wait_for(inboxes: &[(&str, Inbox)], rounds: usize) {
    for (_, inbox) in inboxes {
        inbox.first_arrivals(KEYS * rounds).await;
    }
}

fn assert_in_order<'a>(destination: &str, bodies: impl Iterator<Item = &'a str>) {
    let mut next = [0; KEYS];
    for body in bodies {
        let key: usize = body.split('-').next().unwrap().parse().unwrap();
        assert_eq!(body, format!("{key}-{}", next[key]), "on {destination}");
        next[key] += 1;
    }
    assert_eq!(next, [ROUNDS; KEYS], "on {destination}");
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_keep_their_order_through_outages_and_restarts() {
    let (kafka, rabbitmq, activemq, endpoint) =
        (Kafka::start(), RabbitMq::start(), ActiveMq::start(), Endpoint::start());
    let (brokers, webhook) = ([&kafka.service, &rabbitmq.service, &activemq.service], Proxy::to(endpoint.port()));
    kafka.create_topic("open.ledger", 3, &[]).await;
    rabbitmq.create_queue("open.ledger", &[]).await;
    let inboxes = [
        ("kafka", kafka.read("open.ledger")),
        ("rabbitmq", rabbitmq.read("open.ledger")),
        ("activemq", activemq.read("open.ledger")),
        ("webhook", endpoint.inbox.clone()),
    ];
    let mut server = Server::start(env!("CARGO_BIN_EXE_tmc"), &config(&kafka, &rabbitmq, &activemq, &webhook)).await;
    let (http, mut queued) = (server.http.clone(), Vec::new());

    // Every destination dies with messages on their way, and the built-in queue carries on.
    produce(&http, 0..20).await;
    wait_for(&inboxes, 20).await;
    produce(&http, 20..150).await;
    brokers.iter().for_each(|broker| broker.kill());
    webhook.cut().await;
    produce(&http, 150..250).await;
    let paused = async || routes(&http).await.iter().filter(|route| !route["outage"].is_null()).count();
    eventually("four routes are paused", async || paused().await == 4).await;
    consume(&http, &mut queued, KEYS * 200).await;

    // TMC starts while they are down, and is killed again while the backlog drains.
    server.crash_and_restart().await;
    produce(&http, 250..350).await;
    brokers.iter().for_each(|broker| broker.restart());
    webhook.heal().await;
    wait_for(&inboxes, 200).await;
    produce(&http, 350..450).await;
    http.post(&format!("{GROUP}/receive"), json!({"visibility": "10m"})).await.ok();
    server.crash_and_restart().await;
    produce(&http, 450..ROUNDS).await;

    consume(&http, &mut queued, KEYS * ROUNDS).await;
    assert_in_order("the built-in queue", queued.iter().map(String::as_str));
    for (name, inbox) in &inboxes {
        assert_in_order(name, inbox.first_arrivals(KEYS * ROUNDS).await.iter().map(|arrival| arrival.text()));
    }
    let is_idle = |route: &Value| route["pending"] == 0 && route["dead"] == 0 && route["outage"].is_null();
    eventually("every route is done", async || routes(&http).await.iter().all(is_idle)).await;
}
