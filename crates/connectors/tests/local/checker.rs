use crate::support::*;
use serde_json::{Value, json};
use tmc_connectors::{HttpCheckSettings, HttpChecker, Secret};
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Content, Message};
use tmc_testbed::{Endpoint, PATIENCE, Reaction};

fn at(endpoint: &Endpoint) -> HttpCheckSettings {
    HttpCheckSettings { url: Secret::new(endpoint.url()), timeout: Some(PATIENCE), ..HttpCheckSettings::default() }
}

async fn ask(settings: HttpCheckSettings) -> Result<Answer, String> {
    let headers = vec![("h".into(), "v".into())];
    let messages = vec![Message { tag: Some("paid".into()), headers, ..message("é") }, message([0xff])];
    let content = Content { id: "txn-1".into(), business_key: Some("order-1".into()), messages, ..Content::default() };
    let stream = StreamName { app: "shop".into(), stream: "orders".into() };
    HttpChecker::new(settings).unwrap().check(&stream, &[record_of(content)]).await
}

async fn answer_to(reaction: Reaction) -> Result<Answer, String> {
    let endpoint = Endpoint::start();
    endpoint.react(move |_| reaction.clone());
    let answer = ask(at(&endpoint)).await;
    assert_eq!(endpoint.inbox.all().len(), 1);
    answer
}

#[tokio::test]
async fn the_question_has_the_contracts_fields() {
    let endpoint = Endpoint::start();
    endpoint.react(|_| Reaction::ok("{}"));
    let headers = vec![("Authorization".into(), Secret::new("Bearer key"))];
    ask(HttpCheckSettings { headers, ..at(&endpoint) }).await.unwrap();
    ask(HttpCheckSettings { include_messages: true, ..at(&endpoint) }).await.unwrap();

    let all = endpoint.inbox.all();
    assert_eq!(all[0].field("method"), Some("POST"));
    assert_eq!(all[0].header("authorization"), Some("Bearer key"));
    assert_eq!(all[0].header("content-type"), Some("application/json"));
    let mut question = json!({"app": "shop", "stream": "orders", "transactions": [{
        "id": "txn-1", "business_key": "order-1", "origin": null,
        "prepared_at": "2023-11-14T22:13:20.250Z", "topics": ["topic"],
    }]});
    assert_eq!(serde_json::from_slice::<Value>(&all[0].body).unwrap(), question);
    question["transactions"][0]["messages"] = json!([
        {"topic": "topic", "body": "é", "tag": "paid", "headers": {"h": "v"}},
        {"topic": "topic", "body_base64": "/w=="},
    ]);
    assert_eq!(serde_json::from_slice::<Value>(&all[1].body).unwrap(), question);
}

#[tokio::test]
async fn a_well_formed_200_counts() {
    for (body, expected) in [
        (r#"{"commit": ["txn-1"]}"#, (true, false, false)),
        (r#"{"commit": null, "rollback": ["txn-1"], "fenced": true}"#, (false, true, true)),
        ("\u{feff}\r\n{\"commit\": [\"txn-1\"], \"rollback\": [\"txn-1\"]}\r\n", (true, true, false)),
        ("{}", (false, false, false)),
    ] {
        let answer = answer_to(Reaction::ok(body)).await.unwrap();
        assert_eq!((answer.commit.contains("txn-1"), answer.rollback.contains("txn-1"), answer.fenced), expected);
    }
}

#[tokio::test]
async fn any_other_reply_is_unknown() {
    let commit = r#"{"commit": ["txn-1"]}"#;
    let with_status = |status| Reaction::Reply { status, headers: vec![("location", "/".into())], body: commit.into() };
    for (reaction, words) in [
        (with_status(201), "201"),
        (with_status(307), "307"),
        (with_status(500), "500"),
        (Reaction::ok(""), "not a JSON object"),
        (Reaction::ok("<html>"), "not a JSON object"),
        (Reaction::ok(r#"[["txn-1"], [], true]"#), "not a JSON object"),
        (Reaction::ok(r#"{"commit": "txn-1"}"#), "malformed"),
        (Reaction::ok(r#"{"commit": ["txn-1"], "fenced": "false"}"#), "malformed"),
        (Reaction::ok(r#"{"commit": ["txn-1"], "error": "database down"}"#), "unknown field `error`"),
        (Reaction::ok(r#"{"commit": [], "commit": ["txn-1"]}"#), "duplicate field"),
        (Reaction::ok(format!("{commit}{commit}")), "trailing"),
        (Reaction::ok(format!("{commit}{}", " ".repeat(4 << 20))), "longer than"),
    ] {
        assert_says(&answer_to(reaction).await.unwrap_err(), words);
    }
}

#[tokio::test]
async fn silence_is_unknown() {
    let endpoint = Endpoint::start();
    endpoint.react(|_| Reaction::Hang);
    assert_says(&ask(HttpCheckSettings { timeout: Some(SHORT), ..at(&endpoint) }).await.unwrap_err(), "timed out");
}
