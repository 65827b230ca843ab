//! Operators' actions on single transactions and on routes.

use crate::delivery::{TO_HOOK, bodies, route};
use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::Endpoint;

fn states(transaction: &Value) -> Vec<Vec<String>> {
    transaction["messages"].as_array().unwrap().iter().map(|message| each(&message["routes"], "state")).collect()
}

#[tokio::test]
async fn a_pause_holds_a_route_through_a_crash() {
    let hook = Endpoint::start();
    let (mut server, tmc) = start(&stream(&[TO_HOOK], &[("hook", &hook)])).await;
    let (pause, resume) = (format!("{STREAM}/routes/pause"), format!("{STREAM}/routes/resume"));
    let paused = tmc.post(&pause, json!({"route": "t/hook", "by": "ops", "reason": "an upgrade"})).await.ok();
    assert_eq!((&paused["paused"], &paused["topic"]), (&json!(true), &json!("t")));
    assert!(server.log().contains("an upgrade"));
    tmc.post(&pause, json!({"route": "nowhere"})).await.refused(404, "unknown_route");
    tmc.publish(one("a")).await;
    server.crash_and_restart().await;
    tmc.post("/v1/direct", json!({"topic": "t", "body": "direct"})).await.refused(503, "unavailable");
    let held = route(&tmc, "t/hook", |_| true).await;
    assert_eq!((&held["paused"], &held["pending"], bodies(&hook).len()), (&json!(true), &json!(1), 0));
    assert_eq!(tmc.post(&resume, json!({"route": "t/hook"})).await.ok()["paused"], false);
    tmc.reaches("a", "delivered").await;
}

#[tokio::test]
async fn actions_can_take_one_message_or_route_and_record_who_and_why() {
    let (left, right) = (Endpoint::start(), Endpoint::start());
    let routes = r#"routes = [{ topic = "t", destination = "left" }, { topic = "t", destination = "right" }]"#;
    let (_server, tmc) = start(&stream(&[routes], &[("left", &left), ("right", &right)])).await;
    let messages = ["first", "second"].map(|body| json!({"topic": "t", "body": body, "delay": "1h"}));
    let ids = tmc.publish(json!({"id": "a", "messages": messages})).await["message_ids"].take();
    tmc.act("a", "discard").await.refused(409, "wrong_state");

    let narrow = json!({"message": ids[1], "route": "t/right", "by": "ops", "reason": "a duplicate"});
    assert_eq!(tmc.act_with("a", "mark-dead", narrow).await.ok()["state"], "dead");
    let marked = tmc.look("a").await;
    assert_eq!(states(&marked), [["pending", "pending"], ["pending", "dead"]]);
    let event = find(&marked["timeline"], "event", "mark-dead");
    assert_eq!(
        ["by", "reason", "route", "message"].map(|it| text(&event[it])),
        ["ops", "a duplicate", "t/right", &text(&ids[1])]
    );

    tmc.act("a", "mark-dead").await.ok();
    tmc.act_with("a", "discard", json!({"route": "t/right"})).await.ok();
    tmc.act_with("a", "discard", json!({"message": ids[0]})).await.ok();
    assert_eq!(states(&tmc.look("a").await), [["discarded", "discarded"], ["dead", "discarded"]]);
    tmc.act("a", "resend").await.ok();
    tmc.reaches("a", "discarded").await;
    assert_eq!((bodies(&left), bodies(&right)), (vec!["second".into()], vec![]));

    tmc.act_with("a", "resend", json!({"route": "nowhere"})).await.refused(404, "unknown_route");
    tmc.act_with("a", "resend", json!({"message": "f".repeat(32)})).await.refused(404, "unknown_message");
    tmc.act("nobody", "resend").await.refused(404, "unknown_transaction");
}

#[tokio::test]
async fn a_delivered_transaction_can_be_resent_and_an_undecided_one_cannot() {
    let hook = Endpoint::start();
    let (_server, tmc) = start(&stream(&[TO_HOOK], &[("hook", &hook)])).await;
    tmc.prepare(one("a")).await;
    for action in ["resend", "mark-dead", "discard", "release", "dismiss"] {
        tmc.act("a", action).await.refused(409, "wrong_state");
    }
    tmc.act("a", "commit").await.ok();
    tmc.reaches("a", "delivered").await;
    assert_eq!(tmc.act("a", "resend").await.ok()["state"], "committed");
    let timeline = &tmc.reaches("a", "delivered").await["timeline"];
    assert_eq!(each(timeline, "event"), ["prepared", "committed", "delivered", "resend", "delivered"]);
    let seen = hook.inbox.all();
    assert_eq!((seen.len(), seen[0].id()), (2, seen[1].id()));
}

#[tokio::test]
async fn deleting_something_unfinished_needs_force() {
    let (mut server, tmc) = start("").await;
    tmc.publish_all(["finished", "a", "b"].map(one)).await;
    assert_eq!(tmc.consume("g", 1).await, ["finished"]);
    let at = |id| format!("{TRANSACTIONS}/{id}");
    let deleted = tmc.delete(&at("finished")).await.ok();
    assert_eq!((&deleted["state"], &deleted["messages"][0]["body"]), (&json!("delivered"), &json!("finished")));
    assert!(tmc.delete(&at("a")).await.refused(409, "wrong_state").contains("force"));
    tmc.delete(&at("a?force=true&by=ops&reason=test+data")).await.ok();
    tmc.send("DELETE", &at("b"), r#"{"force": true}"#).await.ok();
    assert!(server.log().contains("test data"));
    tmc.assert_empty("g").await;
    server.crash_and_restart().await;
    tmc.get(&at("a")).await.refused(404, "unknown_transaction");
    tmc.delete(&at("a")).await.refused(404, "unknown_transaction");
    assert!(tmc.listed("").await.is_empty());
    let status = tmc.get(&format!("{STREAM}/status")).await.ok();
    assert_eq!([&status["streams"][0]["counts"]["committed"], &status["streams"][0]["groups"][0]["lag"]], [0, 0]);
}

#[tokio::test]
async fn an_operators_rollback_of_a_mistyped_id_is_refused() {
    let (_server, tmc) = start("").await;
    tmc.act_with("typo", "rollback", json!({"by": "on-call"})).await.refused(404, "unknown_transaction");
    assert!(tmc.listed("").await.is_empty());
}

#[tokio::test]
async fn a_later_groups_dead_message_is_alerted_listed_explained_and_resent() {
    let (_server, tmc) = start(&stream(&["retry = { attempts = 1 }", TO_QUEUE], &[])).await;
    for id in ["first", "second"] {
        tmc.publish(with(one(id), json!({"order_key": "k"}))).await;
    }
    assert_eq!(tmc.consume("early", 2).await, ["first", "second"]);
    let received = tmc.in_group("late", "receive", json!({})).await.ok();
    tmc.in_group("late", "nack", json!({"receipts": each(&received["messages"], "receipt")})).await.ok();

    assert_eq!(find(&tmc.get("/v1/status").await.ok()["alerts"], "kind", "dead")["route"], "t/queue/late");
    let listed = tmc.get(&format!("{TRANSACTIONS}?state=dead&route=t/queue/late")).await.ok();
    assert_eq!(each(&listed["transactions"], "id"), ["first"]);
    let second = tmc.reaches("second", "delivered").await;
    assert_eq!(find(&second["messages"][0]["routes"], "route", "t/queue/late")["held_back_by"], "first");
    tmc.post(&format!("{STREAM}/jobs"), json!({"task": "resend", "topic": "typo"})).await.refused(404, "unknown_topic");
    tmc.post(&format!("{STREAM}/jobs"), json!({"task": "resend"})).await;
    assert_eq!(tmc.consume("late", 2).await, ["first", "second"]);
}
