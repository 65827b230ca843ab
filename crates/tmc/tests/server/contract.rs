//! The HTTP calls of producers, and what G3 and G4 promise about them.

use crate::support::*;
use serde_json::{Value, json};

#[tokio::test]
async fn a_message_arrives_only_after_its_commit() {
    let (_server, tmc) = start("").await;
    let keys = json!({"business_key": "order-7", "origin": "web-1", "fence": "shop", "check_after": "1h"});
    let prepared = tmc.prepare(with(one("a"), keys)).await;
    assert_eq!(
        (&prepared["id"], &prepared["state"], prepared.get("conflict")),
        (&json!("a"), &json!("prepared"), None)
    );
    tmc.prepare(one("b")).await;
    tmc.assert_empty("g").await;

    assert_eq!(tmc.act("b", "rollback").await.ok()["state"], "rolled_back");
    assert_eq!(tmc.act("a", "commit").await.ok()["state"], "committed");
    let messages = tmc.take("g", 1).await;
    let message = &messages[0];
    assert_eq!(message["id"], prepared["message_ids"][0]);
    assert_eq!(
        (&message["transaction_id"], &message["attempt"], &message["body"]),
        (&json!("a"), &json!(1), &json!("a"))
    );
    tmc.settle("g", "ack", &messages).await;
    tmc.assert_empty("g").await;

    let full = tmc.look("a").await;
    assert_eq!(
        ["state", "business_key", "origin", "fence"].map(|it| text(&full[it])),
        ["delivered", "order-7", "web-1", "shop"]
    );
    assert_eq!(each(&full["timeline"], "event"), ["prepared", "committed", "delivered"]);
    assert_eq!((&full["decision"]["decider"], &full["messages"][0]["body"]), (&json!("producer"), &json!("a")));
    let route = find(&full["messages"][0]["routes"], "route", "t/queue/g");
    assert_eq!((&route["state"], &route["attempts"]), (&json!("delivered"), &json!(1)));
}

#[tokio::test]
async fn every_call_can_be_repeated_also_after_a_crash() {
    let (mut server, tmc) = start("").await;
    let first = tmc.prepare(one("a")).await;
    server.crash_and_restart().await;
    let again = tmc.post(TRANSACTIONS, with(one("a"), json!({"origin": "another-host"}))).await.ok();
    assert_eq!((&again["state"], &again["message_ids"]), (&first["state"], &first["message_ids"]));
    for other in [
        json!({"messages": [{"topic": "t", "body": "other"}]}),
        json!({"business_key": "k"}),
        json!({"order_key": "k"}),
    ] {
        tmc.post(TRANSACTIONS, with(one("a"), other)).await.refused(409, "id_in_use");
    }

    tmc.act("a", "commit").await.ok();
    server.crash_and_restart().await;
    assert_eq!(tmc.act("a", "commit").await.ok()["state"], "committed");
    tmc.post(TRANSACTIONS, one("a")).await.refused(409, "already_committed");
    assert_eq!(tmc.consume("g", 1).await, ["a"]);
    server.crash_and_restart().await;
    assert_eq!(tmc.act("a", "commit").await.ok()["state"], "delivered");
    assert_eq!(tmc.post(TRANSACTIONS, with(one("a"), json!({"commit": true}))).await.ok()["state"], "delivered");
    let contradiction = tmc.act("a", "rollback").await;
    assert_eq!(contradiction.json["state"], "delivered");
    contradiction.refused(409, "already_committed");
    assert_eq!(tmc.look("a").await.get("conflict"), None);
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn a_rollback_that_overtakes_its_prepare_is_remembered() {
    let (mut server, tmc) = start("").await;
    tmc.act("a", "commit").await.refused(404, "unknown_transaction");
    assert_eq!(tmc.act("a", "rollback").await.ok()["state"], "rolled_back");
    server.crash_and_restart().await;
    tmc.post(TRANSACTIONS, one("a")).await.refused(409, "already_rolled_back");
    tmc.post(TRANSACTIONS, with(one("a"), json!({"commit": true}))).await.refused(409, "already_rolled_back");
    tmc.act("a", "commit").await.refused(409, "already_rolled_back");
    tmc.act("a", "rollback").await.ok();
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn ids_are_made_when_left_out() {
    let (_server, tmc) = start("").await;
    let unnamed = json!({"messages": [{"topic": "t", "body": ""}]});
    let (first, second) = (tmc.prepare(unnamed.clone()).await, tmc.prepare(unnamed).await);
    assert_ne!(first["id"], second["id"]);
    tmc.act(&text(&first["id"]), "commit").await.ok();
    assert_eq!(tmc.consume("g", 1).await, [""]);
}

#[tokio::test]
async fn bodies_keys_and_headers_are_kept_byte_for_byte() {
    let (mut server, tmc) = start("").await;
    let raw = "{ \"b\" : 1.10,\n \"a\": [12345678901234567890123, \"\\u00e9\"] }";
    let request = format!(
        r#"{{"id": "a/b ?%é😀", "order_key": "o", "commit": true, "messages": [
            {{"topic": "t", "body": {raw} }},
            {{"topic": "t", "body": "nul\u0000 😀", "key": "K", "tag": "paid",
              "headers": {{"X-É": " v\r\n"}}}},
            {{"topic": "t", "body_base64": "/wD+", "routing_key": "r", "content_type": "image/png"}},
            {{"topic": "t", "body": [], "content_type": "application/x-list"}}]}}"#
    );
    tmc.send("POST", TRANSACTIONS, request).await.expect(201);
    server.crash_and_restart().await;
    let expected = [
        json!({"body": raw, "content_type": "application/json", "key": "o", "routing_key": "o"}),
        json!({"body": "nul\0 😀", "content_type": null, "key": "K", "routing_key": "K", "tag": "paid", "headers": {"X-É": " v\r\n"}}),
        json!({"body": null, "body_base64": "/wD+", "content_type": "image/png", "routing_key": "r"}),
        json!({"body": "[]", "content_type": "application/x-list", "transaction_id": "a/b ?%é😀"}),
    ];
    for fields in expected {
        let received = tmc.take("g", 1).await;
        for (field, value) in fields.as_object().unwrap() {
            assert_eq!(&received[0][field], value, "{field}");
        }
        tmc.settle("g", "ack", &received).await;
    }
    assert_eq!(tmc.look("a%2Fb%20%3F%25é😀").await["messages"][2]["body_base64"], "/wD+");
}

#[tokio::test]
async fn requests_work_as_people_type_them() {
    let (_server, tmc) = start("").await;
    let form = tmc.with_header("content-type", "application/x-www-form-urlencoded");
    form.send("POST", TRANSACTIONS, format!("\u{feff}\r\n{}\r\n", one("a"))).await.expect(201);
    for body in ["", " \r\n", "{}", "null", r#"{"by": null}"#] {
        form.send("POST", &format!("{TRANSACTIONS}/a/commit"), body).await.ok();
    }
    let encodings =
        ["/+8=", "/+8", "_-8", "/+\r\n8=\n"].map(|text| json!({"topic": "t", "body_base64": text, "key": null}));
    tmc.prepare(json!({"id": "b", "commit": null, "check_after": "1H", "messages": encodings})).await;
    assert_eq!(each(&tmc.look("b").await["messages"], "body_base64"), ["/+8="; 4]);
    assert_eq!(tmc.listed("state=&business_key=&topic=&conflict=&limit=&cursor=").await, ["b", "a"]);
    assert_eq!(tmc.listed("state=PREPARED&conflict=False").await, ["b"]);
}

#[tokio::test]
async fn a_listing_filters_and_pages_newest_first() {
    let (_server, tmc) = start("").await;
    tmc.prepare(with(one("a"), json!({"business_key": "k 1"}))).await;
    tmc.publish(json!({"id": "b", "messages": [{"topic": "other", "body": "b"}]})).await;
    let middle = moment().await;
    tmc.publish(with(one("c"), json!({"business_key": "k 1"}))).await;
    tmc.prepare(one("d")).await;
    tmc.act("d", "rollback").await.ok();
    tmc.consume("g", 1).await;
    for (query, ids) in [
        ("", &["d", "c", "b", "a"][..]),
        ("state=prepared", &["a"]),
        ("state=committed", &["b"]),
        ("state=delivered", &["c"]),
        ("state=rolled_back", &["d"]),
        ("state=dead", &[]),
        ("business_key=k+1", &["c", "a"]),
        ("business_key=k%201&state=prepared", &["a"]),
        ("topic=other", &["b"]),
        ("route=t/queue/g", &["c"]),
        ("conflict=true", &[]),
        (&format!("since={middle}"), &["d", "c"]),
        (&format!("until={middle}"), &["b", "a"]),
    ] {
        assert_eq!(tmc.listed(query).await, ids, "{query}");
    }
    let first = tmc.get(&format!("{TRANSACTIONS}?limit=3")).await.ok();
    assert_eq!(first["transactions"][0]["messages"][0].get("body"), None);
    let last = tmc.get(&format!("{TRANSACTIONS}?limit=3&full=true&cursor={}", text(&first["next"]))).await.ok();
    assert_eq!((each(&last["transactions"][0]["messages"], "body"), last.get("next")), (vec!["a".into()], None));
}

#[tokio::test]
async fn each_call_of_a_batch_has_its_own_result() {
    let (_server, tmc) = start("").await;
    let calls = json!([
        {"prepare": one("a")}, {"prepare": {"id": "empty"}}, {"commit": "a"}, {"commit": "nobody"}, {"rollback": "a"},
        {"prepare": {"messages": [{"topic": "t"}]}}, {"commit": "a", "rollback": "a"}, {"rollback": "b"},
    ]);
    let reply = tmc.post(&format!("{STREAM}/batch"), json!({"calls": calls})).await.ok();
    let outcome = |result: &Value| text(result.get("error").map_or(&result["transaction"]["state"], |it| &it["code"]));
    let outcomes: Vec<_> = reply["results"].as_array().unwrap().iter().map(outcome).collect();
    assert_eq!(
        outcomes[..5],
        ["prepared", "empty_transaction", "committed", "unknown_transaction", "already_committed"]
    );
    assert_eq!(outcomes[5..], ["invalid_field", "invalid_field", "rolled_back"]);
    assert_eq!(reply["results"][3]["error"]["outcome"], "none");
    assert_eq!(tmc.listed("").await, ["b", "a"]);
    assert_eq!(tmc.post(&format!("{STREAM}/batch"), json!({"calls": []})).await.ok(), json!({"results": []}));
}

#[tokio::test]
async fn only_finished_transactions_expire() {
    let (_server, tmc) = start(&stream(&["retention = '200ms'", TO_QUEUE], &[])).await;
    tmc.prepare(one("undecided")).await;
    tmc.publish(one("unread")).await;
    tmc.prepare(one("finished")).await;
    tmc.act("finished", "rollback").await.ok();
    tmc.until(&format!("{TRANSACTIONS}/finished"), |reply| reply["code"] == "unknown_transaction").await;
    assert_eq!(tmc.listed("").await, ["unread", "undecided"]);
}

#[tokio::test]
async fn health_and_metrics_tell_how_the_server_is_doing() {
    let (_server, tmc) = start("").await;
    assert_eq!(tmc.get("/healthz").await.ok()["status"], "alive");
    assert_eq!(tmc.get("/readyz").await.ok()["status"], "ready");
    tmc.prepare(one("a")).await;
    tmc.publish(one("b")).await;
    tmc.take("odd%22%5C", 1).await;
    let metrics = tmc.get("/metrics").await.text;
    for line in [
        "tmc_ready 1",
        r#"tmc_prepares_total{app="default",stream="default"} 2"#,
        r#"tmc_transactions{app="default",stream="default",state="prepared"} 1"#,
        r#"tmc_group_lag{app="default",stream="default",topic="t",group="odd\"\\"} 1"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} is not in {metrics}");
    }
}
