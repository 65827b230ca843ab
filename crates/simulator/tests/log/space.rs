use crate::{Server, prepare, wait};
use std::time::Duration;
use tmc_engine::{Call, Receive, Settlement};
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{Code, Policy, Retry, Schedule, State};
use tmc_simulator::{FakeClock, FakeDisk, run_on_fake_time};

fn brief(retention: u64) -> Policy {
    let retry = Retry { attempts: 1, ..Retry::default() };
    Policy {
        retention: Duration::from_secs(retention),
        in_doubt_after: Duration::from_secs(1),
        retry,
        ..Policy::default()
    }
}

async fn finish_many(server: &Server, count: usize) {
    for number in 0..count {
        server.stream.call(Call::Prepare(prepare(&format!("done-{number}"), "orders", true))).await.unwrap();
    }
    assert_eq!(server.drain("orders").await.len(), count);
}

#[test]
fn space_comes_back_and_what_is_unfinished_is_carried_forward() {
    run_on_fake_time(async {
        let (disk, clock) = (FakeDisk::new(1, 1 << 30), FakeClock::start());
        let server = Server::start_with(&disk, clock, brief(20)).await.unwrap();
        server.prepare("in-doubt").await.unwrap();
        let mut delayed = prepare("delayed", "later", true);
        delayed.content.messages[0].schedule = Schedule::AfterCommit(Duration::from_secs(100));
        for call in [delayed, prepare("unread", "unread", true), prepare("dead", "poison", true)] {
            server.stream.call(Call::Prepare(call)).await.unwrap();
        }
        let receipt =
            server.stream.receive(Receive::new("poison".into(), "workers".into())).await.unwrap()[0].receipt();
        server
            .stream
            .settle("poison", "workers", vec![receipt], Settlement::Nack { delay: None, reason: None }, false)
            .await
            .unwrap();
        finish_many(&server, 1000).await;
        let full = disk.used();
        assert_eq!(server.state("done-999").await, Ok(State::Delivered));

        wait(60).await;
        assert!(disk.used() < full / 20, "{} of {full} bytes are left", disk.used());
        let server = Server::start_with(&disk.lose_power(), clock, brief(20)).await.unwrap();
        assert_eq!(server.state("done-999").await.unwrap_err().code, Code::UnknownTransaction);
        assert_eq!((server.state("in-doubt").await, server.state("dead").await), (Ok(State::InDoubt), Ok(State::Dead)));
        assert_eq!((server.drain("unread").await, server.drain("later").await), (vec!["unread".into()], vec![]));
        wait(45).await;
        assert_eq!(server.drain("later").await, ["delayed"]);
    });
}

#[test]
fn a_disk_that_fills_refuses_prepares_finishes_the_rest_and_recovers_by_itself() {
    run_on_fake_time(async {
        let disk = FakeDisk::new(1, 1 << 20);
        let server = Server::start_with(&disk, FakeClock::start(), brief(60)).await.unwrap();
        let mut ids = Vec::new();
        let refusal = loop {
            let mut large = prepare(&ids.len().to_string(), "orders", false);
            large.content.messages[0].body = vec![1; 10_000].into();
            match server.stream.call(Call::Prepare(large)).await {
                Ok(summary) => ids.push(summary.id().to_owned()),
                Err(error) => break error,
            }
        };
        assert_eq!((refusal.code, refusal.code.may_have_happened()), (Code::DiskFull, false));
        assert!(ids.len() > 60, "only {} fitted", ids.len());
        server.decide(&ids.pop().unwrap(), Rollback).await.unwrap();
        for id in &ids {
            server.decide(id, Commit).await.unwrap();
        }
        assert_eq!(server.drain("orders").await, ids);
        assert_eq!(server.prepare("again").await.unwrap_err().code, Code::DiskFull);
        wait(100).await;
        server.prepare("again").await.unwrap();
    });
}

#[test]
fn decisions_go_on_when_something_else_takes_the_last_byte() {
    run_on_fake_time(async {
        let disk = FakeDisk::new(1, 1 << 30);
        let server = Server::start(&disk).await.unwrap();
        let ids: Vec<String> = (0..15).map(|number| number.to_string()).collect();
        for id in &ids {
            server.prepare(id).await.unwrap();
        }
        server.stop().await;
        let server = Server::start(&disk).await.unwrap();
        disk.leave_free(0);
        for id in &ids {
            server.decide(id, Commit).await.unwrap();
        }
        assert_eq!(server.prepare("new").await.unwrap_err().code, Code::DiskFull);
        disk.heal();
        wait(2).await;
        server.prepare("new").await.unwrap();
        assert_eq!(server.drain("orders").await, ids);
    });
}

#[test]
fn damage_to_what_has_expired_keeps_no_space() {
    run_on_fake_time(async {
        let (disk, clock) = (FakeDisk::new(1, 1 << 30), FakeClock::start());
        let server = Server::start_with(&disk, clock, brief(20)).await.unwrap();
        finish_many(&server, 300).await;
        server.stop().await;
        let mut contents = disk.contents();
        let segment = contents.get_mut("0000000001.log").unwrap();
        let body = segment.windows(8).position(|window| window == b"<done-1>").unwrap();
        segment[body] ^= 1;
        let disk = FakeDisk::holding(contents);
        let (full, server) = (disk.used(), Server::start_with(&disk, clock, brief(20)).await.unwrap());
        wait(60).await;
        assert!(
            disk.used() < full / 10 && server.store.damage().len() == 1,
            "{} of {full} bytes are left",
            disk.used()
        );
    });
}

#[test]
fn nothing_is_sent_again_and_again_while_the_store_cannot_record_it() {
    run_on_fake_time(async {
        let disk = FakeDisk::new(1, 1 << 30);
        let server = Server::start(&disk).await.unwrap();
        server.stream.call(Call::Prepare(prepare("waiting", "orders", true))).await.unwrap();
        server.stream.receive(Receive::new("orders".into(), "workers".into())).await.unwrap();
        let mut received = 0;
        for number in 0..2000 {
            disk.leave_free(0);
            let _ = server.decide(&number.to_string(), Rollback).await;
            received +=
                server.stream.receive(Receive::new("orders".into(), "workers".into())).await.map_or(0, |all| all.len());
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert!(received <= 3 && server.engine.trouble().is_some(), "it came {received} times");
        disk.heal();
        wait(2).await;
        assert_eq!(server.drain("orders").await, ["waiting"]);
    });
}
