//! Check-backs to a real HTTP endpoint, and conflicts (G5 to G7).

use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Endpoint, Http, Reaction, Server};

async fn checked_by(settings: &str, answer: Value) -> (Server, Http, Endpoint) {
    let checker = Endpoint::start();
    checker.react(move |_| Reaction::ok(answer.to_string()));
    let check = format!("check = {{ url = '{}/check', after = '50ms' }}", checker.url());
    let (server, tmc) = start(&stream(&[&check, settings, TO_QUEUE], &[])).await;
    (server, tmc, checker)
}

async fn after_checks(tmc: &Http, id: &str, more: u64) -> Value {
    let wanted = tmc.look(id).await["checks"].as_u64().unwrap() + more;
    tmc.until(&format!("{TRANSACTIONS}/{id}"), |it| it["checks"].as_u64() >= Some(wanted) || it["decision"].is_object())
        .await
}

#[tokio::test]
async fn a_check_back_commits_what_its_producer_left() {
    let (_server, tmc, checker) = checked_by("", json!({"commit": ["a", "not-asked"]})).await;
    tmc.prepare(with(one("not-asked"), json!({"check_after": "1h"}))).await;
    tmc.prepare(with(one("a"), json!({"business_key": "order-7", "origin": "web-1"}))).await;
    assert_eq!(tmc.consume("g", 1).await, ["a"]);

    let (question, full): (Value, _) = (checker.inbox.all()[0].text().parse().unwrap(), tmc.look("a").await);
    assert_eq!((&question["app"], &question["stream"]), (&json!("default"), &json!("default")));
    let asked = &question["transactions"][0];
    assert_eq!(["id", "business_key", "origin"].map(|it| text(&asked[it])), ["a", "order-7", "web-1"]);
    assert_eq!((time(&asked["prepared_at"]), &asked["topics"]), (time(&full["prepared_at"]), &json!(["t"])));
    assert_eq!(full["decision"]["decider"], "check_back");
    assert_eq!(each(&full["timeline"], "event"), ["prepared", "checked", "committed", "delivered"]);
    assert_eq!(tmc.look("not-asked").await["state"], "prepared");
    assert_eq!(tmc.act("a", "commit").await.ok().get("conflict"), None);
}

#[tokio::test]
async fn only_an_explicit_verdict_settles() {
    let (_server, tmc, checker) = checked_by("max_transaction_time = '0s'", json!({})).await;
    let verdict = |id| json!({"commit": [id]}).to_string().into_bytes();
    let odd_replies = [
        ("error", Reaction::Reply { status: 500, headers: Vec::new(), body: verdict("error") }),
        ("accepted", Reaction::Reply { status: 202, headers: Vec::new(), body: verdict("accepted") }),
        ("text", Reaction::ok("commit")),
        ("neither", Reaction::ok("{}")),
        ("both", Reaction::ok(r#"{"commit": ["both"], "rollback": ["both"]}"#)),
    ];
    for (id, reaction) in odd_replies {
        checker.react(move |_| reaction.clone());
        tmc.prepare(one(id)).await;
        let transaction = after_checks(&tmc, id, 2).await;
        assert_eq!(transaction["state"], "prepared", "{id}");
        assert!(find(&transaction["timeline"], "event", "checked")["error"].is_string(), "{id}");
    }
    checker.react(|_| Reaction::ok(r#"{"rollback": ["error"]}"#));
    tmc.act("error", "check").await;
    tmc.reaches("error", "rolled_back").await;
    tmc.assert_empty("g").await;
}

#[tokio::test]
async fn a_rollback_acts_at_once_only_with_a_fence() {
    let answer = json!({"rollback": ["fenced", "unfenced"], "fenced": true});
    let (_server, tmc, _checker) = checked_by("max_transaction_time = '1h'", answer).await;
    tmc.prepare(with(one("fenced"), json!({"fence": "shop"}))).await;
    tmc.prepare(one("unfenced")).await;
    tmc.reaches("fenced", "rolled_back").await;
    let waiting = tmc.until(&format!("{TRANSACTIONS}/unfenced"), |it| it["checks"] == 1).await;
    assert_eq!(waiting["state"], "prepared");
    assert_eq!(time(&waiting["check_at"]).duration_since(time(&waiting["prepared_at"])).as_secs(), 3600);
    assert_eq!(tmc.act("unfenced", "commit").await.ok()["state"], "committed");
}

#[tokio::test]
async fn a_rollback_with_no_fence_counts_after_the_longest_transaction() {
    let (_server, tmc, _checker) = checked_by("max_transaction_time = '700ms'", json!({"rollback": ["a"]})).await;
    tmc.prepare(with(one("a"), json!({"fence": "shop"}))).await;
    let settled = tmc.reaches("a", "rolled_back").await;
    assert!(time(&settled["decision"]["at"]).duration_since(time(&settled["prepared_at"])).as_millis() >= 700);
}

#[tokio::test]
async fn with_no_checker_a_transaction_goes_in_doubt_and_waits() {
    let (mut server, tmc) = start(&stream(&["in_doubt_after = '100ms'", TO_QUEUE], &[])).await;
    tmc.prepare(one("a")).await;
    tmc.reaches("a", "in_doubt").await;
    server.crash_and_restart().await;
    assert_eq!((tmc.listed("state=in_doubt").await, tmc.alerts().await), (vec!["a".into()], vec!["in_doubt".into()]));
    assert_eq!(tmc.post(TRANSACTIONS, one("a")).await.ok()["state"], "in_doubt");
    tmc.act("a", "commit").await.ok();
    assert_eq!(tmc.consume("g", 1).await, ["a"]);
    assert!(tmc.alerts().await.is_empty());
}

#[tokio::test]
async fn an_operator_can_ask_for_a_check_now() {
    let (_server, tmc, _checker) = checked_by("", json!({"commit": ["a"]})).await;
    tmc.prepare(with(one("a"), json!({"check_after": "1h"}))).await;
    tmc.act_with("a", "check", json!({"by": "ops"})).await.ok();
    assert_eq!(find(&tmc.reaches("a", "committed").await["timeline"], "event", "check")["by"], "ops");
    tmc.act("a", "check").await.refused(409, "wrong_state");
}

#[tokio::test]
async fn a_contradicted_check_back_opens_a_conflict_that_can_be_released() {
    let (mut server, tmc, _checker) = checked_by("max_transaction_time = '0s'", json!({"rollback": ["a"]})).await;
    tmc.prepare(one("a")).await;
    tmc.reaches("a", "rolled_back").await;
    tmc.act("a", "release").await.refused(409, "wrong_state");
    assert!(tmc.act("a", "commit").await.refused(409, "already_rolled_back").contains("conflict"));
    server.crash_and_restart().await;
    assert_eq!(tmc.look("a").await["conflict"], true);
    assert_eq!((tmc.listed("conflict=true").await, tmc.alerts().await), (vec!["a".into()], vec!["conflict".into()]));
    tmc.delete(&format!("{TRANSACTIONS}/a")).await.refused(409, "wrong_state");
    tmc.assert_empty("g").await;

    let released = tmc.act_with("a", "release", json!({"by": "ops", "reason": "it did commit"})).await.ok();
    assert_eq!((&released["state"], released.get("conflict")), (&json!("rolled_back"), None));
    assert_eq!(tmc.act("a", "release").await.ok()["released_as"], released["released_as"]);
    assert_eq!(tmc.look("a").await["released_as"], released["released_as"]);
    tmc.act("a", "dismiss").await.refused(409, "wrong_state");
    assert_eq!(tmc.consume("g", 1).await, ["a"]);
    tmc.assert_empty("g").await;
    let linked = tmc.look(&text(&released["released_as"])).await;
    assert!(text(&find(&linked["timeline"], "event", "released_from")["detail"]).contains("\"a\""));
}

#[tokio::test]
async fn a_contradicted_operator_opens_a_conflict_that_can_be_dismissed() {
    let (_server, tmc) = start("").await;
    tmc.prepare(one("a")).await;
    tmc.act_with("a", "commit", json!({"by": "ops", "reason": "seen in the ledger"})).await.ok();
    tmc.act_with("a", "rollback", json!({"by": "other"})).await.refused(409, "already_committed");
    assert_eq!(tmc.look("a").await.get("conflict"), None);
    tmc.act("a", "rollback").await.refused(409, "already_committed");
    assert_eq!(tmc.act("a", "commit").await.ok()["conflict"], true);
    tmc.act("a", "release").await.refused(409, "wrong_state");
    assert_eq!(tmc.act("a", "dismiss").await.ok().get("conflict"), None);
    let decision = &tmc.look("a").await["decision"];
    assert_eq!(["decider", "by", "reason"].map(|it| text(&decision[it])), ["operator", "ops", "seen in the ledger"]);
    assert!(tmc.listed("conflict=true").await.is_empty());
}
