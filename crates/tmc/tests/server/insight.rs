//! The search over several streams, causes, jobs on what a filter finds, and recent activity.

use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::Http;

const JOBS: &str = "/v1/streams/default/jobs";
const THREE_STREAMS: &str = r#"
    apps.a = { keys = ["a-key"], streams.one.routes = [{ topic = "t", destination = "queue" }], streams.two.routes = [{ topic = "u", destination = "queue" }] }
    apps.b = { keys = ["b-key"], streams.one.routes = [{ topic = "t", destination = "queue" }] }
    operators.ops.keys = ["ops-key"]"#;

/// Follows `next` to the end.
async fn found(tmc: &Http, query: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = tmc.get(&format!("/v1/transactions?{query}&cursor={cursor}")).await.ok();
        all.extend(page["results"].as_array().unwrap().iter().map(|it| it["transaction"].clone()));
        match page["next"].as_str() {
            Some(next) => cursor = next.into(),
            None => return all,
        }
    }
}

#[tokio::test]
async fn a_search_meets_each_transaction_once_and_in_order_however_it_is_paged() {
    let (_server, tmc) = start(THREE_STREAMS).await;
    let (ops, mut random) = (tmc.with_key("ops-key"), fastrand::Rng::with_seed(11));
    for round in 0..8 {
        // At once, so that streams share milliseconds.
        let batches = [("a", "one", "t"), ("a", "two", "u"), ("b", "one", "t")].map(|(app, stream, topic)| {
            let call = |nth| {
                let (id, key) = (format!("{app}-{stream}-{round}-{nth}"), format!("key-{}", nth % 2));
                let messages = json!([{"topic": topic, "body": ""}]);
                json!({"prepare": {"id": id, "business_key": key, "commit": random.bool(), "messages": messages}})
            };
            let (calls, as_app) = (Vec::from_iter((0..4).map(call)), ops.with_header("tmc-app", app));
            async move { as_app.post(&format!("/v1/streams/{stream}/batch"), json!({"calls": calls})).await.ok() }
        });
        futures_util::future::join_all(batches).await;
    }
    let all = found(&ops, "limit=1000").await;
    assert_eq!(all.len(), 96);
    assert!(all.is_sorted_by(|a, b| time(&a["prepared_at"]) >= time(&b["prepared_at"])));
    type Holds = fn(&Value) -> bool;
    let filters: [(&str, Holds); 5] = [
        ("", |_| true),
        ("state=prepared", |it| it["state"] == "prepared"),
        ("q=key-1", |it| it["business_key"] == "key-1"),
        ("topic=u", |it| it["stream"] == "two"),
        ("stream=one&route=t/queue", |it| it["stream"] == "one" && it["state"] == "committed"),
    ];
    for ((query, holds), limit) in itertools::iproduct!(filters, [1, 5, 40]) {
        let wanted = Value::from_iter(all.iter().filter(|it| holds(it)).cloned());
        let got = found(&ops, &format!("{query}&limit={limit}")).await;
        assert_eq!(each(&got.into(), "id"), each(&wanted, "id"), "{query}, {limit} at a time");
    }

    let of_b = all.iter().find(|it| it["id"] == "b-one-3-0").unwrap();
    for term in [&of_b["id"], &of_b["messages"][0]["id"]].map(text) {
        assert_eq!(found(&ops, &format!("q={term}")).await, std::slice::from_ref(of_b));
        assert!(found(&ops, &format!("q={term}&state=dead")).await.is_empty());
        assert!(found(&tmc.with_key("a-key"), &format!("q={term}")).await.is_empty());
    }
    for bad in ["limit=0", "cursor=1-2", "state=gone", "since=today"] {
        ops.get(&format!("/v1/transactions?{bad}")).await.refused(400, "invalid_field");
    }
    ops.get("/v1/transactions?stream=three").await.refused(404, "unknown_stream");
}

async fn run(tmc: &Http, job: Value) -> Value {
    let id = tmc.post(JOBS, job).await.ok()["id"].take();
    tmc.until(&format!("{JOBS}/{id}"), |it| it["state"] == "done").await["done"].take()
}

#[tokio::test]
async fn a_job_on_a_cause_spares_the_other_messages_of_its_transactions() {
    let (mut server, tmc) = start(&stream(&["retry = { attempts = 1 }", TO_QUEUE], &[])).await;
    let messages = json!([{"topic": "t", "body": "no stock for order"}, {"topic": "t", "body": "bad address in"}]);
    tmc.publish_all(["1001", "1002"].map(|id| json!({"id": id, "messages": messages}))).await;
    for message in tmc.take("g", 4).await.as_array().unwrap() {
        let reason = format!("{} {}", text(&message["body"]), text(&message["transaction_id"]));
        tmc.in_group("g", "nack", json!({"receipts": [message["receipt"]], "reason": reason})).await.ok();
    }
    let route = tmc.get("/v1/causes").await.ok()["routes"][0].take();
    assert_eq!(json!([route["route"], route["dead"], route["examined"]]), json!(["t/queue/g", 4, 4]));
    assert_eq!([0, 1].map(|at| &route["causes"][at]["count"]), [2, 2]);
    let cause = each(&route["causes"], "cause").into_iter().find(|it| it.ends_with("bad address in …")).unwrap();

    tmc.post(JOBS, json!({"task": "discard", "cause": cause})).await.refused(400, "invalid_field");
    assert_eq!(run(&tmc, json!({"task": "discard", "route": "t/queue/g", "cause": cause})).await, 2);
    server.crash_and_restart().await;
    assert_eq!(tmc.get(&format!("{JOBS}/1")).await.ok()["cause"], cause);
    assert_eq!(run(&tmc, json!({"task": "resend"})).await, 2);
    assert_eq!(tmc.consume("g", 2).await, ["no stock for order"; 2]);
    assert_eq!(tmc.get("/v1/causes").await.ok()["routes"], json!([]));
}

#[tokio::test]
async fn jobs_decide_only_what_is_in_doubt_and_take_every_other_action() {
    let (_server, tmc) = start(&stream(&["in_doubt_after = \"100ms\"", TO_QUEUE], &[])).await;
    for id in ["early", "late"] {
        tmc.prepare(one(id)).await;
        tmc.reaches(id, "in_doubt").await;
    }
    let until = tmc.look("late").await["prepared_at"].take();
    for bad in [json!({"task": "commit", "state": "prepared"}), json!({"task": "delete"}), json!({"task": "check"})] {
        tmc.post(JOBS, bad).await.refused(400, "invalid_field");
    }
    assert_eq!(run(&tmc, json!({"task": "check", "state": "in_doubt"})).await, 2);
    assert_eq!(run(&tmc, json!({"task": "rollback", "until": until, "by": "ops"})).await, 1);
    assert_eq!(run(&tmc, json!({"task": "commit"})).await, 1);
    assert_eq!(tmc.look("early").await["decision"]["by"], "ops");

    tmc.act("early", "commit").await.refused(409, "already_rolled_back");
    tmc.act("late", "rollback").await.refused(409, "already_committed");
    for (task, done) in [("release", 1), ("dismiss", 1), ("mark-dead", 2)] {
        assert_eq!(run(&tmc, json!({"task": task})).await, done, "{task}");
    }
    assert_eq!(run(&tmc, json!({"task": "delete", "state": "rolled_back"})).await, 1);
    assert_eq!(run(&tmc, json!({"task": "resend"})).await, 2);
    let mut bodies = tmc.consume("g", 2).await;
    bodies.sort();
    assert_eq!(bodies, ["early", "late"]);
}

#[tokio::test]
async fn a_job_leaves_alone_what_came_into_its_state_after_the_operator_looked() {
    let (_server, tmc) = start(&stream(&["in_doubt_after = \"100ms\"", TO_QUEUE], &[])).await;
    tmc.prepare(one("a")).await;
    tmc.reaches("a", "in_doubt").await;
    let last_event = async || tmc.look("a").await["timeline"].as_array().unwrap().last().unwrap()["at"].clone();
    let (prepared, in_doubt) = (tmc.look("a").await["prepared_at"].take(), last_event().await);
    for task in ["commit", "mark-dead", "discard"] {
        assert_eq!(run(&tmc, json!({"task": task, "as_of": prepared})).await, 0, "{task}");
        let as_of = if task == "commit" { in_doubt.clone() } else { last_event().await };
        assert_eq!(run(&tmc, json!({"task": task, "as_of": as_of})).await, 1, "{task}");
    }
}

#[tokio::test]
async fn activity_counts_what_was_prepared_and_delivered_and_what_still_waits() {
    let (_server, tmc) = start("").await;
    tmc.publish_all((0..10).map(|number| one(&number.to_string()))).await;
    tmc.consume("g", 6).await;
    let sum = |it: &Value, field: &str| {
        2.0 * it["samples"].as_array().unwrap().iter().map(|sample| sample[field].as_f64().unwrap()).sum::<f64>()
    };
    let is_whole = |it: &Value| sum(it, "confirmations_per_second") == 6.0 && it["samples"][299]["backlog"] == 4;
    let activity = tmc.until("/v1/activity", is_whole).await;
    assert_eq!(sum(&activity, "prepares_per_second"), 10.0);
    assert_eq!(find(&activity["streams"][0]["routes"], "name", "t/queue")["destination"], "queue");
}
