use crate::support::*;
use futures_util::future::join_all;
use std::collections::HashSet;
use std::time::{Duration, SystemTime};
use tmc_client::{Client, Message, Outcome, Transaction};
use tmc_testbed::{Endpoint, PATIENCE, Proxy, eventually, free_port};

#[tokio::test]
async fn only_what_is_committed_arrives_and_it_arrives_whole() {
    let server = server("").await;
    let producer = client(&server).producer().origin("host-1").connect().await.unwrap();
    assert_eq!((producer.app(), producer.stream()), ("default", "default"));
    producer.prepare(message("rolled back")).await.unwrap().rollback().await.unwrap();
    let _undecided = producer.prepare(message("undecided")).await.unwrap();
    let full = Message::new("t", [0, 255]).key("k").routing_key("r").tag("paid").content_type("x/y").header("é", "1");
    let transaction = Transaction::new(full).message(message("second")).business_key("b").order_key("o");
    let prepared = producer.prepare(transaction).await.unwrap();
    let id = prepared.id().to_owned();
    prepared.commit().await.unwrap();

    let consumer = consumer(&server).await;
    let it = next(&consumer).await;
    assert_eq!((&it.body()[..], it.transaction_id(), it.topic(), it.attempt()), (&[0, 255][..], &*id, "t", 1));
    let keys = [it.key(), it.routing_key(), it.tag(), it.content_type(), it.business_key(), it.order_key()];
    assert_eq!((keys, &*it.headers()["é"]), (["k", "r", "paid", "x/y", "b", "o"].map(Some), "1"));
    consumer.ack(it);
    assert_eq!(next(&consumer).await.body(), "second");
    assert!(consumer.receive(BRIEF).await.unwrap().is_none());
    assert_eq!(stored(&server, &id).await["origin"], "host-1");
}

#[tokio::test]
async fn delays_and_times_reach_the_server() {
    let server = server("").await;
    let at = SystemTime::now() + Duration::from_secs(3600);
    let transaction =
        Transaction::new(message("a").delay(Duration::from_secs(90))).message(message("b").deliver_at(at));
    let id = producer(&server).await.send(transaction).await.unwrap();
    let messages = stored(&server, &id).await["messages"].take();
    assert_eq!(messages[0]["delay"], "90s");
    assert_eq!(messages[1]["deliver_at"], humantime::format_rfc3339_millis(at).to_string());
}

#[tokio::test]
async fn a_refusal_has_its_code_and_state() {
    let server = server(&shop("")).await;
    let producer = producer(&server).await;
    let id = producer.send(message("a")).await.unwrap();
    let error = assert_failed(producer.rollback(&id).await, "already_committed", Outcome::None);
    assert_eq!((error.state(), error.transaction_id()), (Some("committed"), Some(&*id)));
    assert_eq!(producer.send(Transaction::new(message("a")).id(&id)).await.unwrap(), id);
    assert_failed(producer.send(Transaction::new(message("b")).id(&id)).await, "id_in_use", Outcome::None);
    assert_failed(producer.commit("nobody").await, "unknown_transaction", Outcome::None);
    assert_failed(producer.send(Message::new("other", "")).await, "unknown_topic", Outcome::None);
    assert_failed(client(&server).producer().stream("none").connect().await, "unknown_stream", Outcome::None);
}

#[tokio::test]
async fn a_key_selects_the_application() {
    let server =
        server("[apps.a]\nkeys = ['key-a']\n[apps.b]\nkeys = ['key-b']\n[operators.o]\nkeys = ['key-o']").await;
    let with = |key| client(&server).key(key).unwrap();
    assert_eq!(with("key-b\n").producer().connect().await.unwrap().app(), "b");
    assert_eq!(with("key-o").app("a").unwrap().producer().connect().await.unwrap().app(), "a");
    assert_failed(with("wrong").producer().connect().await, "unauthenticated", Outcome::None);
    assert_failed(client(&server).consumer("t", "g").connect().await, "unauthenticated", Outcome::None);
}

#[tokio::test]
async fn an_oversized_call_fails_alone() {
    let server = server("").await;
    let proxy = Proxy::to(port(&server));
    let producer = client_at(&format!("127.0.0.1:{}", proxy.port())).producer().connect().await.unwrap();
    let sizes = [10, 5 << 20, 10, 40 << 20, 3 << 20];
    let sent = join_all(sizes.map(|size| producer.send(Message::new("t", vec![0; size])))).await;
    for (size, result) in sizes.into_iter().zip(sent) {
        if size > 4 << 20 {
            assert_failed(result, "too_large", Outcome::None);
        } else {
            result.unwrap();
        }
    }
    assert_eq!(proxy.connections(), 1);
}

#[tokio::test]
async fn callers_wait_for_room_when_too_much_is_queued() {
    let server = server("").await;
    let producer = producer(&server).await;
    let sent = join_all((0..70).map(|_| producer.send(Message::new("t", vec![7; 1 << 20])))).await;
    assert_eq!(sent.into_iter().map(Result::unwrap).collect::<HashSet<_>>().len(), 70);
}

#[tokio::test]
async fn concurrent_calls_share_writes_and_close_flushes_background_commits() {
    let server = server("").await;
    let producer = producer(&server).await;
    for prepared in join_all((0..3000).map(|_| producer.prepare(message("a")))).await {
        prepared.unwrap().commit_in_background();
    }
    producer.close().await;
    let totals = status(&server).await["totals"].take();
    assert_eq!(totals["commits"], 3000);
    assert!(totals["writes"].as_u64().unwrap() < 1000, "{totals}");
    assert_failed(producer.send(message("late")).await, "closed", Outcome::None);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_ride_out_restarts_and_each_happens_once() {
    let mut server = server("").await;
    let (producer, stop) = (producer(&server).await, tokio_util::sync::CancellationToken::new());
    let call = |(producer, stop): (tmc_client::Producer, tokio_util::sync::CancellationToken)| async move {
        let mut ids = Vec::new();
        while !stop.is_cancelled() {
            let prepared = producer.prepare(message("a")).await.unwrap();
            ids.push(prepared.id().to_owned());
            prepared.commit().await.unwrap();
        }
        ids
    };
    let callers: tokio::task::JoinSet<_> = vec![(producer, stop.clone()); 20].into_iter().map(call).collect();
    for round in 0..4 {
        eventually("calls go through", async || status(&server).await["totals"]["commits"].as_u64() > Some(50)).await;
        match round {
            0 | 1 => server.crash_and_restart().await,
            2 => {
                assert_eq!(server.terminate().await, Some(0));
                server.launch().await;
            }
            _ => stop.cancel(),
        }
    }
    let mut sent: HashSet<_> = callers.join_all().await.into_iter().flatten().collect();
    let consumer = consumer(&server).await;
    while !sent.is_empty() {
        let delivery = next(&consumer).await;
        assert!(sent.remove(delivery.transaction_id()), "{delivery:?} came twice, or was never committed");
        consumer.ack(delivery);
    }
    consumer.close().await.unwrap();
    let counts = status(&server).await["counts"].take();
    assert_eq!([&counts["prepared"], &counts["committed"]], [0, 0]);
}

#[tokio::test]
async fn a_call_ends_by_its_deadline_when_the_server_is_frozen_or_gone() {
    let mut server = server("").await;
    let producer = producer(&server).await;
    freeze(&server);
    let patient = tokio::spawn({
        let producer = producer.clone();
        async move { producer.send(message("patient")).await }
    });
    let hasty = producer.with_timeout(BRIEF);
    let error = assert_failed(hasty.send(message("a")).await, "deadline_exceeded", Outcome::Unknown);
    assert_failed(client(&server).timeout(BRIEF).producer().connect().await, "deadline_exceeded", Outcome::None);
    thaw(&server);
    patient.await.unwrap().unwrap();
    producer.send(Transaction::new(message("a")).id(error.transaction_id().unwrap())).await.unwrap();
    assert_eq!(status(&server).await["counts"]["committed"], 2);

    server.kill();
    let is_surely_unsent = async || {
        let error = hasty.send(message("b")).await.unwrap_err();
        error.outcome() == Outcome::None && error.detail().contains("cannot connect")
    };
    eventually("calls are known not to have left", is_surely_unsent).await;
    tokio::time::timeout(PATIENCE, producer.close()).await.unwrap();
}

#[tokio::test]
async fn a_call_whose_reply_was_lost_stays_unknown() {
    let server = server("").await;
    let proxy = Proxy::to(port(&server));
    let producer = client_at(&format!("127.0.0.1:{}", proxy.port())).producer().connect().await.unwrap();
    proxy.stall_replies();
    let preparing = producer.prepare(Transaction::new(message("a")).id("lost"));
    let meanwhile = async {
        reaches(&server, "lost", "prepared").await;
        proxy.cut().await;
        crate::support::producer(&server).await.rollback("lost").await.unwrap();
        proxy.heal().await;
    };
    assert_failed(tokio::join!(preparing, meanwhile).0, "already_rolled_back", Outcome::Unknown);
}

#[tokio::test]
async fn connecting_to_nothing_names_the_address() {
    let address = format!("127.0.0.1:{}", free_port());
    let connecting = Client::new(&address).unwrap().timeout(Duration::from_secs(1)).producer().connect();
    assert!(assert_failed(connecting.await, "deadline_exceeded", Outcome::None).detail().contains(&address));
}

#[test]
fn calls_end_when_the_runtime_of_their_session_does() {
    let [home, other] = [(); 2].map(|()| tokio::runtime::Runtime::new().unwrap());
    let server = other.block_on(server(""));
    let producer = home.block_on(producer(&server));
    drop(home);
    assert_failed(other.block_on(producer.send(message("a"))), "closed", Outcome::None);
}

#[tokio::test]
async fn a_consumer_behind_a_webhook_acks_by_message_id() {
    let hook = Endpoint::start();
    let server = server(&hooked(&hook)).await;
    let producer = producer(&server).await;
    let id = producer.send(message("a")).await.unwrap();
    let message_id = awaited_ack(&server, &id).await;
    producer.ack_message(&message_id, None).await.unwrap();
    assert_eq!(stored(&server, &id).await["state"], "delivered");
    assert_failed(producer.ack_message("nonsense", None).await, "unknown_message", Outcome::None);
}
