//! Replies that the real server never gives, or not on demand.

use crate::fake::{Fake, Line};
use crate::support::{assert_failed, message, next};
use futures_util::future::join_all;
use pb::session_reply::Frame;
use pb::{CallResult, State};
use std::time::Duration;
use tmc_client::{Outcome, Producer};
use tmc_proto as pb;
use tmc_testbed::PATIENCE;

type Session = Line<pb::SessionRequest, pb::SessionReply>;

fn down(frame: Frame) -> pb::SessionReply {
    pb::SessionReply { frame: Some(frame) }
}

fn opened() -> pb::SessionReply {
    down(Frame::Opened(pb::SessionOpened { max_frame_bytes: 1 << 20, max_frame_calls: 100, ..Default::default() }))
}

fn results(number: u64, results: Vec<CallResult>) -> pb::SessionReply {
    down(Frame::Results(pb::Results { number, results }))
}

fn state(state: State) -> CallResult {
    CallResult { state: state.into(), ..Default::default() }
}

fn error(code: &str, outcome: &str) -> pb::Error {
    pb::Error { code: code.into(), outcome: outcome.into(), ..Default::default() }
}

fn refusal(code: &str, outcome: &str) -> CallResult {
    CallResult { error: Some(Box::new(error(code, outcome))), ..Default::default() }
}

async fn calls(line: &mut Session) -> pb::Calls {
    match line.hear().await.frame {
        Some(pb::session_request::Frame::Calls(calls)) => calls,
        other => panic!("{other:?}"),
    }
}

async fn session() -> (Fake<pb::SessionRequest, pb::SessionReply>, Producer, Session) {
    let mut fake = Fake::start().await;
    let (producer, line) = tokio::join!(fake.client(PATIENCE).producer().connect(), fake.accept(opened()));
    (fake, producer.unwrap(), line)
}

#[tokio::test]
async fn each_series_of_results_has_its_ending() {
    let (_fake, producer, mut line) = session().await;
    let (none, unknown) = (Outcome::None, Outcome::Unknown);
    for (series, ending) in [
        (vec![refusal("overloaded", "none"), refusal("unavailable", "none"), state(State::Committed)], None),
        (vec![refusal("outcome_unknown", "unknown"), state(State::Delivered)], None),
        (vec![refusal("overloaded", "none"), refusal("disk_full", "none")], Some(("disk_full", none))),
        (vec![refusal("outcome_unknown", "unknown"), refusal("disk_full", "none")], Some(("disk_full", unknown))),
        (vec![CallResult::default(), refusal("id_in_use", "none")], Some(("id_in_use", unknown))),
        (vec![refusal("", ""), refusal("id_in_use", "none")], Some(("id_in_use", unknown))),
        (vec![refusal("brand_new", "")], Some(("brand_new", unknown))),
        (vec![state(State::Prepared)], Some(("bad_reply", unknown))),
        (vec![state(State::RolledBack)], Some(("bad_reply", unknown))),
    ] {
        let answering = async {
            let mut tries = Vec::new();
            for result in series {
                let frame = calls(&mut line).await;
                line.say(results(frame.number, vec![result]));
                tries.push(frame.calls);
            }
            assert!(tries.iter().all(|each| *each == tries[0]), "a repeat is the same call, id and all");
        };
        let (sent, ()) = tokio::join!(producer.send(message("a")), answering);
        assert_eq!(sent.as_ref().err().map(|error| (error.code(), error.outcome())), ending);
    }
}

#[tokio::test]
async fn a_frame_that_does_not_match_answers_nobody() {
    let (mut fake, producer, mut line) = session().await;
    let answering = async {
        for fault in 0..4 {
            let frame = calls(&mut line).await;
            let (number, count) = (frame.number, frame.calls.len());
            let (number, count) = [(0, 0), (number, count - 1), (number, count + 1), (number + 1, count)][fault];
            line.say(pb::SessionReply::default());
            line.say(results(number, vec![state(State::Committed); count]));
            line = fake.accept(opened()).await;
        }
        let frame = calls(&mut line).await;
        line.say(results(frame.number, vec![refusal("damaged", "none"); frame.calls.len()]));
    };
    for result in tokio::join!(join_all(["a", "b", "c"].map(|id| producer.commit(id))), answering).0 {
        assert_failed(result, "damaged", Outcome::Unknown);
    }
}

#[tokio::test]
async fn endless_overload_is_paced_and_ends_at_the_deadline() {
    let (_fake, producer, mut line) = session().await;
    let (hasty, mut tries) = (producer.with_timeout(Duration::from_secs(1)), 0);
    let refusing = async {
        loop {
            let frame = calls(&mut line).await;
            let error = Some(Box::new(pb::Error { detail: "too busy".into(), ..error("overloaded", "none") }));
            line.say(results(frame.number, vec![CallResult { error, ..Default::default() }]));
            tries += 1;
        }
    };
    let error = tokio::select! {
        sent = hasty.send(message("a")) => sent.unwrap_err(),
        () = refusing => unreachable!(),
    };
    assert_eq!(error.code(), "deadline_exceeded");
    assert!(error.detail().contains("too busy") && tries < 12, "{error} after {tries} tries");
}

#[tokio::test]
async fn an_empty_opening_opens_nothing() {
    let mut fake = Fake::<pb::SessionRequest, _>::start().await;
    let connecting = fake.client(PATIENCE).producer().connect();
    let opening = async {
        let empty = [pb::SessionReply::default(), down(Frame::Opened(Default::default()))];
        let _lines = [fake.accept(empty[0].clone()).await, fake.accept(empty[1].clone()).await];
        fake.accept(opened()).await
    };
    let (producer, mut line) = tokio::join!(connecting, opening);
    let producer = producer.unwrap();
    let answering = async {
        let number = calls(&mut line).await.number;
        line.say(results(number, vec![state(State::Committed)]));
    };
    tokio::join!(producer.commit("a"), answering).0.unwrap();
}

#[tokio::test]
async fn a_consumer_takes_no_empty_message_and_no_empty_confirmation() {
    use pb::consume_reply::Frame;
    let down = |frame| pb::ConsumeReply { frame: Some(frame) };
    let opened = || down(Frame::Opened(Default::default()));
    let messages = |message| down(Frame::Messages(pb::ReceiveReply { messages: vec![message] }));
    let mut fake = Fake::<pb::ConsumeRequest, _>::start().await;
    let (consumer, line) = tokio::join!(fake.client(PATIENCE).consumer("t", "g").connect(), fake.accept(opened()));
    let consumer = consumer.unwrap();

    line.say(messages(pb::ReceivedMessage::default()));
    let mut line = fake.accept(opened()).await;
    line.say(messages(pb::ReceivedMessage { id: "m".into(), receipt: "r".into(), ..Default::default() }));
    let delivery = next(&consumer).await;
    assert_eq!(delivery.id(), "m");

    let acking = consumer.ack(delivery);
    assert_eq!(line.hear().await.settles[0].receipts, ["r"]);
    line.say(down(Frame::Settled(Default::default())));
    let mut line = fake.accept(opened()).await;
    for (error, stale) in [(Some(error("overloaded", "none")), vec![]), (None, vec!["r".into()])] {
        let number = line.hear().await.settles[0].number;
        line.say(down(Frame::Settled(pb::Settled { number, stale, error })));
    }
    assert_failed(acking.await, "stale_receipt", Outcome::Unknown);
}
