use crate::support::*;
use futures_util::future::join_all;
use serde_json::{Value, json};
use std::time::{Duration, Instant};
use tmc_client::Outcome;
use tmc_testbed::{PATIENCE, Proxy, Server, eventually};

async fn send(server: &Server, count: usize) -> Vec<String> {
    let producer = producer(server).await;
    let sent = join_all((0..count).map(|number| producer.send(message(&number.to_string())))).await;
    sent.into_iter().map(Result::unwrap).collect()
}

async fn group(server: &Server) -> Value {
    status(server).await["groups"][0].take()
}

#[tokio::test]
async fn ack_finishes_nack_spends_an_attempt_and_release_does_not() {
    let server = server("").await;
    let (id, consumer) = (send(&server, 1).await.remove(0), consumer(&server).await);
    consumer.release(next(&consumer).await).await.unwrap();
    let first = next(&consumer).await;
    assert_eq!(first.attempt(), 1);
    consumer.nack(first, &"not now ".repeat(1000), Some(Duration::ZERO)).await.unwrap();
    let second = next(&consumer).await;
    assert_eq!(second.attempt(), 2);
    consumer.ack(second).await.unwrap();
    let stored = stored(&server, &id).await;
    assert!(stored["state"] == "delivered" && stored["timeline"].to_string().contains("not now"), "{stored}");
}

#[tokio::test]
async fn prefetch_bounds_what_is_leased_and_credit_keeps_it_coming() {
    let server = server("").await;
    send(&server, 500).await;
    let consumer = client(&server).consumer("t", "g").prefetch(10).connect().await.unwrap();
    eventually("the prefetch is full", async || group(&server).await["in_flight"] == 10).await;
    let mut bodies = Vec::new();
    while bodies.len() < 500 {
        let batch = consumer.receive_batch(7, PATIENCE).await.unwrap();
        assert!((1..=7).contains(&batch.len()));
        for delivery in batch {
            bodies.push(str::from_utf8(delivery.body()).unwrap().parse::<usize>().unwrap());
            consumer.ack(delivery);
        }
    }
    consumer.close().await.unwrap();
    bodies.sort();
    assert_eq!((bodies, group(&server).await["lag"].take()), ((0..500).collect(), json!(0)));
}

#[tokio::test]
async fn close_flushes_acks_and_releases_all_else_even_what_is_on_the_wire() {
    let server = server("").await;
    send(&server, 200).await;
    for round in 1..=5 {
        let consumer = client(&server).consumer("t", "g").prefetch(20).connect().await.unwrap();
        for _ in 0..10 {
            let delivery = next(&consumer).await;
            assert_eq!(delivery.attempt(), 1);
            consumer.ack(delivery);
        }
        tokio::task::yield_now().await;
        consumer.close().await.unwrap();
        assert_failed(consumer.receive(BRIEF).await, "closed", Outcome::None);
        eventually("nothing is leased", async || group(&server).await["in_flight"] == 0).await;
        assert_eq!(group(&server).await["lag"], 200 - 10 * round);
    }
    assert_eq!(status(&server).await["totals"]["failures"], 0);
}

#[tokio::test]
async fn an_idle_consumer_gives_back_what_it_prefetched_before_that_costs_an_attempt() {
    let server = server("").await;
    send(&server, 3).await;
    let idle = client(&server).consumer("t", "g").visibility(Duration::from_secs(4)).connect().await.unwrap();
    eventually("they are prefetched", async || group(&server).await["in_flight"] == 3).await;
    let other = consumer(&server).await;
    assert_eq!(next(&other).await.attempt(), 1);
    idle.close().await.unwrap();
}

/// The runtime has one thread, so while it is blocked the message lies unread in the socket and its lease runs out.
#[tokio::test]
async fn a_message_whose_lease_ran_out_on_the_way_is_never_handed_out() {
    let server = server("").await;
    let visibility = Duration::from_secs(2);
    let consumer = client(&server).consumer("t", "g").prefetch(1).visibility(visibility).connect().await.unwrap();
    let mut sending = tmc_at(&server, "send t late");
    assert!(sending.as_std_mut().status().unwrap().success());
    std::thread::sleep(visibility + BRIEF);
    let delivery = next(&consumer).await;
    assert!(delivery.attempt() > 1 && delivery.expires_at() > Instant::now(), "{delivery:?}");
    consumer.ack(delivery).await.unwrap();
}

#[tokio::test]
async fn a_late_ack_is_stale() {
    let server = server("").await;
    send(&server, 1).await;
    let consumer = client(&server).consumer("t", "g").visibility(Duration::from_secs(2)).connect().await.unwrap();
    let (slow, again) = (next(&consumer).await, next(&consumer).await);
    assert_eq!(slow.id(), again.id());
    let (slow, again) = (consumer.ack(slow), consumer.ack(again));
    assert_failed(slow.await, "stale_receipt", Outcome::None);
    again.await.unwrap();
}

#[tokio::test]
async fn a_consumer_goes_on_after_a_restart_and_drops_what_it_had_prefetched() {
    let mut server = server("").await;
    send(&server, 30).await;
    let consumer = consumer(&server).await;
    consumer.ack(next(&consumer).await).await.unwrap();
    server.crash_and_restart().await;
    for _ in 1..30 {
        consumer.ack(next(&consumer).await).await.unwrap();
    }
    assert_eq!(group(&server).await["lag"], 0);
}

#[tokio::test]
async fn an_ack_is_repeated_over_a_new_connection() {
    let server = server("").await;
    let (id, proxy) = (send(&server, 1).await.remove(0), Proxy::to(port(&server)));
    let consumer = client_at(&format!("127.0.0.1:{}", proxy.port())).consumer("t", "g").connect().await.unwrap();
    let delivery = next(&consumer).await;
    proxy.cut().await;
    let acking = consumer.ack(delivery);
    proxy.heal().await;
    acking.await.unwrap();
    assert_eq!(stored(&server, &id).await["state"], "delivered");
}

#[tokio::test]
async fn calls_end_by_their_deadlines_when_the_server_is_frozen_or_gone() {
    let mut server = server("").await;
    send(&server, 1).await;
    let hasty = client(&server).timeout(Duration::from_secs(2));
    let consumer = hasty.consumer("t", "g").connect().await.unwrap();
    let delivery = next(&consumer).await;
    freeze(&server);
    assert_failed(consumer.ack(delivery).await, "deadline_exceeded", Outcome::Unknown);
    server.kill();
    let is_out_of_reach = async || consumer.receive(BRIEF).await.is_err_and(|error| error.code() == "unavailable");
    eventually("a receive says so", is_out_of_reach).await;
    assert_failed(consumer.close().await, "deadline_exceeded", Outcome::Unknown);
}

#[tokio::test]
async fn filters_apply_and_bad_settings_are_refused_at_once() {
    let server = server(&shop("")).await;
    let (client, producer) = (client(&server), producer(&server).await);
    let consumer = client.consumer("t", "g").tags("paid").filter("n > 1").connect().await.unwrap();
    for (tag, number) in [("other", "2"), ("paid", "1"), ("paid", "3")] {
        producer.send(message(number).tag(tag).header("n", number)).await.unwrap();
    }
    assert_eq!(next(&consumer).await.body(), "3");
    for (builder, code) in [
        (client.consumer("t", "g").tags("other"), "filter_mismatch"),
        (client.consumer("t", "h").filter("n >"), "invalid_filter"),
        (client.consumer("none", "g"), "unknown_topic"),
        (client.consumer("t", "g").prefetch(0), "invalid_field"),
        (client.consumer("t", "g").visibility(Duration::ZERO), "invalid_field"),
        (client.consumer("t", "g").visibility(Duration::from_secs(13 * 3600)), "limit_exceeded"),
    ] {
        assert_failed(builder.connect().await, code, Outcome::None);
    }
}
