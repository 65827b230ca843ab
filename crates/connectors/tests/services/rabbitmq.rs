use crate::conformance::{SERVER_LIMIT, Subject, arrivals_of, conformance, probe_until_confirmed};
use crate::support::*;
use std::sync::{Arc, LazyLock};
use tmc_connectors::{BrokerSettings, Certificates, Connection, DestinationSettings};
use tmc_engine::Report;
use tmc_lifecycle::{Message, Record};
use tmc_testbed::{Arrival, Inbox, Proxy, RabbitMq, eventually};

static RABBIT: LazyLock<RabbitMq> =
    LazyLock::new(|| RabbitMq::start_with(&format!("max_message_size = {SERVER_LIMIT}\nframe_max = 16384\n")));

fn at(url: &str) -> DestinationSettings {
    DestinationSettings::RabbitMq(broker_at(url))
}

fn route(target: &str) -> Route {
    Route::new(at(&RABBIT.url()), to(target))
}

fn routed(routing_key: &str) -> Arc<Record> {
    record(Message { routing_key: Some(routing_key.into()), ..message(routing_key) })
}

struct Queue(String);

impl Subject for Queue {
    fn new(name: &str) -> Queue {
        Queue(name.into())
    }

    fn target(&self) -> String {
        self.0.clone()
    }

    fn destination(&self, proxy: Option<&Proxy>, max_message_bytes: Option<usize>) -> DestinationSettings {
        let url = RabbitMq::url_at(proxy.map_or(RABBIT.port(), Proxy::port));
        DestinationSettings::RabbitMq(BrokerSettings { max_message_bytes, ..broker_at(&url) })
    }

    fn proxy(&self) -> Proxy {
        Proxy::to(RABBIT.port())
    }

    async fn create_target(&mut self) -> Inbox {
        RABBIT.create_queue(&self.0, &[]).await;
        RABBIT.read(&self.0)
    }

    fn key_and_content_type(arrival: &Arrival) -> [Option<&str>; 2] {
        [arrival.header("tmc-key"), arrival.field("content_type")]
    }
}

conformance!(Queue);

#[tokio::test(flavor = "multi_thread")]
async fn a_bare_target_is_the_exchange_if_there_is_one_and_else_the_queue() {
    RABBIT.create_queue("twin", &[]).await;
    RABBIT.create_exchange("twin", &[("#", "twin")]).await;
    RABBIT.create_queue("single", &[("x-queue-type", "quorum")]).await;
    let keyed = || record(Message { key: Some("key".into()), ..message("") });
    for (target, record, queue, exchange, routing_key) in [
        ("twin", routed("eu.paid"), "twin", "twin", "eu.paid"),
        ("exchange:twin", keyed(), "twin", "twin", "key"),
        ("Queue:twin", keyed(), "twin", "", "twin"),
        ("single", keyed(), "single", "", "single"),
        ("", routed("single"), "single", "", "single"),
    ] {
        let route = Route::new(at(&format!("{}/", RABBIT.url())), to(target));
        assert_eq!(route.send(&record).await, Report::Confirmed, "{target}");
        let channel = RABBIT.channel().await;
        let options = lapin::options::BasicGetOptions { no_ack: true };
        let got = channel.basic_get(queue.into(), options).await.unwrap().unwrap();
        assert_eq!((got.exchange.as_str(), got.routing_key.as_str()), (exchange, routing_key), "{target}");
        assert_eq!(got.properties.message_id().as_ref().unwrap().as_str(), id_of(&record));
        assert_eq!(*got.properties.delivery_mode(), Some(2));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exchange_that_appears_or_vanishes_is_noticed() {
    RABBIT.create_queue("behind-late", &[]).await;
    let (routes, record) = (["late", "exchange:late"].map(route), routed("a"));
    for _ in 0..2 {
        for route in &routes {
            assert_unavailable(&route.send(&record).await, "late");
        }
        RABBIT.create_exchange("late", &[("#", "behind-late")]).await;
        for route in &routes {
            assert_eq!(route.send(&record).await, Report::Confirmed);
        }
        RABBIT.channel().await.exchange_delete("late".into(), Default::default()).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_pipeline_exactly_the_unroutable_messages_fail() {
    RABBIT.create_queue("bound", &[]).await;
    RABBIT.create_exchange("choosy", &[("bound", "bound")]).await;
    let (route, mut random) = (route("choosy"), fastrand::Rng::with_seed(1));
    let records: Vec<_> = (0..3000).map(|_| routed(if random.u8(..3) == 0 { "unbound" } else { "bound" })).collect();
    let batches: Vec<_> = records.chunks(50).map(|batch| route.send_all(batch)).collect();
    let mut routable = Vec::new();
    for (report, record) in futures_util::future::join_all(batches).await.concat().iter().zip(records) {
        if record.content.messages[0].body == "bound" {
            assert_eq!(*report, Report::Confirmed);
            routable.push(record);
        } else {
            assert_unclear(report, "no queue bound");
        }
    }
    arrivals_of(&RABBIT.read("bound"), &routable).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_queue_confirms_nothing() {
    RABBIT.create_queue("full", &[("x-max-length", "1"), ("x-overflow", "reject-publish")]).await;
    RABBIT.create_exchange("to-full", &[("#", "full")]).await;
    let (direct, records) = (route("full"), numbered(2));
    assert_eq!(direct.send(&records[0]).await, Report::Confirmed);
    assert_unavailable(&direct.send(&records[1]).await, "is full");
    assert_unclear(&route("to-full").send(&records[1]).await, "is full");
    let inbox = RABBIT.read("full");
    probe_until_confirmed(&direct, &records[1]).await;
    arrivals_of(&inbox, &records).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_channel_leaves_the_connection_and_other_routes_alone() {
    RABBIT.create_queue("neighbour", &[]).await;
    let proxy = Proxy::to(RABBIT.port());
    let connection = Connection::new(at(&RabbitMq::url_at(proxy.port()))).unwrap();
    let [broken, healthy] = ["exchange:nowhere", "neighbour"].map(|it| Route(connection.route(to(it)).unwrap()));
    let records = numbered(2000);
    for batch in records.chunks(200) {
        let (failed, passed) = tokio::join!(broken.send_all(batch), healthy.send_all(batch));
        failed.iter().for_each(|report| assert_unavailable(report, "no exchange 'nowhere'"));
        assert_confirmed(&passed);
    }
    assert_eq!(proxy.connections(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_would_close_the_channel_or_the_connection_is_refused() {
    RABBIT.create_queue("limits", &[]).await;
    let (route, to_queue) = (route("limits"), route("queue:limits"));
    let long_key = record(Message { key: Some("k".repeat(256)), ..message("") });
    assert_says(&route.objection(&long_key).await, "routing key");
    assert_eq!(to_queue.send(&long_key).await, Report::Confirmed);
    assert_says(&route.objection(&with_header("CC", "a")).await, "more routing keys");
    assert_says(&route.objection(&with_header("BCC", "a")).await, "more routing keys");

    // The broker's frame size is unknown until the first connection.
    let of_size = |bytes| with_header("h", &"v".repeat(bytes));
    assert!(matches!(route.send(&of_size(16_384)).await, Report::Refused(why) if why.contains("`frame_max` is 16384")));
    assert_says(&route.objection(&of_size(16_384)).await, "`frame_max` is 16384");
    let reports = route.send_all(&(16_100..16_384).map(of_size).collect::<Vec<_>>()).await;
    let fitting = reports.iter().take_while(|report| **report == Report::Confirmed).count();
    assert!(fitting > 0 && reports[fitting..].iter().all(|report| matches!(report, Report::Refused(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn permissions_on_a_routing_key_touch_only_its_messages() {
    RABBIT.create_queue("guarded", &[]).await;
    RABBIT.create_exchange("guarded", &[("#", "guarded")]).await;
    RABBIT.control(&["set_topic_permissions", "guest", "guarded", "^allowed$", ".*"]);
    let records: Vec<_> = (0..60).map(|at| routed(if at % 20 == 7 { "secret" } else { "allowed" })).collect();
    for (at, report) in route("guarded").send_all(&records).await.iter().enumerate() {
        if at % 20 == 7 { assert_unclear(report, "ACCESS_REFUSED") } else { assert_eq!(*report, Report::Confirmed) }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn amqps_checks_both_ends_and_the_password() {
    RABBIT.create_queue("secure", &[]).await;
    let (both, record) = (certificates(|name| RABBIT.service.file(name)), record(message("")));
    let send = async |url: String, certificates| {
        let settings = DestinationSettings::RabbitMq(BrokerSettings { certificates, ..broker_at(&url) });
        Route::new(settings, to("secure")).send(&record).await
    };
    let url = || RABBIT.secure_url();
    assert_unavailable(&send(url(), Certificates { ca_file: None, ..both.clone() }).await, "certificate");
    let anonymous = Certificates { cert_file: None, key_file: None, ..both.clone() };
    assert_unavailable(&send(url(), anonymous).await, "cannot connect");
    let report = send(url().replace(":guest@", ":hunter2@"), both.clone()).await;
    assert_unavailable(&report, "ACCESS_REFUSED");
    assert!(!format!("{report:?}").contains("hunter2"));
    assert_eq!(send(url(), both).await, Report::Confirmed);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alarm_pauses_the_route_and_a_kill_loses_nothing() {
    let rabbit = RabbitMq::start();
    rabbit.create_queue("alarmed", &[("x-queue-type", "quorum")]).await;
    let proxy = Proxy::to(rabbit.port());
    let (route, records) = (Route::new(at(&RabbitMq::url_at(proxy.port())), impatiently_to("alarmed")), numbered(3));
    probe_until_confirmed(&route, &records[0]).await;

    rabbit.control(&["set_vm_memory_high_watermark", "absolute", "1"]);
    let is_blocked =
        async || matches!(route.send(&records[1]).await, Report::Unavailable { error, .. } if error.contains("blocks"));
    eventually("the connection is blocked", is_blocked).await;
    let connections = proxy.connections();
    assert_unavailable(&route.send(&records[1]).await, "blocks publishers");
    assert_eq!(proxy.connections(), connections);
    rabbit.control(&["set_vm_memory_high_watermark", "0.9"]);
    probe_until_confirmed(&route, &records[1]).await;

    rabbit.service.restart();
    probe_until_confirmed(&route, &records[2]).await;
    arrivals_of(&rabbit.read("alarmed"), &records).await;
}
