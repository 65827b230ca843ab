//! Each bad request gets a named error, and nothing is stored.

use crate::support::*;
use crate::wire::{channel, head, reply, socket};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

fn message(fields: Value) -> Value {
    json!({"messages": [with(json!({"topic": "t", "body": ""}), fields)]})
}

fn long(bytes: usize) -> String {
    "x".repeat(bytes)
}

#[tokio::test]
async fn what_is_not_the_json_of_a_transaction_is_refused() {
    let (_server, tmc) = start("").await;
    let deep = format!(r#"{{"messages": [{{"topic": "t", "body": {}"#, "[".repeat(100_000));
    let utf16: Vec<u8> = format!("\u{feff}{}", one("a")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (body, code, names) in [
        (&br#"{"id": "a", "#[..], "malformed", "line 1"),
        (br#"{"messages": []} trailing"#, "malformed", "trailing"),
        (b"id=a&topic=t", "malformed", "JSON object"),
        (b"[]", "malformed", "JSON object"),
        (b"{\"id\": \"caf\xe9\"}", "malformed", "UTF-8"),
        (&utf16, "malformed", "UTF-8"),
        (deep.as_bytes(), "malformed", "EOF"),
        (br#"{"messages": [{"topic": "t", "body": "\ud800"}]}"#, "malformed", "`body`"),
        (br#"{"id": "a", "id": "b"}"#, "invalid_field", "`id`"),
        (br#"{"messages": [{"topic": "t", "body": "", "headers": {"h": "1", "h": "2"}}]}"#, "invalid_field", "twice"),
        (b"", "empty_transaction", "message"),
    ] {
        let detail = tmc.send("POST", TRANSACTIONS, body).await.refused(400, code);
        assert!(detail.contains(names), "{detail}");
    }
    assert!(tmc.listed("").await.is_empty());
}

#[tokio::test]
async fn a_bad_field_is_named() {
    let (_server, tmc) = start("").await;
    for (transaction, code, names) in [
        (with(one("a"), json!({"comit": true})), "unknown_field", "`comit`"),
        (message(json!({"bodie": ""})), "unknown_field", "messages[0].bodie"),
        (json!({"id": "a", "messages": []}), "empty_transaction", "message"),
        (with(one("a"), json!({"id": 7})), "invalid_field", "`id`"),
        (with(one("a"), json!({"commit": "yes"})), "invalid_field", "`commit`"),
        (with(one("a"), json!({"commit": long(100_000)})), "invalid_field", "boolean"),
        (with(one("a"), json!({"check_after": "5"})), "invalid_field", "`check_after`"),
        (one(""), "invalid_field", "`id`"),
        (one(".."), "invalid_field", "`id`"),
        (one("a\nb"), "invalid_field", "`id`"),
        (json!({"messages": [{"body": ""}]}), "invalid_field", "`topic`"),
        (message(json!({"topic": ""})), "invalid_field", "`topic`"),
        (message(json!({"body": null})), "invalid_field", "`body`"),
        (message(json!({"body": 7})), "invalid_field", "`body`"),
        (message(json!({"body_base64": "AA=="})), "invalid_field", "exactly one"),
        (message(json!({"body": null, "body_base64": "no!"})), "invalid_field", "`body_base64`"),
        (message(json!({"headers": {"amount": 7}})), "invalid_field", "headers.amount"),
        (message(json!({"headers": {"TMC-Id": "1"}})), "invalid_field", "reserved"),
        (message(json!({"delay": "-1s"})), "invalid_field", "`delay`"),
        (message(json!({"deliver_at": "2030-01-01 12:00"})), "invalid_field", "`deliver_at`"),
        (message(json!({"delay": "1s", "deliver_at": "2020-01-01T00:00:00Z"})), "invalid_field", "`deliver_at`"),
        (with(message(json!({"delay": "1s"})), json!({"order_key": "k"})), "invalid_field", "`order_key`"),
    ] {
        let detail = tmc.post(TRANSACTIONS, transaction).await.refused(400, code);
        assert!(detail.contains(names) && detail.len() < 1100, "{detail}");
    }
    for (query, code) in [("stat=dead", "unknown_field"), ("state=gone", "invalid_field"), ("limit=x", "invalid_field")]
    {
        tmc.get(&format!("{TRANSACTIONS}?{query}")).await.refused(400, code);
    }
    for query in ["limit=0", "cursor=x", "since=yesterday", "conflict=maybe"] {
        let detail = tmc.get(&format!("{TRANSACTIONS}?{query}")).await.refused(400, "invalid_field");
        assert!(detail.contains(query.split('=').next().unwrap()), "{detail}");
    }
    tmc.post(&format!("{TRANSACTIONS}?commit=true"), one("a")).await.refused(400, "unknown_field");
    tmc.act_with("a", "rollback", json!({"reason": "why"})).await.refused(400, "invalid_field");
    tmc.act_with("a", "rollback", json!({"by": ""})).await.refused(400, "invalid_field");
    tmc.act_with("a", "rollback", json!({"id": "b"})).await.refused(400, "unknown_field");
    tmc.act("%ff", "rollback").await.refused(400, "invalid_field");
    tmc.in_group("g", "ack", json!({})).await.refused(400, "invalid_field");
    assert!(tmc.listed("").await.is_empty());
}

#[tokio::test]
async fn each_limit_holds_at_its_figure() {
    let (_server, tmc) = start("").await;
    let headers = |count| Value::Object((0..count).map(|number: usize| (number.to_string(), json!(""))).collect());
    let limits: [(usize, &dyn Fn(usize) -> Value); 13] = [
        (255, &|size| one(&long(size))),
        (1024, &|size| with(message(json!({})), json!({"business_key": long(size)}))),
        (1024, &|size| with(message(json!({})), json!({"order_key": long(size)}))),
        (255, &|size| with(message(json!({})), json!({"origin": long(size)}))),
        (255, &|size| with(message(json!({})), json!({"fence": long(size)}))),
        (255, &|size| message(json!({"topic": long(size)}))),
        (1024, &|size| message(json!({"key": long(size)}))),
        (1024, &|size| message(json!({"routing_key": long(size)}))),
        (255, &|size| message(json!({"tag": long(size)}))),
        (256, &|count| message(json!({"headers": headers(count)}))),
        (64 << 10, &|size| message(json!({"headers": {"h": long(size - 1)}}))),
        (366, &|days| message(json!({"delay": format!("{days}d")}))),
        (1000, &|count| json!({"messages": vec![json!({"topic": "t", "body": ""}); count]})),
    ];
    for (limit, transaction) in limits {
        tmc.post(TRANSACTIONS, transaction(limit + 1)).await.refused(400, "limit_exceeded");
        tmc.prepare(transaction(limit)).await;
    }
    let batch = json!({"calls": vec![json!({"rollback": "a"}); 10_001]});
    tmc.post(&format!("{STREAM}/batch"), batch).await.refused(400, "limit_exceeded");
    let full = json!({"prepare": {"messages": vec![json!({"topic": "t", "body": ""}); 1000]}});
    tmc.post(&format!("{STREAM}/batch"), json!({"calls": vec![full; 101]})).await.refused(400, "limit_exceeded");
    tmc.get(&format!("{TRANSACTIONS}?limit=1001")).await.refused(400, "limit_exceeded");
    for fields in
        [json!({"max": 10_001}), json!({"wait": "301s"}), json!({"visibility": "13h"}), json!({"tags": long(4097)})]
    {
        tmc.in_group("g", "receive", fields).await.refused(400, "limit_exceeded");
    }
    tmc.in_group("g", "ack", json!({"receipts": vec![""; 10_001]})).await.refused(400, "limit_exceeded");
    assert_eq!(tmc.listed("").await.len(), limits.len());
}

#[tokio::test]
async fn bodies_transactions_and_requests_have_a_size_limit() {
    let (server, tmc) = start("").await;
    let sized = |sizes: &[usize]| {
        let messages: Vec<_> =
            sizes.iter().map(|&size| format!(r#"{{"topic":"t","body":"{}"}}"#, long(size))).collect();
        format!(r#"{{"commit":true,"messages":[{}]}}"#, messages.join(","))
    };
    tmc.send("POST", TRANSACTIONS, sized(&[(4 << 20) + 1])).await.refused(413, "too_large");
    tmc.send("POST", TRANSACTIONS, sized(&[4 << 20; 4])).await.refused(413, "too_large");

    // Refused from its head alone, and the reply survives a client that writes all before it reads.
    let mut announced = socket(&server, &head(TRANSACTIONS, 1 << 40)).await;
    assert!(reply(&mut announced).await.starts_with("HTTP/1.1 413"));
    let mut stubborn = socket(&server, &head(TRANSACTIONS, 33 << 20)).await;
    stubborn.write_all(long(33 << 20).as_bytes()).await.unwrap();
    assert!(reply(&mut stubborn).await.contains("\"too_large\""));
    let chunked = format!("POST {TRANSACTIONS} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n");
    let mut endless = socket(&server, &format!("{chunked}{:x}\r\n{}", 1_u64 << 40, long(33 << 20))).await;
    assert!(reply(&mut endless).await.contains("\"too_large\""));

    assert!(tmc.listed("").await.is_empty());
    tmc.send("POST", TRANSACTIONS, sized(&[4 << 20])).await.expect(201);
    assert_eq!(tmc.consume("g", 1).await[0].len(), 4 << 20);
}

#[tokio::test]
async fn the_body_limit_can_be_set_for_all_streams_or_one() {
    let config = "limits.max_body_bytes = '1KiB'\n[apps.default.streams]
        default.routes = [{ topic = 't', destination = 'queue' }]
        large = { max_body_bytes = 2000, routes = [{ topic = 'u', destination = 'queue' }] }";
    let (_server, tmc) = start(config).await;
    tmc.prepare(message(json!({"body": long(1024)}))).await;
    tmc.post(TRANSACTIONS, message(json!({"body": long(1025)}))).await.refused(413, "too_large");
    tmc.post("/v1/streams/large/transactions", message(json!({"topic": "u", "body": long(2000)}))).await.expect(201);
}

#[tokio::test]
async fn unknown_paths_methods_streams_and_topics_are_problems_too() {
    let (_server, tmc) = start(&stream(&[TO_QUEUE], &[])).await;
    for path in ["/nothing", "/v1/nothing", "/v2/streams", "/tmc.v1.Transactions/Prepare"] {
        tmc.get(path).await.refused(404, "unknown_call");
    }
    let wrong_method = tmc.send("PUT", TRANSACTIONS, "{}").await;
    assert!(wrong_method.headers["allow"].to_str().unwrap().contains("POST"));
    wrong_method.refused(405, "unknown_call");
    tmc.post("/healthz", json!({})).await.refused(405, "unknown_call");
    tmc.post("/v1/streams/other/transactions", one("a")).await.refused(404, "unknown_stream");
    let half_known = json!({"messages": [{"topic": "t", "body": ""}, {"topic": "other", "body": ""}]});
    tmc.post(TRANSACTIONS, half_known).await.refused(404, "unknown_topic");
    assert!(tmc.listed("").await.is_empty());
}

/// curl reports a reset stream as an error of its own, in place of the refusal.
#[tokio::test]
async fn a_refused_upload_over_http2_is_not_reset() {
    let (server, _) = start("").await;
    let (chunks, unsent) = tokio::sync::mpsc::channel::<std::io::Result<String>>(1);
    let body = axum::body::Body::from_stream(tokio_stream::wrappers::ReceiverStream::new(unsent));
    let request = hyper::Request::post(TRANSACTIONS).header("content-length", 33 << 20);
    let mut http2 = channel(&server).await;
    let refusal = tower::ServiceExt::oneshot(&mut http2, request.body(tonic::body::Body::new(body)).unwrap()).await;
    assert_eq!(refusal.as_ref().unwrap().status(), 413);
    for _ in 0..33 {
        chunks.send(Ok(long(1 << 20))).await.expect("the stream is still open");
    }
}
