use crate::conformance::{Subject, arrivals_of, conformance, probe_until_confirmed};
use crate::support::*;
use std::sync::LazyLock;
use tmc_connectors::{BrokerSettings, Certificates, DestinationSettings};
use tmc_engine::Report;
use tmc_lifecycle::Message;
use tmc_testbed::{ActiveMq, Inbox, Proxy};

static BROKERS: [LazyLock<ActiveMq>; 2] = [LazyLock::new(ActiveMq::start), LazyLock::new(ActiveMq::start_5_17)];

fn at(url: &str) -> DestinationSettings {
    DestinationSettings::ActiveMq(broker_at(url))
}

struct Queue<const BROKER: usize>(String);

impl<const BROKER: usize> Subject for Queue<BROKER> {
    fn new(name: &str) -> Self {
        Queue(format!("private.{name}"))
    }

    fn target(&self) -> String {
        self.0.clone()
    }

    fn destination(&self, proxy: Option<&Proxy>, max_message_bytes: Option<usize>) -> DestinationSettings {
        let port = proxy.map_or(BROKERS[BROKER].small_frames_port(), Proxy::port);
        let url = format!("stomp://{}@127.0.0.1:{port}", ActiveMq::USER_AND_PASSWORD);
        DestinationSettings::ActiveMq(BrokerSettings { max_message_bytes, ..broker_at(&url) })
    }

    fn proxy(&self) -> Proxy {
        Proxy::to(BROKERS[BROKER].small_frames_port())
    }

    async fn create_target(&mut self) -> Inbox {
        BROKERS[BROKER].read(&self.0)
    }

    /// The broker creates a queue on first use, unless the user has no right to it.
    fn destination_without_target(&self) -> Option<DestinationSettings> {
        Some(at(&BROKERS[BROKER].url()))
    }
}

mod release_6 {
    use super::*;
    conformance!(Queue<0>);
}

mod release_5_17 {
    use super::*;
    conformance!(Queue<1>);
}

#[tokio::test(flavor = "multi_thread")]
async fn jms_reads_text_as_a_text_message_with_its_emoji() {
    let cases: [(&[u8], _, _); 8] = [
        ("paid 😀 𠮷 中文".as_bytes(), None, "TextMessage"),
        ("{\"note\": \"👍🏽\"}".as_bytes(), Some("Application/Problem+JSON; v=1"), "TextMessage"),
        (b"", None, "TextMessage"),
        (b"a\0b", Some("text/plain"), "TextMessage"),
        (b"a\0b", None, "BytesMessage"),
        (b"\xff", Some("text/plain"), "BytesMessage"),
        (b"looks like text", Some("application/x-protobuf"), "BytesMessage"),
        ("😀".as_bytes(), Some("application/octet-stream"), "BytesMessage"),
    ];
    let records = cases.map(|(body, kind, _)| record(Message { content_type: kind.map(Into::into), ..message(body) }));
    for broker in &BROKERS {
        let inbox = broker.read("topic://open.classes");
        assert_confirmed(&Route::new(at(&broker.url()), to("topic://open.classes")).send_all(&records).await);
        let arrivals = arrivals_of(&inbox, &records).await;
        let classes: Vec<_> = arrivals.iter().map(|arrival| arrival.field("class").unwrap()).collect();
        assert_eq!(classes, cases.map(|(_, _, class)| class));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn headers_that_the_broker_would_act_on_or_garble_are_refused() {
    let (broker, queue) = (&BROKERS[0], "open.headers");
    let route = Route::new(at(&broker.url()), to(&format!("/queue/{queue}")));
    for name in ["persistent", "expires", "priority", "destination", "JMSExpiration", "AMQ_SCHEDULED_DELAY"] {
        assert_says(&route.objection(&with_header(name, "1")).await, "its own use");
    }
    assert_says(&route.objection(&with_header("note", "😀")).await, "emoji");
    assert_says(&route.objection(&with_header("h", &":".repeat(5120))).await, "10 KiB");

    let records =
        [with_header("h", &":".repeat(5119)), with_header("type", "paid"), with_header("correlation-id", "c")];
    assert_confirmed(&route.send_all(&records).await);
    let arrivals = arrivals_of(&broker.read(queue), &records).await;
    assert_eq!((arrivals[1].field("type"), arrivals[2].field("correlation_id")), (Some("paid"), Some("c")));
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_and_the_password_are_checked() {
    let (broker, record) = (&BROKERS[0], record(message("")));
    let send = async |url: String, ca_file| {
        let certificates = Certificates { ca_file, ..Certificates::default() };
        let settings = DestinationSettings::ActiveMq(BrokerSettings { certificates, ..broker_at(&url) });
        Route::new(settings, to("open.secure")).send(&record).await
    };
    assert_unavailable(&send(broker.secure_url(), None).await, "certificate");
    assert_unavailable(&send(broker.url().replace("://", "://tmc:wrong@"), None).await, "password is invalid");
    assert_eq!(send(broker.secure_url(), Some(broker.service.file("ca.pem"))).await, Report::Confirmed);
}

#[tokio::test(flavor = "multi_thread")]
async fn heart_beats_keep_an_idle_connection_and_their_absence_ends_one() {
    let proxies = [(); 2].map(|()| Proxy::to(BROKERS[0].port()));
    let route_by = |proxy: &Proxy| at(&format!("stomp://127.0.0.1:{}", proxy.port()));
    let (routes, record) =
        (proxies.each_ref().map(|it| Route::new(route_by(it), impatiently_to("open.idle"))), record(message("")));
    for route in &routes {
        probe_until_confirmed(route, &record).await;
    }
    let before = proxies.each_ref().map(Proxy::connections);
    proxies[1].stall_replies();
    // Idleness is the subject here, so there is nothing to poll for.
    tokio::time::sleep(4 * SHORT).await;
    proxies[1].heal().await;
    for route in &routes {
        probe_until_confirmed(route, &record).await;
    }
    assert!(proxies[0].connections() == before[0] && proxies[1].connections() > before[1]);
}

#[tokio::test(flavor = "multi_thread")]
async fn whatever_was_confirmed_survives_a_kill() {
    let broker = ActiveMq::start();
    let (route, records) = (Route::new(at(&broker.url()), to("open.killed")), numbered(1000));
    let (early, late) = (route.send_all(&records[..200]), route.send_all(&records[200..]));
    let mut reports = early.await;
    assert_confirmed(&reports);
    broker.service.kill();
    reports.extend(late.await);
    assert_unavailable(&route.send(&record(message(""))).await, "cannot connect");

    broker.service.restart();
    let unconfirmed = records.iter().zip(&reports).filter(|(_, report)| **report != Report::Confirmed);
    let unconfirmed = unconfirmed.inspect(|(_, report)| assert_unavailable(report, "")).map(|(it, _)| it.clone());
    assert_confirmed(&route.send_all(&unconfirmed.collect::<Vec<_>>()).await);
    let arrivals = arrivals_of(&broker.read("open.killed"), &records).await;
    assert!(arrivals.iter().all(|arrival| arrival.field("persistent") == Some("true")));
}
