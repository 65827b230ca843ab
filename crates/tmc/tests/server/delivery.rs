//! Routes to real webhooks: fan-out, outages, order, consumers' acks and direct sends.

use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Endpoint, Http, Reaction};

pub const TO_HOOK: &str = r#"routes = [{ topic = "t", destination = "hook" }]"#;

pub async fn route(tmc: &Http, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let routes = tmc.until(&format!("{STREAM}/routes"), |it| holds(find(&it["routes"], "name", name))).await;
    find(&routes["routes"], "name", name).clone()
}

pub fn bodies(endpoint: &Endpoint) -> Vec<String> {
    endpoint.inbox.all().iter().map(|arrival| arrival.text().into()).collect()
}

#[tokio::test]
async fn a_topic_fans_out_and_each_route_keeps_its_own_state() {
    let (all, paid) = (Endpoint::start(), Endpoint::start());
    paid.react(|_| Reaction::status(422));
    let routes = r#"routes = [
        { topic = "t", destination = "all" },
        { topic = "t", destination = "paid", name = "billing", tags = "paid", retry = { attempts = 3 } },
        { topic = "t", destination = "queue" }]"#;
    let (_server, tmc) = start(&stream(&[QUICK_RETRY, routes], &[("all", &all), ("paid", &paid)])).await;
    let sent = tmc.publish(json!({"id": "a", "messages": [{"topic": "t", "body": "a", "tag": "paid"}]})).await;
    tmc.publish(one("b")).await;
    assert_eq!(tmc.consume("g", 2).await, ["a", "b"]);
    tmc.reaches("b", "delivered").await;
    route(&tmc, "t/all", |it| it["pending"] == 0).await;
    let dead = tmc.reaches("a", "dead").await;
    let billing = find(&dead["messages"][0]["routes"], "route", "billing");
    assert!(billing["attempts"] == 3 && text(&billing["last_error"]).contains("422"), "{billing}");
    assert_eq!(bodies(&paid), ["a"; 3]);

    paid.react(|_| Reaction::status(204));
    tmc.act("a", "resend").await.ok();
    tmc.reaches("a", "delivered").await;
    assert_eq!((bodies(&paid).len(), bodies(&all).len()), (4, 2));
    for arrival in paid.inbox.all() {
        assert_eq!((arrival.id(), arrival.header("tmc-transaction")), (&*text(&sent["message_ids"][0]), Some("a")));
    }
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn an_outage_pauses_the_route_and_spends_no_attempts() {
    let hook = Endpoint::start();
    hook.react(|_| Reaction::status(503));
    let (mut server, tmc) = start(&stream(&[QUICK_RETRY, TO_HOOK], &[("hook", &hook)])).await;
    tmc.publish(one("a")).await;
    hook.inbox.until(|seen| seen.len() >= 5).await;
    tmc.publish(one("b")).await;
    let down = route(&tmc, "t/hook", |it| it["outage"].is_object()).await;
    assert!(down["pending"] == 2 && text(&down["outage"]["error"]).contains("503"), "{down}");
    server.crash_and_restart().await;
    hook.react(|_| Reaction::status(200));
    for id in ["a", "b"] {
        assert_eq!(tmc.reaches(id, "delivered").await["messages"][0]["routes"][0]["attempts"], 1);
    }
    route(&tmc, "t/hook", |it| it["outage"].is_null() && it["pending"] == 0).await;
}

#[tokio::test]
async fn a_hanging_endpoint_delays_no_other_route() {
    let (hanging, healthy) = (Endpoint::start(), Endpoint::start());
    hanging.react(|_| Reaction::Hang);
    let routes = r#"routes = [
        { topic = "t", destination = "hanging", timeout = "2m", concurrency = 2 },
        { topic = "t", destination = "healthy" }]"#;
    let (_server, tmc) = start(&stream(&[routes], &[("hanging", &hanging), ("healthy", &healthy)])).await;
    tmc.publish_all((0..20).map(|number| one(&number.to_string()))).await;
    healthy.inbox.first_arrivals(20).await;
    assert_eq!(route(&tmc, "t/hanging", |it| it["in_flight"] == 2).await["pending"], 20);
    assert!(hanging.inbox.all().len() <= 2);
}

#[tokio::test]
async fn keys_keep_their_order_through_refusals_and_a_crash() {
    let (hook, accepted) = (Endpoint::start(), std::sync::Arc::new(parking_lot::Mutex::new(Vec::new())));
    let (mut random, taken) = (fastrand::Rng::with_seed(7), accepted.clone());
    hook.react(move |arrival| {
        let status = [400, 503, 200, 200, 200, 200, 200, 200][random.usize(..8)];
        taken.lock().extend((status == 200).then(|| arrival.text().to_owned()));
        Reaction::status(status)
    });
    let retry = "retry = { attempts = 100, backoff = '5ms', max_backoff = '20ms' }";
    let (mut server, tmc) = start(&stream(&[retry, TO_HOOK], &[("hook", &hook)])).await;
    let ids: Vec<_> = (0..25).flat_map(|number| ["a", "b", "c", "d"].map(|key| format!("{key}{number}"))).collect();
    tmc.publish_all(ids.iter().map(|id| with(one(id), json!({"order_key": id[..1]})))).await;
    hook.inbox.first_arrivals(30).await;
    server.crash_and_restart().await;
    route(&tmc, "t/hook", |it| it["pending"] == 0).await;
    for key in ["a", "b", "c", "d"] {
        let of_key = |ids: &[String]| {
            itertools::Itertools::unique(ids.iter().filter(|id| id.starts_with(key)).cloned()).collect::<Vec<_>>()
        };
        assert_eq!(of_key(&accepted.lock()), of_key(&ids));
    }
}

#[tokio::test]
async fn with_confirm_consumer_only_the_consumers_ack_counts() {
    let hook = Endpoint::start();
    let routes = r#"routes = [
        { topic = "t", destination = "hook", confirm = "consumer", retry = { attempts = 1000 } },
        { topic = "brief", destination = "hook", confirm = "consumer" }]"#;
    let (_server, tmc) = start(&stream(&[QUICK_RETRY, routes], &[("hook", &hook)])).await;
    tmc.publish(one("a")).await;
    hook.inbox.until(|seen| seen.len() >= 2).await;
    let seen = hook.inbox.all();
    assert_eq!(seen[0].id(), seen[1].id());
    let message = format!("/v1/messages/{}", seen[0].id());
    let found = tmc.get(&message).await.ok();
    assert_eq!((&found["id"], &found["messages"][0]["routes"][0]["state"]), (&json!("a"), &json!("awaiting_ack")));
    for _ in 0..2 {
        assert_eq!(tmc.send("POST", &format!("{message}/ack"), "").await.ok()["state"], "delivered");
    }
    tmc.get(&format!("/v1/messages/{}", "0".repeat(32))).await.refused(404, "unknown_message");
    tmc.post("/v1/messages/nonsense/ack", json!({})).await.refused(404, "unknown_message");

    let unacked = tmc.publish(json!({"id": "b", "messages": [{"topic": "brief", "body": "b"}]})).await;
    tmc.reaches("b", "dead").await;
    assert_eq!(bodies(&hook).iter().filter(|body| *body == "b").count(), 2);
    let late = json!({"calls": [{"ack": {"id": unacked["message_ids"][0]}}]});
    assert_eq!(
        tmc.post(&format!("{STREAM}/batch"), late).await.ok()["results"][0]["transaction"]["state"],
        "delivered"
    );
}

#[tokio::test]
async fn a_direct_send_answers_with_the_confirmation_and_stores_nothing() {
    let hook = Endpoint::start();
    let routes = r#"routes = [{ topic = "direct", destination = "hook" }, { topic = "t", destination = "queue" }]"#;
    let (_server, tmc) = start(&stream(&[routes], &[("hook", &hook)])).await;
    let sent = tmc.post("/v1/direct", json!({"topic": "direct", "body": {"a": 1}})).await.ok();
    assert_eq!((&sent["routes"], &sent["id"]), (&json!(["direct/hook"]), &json!(hook.inbox.all()[0].id())));
    hook.react(|_| Reaction::status(500));
    let failed = tmc.post("/v1/direct", json!({"topic": "direct", "body": "b"})).await.expect(503);
    assert_eq!((&failed["code"], &failed["outcome"]), (&json!("not_confirmed"), &json!("unknown")));
    tmc.post("/v1/direct", json!({"topic": "direct", "body": "c", "delay": "1s"})).await.refused(400, "invalid_field");
    tmc.post("/v1/direct", json!({"topic": "other", "body": "d"})).await.refused(404, "unknown_topic");
    hook.react(|_| Reaction::status(422));
    tmc.post("/v1/direct", json!({"topic": "direct", "body": "e"})).await.refused(400, "refused");
    assert_eq!(bodies(&hook), [r#"{"a":1}"#, "b", "e"]);
    assert!(tmc.listed("").await.is_empty());
    tmc.post("/v1/direct", json!({"topic": "t", "body": "queued"})).await.ok();
    assert_eq!(tmc.consume("g", 1).await, ["queued"]);
}

#[tokio::test]
async fn what_a_route_cannot_carry_is_refused_at_prepare() {
    let hook = Endpoint::start();
    let (_server, tmc) = start(&stream(&[TO_HOOK], &[("hook", &hook)])).await;
    let message = json!({"topic": "t", "body": "", "headers": {"x": "two\r\nlines"}});
    assert!(
        tmc.post(TRANSACTIONS, json!({"messages": [message]})).await.refused(400, "cannot_carry").contains("t/hook")
    );
    assert!(tmc.listed("").await.is_empty());
}

#[tokio::test]
async fn a_removed_route_keeps_its_backlog_for_a_route_of_the_same_name() {
    let (old, new) = (Endpoint::start(), Endpoint::start());
    old.react(|_| Reaction::status(503));
    let named = |to| format!("routes = [{{ name = 'ledger', topic = 't', destination = '{to}' }}]");
    let (mut server, tmc) = start(&stream(&[&named("old")], &[("old", &old)])).await;
    tmc.publish_all(["a", "b"].map(one)).await;
    server.configure(&stream(&[TO_QUEUE], &[]));
    server.crash_and_restart().await;
    let removed = route(&tmc, "ledger", |_| true).await;
    assert_eq!((&removed["configured"], &removed["pending"]), (&json!(false), &json!(2)));
    assert_eq!(tmc.alerts().await, ["removed_route"]);
    server.configure(&stream(&[&named("new")], &[("new", &new)]));
    server.crash_and_restart().await;
    new.inbox.first_arrivals(2).await;
    tmc.reaches("a", "delivered").await;
    assert!(tmc.alerts().await.is_empty());
}

#[tokio::test]
async fn a_message_that_no_filter_takes_says_so() {
    let (_server, tmc) =
        start(&stream(&[r#"routes = [{ topic = "t", destination = "queue", tags = "paid" }]"#], &[])).await;
    tmc.publish(one("a")).await;
    assert_eq!(each(&tmc.reaches("a", "delivered").await["timeline"], "event"), ["prepared", "committed", "skipped"]);
    tmc.post("/v1/direct", json!({"topic": "t", "body": "b"})).await.refused(404, "unknown_topic");
}

#[tokio::test]
async fn a_stream_that_left_the_configuration_raises_an_alert_and_keeps_its_messages() {
    let config = format!("[apps.default.streams.orders]\n{TO_QUEUE}");
    let (mut server, tmc) = start(&config).await;
    tmc.post("/v1/streams/orders/transactions", with(one("a"), json!({"commit": true}))).await.expect(201);
    server.configure("");
    server.crash_and_restart().await;
    assert_eq!(find(&tmc.get("/v1/status").await.ok()["alerts"], "kind", "removed_stream")["stream"], "orders");
    server.configure(&config);
    server.crash_and_restart().await;
    assert_eq!(tmc.consume("g", 1).await, ["a"]);
}
