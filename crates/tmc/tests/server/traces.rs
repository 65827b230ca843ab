//! W3C trace context on its way to a destination, and TMC's own spans at a collector.

use crate::support::*;
use crate::wire::{self, Call, Session, TransactionsClient};
use itertools::Itertools;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value::StringValue;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use serde_json::{Value, json};
use tmc_testbed::{Arrival, Endpoint, Reaction, eventually};

const FIRST: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const SECOND: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";
const UNSAMPLED: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-00";
const HOOK: &str = r#"routes = [{ topic = "t", destination = "hook" }]"#;

fn with_headers(id: &str, headers: Value) -> Value {
    json!({"id": id, "messages": [{"topic": "t", "body": id, "headers": headers}]})
}

#[tokio::test]
async fn the_context_of_each_kind_of_call_reaches_the_destination_after_a_restart() {
    let hook = Endpoint::start();
    let (mut server, tmc) = start(&stream(&[HOOK], &[("hook", &hook)])).await;
    let traced = tmc.with_header("traceparent", FIRST).with_header("tracestate", "shop=1");
    traced.prepare(one("http")).await;
    server.crash_and_restart().await;
    tmc.with_header("traceparent", SECOND).act("http", "commit").await.ok();
    traced.publish_all([one("batch"), with_headers("own", json!({"TraceParent": SECOND}))]).await;
    traced.post("/v1/direct", json!({"topic": "t", "body": "direct"})).await.ok();
    tmc.with_header("traceparent", &FIRST.replace("b7ad", "none")).publish(one("malformed")).await;
    let committed = |id| tmc_proto::NewTransaction { commit: true, ..wire::transaction(id) };
    let mut request = tonic::Request::new(wire::prepare(committed("grpc")));
    request.metadata_mut().insert("traceparent", FIRST.parse().unwrap());
    TransactionsClient::new(wire::channel(&server).await).prepare(request).await.unwrap();
    let ((session, _), mut in_session) =
        (Session::open(wire::channel(&server).await, Default::default()).await, committed("session"));
    in_session.messages[0].headers.insert("traceparent".into(), SECOND.into());
    session.call(1, [Call::Prepare(in_session)]);

    let arrivals = hook.inbox.first_arrivals(7).await;
    let seen = arrivals.iter().map(|it| (it.text(), it.header("traceparent"), it.header("tracestate"))).sorted();
    let expected = [
        ("batch", Some(FIRST), Some("shop=1")),
        ("direct", Some(FIRST), Some("shop=1")),
        ("grpc", Some(FIRST), None),
        ("http", Some(FIRST), Some("shop=1")),
        ("malformed", None, None),
        ("own", Some(SECOND), None),
        ("session", Some(SECOND), None),
    ];
    assert_eq!(seen.collect_vec(), expected);
}

#[tokio::test]
async fn a_trace_changes_neither_what_is_a_repeat_nor_what_is_accepted() {
    let (_server, tmc) = start("").await;
    let [first, second] = [FIRST, SECOND].map(|parent| tmc.with_header("traceparent", parent));
    first.prepare(one("a")).await;
    second.post(TRANSACTIONS, one("a")).await.ok();
    tmc.post(TRANSACTIONS, one("a")).await.ok();
    tmc.post(TRANSACTIONS, with_headers("a", json!({"traceparent": SECOND, "tracestate": "a=b"}))).await.ok();
    first.post(TRANSACTIONS, with_headers("a", json!({"other": SECOND}))).await.refused(409, "id_in_use");
    assert_eq!(tmc.look("a").await["messages"][0]["headers"], json!({"traceparent": FIRST}));

    let full = Value::from_iter((0..256).map(|nth| (nth.to_string(), "")));
    first.prepare(with_headers("full", full.clone())).await;
    assert_eq!(tmc.look("full").await["messages"][0]["headers"], full);
}

fn spans(requests: &[Arrival]) -> Vec<Span> {
    let resources =
        requests.iter().flat_map(|it| ExportTraceServiceRequest::decode(&it.body[..]).unwrap().resource_spans);
    resources.flat_map(|it| it.scope_spans).flat_map(|it| it.spans).collect()
}

/// Its name, some attributes, and its error.
fn described(span: &Span) -> String {
    let shown = ["tmc.transaction", "tmc.verdict", "tmc.outcome", "tmc.decided_by", "tmc.route"];
    let values =
        span.attributes.iter().filter(|it| shown.contains(&&*it.key)).map(|it| match it.value.clone().unwrap().value {
            Some(StringValue(text)) => text,
            other => panic!("{other:?}"),
        });
    [span.name.clone()].into_iter().chain(values).chain(span.status.clone().map(|it| it.message)).join(", ")
}

#[tokio::test]
async fn each_step_of_a_sampled_transaction_is_a_span_and_a_collector_that_fails_stops_nothing() {
    let (hook, checker, collector) = (Endpoint::start(), Endpoint::start(), Endpoint::start());
    let mut statuses = [400].into_iter();
    hook.react(move |it| Reaction::status(statuses.next().filter(|_| it.text() == "a").unwrap_or(200)));
    checker.react(|_| Reaction::ok(r#"{"commit": ["a"]}"#));
    let check = format!("check = {{ url = '{}', after = '10ms', timeout = '1m' }}", checker.url());
    let tracing = format!("[tracing]\nurl = '{}'\nheaders = {{ x-key = 'hunter2' }}\n", collector.url());
    let (mut server, tmc) = start(&(tracing + &stream(&[HOOK, QUICK_RETRY, &check], &[("hook", &hook)]))).await;
    let traced = tmc.with_header("traceparent", FIRST);
    traced.prepare(one("a")).await;
    tmc.reaches("a", "delivered").await;
    tmc.publish_all([one("untraced"), with_headers("unsampled", json!({"traceparent": UNSAMPLED}))]).await;
    traced.publish(one("b")).await;
    collector.inbox.until(|requests| spans(requests).len() >= 7).await;

    let requests = collector.inbox.all();
    let request = (requests[0].field("uri"), requests[0].header("content-type"), requests[0].header("x-key"));
    assert_eq!(request, (Some("/v1/traces"), Some("application/x-protobuf"), Some("hunter2")));
    let expected = [
        "prepare, a",
        "check, a, commit",
        "decide, a, commit, check_back",
        "deliver, a, t/hook, the endpoint answered 400 Bad Request",
        "deliver, a, t/hook",
        "prepare, b",
        "deliver, b, t/hook",
    ];
    assert_eq!(
        spans(&requests).iter().map(described).sorted().collect_vec(),
        expected.iter().copied().sorted().collect_vec()
    );
    for span in spans(&requests) {
        assert_eq!(
            format!("00-{}-{}-01", const_hex::encode(span.trace_id), const_hex::encode(span.parent_span_id)),
            FIRST
        );
        assert!((1..=span.end_time_unix_nano).contains(&span.start_time_unix_nano));
    }

    collector.react(|_| Reaction::status(503));
    traced.publish(one("c")).await;
    tmc.reaches("c", "delivered").await;
    eventually("the loss is in the log", async || server.log().contains("so spans are dropped")).await;
    assert_eq!(server.terminate().await, Some(0));
    assert!(!server.log().contains("hunter2"));
}
