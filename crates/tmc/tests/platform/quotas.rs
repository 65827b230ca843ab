//! One application's quota holds back its new transactions, and nothing else.

use crate::command::*;
use crate::support::*;
use serde_json::json;

#[tokio::test]
async fn a_full_backlog_refuses_prepares_in_every_stream_until_transactions_finish() {
    let second = "apps.shop.streams.second.routes = [{ topic = 'u', destination = 'queue' }]";
    let (mut server, any) = start(&format!("apps.shop.streams.default.{TO_QUEUE}\n{second}\napps.bank = {{}}")).await;
    let (shop, bank) = (any.with_header("tmc-app", "shop"), any.with_header("tmc-app", "bank"));
    shop.prepare(one("a")).await;
    set(&any, "apps.shop", "quota.backlog = 3").await.ok();
    shop.publish(one("b")).await;
    let in_second = async |id| {
        shop.post("/v1/streams/second/transactions", json!({"id": id, "messages": [{"topic": "u", "body": ""}]})).await
    };
    in_second("c").await.expect(201);
    for _ in 0..2 {
        let refused = in_second("d").await;
        assert!(
            refused.headers.contains_key("retry-after")
                && refused.refused(429, "quota_exceeded").contains("3 unfinished")
        );
        shop.post(TRANSACTIONS, one("a")).await.ok();
        server.crash_and_restart().await;
    }
    bank.publish_all((0..10).map(|nth| one(&nth.to_string()))).await;
    shop.act("a", "rollback").await.ok();
    assert_eq!(shop.consume("g", 1).await, ["b"]);
    for (id, status) in [("d", 201), ("e", 201), ("f", 429)] {
        in_second(id).await.expect(status);
    }
}

#[tokio::test]
async fn a_rate_lets_a_seconds_worth_through_and_a_disabled_application_can_only_finish() {
    let (_server, http) = start("apps.default.quota.rate = 20").await;
    let calls = Vec::from_iter((0..400).map(|nth| json!({"prepare": one(&nth.to_string())})));
    let began = std::time::Instant::now();
    let results = http.post(&format!("{STREAM}/batch"), json!({"calls": calls})).await.ok()["results"].take();
    let admitted = results.as_array().unwrap().iter().filter(|it| it["error"]["code"] != "quota_exceeded").count();
    assert!((20..=21 + (20.0 * began.elapsed().as_secs_f64()) as usize).contains(&admitted), "{admitted}");

    set(&http, "apps.default", "disabled = true").await.ok();
    http.post(TRANSACTIONS, one("x")).await.refused(403, "app_disabled");
    http.post("/v1/direct", json!({"topic": "t", "body": ""})).await.refused(403, "app_disabled");
    http.act("0", "commit").await.ok();
    assert_eq!(http.consume("g", 1).await, ["0"]);
    set(&http, "apps.default", "").await.ok();
    http.publish_all((0..400).map(|nth| one(&format!("free-{nth}")))).await;
}
