use crate::conformance::{SERVER_LIMIT, Subject, arrivals_of, conformance, probe_until_confirmed};
use crate::support::*;
use rdkafka::mocking::MockCluster;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use std::sync::LazyLock;
use tmc_connectors::{Certificates, Connection, DestinationSettings, KafkaSettings, SaslSettings, Secret};
use tmc_engine::Report;
use tmc_lifecycle::Message;
use tmc_testbed::{Arrival, Inbox, Kafka, Proxy};

static KAFKA: LazyLock<Kafka> = LazyLock::new(Kafka::start);

fn at(address: String) -> KafkaSettings {
    KafkaSettings { brokers: vec![address], ..KafkaSettings::default() }
}

fn route(topic: &str) -> Route {
    Route::new(DestinationSettings::Kafka(at(KAFKA.address())), to(topic))
}

fn keyed(key: &str) -> std::sync::Arc<tmc_lifecycle::Record> {
    record(Message { key: Some(key.into()), ..message("") })
}

struct Topic(String);

impl Subject for Topic {
    fn new(name: &str) -> Topic {
        Topic(name.into())
    }

    fn target(&self) -> String {
        self.0.clone()
    }

    fn destination(&self, proxy: Option<&Proxy>, max_message_bytes: Option<usize>) -> DestinationSettings {
        let address = proxy.map_or(KAFKA.address(), |proxy| format!("127.0.0.1:{}", proxy.port()));
        DestinationSettings::Kafka(KafkaSettings { max_message_bytes, ..at(address) })
    }

    fn proxy(&self) -> Proxy {
        KAFKA.proxy()
    }

    async fn create_target(&mut self) -> Inbox {
        KAFKA.create_topic(&self.0, 3, &[("max.message.bytes", &SERVER_LIMIT.to_string())]).await;
        KAFKA.read(&self.0)
    }

    fn key_and_content_type(arrival: &Arrival) -> [Option<&str>; 2] {
        [arrival.field("key"), arrival.header("content-type")]
    }
}

conformance!(Topic);

#[tokio::test(flavor = "multi_thread")]
async fn keys_go_where_javas_producer_puts_them() {
    KAFKA.create_topic("placed", 7, &[]).await;
    let keys: Vec<String> =
        (0..60).map(|it| format!("account-{it}")).chain(["", "é", "账户😀"].map(Into::into)).collect();
    let records: Vec<_> = keys.iter().map(|key| keyed(key)).collect();
    assert_confirmed(&route("placed").send_all(&records).await);
    let arrivals = arrivals_of(&KAFKA.read("placed"), &records).await;
    assert!(arrivals.iter().all(|it| it.field("tombstone").is_none()), "an empty body deletes nothing");
    let partitions: Vec<_> = arrivals.iter().map(|it| it.field("partition").unwrap()).collect();
    assert_eq!(partitions, KAFKA.place_with_java("placed", &keys));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_mistyped_topic_is_not_created_and_stalls_no_other_route() {
    KAFKA.create_topic("spelled", 1, &[]).await;
    let connection = Connection::new(DestinationSettings::Kafka(at(KAFKA.address()))).unwrap();
    let [mistyped, healthy] = ["speled", "spelled"].map(|topic| Route(connection.route(to(topic)).unwrap()));
    let reports = mistyped.send_all(&numbered(mistyped.0.capacity()));
    assert_confirmed(&healthy.send_all(&numbered(100)).await);
    reports.await.iter().for_each(|report| assert_unavailable(report, "there is no topic \"speled\""));
    assert_eq!(KAFKA.partitions("speled"), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_that_the_topic_finds_too_large_costs_its_records_nothing() {
    KAFKA.create_topic("narrow", 1, &[("max.message.bytes", "1000")]).await;
    let records = numbered(500);
    assert_confirmed(&route("narrow").send_all(&records).await);
    arrivals_of(&KAFKA.read("narrow"), &records).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_compacted_topic_refuses_only_the_record_without_a_key() {
    KAFKA.create_topic("compacted", 1, &[("cleanup.policy", "compact")]).await;
    let reports = route("compacted").send_all(&[keyed("a"), record(message("")), keyed("b")]).await;
    assert!(matches!(&reports[..], [Report::Confirmed, Report::Refused(_), Report::Confirmed]), "{reports:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_inside_the_client_makes_no_duplicate() {
    KAFKA.create_topic("retried", 1, &[]).await;
    let (inbox, proxy, records) = (KAFKA.read("retried"), KAFKA.proxy(), numbered(3));
    let settings = at(format!("127.0.0.1:{}", proxy.port()));
    let route = Route::new(DestinationSettings::Kafka(settings), to("retried"));
    assert_eq!(route.send(&records[0]).await, Report::Confirmed);
    proxy.stall_replies();
    let reports = route.send_all(&records[1..2]);
    inbox.first_arrivals(2).await;
    proxy.cut().await;
    proxy.heal().await;
    assert_confirmed(&reports.await);
    assert_eq!(route.send(&records[2]).await, Report::Confirmed);
    arrivals_of(&inbox, &records).await;
    assert_eq!(inbox.all().len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn tls_with_sasl() {
    KAFKA.create_topic("secure", 1, &[]).await;
    let trusting = Certificates { ca_file: Some(KAFKA.service.file("ca.pem")), ..Certificates::default() };
    let route = |mechanism: &str, password, certificates| {
        let (mechanism, username, password) = (mechanism.into(), Kafka::USER.into(), Secret::new(password));
        let sasl = Some(SaslSettings { mechanism, username, password });
        let settings = KafkaSettings { tls: true, sasl, certificates, ..at(KAFKA.secure_address()) };
        Route::new(DestinationSettings::Kafka(settings), to("secure"))
    };
    let (records, stray) = (numbered(3), record(message("stray")));
    assert_unavailable(&route("PLAIN", "wrong", trusting.clone()).send(&stray).await, "Authentication failed");
    let doubting = route("PLAIN", Kafka::PASSWORD, Certificates::default());
    assert_unavailable(&doubting.send(&stray).await, "certificate verify failed");
    for (mechanism, record) in ["plain", "SCRAM-SHA-256", "scram-sha-512"].into_iter().zip(&records) {
        assert_eq!(route(mechanism, Kafka::PASSWORD, trusting.clone()).send(record).await, Report::Confirmed);
    }
    arrivals_of(&KAFKA.read("secure"), &records).await;
}

/// A healthy broker never gives this error, so librdkafka's mock injects it.
#[tokio::test(flavor = "multi_thread")]
async fn a_fatal_error_brings_a_new_producer() {
    let cluster = MockCluster::new(1).unwrap();
    cluster.create_topic("fatal", 1, 1).unwrap();
    let route = Route::new(DestinationSettings::Kafka(at(cluster.bootstrap_servers())), to("fatal"));
    let records = numbered(2);
    assert_eq!(route.send(&records[0]).await, Report::Confirmed);
    cluster.request_errors(RDKafkaApiKey::Produce, &[RDKafkaRespErr::RD_KAFKA_RESP_ERR_OUT_OF_ORDER_SEQUENCE_NUMBER]);
    assert_unavailable(&route.send(&records[1]).await, "");
    probe_until_confirmed(&route, &records[1]).await;
}
