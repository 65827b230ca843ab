//! A producer's session, as a way to call and as a checker.

use crate::support::{Calls, TO_QUEUE, TRANSACTIONS, each, find, one, start, stream, text, with};
use crate::wire::*;
use pb::session_reply::Frame as Down;
use pb::session_request::Frame as Up;
use serde_json::json;
use tmc_proto as pb;
use tmc_testbed::{Http, Server};
use tonic::Code;

async fn checked_at_once() -> (Server, Http) {
    start(&stream(&["check.after = '10ms'", "max_transaction_time = '1h'", TO_QUEUE], &[])).await
}

async fn checker(server: &Server) -> Session {
    let open = pb::OpenSession { checker: true, check_messages: true, ..Default::default() };
    Session::open(channel(server).await, open).await.0
}

async fn question(session: &mut Session) -> pb::CheckBack {
    match session.next().await {
        Down::Check(check) => check,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn each_frame_gets_one_result_for_each_call() {
    let (server, http) = start("").await;
    let (mut session, opened) = Session::open(channel(&server).await, Default::default()).await;
    assert_eq!((&*opened.app, &*opened.stream, opened.max_body_bytes), ("default", "default", 4 << 20));
    let (commit, rollback) = (|id: &str| Call::Commit(id.into()), |id: &str| Call::Rollback(id.into()));
    session.call(7, [Call::Prepare(transaction("a")), Call::Prepare(transaction("")), commit("nobody")]);
    session.call(3, [commit("a"), rollback("a"), rollback("b"), Call::Ack(Default::default())]);
    session.call(9, []);
    session.close();

    let first = session.results(7).await;
    assert_eq!(first[0], pb::CallResult { state: pb::State::Prepared.into(), created: true, ..Default::default() });
    assert_eq!(http.look(&first[1].id).await["state"], "prepared");
    assert_eq!(first[2].checked().unwrap_err().code, "unknown_transaction");
    let second: Vec<_> = session.results(3).await.iter().map(|it| it.checked().map_err(|error| error.code)).collect();
    let failed = |code: &str| Err(code.to_owned());
    assert_eq!(
        second,
        [Ok(pb::State::Committed), failed("already_committed"), Ok(pb::State::RolledBack), failed("unknown_message")]
    );
    assert_eq!(session.results(9).await, []);
    assert_eq!(session.read().await.unwrap(), None);
    assert_eq!(http.consume("g", 1).await, ["a"]);
}

#[tokio::test]
async fn a_client_that_sends_far_ahead_is_slowed_and_not_refused() {
    let (server, http) = start("").await;
    let (mut session, _) = Session::open(channel(&server).await, Default::default()).await;
    for number in 0..1500 {
        let mut large = transaction(&number.to_string());
        large.messages[0].body.resize(if number < 50 { 1 << 20 } else { 1 }, 0);
        session.call(number, [Call::Prepare(large), Call::Commit(number.to_string())]);
    }
    for number in 0..1500 {
        assert_eq!(session.results(number).await[1].checked(), Ok(pb::State::Committed));
    }
    assert_eq!(http.get("/v1/status").await.ok()["streams"][0]["counts"]["committed"], 1500);
}

#[tokio::test]
async fn a_bad_frame_ends_the_session_after_the_earlier_ones_are_answered() {
    let (server, http) = start("").await;
    let mut unopened = Session::connect(channel(&server).await).await;
    unopened.call(1, [Call::Prepare(transaction("never"))]);
    refused(unopened.read().await, Code::InvalidArgument, "invalid_field");
    let mut lost = Session::connect(channel(&server).await).await;
    lost.up(Up::Open(pb::OpenSession { stream: "other".into(), ..Default::default() }));
    refused(lost.read().await, Code::NotFound, "unknown_stream");

    let mut huge = transaction("never");
    huge.messages[0].body = vec![0; 19 << 20];
    let many = vec![Call::Rollback("never".into()); 10_001];
    for (calls, status, code) in
        [(many, Code::InvalidArgument, "limit_exceeded"), (vec![Call::Prepare(huge)], Code::OutOfRange, "too_large")]
    {
        let (mut session, _) = Session::open(channel(&server).await, Default::default()).await;
        session.call(1, [Call::Prepare(transaction("a"))]);
        session.call(2, calls);
        assert_eq!(session.results(1).await[0].checked(), Ok(pb::State::Prepared));
        refused(session.read().await, status, code);
    }
    assert_eq!(http.listed("").await, ["a"]);
}

#[tokio::test]
async fn check_backs_come_down_in_a_batch_and_follow_the_rules() {
    let (server, http) = checked_at_once().await;
    for (id, fence) in
        [("committed", None), ("fenced", Some("shop")), ("unfenced", None), ("left-out", None), ("overtaken", None)]
    {
        http.prepare(with(one(id), json!({"fence": fence, "business_key": "k", "check_after": "0s"}))).await;
    }
    let mut session = checker(&server).await;
    let check = question(&mut session).await;
    assert_eq!(check.transactions.len(), 5);
    let asked = check.transactions.iter().find(|it| it.id == "fenced").unwrap();
    assert_eq!((asked.fence.as_deref(), asked.business_key.as_deref()), (Some("shop"), Some("k")));
    assert_eq!((&asked.topics[..], &asked.messages), (&["t".to_owned()][..], &transaction("fenced").messages));

    http.act("overtaken", "rollback").await.ok();
    let (commit, rollback) = (vec!["committed".into(), "overtaken".into()], vec!["fenced".into(), "unfenced".into()]);
    session.up(Up::Answer(pb::CheckAnswer { number: 999, commit: vec!["left-out".into()], ..Default::default() }));
    session.up(Up::Answer(pb::CheckAnswer { number: check.number, commit, rollback, fenced: true, error: None }));
    let again = question(&mut session).await;
    assert_eq!(again.transactions.iter().map(|it| &it.id).collect::<Vec<_>>(), ["left-out"]);
    http.reaches("committed", "committed").await;
    assert_eq!(http.listed("state=prepared").await, ["left-out", "unfenced"]);
    assert_eq!(http.look("fenced").await["state"], "rolled_back");
    let overtaken = http.look("overtaken").await;
    assert_eq!(each(&overtaken["timeline"], "event"), ["prepared", "rolled_back", "checked"]);
    assert_eq!((&overtaken["state"], overtaken.get("conflict")), (&json!("rolled_back"), None));

    let (commit, error) = (vec!["left-out".into()], Some("the database is down".into()));
    session.up(Up::Answer(pb::CheckAnswer { number: again.number, commit, error, ..Default::default() }));
    let failed = http.until(&format!("{TRANSACTIONS}/left-out"), |it| it["checks"] == 2).await;
    assert!(failed["state"] == "prepared" && failed["timeline"].to_string().contains("the database is down"));
}

#[tokio::test]
async fn a_session_that_ends_fails_its_check_backs_and_another_takes_over() {
    let (server, http) = checked_at_once().await;
    let (_not_a_checker, _) = Session::open(channel(&server).await, Default::default()).await;
    http.prepare(one("a")).await;
    let mut first = checker(&server).await;
    question(&mut first).await;
    assert_eq!(http.get("/v1/status").await.ok()["streams"][0]["checkers"], 1);
    drop(first);
    let failed = http.until(&format!("{TRANSACTIONS}/a"), |it| it["checks"].as_u64() > Some(0)).await;
    assert!(text(&find(&failed["timeline"], "event", "checked")["error"]).contains("session ended"));
    assert_eq!(http.get("/v1/status").await.ok()["streams"][0]["checkers"], 0);

    let mut second = checker(&server).await;
    let number = question(&mut second).await.number;
    second.up(Up::Answer(pb::CheckAnswer { number, commit: vec!["a".into()], ..Default::default() }));
    assert_eq!(http.consume("g", 1).await, ["a"]);
}

#[tokio::test]
async fn a_producer_that_goes_silent_is_dropped() {
    let (server, http) = checked_at_once().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, open) =
        (format!("http://{}", listener.local_addr().unwrap()), pb::OpenSession { checker: true, ..Default::default() });
    let (mut far, (near, channel)) = (socket(&server, "").await, tokio::join!(listener.accept(), channel_to(url)));
    let mut near = near.unwrap().0;
    // Once the session is open, nothing more passes, though both sockets stay open.
    let _session = tokio::select! {
        opened = Session::open(channel, open) => opened,
        ended = tokio::io::copy_bidirectional(&mut near, &mut far) => panic!("{ended:?}"),
    };
    http.prepare(one("a")).await;
    http.until("/v1/status", |it| it["streams"][0]["checkers"] == 0).await;
    assert_eq!(
        http.until(&format!("{TRANSACTIONS}/a"), |it| it["checks"].as_u64() > Some(0)).await["state"],
        "prepared"
    );
}
