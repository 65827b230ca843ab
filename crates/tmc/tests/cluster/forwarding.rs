//! Any node takes any call, also while streams change hands.

use crate::nodes::{self, POSTGRES, data_source, owner_of, spread_evenly};
use crate::support::*;
use itertools::Itertools;
use serde_json::json;
use std::process::Command;
use std::time::Duration;
use tmc_client::{Client, Message, Transaction, Verdict};
use tmc_testbed::{Server, output_of};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

/// The owner of the only stream, and another node.
async fn pair(database: &str, lines: &[&str]) -> [Server; 2] {
    let config = data_source("main", &POSTGRES.create_database(database)) + &stream(lines, &[]);
    let mut nodes = nodes::start([config.clone(), config]).await;
    [nodes.swap_remove(owner_of(&nodes, "default").await), nodes.remove(0)]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_is_not_the_owner_takes_every_kind_of_call() {
    let [owner, other] = pair("every_call", &[TO_QUEUE, QUICK_RETRY]).await;
    let tmc = &other.http;
    let two =
        json!({"id": "a", "order_key": "k", "messages": [{"topic": "t", "body": "a0"}, {"topic": "t", "body": "a1"}]});
    let prepared = tmc.prepare(two.clone()).await;
    assert_eq!(owner.http.post(TRANSACTIONS, two).await.ok()["message_ids"], prepared["message_ids"]);
    tmc.post(TRANSACTIONS, one("a")).await.refused(409, "id_in_use");
    tmc.publish(with(one("b"), json!({"order_key": "k"}))).await;
    assert_eq!(tmc.look("b").await["messages"][0]["routes"][0]["held_back_by"], "a");
    tmc.act("a", "commit").await.ok();
    assert_eq!(tmc.consume("g", 3).await, ["a0", "a1", "b"]);
    assert_eq!(tmc.look("a").await, owner.http.look("a").await);
    assert_eq!(tmc.get(&format!("/v1/messages/{}", text(&prepared["message_ids"][1]))).await.ok()["id"], "a");
    assert_eq!(tmc.listed("state=delivered").await, ["b", "a"]);

    assert_eq!(tmc.post("/v1/direct", json!({"topic": "t", "body": "c"})).await.ok()["routes"], json!(["t/queue"]));
    for _ in 0..2 {
        tmc.settle("g", "nack", &tmc.take("g", 1).await).await;
    }
    assert_eq!(tmc.alerts().await, ["dead"]);
    assert_eq!(tmc.get("/v1/causes").await.ok()["routes"][0]["route"], "t/queue/g");
    assert_eq!(tmc.get("/v1/transactions?q=a").await.ok()["results"][0]["transaction"]["id"], "a");
    for page in ["/", "/flow", "/groups", "/dead", "/cluster"] {
        let page = tmc.get(page).await;
        assert!(page.status == 200 && page.text.contains("app=default&amp;stream=default"), "{page:?}");
    }
    let job = tmc.post(&format!("{STREAM}/jobs"), json!({"task": "resend"})).await.ok();
    tmc.until(&format!("{STREAM}/jobs/{}", job["id"]), |job| job["state"] == "done").await;
    tmc.post(&format!("{STREAM}/routes/pause"), json!({"route": "t/queue/g"})).await.ok();
    tmc.assert_empty("g").await;
    tmc.post(&format!("{STREAM}/routes/resume"), json!({"route": "t/queue/g"})).await.ok();
    assert_eq!(tmc.consume("g", 1).await, ["c"]);
    tmc.in_group("g", "rewind", json!({})).await.ok();
    assert_eq!(tmc.consume("g", 4).await.into_iter().sorted().collect_vec(), ["a0", "a1", "b", "c"]);
    tmc.in_group("g", "receive", json!({"tags": "x"})).await.refused(409, "filter_mismatch");
    assert_eq!(tmc.delete("/v1/topics/t/groups/g").await.ok()["task"], "forget_group");

    let counted = async |node: &Server| node.http.get("/metrics").await.text.contains("tmc_prepares_total{");
    assert_eq!((counted(&owner).await, counted(&other).await), (true, false));
    let shown = output_of(Command::new(TMC).args([
        "cluster",
        "status",
        "--server",
        &format!("127.0.0.1:1,{}", other.address()),
    ]));
    let row = |first: &str| {
        shown.lines().map(|line| line.split_whitespace().collect_vec()).find(|row| row.first() == Some(&first))
    };
    assert_eq!(row("default").unwrap(), ["default", "default", "main", &owner.address()], "{shown}");
    assert_eq!(row(&other.address()).unwrap()[1..3], ["main", "live"], "{shown}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_check_back_reaches_a_producer_on_another_node() {
    let [owner, other] = pair("check_back", &[TO_QUEUE, "check = { after = '50ms' }"]).await;
    owner.http.prepare(one("forgotten")).await;
    let producer = Client::new(&other.address()).unwrap().producer().checker(async |_| Ok(Verdict::Commit));
    let producer = producer.connect().await.unwrap();
    assert_eq!(owner.http.reaches("forgotten", "committed").await["decision"]["decider"], "check_back");
    producer.close().await;
    owner.http.until("/v1/status", |status| status["streams"][0]["checkers"] == 0).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stranger_on_the_nodes_link_is_hung_up_on() {
    let [owner, other] = pair("stranger", &[TO_QUEUE]).await;
    let mut socket = tokio::net::TcpStream::connect(owner.address()).await.unwrap();
    socket
        .write_all(b"GET /peer HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: tmc-peer\r\n\r\n")
        .await
        .unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(socket.read_u8().await.unwrap());
    }
    socket.write_all(&[7; 16 + 32]).await.unwrap();
    let mut told = Vec::new();
    socket.read_to_end(&mut told).await.unwrap();
    assert_eq!((&head[..12], &told[1 + 8 + 16..]), (&b"HTTP/1.1 101"[..], &[0; 32][..]), "no proof is sent");
    other.http.publish(one("a")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rolling_restart_fails_no_call() {
    let config = data_source("main", &POSTGRES.create_database("rolling")) + &stream(&[TO_QUEUE], &[]);
    let mut nodes = nodes::start([(); 4].map(|()| config.clone())).await;
    spread_evenly(&nodes).await;
    // This one stays up for a caller that repeats nothing.
    let steady = nodes.swap_remove((owner_of(&nodes, "default").await + 1) % 4);
    let sdk = Client::new(&nodes.iter().map(Server::address).join(",")).unwrap().timeout(Duration::from_secs(30));
    let (producer, done) = (sdk.producer().connect().await.unwrap(), CancellationToken::new());
    let consumer = sdk.consumer("t", "g").visibility(Duration::from_secs(3)).connect().await.unwrap();

    let by_sdk = async {
        let mut sent = Vec::new();
        while !done.is_cancelled() {
            sent.push(format!("sdk-{}", sent.len()));
            let message = Message::new("t", sent[sent.len() - 1].clone());
            producer.prepare(Transaction::from(message).order_key("sdk")).await.unwrap().commit().await.unwrap();
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        sent
    };
    let by_http = async {
        let mut sent = Vec::new();
        while !done.is_cancelled() {
            let id = format!("http-{}", sent.len());
            steady.http.prepare(one(&id)).await;
            assert_eq!(steady.http.look(&id).await["state"], "prepared");
            steady.http.act(&id, "commit").await.ok();
            sent.push(id);
        }
        sent
    };
    let restarts = async {
        for node in [0, 1, 2, 0, 1, 2] {
            assert_eq!(nodes[node].terminate().await, Some(0));
            nodes[node].launch().await;
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
        done.cancel();
    };
    let arrived = parking_lot::Mutex::new(Vec::new());
    let consuming = async {
        loop {
            for delivery in consumer.receive_batch(100, Duration::from_secs(1)).await.unwrap() {
                arrived.lock().push(String::from_utf8(delivery.body().to_vec()).unwrap());
                consumer.ack(delivery);
            }
        }
    };
    let producing = async {
        let (by_sdk, by_http, ()) = tokio::join!(by_sdk, by_http, restarts);
        steady.http.until("/v1/status", |status| status["streams"][0]["counts"]["committed"] == 0).await;
        (by_sdk, by_http)
    };
    let (by_sdk, by_http) = tokio::select! { sent = producing => sent, never = consuming => never };
    let (of_sdk, of_http): (Vec<_>, Vec<_>) =
        arrived.into_inner().into_iter().unique().partition(|it| it.starts_with("sdk"));
    assert_eq!(of_sdk, by_sdk);
    assert_eq!(of_http.into_iter().sorted().collect_vec(), by_http.into_iter().sorted().collect_vec());
}
