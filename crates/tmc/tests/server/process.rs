//! Starting and stopping.

use crate::delivery::TO_HOOK;
use crate::support::*;
use crate::wire::{self, Call, Session, channel, refused, socket};
use rustix::process::Signal;
use serde_json::json;
use tmc_testbed::{Endpoint, Http, Server};

#[tokio::test]
async fn it_prints_its_folder_and_address_and_then_that_it_is_ready() {
    let mut server = Server::stopped(TMC, "");
    server.try_launch(&["--listen", "localhost:0"]).await.unwrap();
    let log = server.log();
    let [.., folder, address, ready] = &log.lines().collect::<Vec<_>>()[..] else { panic!("{log}") };
    let expected = format!("data folder: {}", server.data().canonicalize().unwrap().display());
    assert_eq!([*folder, *ready], [&expected, "TMC is ready"]);
    Http::new(format!("http://{}", address.strip_prefix("listening on: ").unwrap())).get("/readyz").await.ok();
    assert_eq!(server.stop_with(Signal::INT).await, Some(0));
}

#[tokio::test]
async fn sigterm_ends_sessions_and_long_polls_and_exits_with_zero() {
    let (mut server, tmc) = start("").await;
    let (mut session, _) = Session::open(channel(&server).await, Default::default()).await;
    session.call(1, [Call::Prepare(wire::transaction("a"))]);
    session.results(1).await;
    let _stalled = socket(&server, "POST /v1/str").await;
    let (polled, code) = tokio::join!(tmc.receive("g", json!({"wait": "5m"})), async {
        tmc.until("/v1/groups", |it| it["groups"][0].is_object()).await;
        server.terminate().await
    });
    assert_eq!((polled, code), (json!([]), Some(0)));
    refused(session.read().await, tonic::Code::Unavailable, "unavailable");
    server.launch().await;
    assert_eq!(tmc.look("a").await["state"], "prepared");
}

#[tokio::test]
async fn a_clean_stop_under_load_loses_and_repeats_nothing() {
    let hook = Endpoint::start();
    let (mut server, tmc) = start(&stream(&[TO_HOOK], &[("hook", &hook)])).await;
    let produce = async |producer: usize| {
        for sent in 0.. {
            let transaction = with(one(&format!("{producer}-{sent}")), json!({"commit": true}));
            if !tmc.try_send("POST", TRANSACTIONS, transaction.to_string()).await.is_ok_and(|it| it.status == 201) {
                return sent;
            }
        }
        0
    };
    let (sent, code) = tokio::join!(futures_util::future::join_all((0..4).map(produce)), async {
        hook.inbox.first_arrivals(40).await;
        server.terminate().await
    });
    assert_eq!(code, Some(0));
    server.launch().await;
    tmc.until("/v1/status", |it| it["streams"][0]["counts"]["committed"] == 0).await;
    assert_eq!(hook.inbox.all().len(), sent.iter().sum::<usize>());
}

#[tokio::test]
async fn a_second_process_on_the_folder_is_refused() {
    let (first, tmc) = start("").await;
    tmc.prepare(one("a")).await;
    let mut second = Server::stopped(TMC, "");
    std::os::unix::fs::symlink(first.data(), second.data()).unwrap();
    assert_eq!(second.try_launch(&["--listen", "127.0.0.1:0"]).await, Err(Some(1)));
    let log = second.log();
    assert!(log.starts_with("error: ") && log.contains("another") && log.lines().count() == 1, "{log}");
    tmc.act("a", "commit").await.ok();
}

#[tokio::test]
async fn an_address_that_cannot_be_used_is_one_clear_error() {
    let (first, _) = start("").await;
    for (listen, cause) in [(&*first.address(), "cannot listen on"), ("7400", "an address and a port")] {
        let mut second = Server::stopped(TMC, "");
        assert_eq!(second.try_launch(&["--listen", listen]).await, Err(Some(1)));
        assert!(second.log().lines().last().unwrap().contains(cause));
    }
}
