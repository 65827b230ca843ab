//! The consumers' stream.

use crate::support::{Calls, TO_QUEUE, one, start, stream};
use crate::wire::*;
use pb::consume_reply::Frame;
use serde_json::json;
use tmc_proto as pb;
use tmc_testbed::Server;
use tonic::Code;

fn group(name: &str) -> pb::OpenConsume {
    pb::OpenConsume { topic: "t".into(), group: name.into(), visibility: Some("1h".into()), ..Default::default() }
}

async fn opening(server: &Server, open: Option<pb::OpenConsume>, credit: u32) -> Consume {
    let consume = Consume::connect(channel(server).await).await;
    consume.send(pb::ConsumeRequest { open, credit, settles: Vec::new() });
    consume
}

impl Consume {
    async fn open(server: &Server, open: pb::OpenConsume, credit: u32) -> Consume {
        let mut consume = opening(server, Some(open), credit).await;
        assert_eq!(consume.frame().await, Frame::Opened(pb::ConsumeOpened { stream: "default".into() }));
        consume
    }

    async fn frame(&mut self) -> Frame {
        self.read().await.unwrap().expect("the stream is open").frame.unwrap()
    }

    async fn messages(&mut self, count: usize) -> Vec<pb::ReceivedMessage> {
        let mut messages = Vec::new();
        while messages.len() < count {
            let Frame::Messages(more) = self.frame().await else { panic!("no messages came") };
            messages.extend(more.messages);
        }
        assert_eq!(messages.len(), count);
        messages
    }

    fn settle(&self, number: u64, how: pb::Settlement, messages: &[pb::ReceivedMessage]) {
        let (receipts, delay) = (messages.iter().map(|it| it.receipt.clone()).collect(), Some("0s".into()));
        let settle = pb::Settle { number, settlement: how.into(), receipts, delay, reason: None };
        self.send(pb::ConsumeRequest { settles: vec![settle], ..Default::default() });
    }

    async fn settled(&mut self, number: u64) -> pb::Settled {
        match self.frame().await {
            Frame::Settled(settled) if settled.number == number => settled,
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn messages_come_as_far_as_credit_allows_and_settlements_are_confirmed() {
    let (mut server, http) = start("").await;
    let mut consume = Consume::open(&server, group("g"), 3).await;
    assert_eq!(http.get("/v1/groups").await.ok()["groups"][0]["name"], "g");
    http.publish_all(["a", "b", "c", "d"].map(one)).await;
    let first = consume.messages(3).await;
    assert_eq!(first.iter().map(|it| &it.body[..]).collect::<Vec<_>>(), [b"a", b"b", b"c"]);
    assert_eq!(http.consume("g", 1).await, ["d"]);

    consume.settle(1, pb::Settlement::Unspecified, &first);
    consume.settle(2, pb::Settlement::Ack, &first[..1]);
    consume.settle(3, pb::Settlement::Nack, &first[..2]);
    consume.settle(4, pb::Settlement::Release, &first[2..]);
    assert_eq!(consume.settled(1).await.error.unwrap().code, "invalid_field");
    assert_eq!(consume.settled(2).await, pb::Settled { number: 2, ..Default::default() });
    assert_eq!(consume.settled(3).await.stale, [first[0].receipt.clone()]);
    consume.settled(4).await;

    consume.send(pb::ConsumeRequest { credit: u32::MAX, ..Default::default() });
    let mut second = consume.messages(2).await;
    second.sort_by_key(|it| it.body.clone());
    assert_eq!(
        second.iter().map(|it| (&it.id, it.attempt)).collect::<Vec<_>>(),
        [(&first[1].id, 2), (&first[2].id, 1)]
    );
    consume.settle(5, pb::Settlement::Ack, &second);
    consume.close();
    assert!(consume.settled(5).await.stale.is_empty());
    assert_eq!(consume.read().await.unwrap(), None);
    server.crash_and_restart().await;
    assert_eq!(http.listed("state=delivered").await.len(), 4);
}

#[tokio::test]
async fn a_consumer_that_left_takes_nothing_more_and_its_receipts_still_hold() {
    let (server, http) = start("").await;
    let mut consume = Consume::open(&server, group("g"), 100).await;
    http.publish(one("a")).await;
    let receipt = consume.messages(1).await.remove(0).receipt;
    consume.close();
    assert_eq!(consume.read().await.unwrap(), None);
    http.publish(one("b")).await;
    assert_eq!(http.take("g", 1).await[0]["body"], "b");
    http.settle("g", "ack", &json!([{"receipt": receipt}])).await;
}

#[tokio::test]
async fn a_fault_in_the_opening_frame_comes_in_place_of_opened() {
    let (mut server, http) = start(&stream(&[TO_QUEUE], &[])).await;
    let tagged = |tags: &str| pb::OpenConsume { tags: Some(tags.into()), ..group("g") };
    let mut consume = Consume::open(&server, tagged("paid"), 10).await;
    http.publish(json!({"messages": [{"topic": "t", "body": "other"}, {"topic": "t", "body": "paid", "tag": "paid"}]}))
        .await;
    assert_eq!(consume.messages(1).await[0].body, "paid");
    for (open, status, code) in [
        (None, Code::InvalidArgument, "invalid_field"),
        (Some(group("")), Code::InvalidArgument, "invalid_field"),
        (Some(tagged("||")), Code::InvalidArgument, "invalid_filter"),
        (Some(tagged("refunded")), Code::FailedPrecondition, "filter_mismatch"),
        (Some(pb::OpenConsume { topic: "other".into(), ..group("g") }), Code::NotFound, "unknown_topic"),
    ] {
        refused(opening(&server, open, 1).await.read().await, status, code);
    }
    assert_eq!(server.terminate().await, Some(0));
    refused(consume.read().await, Code::Unavailable, "unavailable");
}
