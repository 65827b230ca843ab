//! Settings are checked with no runtime and no broker.

use crate::support::*;
use std::net::TcpListener;
use std::time::Duration;
use tmc_connectors::DestinationSettings::{self, ActiveMq, Kafka, RabbitMq, Webhook};
use tmc_connectors::{
    BrokerSettings, Certificates, Connection, KafkaSettings, RouteSettings, SaslSettings, Secret, WebhookSettings,
};

const SECRET: &str = "hunter2";

fn kafka() -> KafkaSettings {
    KafkaSettings { brokers: vec!["127.0.0.1:9092".into()], ..KafkaSettings::default() }
}

fn kafka_with(name: &str, value: &str) -> DestinationSettings {
    Kafka(KafkaSettings { properties: vec![(name.into(), Secret::new(value))], ..kafka() })
}

fn webhook(url: &str) -> WebhookSettings {
    WebhookSettings { url: Secret::new(url), ..WebhookSettings::default() }
}

fn one_of_each(address: &str) -> [DestinationSettings; 4] {
    [
        Kafka(KafkaSettings { brokers: vec![address.into()], ..kafka() }),
        RabbitMq(broker_at(&format!("amqp://user:{SECRET}@{address}"))),
        ActiveMq(broker_at(&format!("stomp://user:{SECRET}@{address}"))),
        Webhook(webhook(&format!("http://{address}/{SECRET}"))),
    ]
}

#[track_caller]
fn assert_refused(settings: DestinationSettings, words: &str) {
    let error = Connection::new(settings).err().unwrap_or_else(|| panic!("accepted, despite {words}"));
    assert_says(&error, words);
    assert!(!error.contains(SECRET), "{error}");
}

#[test]
fn checking_contacts_nothing_and_shows_no_secret() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let defaults = RouteSettings { topic: "orders".into(), ..RouteSettings::default() };
    let routes = one_of_each(&listener.local_addr().unwrap().to_string()).map(|settings| {
        assert!(!format!("{settings:?}").contains(SECRET));
        Route::new(settings, defaults.clone())
    });
    assert_eq!(routes.each_ref().map(|route| route.0.capacity()), [16_384, 1024, 256, 32]);
    assert!(listener.accept().is_err());
}

#[test]
fn kafka_properties_cannot_weaken_a_guarantee() {
    for (name, value) in [
        ("acks", "1"),
        ("topic.request.required.acks", "0"),
        ("enable.idempotence", "false"),
        ("allow.auto.create.topics", "true"),
        ("delivery.report.only.error", "true"),
        ("transactional.id", "x"),
        ("partitioner", "random"),
        ("delivery.timeout.ms", "0"),
        ("test.mock.num.brokers", "1"),
        ("plugin.library.paths", SECRET),
        ("sasl.password", SECRET),
        ("max.in.flight", "6"),
        ("retries", "0"),
        ("compression.type", SECRET),
        ("batch.size", SECRET),
        ("no.such.property", SECRET),
    ] {
        assert_refused(kafka_with(name, value), name);
    }
    for (name, value) in [
        ("acks", "all"),
        ("compression.type", "zstd"),
        ("queue.buffering.max.ms", "5"),
        ("topic.metadata.refresh.interval.ms", "5000"),
    ] {
        assert_eq!(Connection::new(kafka_with(name, value)).err(), None);
    }
}

#[test]
fn bad_destinations_are_named() {
    let sasl = |mechanism: &str, username: &str| {
        let sasl =
            SaslSettings { mechanism: mechanism.into(), username: username.into(), password: Secret::new(SECRET) };
        Kafka(KafkaSettings { sasl: Some(sasl), ..kafka() })
    };
    let brokers =
        |list: &[&str]| Kafka(KafkaSettings { brokers: list.iter().map(|it| (*it).into()).collect(), ..kafka() });
    let header = |name: &str| {
        Webhook(WebhookSettings { headers: vec![(name.into(), Secret::new(SECRET))], ..webhook("http://localhost") })
    };
    let secret = |text| Webhook(WebhookSettings { secrets: vec![Secret::new(text)], ..webhook("http://localhost") });
    for (settings, words) in [
        (brokers(&[]), "`brokers`"),
        (brokers(&[""]), "`brokers`"),
        (brokers(&["localhost:port"]), "`brokers`"),
        (brokers(&["SASL_SSL://user:hunter2@localhost:9092"]), "`brokers`"),
        (sasl("GSSAPI", "user"), "`sasl.mechanism`"),
        (sasl("plain", ""), "`username`"),
        (Kafka(KafkaSettings { max_message_bytes: Some(1), ..kafka() }), "`max_message_bytes`"),
        (RabbitMq(broker_at("hunter2:pw@localhost")), "must start with amqp://"),
        (RabbitMq(broker_at("amqp://user:hunter2/x@localhost")), "percent-encode"),
        (RabbitMq(broker_at("amqp://user:hunter2@localhost?heartbeat=x")), "`url`"),
        (ActiveMq(broker_at("tcp://user:hunter2@localhost:61616")), "must start with stomp://"),
        (ActiveMq(broker_at("stomp://localhost:61613?password=hunter2")), "end after the port"),
        (Webhook(webhook("localhost/hunter2")), "must start with http://"),
        (secret("whsec_hunter2"), "`secrets`"),
        (secret("hunter2 is not base64, however long it is"), "`secrets`"),
        (header("Webhook-Id"), "webhook-id"),
        (header("Content-Length"), "Content-Length"),
    ] {
        assert_refused(settings, words);
    }
}

#[test]
fn bad_certificates_are_named() {
    let missing = certificates(|name| format!("/no/such/{name}").into());
    let not_pem = certificates(|_| concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").into());
    let rabbitmq = |url, certificates| RabbitMq(BrokerSettings { certificates, ..broker_at(url) });
    assert_refused(rabbitmq("amqp://localhost", missing.clone()), "uses TLS");
    assert_refused(rabbitmq("amqps://localhost", missing.clone()), "`ca_file` \"/no/such/ca.pem\" cannot be read");
    assert_refused(rabbitmq("amqps://localhost", not_pem), "holds no certificates");
    assert_refused(Kafka(KafkaSettings { certificates: missing.clone(), ..kafka() }), "ssl.ca.location");
    let half = Certificates { key_file: None, ..missing };
    assert_refused(Kafka(KafkaSettings { certificates: half, ..kafka() }), "go together");
}

#[test]
fn bad_routes_are_named() {
    let connections = one_of_each("127.0.0.1:9092").map(|settings| Connection::new(settings).unwrap());
    let error_of = |connection: &Connection, settings| connection.route(settings).err().expect("the route is refused");
    let long = "x".repeat(256);
    let targets = [
        ["", "订单", "two words", &long],
        ["queue:", "a\0b", "exchange:a\0b", &long],
        ["a,b", "topic://", "/temp-queue/a", "orders.>"],
        ["../admin", "a/%2E%2e/b", "http://localhost/", "a?b=c"],
    ];
    for (connection, targets) in connections.iter().zip(targets) {
        targets.iter().for_each(|target| assert_says(&error_of(connection, to(target)), "`target`"));
        assert_says(&error_of(connection, RouteSettings { concurrency: Some(0), ..to("a") }), "`concurrency`");
        assert_says(&error_of(connection, RouteSettings { timeout: Some(Duration::MAX), ..to("a") }), "`timeout`");
    }
}
