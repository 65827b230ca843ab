//! `tmc txn`, `tmc message` and `tmc job`.

use crate::support::*;
use futures_util::future::join_all;
use serde_json::Value;
use tmc_testbed::{Endpoint, Server};

fn ids(listing: &Value) -> Vec<&str> {
    listing["transactions"].as_array().unwrap().iter().map(|it| it["id"].as_str().unwrap()).collect()
}

async fn state_after(server: &Server, line: &str) -> Value {
    cli_json(server, line).await["state"].take()
}

#[tokio::test]
async fn a_transaction_is_found_by_id_message_or_business_key() {
    let server = server(&shop("")).await;
    let sent = cli_json(&server, "send t hello --id one --business-key order-1").await;
    let message = sent["message_ids"][0].as_str().unwrap();
    for which in ["one", &format!("--message {}", message.to_uppercase()), "--business-key order-1"] {
        assert_eq!(cli_json(&server, &format!("txn get {which}")).await, stored(&server, "one").await);
    }
    cli(&server, "txn get one").await.shows(&["committed", "order-1", "hello", "t/queue", "prepared"]);
    cli(&server, &format!("message get {message}")).await.shows(&["one (committed)", "hello"]);
    assert_eq!(cli_json(&server, &format!("message get {message}")).await["transaction_id"], "one");

    cli(&server, "send t again --id two --business-key order-1").await.shows(&["two  committed"]);
    cli(&server, "txn get --business-key order-1").await.fails_with("two (committed), one (committed)");
    cli(&server, &format!("txn get two --message {message}")).await.fails_with("has no message");
    cli(&server, "txn get --business-key none").await.fails_with("no transaction");
    cli(&server, "txn get none").await.fails_with("unknown_transaction");
    cli(&server, "txn get").await.fails_with("required");
}

#[tokio::test]
async fn a_listing_filters_and_pages() {
    let server = server("").await;
    let producer = producer(&server).await;
    join_all((0..1200).map(|_| producer.send(message("a")))).await;
    cli(&server, "send other b --id open --prepare --business-key k").await.shows(&["prepared"]);
    for filter in ["--state Prepared", "--topic other --since 1h", "--business-key k"] {
        assert_eq!(ids(&cli_json(&server, &format!("txn list {filter}")).await), ["open"], "{filter}");
    }
    for filter in ["--state dead", "--conflict", "--until 2001-01-01T00:00:00+02:00"] {
        assert!(ids(&cli_json(&server, &format!("txn list {filter}")).await).is_empty(), "{filter}");
    }
    let page = cli_json(&server, "txn list --route t/queue --limit 1100").await;
    let rest = cli_json(&server, &format!("txn list --limit 500 --cursor {}", page["next"].as_str().unwrap())).await;
    assert_eq!((ids(&page).len(), ids(&rest).len()), (1100, 100));
    let table = cli(&server, "txn list").await;
    assert!(table.text().lines().count() == 51 && table.stderr().contains("--cursor"));
    cli(&server, "txn list --state gone").await.fails_with("one of prepared");
    cli(&server, "txn list --since yesterday").await.fails_with("how long ago");
}

#[tokio::test]
async fn decisions_need_a_yes_and_record_who_and_why() {
    let server = server("").await;
    for id in ["a", "b"] {
        cli(&server, &format!("send t x --prepare --id {id}")).await.text();
    }
    for verb in ["commit", "rollback", "discard", "delete", "release", "dismiss"] {
        cli(&server, &format!("txn {verb} a")).await.fails_with("--yes");
    }
    assert_eq!(state_after(&server, "txn check a").await, "prepared");
    assert_eq!(state_after(&server, "txn commit a --yes --by ops --reason paid").await, "committed");
    cli(&server, "txn get a").await.shows(&["by ops: paid"]);
    assert_eq!(state_after(&server, "txn rollback b -y").await, "rolled_back");
    let decision = stored(&server, "b").await["decision"].take();
    assert!(decision["decider"] == "operator" && decision["by"] == whoami::username().unwrap(), "{decision}");
    cli(&server, "txn rollback a --yes").await.fails_with("already_committed");

    cli(&server, "txn rollback typo --yes").await.fails_with("unknown_transaction");
    assert_eq!(stored(&server, "typo").await["code"], "unknown_transaction");

    cli(&server, "txn delete a --yes").await.fails_with("force");
    cli(&server, "txn delete a --yes --force").await.shows(&["a  deleted"]);
    assert_eq!(stored(&server, "a").await["code"], "unknown_transaction");
}

#[tokio::test]
async fn conflicts_are_released_or_dismissed() {
    let server = server("").await;
    let producer = producer(&server).await;
    for id in ["a", "b"] {
        cli(&server, &format!("send t {id} --prepare --id {id}")).await.text();
        cli(&server, &format!("txn rollback {id} --yes")).await.text();
        producer.commit(id).await.unwrap_err();
    }
    cli(&server, "txn list --conflict").await.shows(&["rolled_back, conflict"]);
    cli(&server, "status").await.shows(&["something needs a person", "release or dismiss: 2"]);
    cli(&server, "txn dismiss a --yes").await.text();
    cli(&server, "txn release b --yes").await.shows(&["released as release-"]);
    assert_eq!(next(&consumer(&server).await).await.body(), "b");
    assert!(ids(&cli_json(&server, "txn list --conflict").await).is_empty());
}

#[tokio::test]
async fn one_message_or_route_can_be_marked_dead_resent_and_discarded() {
    let routes =
        "{ topic = 't', destination = 'queue' }, { name = 'copy', topic = 't', destination = 'queue', target = 'u' }";
    let server = server(&format!("[apps.default.streams.shop]\nroutes = [{routes}]")).await;
    let transaction = tmc_client::Transaction::new(message("a")).message(message("b")).id("x");
    producer(&server).await.send(transaction).await.unwrap();
    let second = stored(&server, "x").await["messages"][1]["id"].as_str().unwrap().to_owned();
    let having = async |state: &str| {
        let (stored, mut found) = (stored(&server, "x").await, Vec::new());
        for message in stored["messages"].as_array().unwrap() {
            let routes = message["routes"].as_array().unwrap().iter().filter(|route| route["state"] == state);
            found.extend(routes.map(|route| format!("{} {}", message["body"], route["route"]).replace('"', "")));
        }
        found
    };
    assert_eq!(state_after(&server, &format!("txn mark-dead --message {second} --route copy")).await, "dead");
    assert_eq!(having("dead").await, ["b copy"]);
    assert_eq!(ids(&cli_json(&server, "txn list --state dead").await), ["x"]);
    assert_eq!(state_after(&server, "txn resend x").await, "committed");
    cli(&server, "txn mark-dead x --route copy").await.text();
    cli(&server, &format!("txn discard x --message {second} --yes")).await.text();
    assert_eq!([having("dead").await, having("discarded").await], [["a copy"], ["b copy"]]);
}

#[tokio::test]
async fn a_message_is_acked_by_its_id() {
    let hook = Endpoint::start();
    let server = server(&hooked(&hook)).await;
    cli(&server, "send t x --id a").await.text();
    let message = awaited_ack(&server, "a").await;
    assert_eq!(state_after(&server, &format!("message ack {message} --route t/hook")).await, "delivered");
}

#[tokio::test]
async fn jobs_resend_and_replay_and_can_be_steered() {
    let server = server(&shop("retry = { attempts = 1 }")).await;
    let (producer, consumer) = (producer(&server).await, consumer(&server).await);
    join_all((0..30).map(|_| producer.send(message("a")))).await;
    for _ in 0..30 {
        consumer.nack(next(&consumer).await, "no", None).await.unwrap();
    }
    let resent = cli(&server, "job resend --topic t --rate 100 --reason mended --json").await;
    assert!(resent.json()["done"] == 30 && resent.json()["state"] == "done", "{}", resent.text());
    assert!(resent.stderr().contains("of at most 30 transactions"), "{}", resent.stderr());
    for _ in 0..30 {
        consumer.ack(next(&consumer).await).await.unwrap();
    }

    cli(&server, "job replay --yes").await.fails_with("--since");
    cli(&server, "job replay --since 1h").await.fails_with("--yes");
    let slow = cli_json(&server, "job replay --since 1h --rate 1 --no-wait --yes").await["id"].take();
    for (verb, state) in [("pause", "paused"), ("get", "paused"), ("resume", "running"), ("cancel", "cancelled")] {
        assert_eq!(state_after(&server, &format!("job {verb} {slow}")).await, state);
    }
    assert!(!cli(&server, &format!("job get {slow} --wait")).await.0.status.success());
    cli(&server, "job replay --since 1h --yes").await.shows(&["replay", "done"]);
    for _ in 0..30 {
        consumer.ack(next(&consumer).await);
    }
    cli(&server, "job list").await.shows(&["resend", "cancelled"]);
    cli(&server, "job get 99").await.fails_with("unknown_job");
}
