//! Too much work, and connections that are slow, idle or too many.

use crate::support::*;
use crate::wire::{self, Call, Session, channel, closed, head, reply, socket};
use futures_util::future::{join_all, select_all};
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use tmc_testbed::{Server, eventually};
use tokio::io::AsyncWriteExt;

const PROBE: &str = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n";

async fn long_poll(server: &Server, group: &str) -> tokio::net::TcpStream {
    let (path, body) = (format!("/v1/topics/t/groups/{group}/receive"), r#"{"wait": "5m"}"#);
    socket(server, &(head(&path, body.len()) + body)).await
}

#[tokio::test]
async fn slow_and_idle_connections_are_closed_and_waiting_ones_are_not() {
    let (server, tmc) = start("[limits]\nrequest_timeout = '2s'\nidle_timeout = '2500ms'").await;
    let mut polling = long_poll(&server, "g").await;
    let (mut session, _) = Session::open(channel(&server).await, Default::default()).await;

    let mut used = socket(&server, PROBE).await;
    reply(&mut used).await;
    let mut half_body = socket(&server, &(head(TRANSACTIONS, 100) + "{")).await;
    let mut never_opened = Session::connect(channel(&server).await).await;
    let stalled = ["", "POST /v1/str", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"].map(|bytes| socket(&server, bytes));
    let stalled = join_all(stalled).await;
    assert!(reply(&mut half_body).await.contains("did not arrive in full within 2s"));
    wire::refused(never_opened.read().await, tonic::Code::InvalidArgument, "malformed");
    join_all(stalled.into_iter().chain([used, half_body]).map(closed)).await;

    session.call(1, [Call::Prepare(wire::transaction("a"))]);
    session.results(1).await[0].checked().unwrap();
    tmc.act("a", "commit").await.ok();
    assert!(reply(&mut polling).await.contains(r#""body":"a""#));
}

#[tokio::test]
async fn at_the_cap_the_longest_idle_connection_makes_room() {
    let (server, tmc) = start("[limits]\nmax_connections = 8\nrequest_timeout = '1h'\nidle_timeout = '1h'").await;
    let mut polling = long_poll(&server, "g").await;
    tmc.until("/v1/groups", |it| it["groups"][0].is_object()).await;
    let mut idle = Vec::new();
    for nth in 0..30 {
        idle.push(socket(&server, &if nth % 2 == 0 { String::new() } else { head(TRANSACTIONS, 100) }).await);
    }
    let mut newest = socket(&server, PROBE).await;
    reply(&mut newest).await;
    tmc.publish(one("a")).await;
    assert!(reply(&mut polling).await.contains(r#""body":"a""#));
    let closing = futures_util::stream::FuturesUnordered::from_iter(idle.into_iter().map(closed));
    assert_eq!(futures_util::StreamExt::count(futures_util::StreamExt::take(closing, 24)).await, 24);
    newest.write_all(PROBE.as_bytes()).await.unwrap();
    assert!(reply(&mut newest).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn connections_leave_files_for_the_store() {
    let mut server = Server::stopped(TMC, "[limits]\nrequest_timeout = '1h'");
    server.command.splice(..0, ["sh", "-c", r#"ulimit -n 100 && exec "$@""#, "sh"].map(Into::into));
    server.launch().await;
    let _idle = join_all((0..200).map(|_| socket(&server, ""))).await;
    server.http.publish(one("a")).await;
    assert!(
        server.log().contains("the longest idle are closed limit=50") && !server.log().contains("cannot be accepted")
    );
}

#[tokio::test]
async fn accept_errors_are_survived() {
    let (server, tmc) = start("").await;
    let no_files = Rlimit { current: Some(3), ..getrlimit(Resource::Nofile) };
    let before = prlimit(Some(server.pid()), Resource::Nofile, no_files).unwrap();
    let mut waiting = socket(&server, PROBE).await;
    eventually("an accept has failed", async || server.log().contains("cannot be accepted")).await;
    prlimit(Some(server.pid()), Resource::Nofile, before).unwrap();
    assert!(reply(&mut waiting).await.starts_with("HTTP/1.1 200"));
    tmc.publish(one("a")).await;
}

#[tokio::test]
async fn unfinished_uploads_share_a_budget_and_small_calls_go_on() {
    let (server, tmc) = start("[limits]\nmax_reading_bytes = '32MiB'\nrequest_timeout = '1h'").await;
    let upload = head(TRANSACTIONS, 30 << 20) + &" ".repeat(20 << 20);
    let mut uploads = [socket(&server, &upload).await, socket(&server, &upload).await];
    let (refusal, ..) = select_all(uploads.iter_mut().map(|upload| Box::pin(reply(upload)))).await;
    for part in ["HTTP/1.1 429", "retry-after: 1", r#""code":"overloaded""#, r#""outcome":"none""#] {
        assert!(refusal.contains(part), "{refusal}");
    }
    tmc.publish(one("small")).await;
    drop(uploads);
    let large = format!("{}{}", one("large"), " ".repeat(20 << 20));
    eventually("the budget is free again", async || tmc.send("POST", TRANSACTIONS, large.clone()).await.status == 201)
        .await;
}

#[tokio::test]
async fn prepares_are_shed_before_decisions() {
    let (server, tmc) = start("").await;
    let mut sessions = Vec::new();
    for _ in 0..16 {
        sessions.push(Session::open(channel(&server).await, Default::default()).await.0);
    }
    for round in 0..10 {
        let id = |nth: usize| format!("{round}-{nth}");
        for (nth, session) in sessions.iter().enumerate() {
            session.call(
                round,
                std::iter::repeat_n(Call::Commit("x".into()), 9999).chain([Call::Prepare(wire::transaction(&id(nth)))]),
            );
        }
        let results = join_all(sessions.iter_mut().map(|session| session.results(round))).await;
        let Some(nth) = results.iter().position(|results| results[9999].error.is_some()) else { continue };
        let (decision, shed) = (results[nth][0].checked().unwrap_err(), results[nth][9999].checked().unwrap_err());
        assert_eq!([decision.code, shed.code, shed.outcome], ["unknown_transaction", "overloaded", "none"]);
        assert_eq!(tmc.prepare(one(&id(nth))).await["created"], json!(true));
        return;
    }
    panic!("nothing was shed");
}
