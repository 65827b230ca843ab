use crate::{Server, prepare, wait};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Call, Checker, Destination, Parcel, Receive, Report, Settlement, StreamName};
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{Action, Actor, Answer, Content, Message, Policy, Record, RouteRule, Schedule, State};
use tmc_simulator::{FakeClock, FakeDisk, run_on_fake_time};

#[test]
fn a_lone_commit_is_delivered_after_a_crash_with_no_further_call() {
    run_on_fake_time(async {
        let disk = FakeDisk::new(1, 1 << 30);
        Server::start(&disk).await.unwrap().stream.call(Call::Prepare(prepare("last", "orders", true))).await.unwrap();
        assert_eq!(Server::start(&disk.lose_power()).await.unwrap().drain("orders").await, ["last"]);
    });
}

#[test]
fn racing_decisions_have_one_winner() {
    run_on_fake_time(async {
        let (server, mut committed) = (Server::start(&FakeDisk::new(1, 1 << 30)).await.unwrap(), Vec::new());
        for round in 0..64 {
            let id = round.to_string();
            server.prepare(&id).await.unwrap();
            let after = async |millis, outcome| {
                tokio::time::sleep(Duration::from_millis(millis)).await;
                server.decide(&id, outcome).await.is_ok()
            };
            let (commit_won, rollback_won) = tokio::join!(after(round % 4, Commit), after(round / 4 % 4, Rollback));
            assert_ne!(commit_won, rollback_won);
            committed.extend(commit_won.then_some(id));
        }
        assert!((1..64).contains(&committed.len()));
        assert_eq!(server.drain("orders").await, committed);
    });
}

/// Says commit, but only after nine seconds.
struct Slow;

#[async_trait::async_trait]
impl Checker for Slow {
    async fn check(&self, _: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        wait(9).await;
        Ok(Answer { commit: records.iter().map(|record| record.content.id.clone()).collect(), ..Answer::default() })
    }
}

#[test]
fn a_late_verdict_does_not_touch_a_reused_id() {
    run_on_fake_time(async {
        let policy = Policy { retention: Duration::from_secs(1), ..Policy::default() };
        let server = Server::start_with(&FakeDisk::new(1, 1 << 30), FakeClock::start(), policy).await.unwrap();
        let checker = server.stream.attach_checker(Arc::new(Slow));
        server.prepare("reused").await.unwrap();
        wait(6).await;
        drop(checker);
        server.decide("reused", Rollback).await.unwrap();
        wait(4).await;
        assert!(server.prepare("reused").await.unwrap().created);
        wait(20).await;
        assert_eq!(
            (server.stream.overview().await.unwrap().totals.checks, server.state("reused").await),
            (1, Ok(State::Prepared))
        );
    });
}

/// Sends `count` messages in one request, restarts, and reads them in the largest receives there are.
async fn all_arrive(count: usize, body_bytes: usize, schedule: Schedule) {
    let (disk, clock) = (FakeDisk::new(1, 1 << 40), FakeClock::start());
    let call = |number: usize| {
        let mut send = prepare(&number.to_string(), "orders", true);
        (send.content.messages[0].body, send.content.messages[0].schedule) = (vec![1; body_bytes].into(), schedule);
        Ok(Call::Prepare(send))
    };
    let server = Server::start_with(&disk, clock, Policy::default()).await.unwrap();
    assert!(server.stream.submit((0..count).map(call).collect()).await.iter().all(Result::is_ok));
    drop(server);
    let (server, mut arrived) =
        (Server::start_with(&disk.restart(), clock, Policy::default()).await.unwrap(), Vec::new());
    loop {
        let receive =
            Receive { max: 10_000, wait: Duration::from_secs(20), ..Receive::new("orders".into(), "workers".into()) };
        let received = server.stream.receive(receive).await.unwrap();
        if received.is_empty() {
            break;
        }
        arrived.extend(received.iter().map(|message| message.record.content.id.parse::<usize>().unwrap()));
        let receipts = received.iter().map(|message| message.receipt()).collect();
        server.stream.settle("orders", "workers", receipts, Settlement::Ack, false).await.unwrap();
    }
    assert!(arrived.into_iter().eq(0..count), "{count} of {body_bytes} bytes");
}

#[test]
fn nothing_is_skipped_at_any_page_or_batch_limit() {
    let delayed = Schedule::AfterCommit(Duration::from_secs(10));
    for count in [511, 512, 513, 2048, 2049, 4095, 4096, 4097, 8192] {
        run_on_fake_time(all_arrive(count, 1, if count % 2 == 0 { delayed } else { Schedule::AtCommit }));
    }
    for body_bytes in [(1 << 20) - 1, 2 << 20, 4 << 20] {
        run_on_fake_time(all_arrive(5, body_bytes, Schedule::AtCommit));
    }
}

/// Takes every message but those of the topic's bad transactions, which look like an outage.
struct Picky(Report);

impl Destination for Picky {
    fn carries(&self, _: &Content, _: &Message) -> Result<(), String> {
        Ok(())
    }

    fn capacity(&self) -> usize {
        32
    }

    fn send(&self, parcels: Vec<Parcel>) {
        for parcel in parcels {
            let report = if parcel.content().id.starts_with("bad") { self.0.clone() } else { Report::Confirmed };
            parcel.report(report);
        }
    }
}

#[test]
fn bad_messages_that_look_like_an_outage_keep_no_good_one_waiting() {
    for (failure, bad) in
        [(Report::unavailable("503"), 1), (Report::unavailable("503"), 20), (Report::Unclear("500".into()), 20)]
    {
        run_on_fake_time(async {
            let routes = vec![RouteRule { name: "hook".into(), topic: "orders".into(), ..RouteRule::default() }];
            let destinations = [("hook".to_owned(), Arc::new(Picky(failure)) as Arc<dyn Destination>)].into();
            let policy = Policy { routes, ..Policy::default() };
            let server = Server::start_routed(&FakeDisk::new(1, 1 << 30), FakeClock::start(), policy, destinations)
                .await
                .unwrap();
            server
                .stream
                .submit((0..bad).map(|nth| Ok(Call::Prepare(prepare(&format!("bad-{nth}"), "orders", true)))).collect())
                .await;
            wait(120).await;
            assert!(server.stream.overview().await.unwrap().routes[0].outage.is_some());
            for id in ["one", "two", "three"] {
                server.stream.call(Call::Prepare(prepare(id, "orders", true))).await.unwrap();
                wait(1).await;
                assert_eq!(server.state(id).await, Ok(State::Delivered));
            }
        });
    }
}

#[test]
fn a_group_that_has_answered_a_receive_outlasts_a_crash() {
    run_on_fake_time(async {
        let disk = FakeDisk::new(1, 1 << 30);
        Server::start(&disk).await.unwrap().drain("orders").await;
        let server = Server::start(&disk.lose_power()).await.unwrap();
        assert_eq!(server.stream.overview().await.unwrap().groups.len(), 1);
    });
}

#[test]
fn a_resend_in_the_same_pass_as_the_ack_is_delivered() {
    run_on_fake_time(async {
        let server = Server::start(&FakeDisk::new(1, 1 << 30)).await.unwrap();
        server.stream.call(Call::Prepare(prepare("twice", "orders", true))).await.unwrap();
        let receipt =
            server.stream.receive(Receive::new("orders".into(), "workers".into())).await.unwrap()[0].receipt();
        let actor = Box::new(Actor { name: "on-call".into(), reason: None });
        let resend = Call::Operate { id: "twice".into(), action: Action::Resend, actor, target: Box::default() };
        let ack = server.stream.settle("orders", "workers", vec![receipt], Settlement::Ack, false);
        assert!(server.stream.call(resend).await.unwrap().changed && ack.await.is_ok());
        assert_eq!(server.drain("orders").await, ["twice"]);
    });
}
