//! The built-in queue over HTTP.

use crate::support::*;
use serde_json::{Value, json};

fn tagged(id: &str, tag: &str, region: &str) -> Value {
    json!({"id": id, "messages": [{"topic": "t", "body": id, "tag": tag, "headers": {"region": region}}]})
}

#[tokio::test]
async fn consumers_of_a_group_share_and_each_group_gets_all() {
    let (_server, tmc) = start("").await;
    tmc.assert_empty("g").await;
    tmc.assert_empty("h").await;
    let ids: Vec<_> = (0..12).map(|number| number.to_string()).collect();
    tmc.publish_all(ids.iter().map(|id| one(id))).await;
    let (first, second) = (tmc.receive("g", json!({})).await, tmc.receive("g", json!({})).await);
    assert_eq!((each(&first, "body"), each(&second, "body")), (ids[..10].to_vec(), ids[10..].to_vec()));
    tmc.settle("g", "ack", &first).await;
    assert_eq!(tmc.look("0").await["state"], "committed");
    assert_eq!(tmc.consume("h", 12).await, ids);
    assert_eq!(tmc.look("0").await["state"], "delivered");
    let groups = tmc.get("/v1/topics/t/groups").await.ok();
    assert_eq!(["lag", "in_flight"].map(|it| &find(&groups["groups"], "name", "g")[it]), [2, 2]);
    assert_eq!(tmc.get("/v1/groups").await.ok(), groups);
}

#[tokio::test]
async fn a_long_poll_ends_with_the_first_message() {
    let (_server, tmc) = start("").await;
    let (messages, ()) = tokio::join!(tmc.receive("g", json!({"wait": "5m"})), async {
        tmc.until("/v1/groups", |it| it["groups"][0]["name"] == "g").await;
        tmc.publish(one("a")).await;
    });
    assert_eq!(each(&messages, "body"), ["a"]);
}

#[tokio::test]
async fn an_unanswered_message_returns_under_the_same_id() {
    let (mut server, tmc) = start("").await;
    tmc.publish(one("a")).await;
    let first = tmc.receive("g", json!({"wait": "60s", "visibility": "100ms"})).await;
    let second = tmc.take("g", 1).await;
    assert_eq!((&second[0]["id"], &second[0]["attempt"]), (&first[0]["id"], &json!(2)));
    let stale = json!([first[0]["receipt"], "nonsense"]);
    let reply = tmc.in_group("g", "ack", json!({"receipts": stale})).await.ok();
    assert_eq!(reply["stale"].as_array().unwrap().len(), 2);
    assert_eq!(
        tmc.in_group("h", "ack", json!({"receipts": [second[0]["receipt"]]})).await.ok()["stale"][0],
        second[0]["receipt"]
    );

    server.crash_and_restart().await;
    let third = tmc.take("g", 1).await;
    assert_eq!(third[0]["id"], first[0]["id"]);
    tmc.settle("g", "ack", &third).await;
    server.crash_and_restart().await;
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn nacks_spend_attempts_until_the_message_is_dead_and_releases_spend_none() {
    let (_server, tmc) = start(&stream(&[QUICK_RETRY, TO_QUEUE], &[])).await;
    tmc.publish(one("a")).await;
    for (attempt, how) in [(1, "release"), (1, "release"), (1, "nack")] {
        let messages = tmc.take("g", 1).await;
        assert_eq!(messages[0]["attempt"], attempt);
        tmc.settle("g", how, &messages).await;
    }
    let last = tmc.take("g", 1).await;
    tmc.in_group("g", "nack", json!({"receipts": each(&last, "receipt"), "reason": "no such account"})).await.ok();
    let dead = tmc.look("a").await;
    let route = find(&dead["messages"][0]["routes"], "route", "t/queue/g");
    assert_eq!(
        (&dead["state"], &route["attempts"], &route["last_error"]),
        (&json!("dead"), &json!(2), &json!("no such account"))
    );
    assert_eq!(
        (tmc.listed("state=dead&route=t/queue/g").await, tmc.alerts().await),
        (vec!["a".into()], vec!["dead".into()])
    );
    tmc.assert_empty("g").await;

    assert_eq!(tmc.act("a", "resend").await.ok()["state"], "committed");
    let again = tmc.take("g", 1).await;
    assert_eq!((&again[0]["id"], &again[0]["attempt"]), (&last[0]["id"], &json!(1)));
    tmc.in_group("g", "nack", json!({"receipts": each(&again, "receipt"), "delay": "1h"})).await.ok();
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn groups_filter_by_tag_and_by_header() {
    let groups = r#"groups = [{ topic = "t", name = "eu", filter = "region = 'eu'" }]"#;
    let (_server, tmc) = start(&stream(&[TO_QUEUE, groups], &[])).await;
    assert_eq!(tmc.get("/v1/groups").await.ok()["groups"][0]["filter"], "region = 'eu'");
    assert_eq!(tmc.receive("money", json!({"tags": "paid || refunded"})).await, json!([]));
    let all = [("a", "paid", "us"), ("b", "viewed", "eu"), ("c", "refunded", "eu"), ("d", "viewed", "us")];
    tmc.publish_all(all.map(|(id, tag, region)| tagged(id, tag, region))).await;
    assert_eq!(tmc.consume("money", 2).await, ["a", "c"]);
    assert_eq!(tmc.consume("eu", 2).await, ["b", "c"]);
    assert_eq!(tmc.listed("state=delivered").await, ["d", "c", "b", "a"]);
    tmc.in_group("money", "receive", json!({"tags": "paid"})).await.refused(409, "filter_mismatch");
    tmc.in_group("new", "receive", json!({"filter": "region = "})).await.refused(400, "invalid_filter");
    assert_eq!(each(&tmc.get("/v1/groups").await.ok()["groups"], "name"), ["eu", "money"]);
}

#[tokio::test]
async fn a_later_group_reads_what_is_finished_without_changing_it() {
    let (_server, tmc) = start("").await;
    tmc.publish_all(["a", "b"].map(one)).await;
    assert_eq!(tmc.consume("g", 2).await, ["a", "b"]);
    let finished_at = tmc.look("a").await["finished_at"].take();
    assert_eq!(each(&tmc.take("later", 2).await, "body"), ["a", "b"]);
    let reread = tmc.look("a").await;
    assert_eq!((&reread["state"], &reread["finished_at"]), (&json!("delivered"), &finished_at));
}

#[tokio::test]
async fn a_group_can_be_rewound_paused_and_deleted() {
    let (mut server, tmc) = start("").await;
    tmc.publish(one("a")).await;
    let middle = moment().await;
    tmc.publish(one("b")).await;
    tmc.consume("g", 2).await;
    assert_eq!(tmc.in_group("g", "rewind", json!({"since": middle, "by": "ops"})).await.ok()["name"], "g");
    assert_eq!(tmc.consume("g", 1).await, ["b"]);
    tmc.in_group("g", "rewind", json!({})).await.ok();
    assert_eq!(tmc.consume("g", 2).await, ["a", "b"]);
    tmc.in_group("nobody", "rewind", json!({})).await.refused(404, "unknown_route");

    tmc.consume("abandoned", 2).await;
    let paused = tmc.post(&format!("{STREAM}/routes/pause"), json!({"route": "t/queue/abandoned"})).await.ok();
    assert_eq!(paused["paused"], true);
    tmc.publish(one("c")).await;
    tmc.assert_empty("abandoned").await;
    tmc.consume("g", 1).await;
    assert_eq!(tmc.look("c").await["state"], "committed");
    assert_eq!(tmc.delete("/v1/topics/t/groups/abandoned?by=ops").await.ok()["task"], "forget_group");
    tmc.reaches("c", "delivered").await;
    server.crash_and_restart().await;
    assert_eq!(each(&tmc.get("/v1/groups").await.ok()["groups"], "name"), ["g"]);
}

#[tokio::test]
async fn a_delay_runs_from_the_commit_and_outlasts_a_crash() {
    let (mut server, tmc) = start("").await;
    let delayed = |id: &str, when| json!({"id": id, "messages": [with(json!({"topic": "t", "body": id}), when)]});
    tmc.prepare(delayed("soon", json!({"delay": "600ms"}))).await;
    tmc.publish(delayed("next-year", json!({"delay": "365d"}))).await;
    tmc.publish(delayed("past", json!({"deliver_at": "2001-01-01T00:00:00+02:00"}))).await;
    assert_eq!(tmc.consume("g", 1).await, ["past"]);
    tmc.act("soon", "commit").await.ok();
    server.crash_and_restart().await;
    assert_eq!(tmc.consume("g", 1).await, ["soon"]);
    let committed_at = time(&tmc.look("soon").await["decision"]["at"]);
    assert!(jiff::Timestamp::now().duration_since(committed_at).as_millis() >= 600);

    let due = jiff::Timestamp::now() + jiff::SignedDuration::from_millis(300);
    tmc.publish(delayed("scheduled", json!({"deliver_at": due.to_string()}))).await;
    assert_eq!(tmc.consume("g", 1).await, ["scheduled"]);
    assert!(jiff::Timestamp::now() >= due);
    assert_eq!(tmc.look("next-year").await["messages"][0]["delay"], "365d");
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn an_undecided_or_dead_transaction_holds_back_only_its_key() {
    let (_server, tmc) = start(&stream(&["retry = { attempts = 1 }", TO_QUEUE], &[])).await;
    let keyed = |id, key: &str| with(one(id), json!({"order_key": key}));
    tmc.prepare(keyed("a1", "a")).await;
    tmc.publish_all([keyed("a2", "a"), keyed("b1", "b")]).await;
    assert_eq!(tmc.consume("g", 1).await, ["b1"]);
    tmc.assert_empty("g").await;
    tmc.act("a1", "commit").await.ok();
    let first = tmc.take("g", 1).await;
    assert_eq!(each(&first, "body"), ["a1"]);
    tmc.assert_empty("g").await;
    tmc.settle("g", "nack", &first).await;
    tmc.publish(keyed("b2", "b")).await;
    assert_eq!(tmc.consume("g", 1).await, ["b2"]);
    tmc.assert_empty("g").await;
    assert_eq!(tmc.act("a1", "discard").await.ok()["state"], "discarded");
    assert_eq!(tmc.consume("g", 1).await, ["a2"]);
}

#[tokio::test]
async fn a_route_can_feed_a_queue_topic_of_another_name() {
    let (_server, tmc) =
        start(&stream(&[r#"routes = [{ topic = "paid", destination = "queue", target = "t" }]"#], &[])).await;
    tmc.post(TRANSACTIONS, one("a")).await.refused(404, "unknown_topic");
    tmc.post("/v1/topics/paid/groups/g/receive", json!({})).await.refused(404, "unknown_topic");
    tmc.publish(json!({"messages": [{"topic": "paid", "body": "a"}]})).await;
    assert_eq!(tmc.consume("g", 1).await, ["a"]);
}
