//! `samples/format-1` was written by `write_a_sample`, and never changes: every later release must open it.

use crate::{Contents, Server, prepare, wait};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Call, Checker, Counts, JobRequest, JobState, Query, Receive, Settlement, StreamName, Task};
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{
    Action, Actor, Answer, Content, Filter, FilterText, Message, Policy, Prepare, Record, Retry, Schedule, State, Time,
};
use tmc_simulator::{FakeClock, FakeDisk, run_on_fake_time};
use tmc_stores::log::{LogError, verify};

fn sample_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/format-1")
}

fn sample() -> Contents {
    let files = std::fs::read_dir(sample_folder()).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())).collect()
}

fn actor() -> Actor {
    Actor { name: "on-call".into(), reason: Some("a sample".into()) }
}

/// A transaction with every field in use.
fn rich() -> Content {
    let some = |text: &str| Some(text.to_owned());
    let message = Message {
        topic: "rich".into(),
        body: (0..=255).collect(),
        key: some("key"),
        routing_key: some("routing"),
        tag: some("paid"),
        content_type: some("application/octet-stream"),
        headers: vec![("région".into(), "😀".into())],
        schedule: Schedule::AtCommit,
    };
    let (business_key, order_key, origin, fence) = (some("order-1"), some("account-1"), some("host"), some("shop"));
    Content { id: "rich".into(), business_key, order_key, origin, fence, messages: vec![message.clone(), message] }
}

struct FenceSaysNo;

#[async_trait::async_trait]
impl Checker for FenceSaysNo {
    async fn check(&self, _: &StreamName, _: &[Arc<Record>]) -> Result<Answer, String> {
        Ok(Answer { rollback: ["conflict".into()].into(), fenced: true, ..Answer::default() })
    }
}

async fn fill(server: &Server) {
    let (mut conflict, mut delayed, mut scheduled) =
        (prepare("conflict", "orders", false), prepare("delayed", "later", true), prepare("scheduled", "later", true));
    conflict.content.fence = Some("shop".into());
    delayed.content.messages[0].schedule = Schedule::AfterCommit(Duration::from_secs(3600));
    scheduled.content.messages[0].schedule = Schedule::At(Time(1_800_003_000_000));
    let plain = (0..40).map(|number| prepare(&format!("done-{number}"), "orders", true));
    let others =
        [prepare("in-doubt", "orders", false), prepare("dead", "poison", true), prepare("discarded", "poison", true)];
    let rich = Prepare { content: rich(), commit: true, ..Prepare::default() };
    for call in plain.chain(others).chain([conflict, delayed, scheduled, rich]) {
        server.stream.call(Call::Prepare(call)).await.unwrap();
    }
    server.drain("orders").await;
    server.decide("overtaken", Rollback).await.unwrap();
    let poison = server.stream.receive(Receive::new("poison".into(), "workers".into())).await.unwrap();
    let nack = Settlement::Nack { delay: None, reason: Some("no such account".into()) };
    server
        .stream
        .settle("poison", "workers", poison.iter().map(|it| it.receipt()).collect(), nack, false)
        .await
        .unwrap();
    let discard = Call::Operate {
        id: "discarded".into(),
        action: Action::Discard,
        actor: Box::new(actor()),
        target: Box::default(),
    };
    server.stream.call(discard).await.unwrap();
    let filter = Filter::parse(FilterText { tags: Some("none".into()), expression: Some("a = 1".into()) }).ok();
    server.stream.receive(Receive { filter, ..Receive::new("rich".into(), "picky".into()) }).await.unwrap();
    server.stream.set_paused("orders/queue", true, actor()).await.unwrap();
    server
        .stream
        .start_job(JobRequest { topic: Some("none".into()), ..JobRequest::new(Task::ResendDead, actor()) })
        .await
        .unwrap();
    let _attached = server.stream.attach_checker(Arc::new(FenceSaysNo));
    wait(700).await;
    server.decide("conflict", Commit).await.unwrap_err();
}

#[test]
#[ignore = "run once for each new format version"]
fn write_a_sample() {
    let mut contents = run_on_fake_time(async {
        let (disk, retry) = (FakeDisk::new(1, 1 << 30), Retry { attempts: 1, ..Retry::default() });
        let server =
            Server::start_with(&disk, FakeClock::start(), Policy { retry, ..Policy::default() }).await.unwrap();
        fill(&server).await;
        server.stop().await;
        disk.contents()
    });
    contents.remove("reserve");
    std::fs::create_dir(sample_folder()).expect("a sample is never overwritten");
    contents.iter().for_each(|(name, bytes)| std::fs::write(sample_folder().join(name), bytes).unwrap());
}

#[test]
fn the_sample_of_format_1_opens_whole() {
    assert_eq!(verify(Arc::new(FakeDisk::holding(sample()))).unwrap().damage, []);
    let without_indexes = sample().into_iter().filter(|(name, _)| !name.ends_with(".idx")).collect();
    for contents in [sample(), without_indexes] {
        run_on_fake_time(async { holds_the_sample(Server::start(&FakeDisk::holding(contents)).await.unwrap()).await });
    }
}

async fn holds_the_sample(server: Server) {
    use State::{Committed, Dead, Delivered, Discarded, InDoubt, RolledBack};
    let states = [
        ("done-0", Delivered),
        ("in-doubt", InDoubt),
        ("dead", Dead),
        ("discarded", Discarded),
        ("conflict", RolledBack),
        ("delayed", Committed),
    ];
    for (id, state) in states {
        assert_eq!(server.state(id).await, Ok(state));
    }
    let by_key = server.stream.list(&Query { business_key: Some("order-1".into()), ..Query::default() }).await.unwrap();
    assert_eq!(Vec::from_iter(by_key.transactions.iter().map(|it| &it.record.content)), [&rich()]);
    let dead = server.stream.get("dead").await.unwrap();
    assert_eq!(dead.last_error(0, dead.status.deliveries[1].lane), Some("no such account"));
    assert!(format!("{:?}", server.stream.get("discarded").await.unwrap().timeline()).contains("a sample"));
    assert_eq!(server.prepare("overtaken").await.unwrap_err().state, Some(RolledBack));

    let overview = server.stream.overview().await.unwrap();
    assert_eq!(overview.counts, Counts { prepared: 0, in_doubt: 1, committed: 2, dead: 1, conflicts: 1 });
    assert_eq!(
        Vec::from_iter(overview.routes.iter().filter(|route| route.paused).map(|route| &route.name)),
        ["orders/queue"]
    );
    assert_eq!(
        overview.groups.iter().find(|group| group.name == "picky").unwrap().filter.expression.as_deref(),
        Some("a = 1")
    );
    assert_eq!(Vec::from_iter(overview.jobs.iter().map(|job| job.state)), [JobState::Done]);
    assert_eq!(
        (server.drain("orders").await, server.drain("rich").await),
        (vec![], vec!["rich".into(), "rich".into()])
    );
    wait(3700).await;
    assert_eq!(server.drain("later").await, ["scheduled", "delayed"]);
}

#[test]
fn a_file_of_a_newer_format_is_refused_and_left_alone() {
    for file in sample().keys() {
        let mut contents = sample();
        let header = &mut contents.get_mut(file).unwrap()[..64];
        header[8..16].copy_from_slice(&[2, 0, 0, 0, 0, 0, 0, 0]);
        let checksum = xxhash_rust::xxh3::xxh3_64(header) as u32;
        header[12..16].copy_from_slice(&checksum.to_le_bytes());
        let disk = FakeDisk::holding(contents.clone());
        let error = run_on_fake_time(Server::start(&disk)).err().expect("it must not start");
        assert!(
            matches!(&error, LogError::NewerFormat { version: 2, file: named } if named.ends_with(file)),
            "{error}"
        );
        assert!(disk.contents() == contents);
    }
}
