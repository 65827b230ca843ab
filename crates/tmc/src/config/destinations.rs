//! `[destinations.NAME]`, and a stream's `check` endpoint. The connectors judge the values.

use super::probes::Probes;
use super::reader::{Table, Value};
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_connectors::{
    BrokerSettings, Certificates, Connection, DestinationSettings, HttpCheckSettings, HttpChecker, KafkaSettings,
    SaslSettings, Secret, WebhookSettings,
};
use tmc_engine::Checker;

pub const QUEUE: &str = "queue";

/// By name, each with the fingerprint of its settings. `None` is a destination whose problems were reported, so that its routes add none of their own.
pub type Destinations = BTreeMap<String, Option<(Arc<Connection>, u64)>>;

type Kind = fn(&Table) -> DestinationSettings;

const KINDS: [(&str, Kind); 5] = [
    ("kafka", |table| DestinationSettings::Kafka(kafka(table))),
    ("rabbitmq", |table| DestinationSettings::RabbitMq(broker(table))),
    ("activemq", |table| DestinationSettings::ActiveMq(broker(table))),
    ("rocketmq", |table| DestinationSettings::RocketMq(super::rocketmq::destination(table))),
    ("webhook", |table| DestinationSettings::Webhook(webhook(table))),
];

pub fn read(root: &Table, probes: &mut Probes) -> Destinations {
    let mut destinations = Destinations::new();
    for (name, value) in root.entries("destinations") {
        if name == QUEUE {
            value.report("`queue` is the built-in queue, which always exists; give this destination another name");
        } else if value.is_name(name) {
            let read = connection(&value).map(|connection| (Arc::new(connection), value.fingerprint()));
            if let Some((connection, fingerprint)) = read.clone() {
                probes.add(&value.path, fingerprint, async move { connection.probe().await });
            }
            destinations.insert(name.into(), read);
        }
    }
    destinations
}

fn connection(value: &Value) -> Option<Connection> {
    let table = value.table()?;
    let Some(kind) = table.require("kind").and_then(|kind| kind.choice(&KINDS)) else {
        table.abandon();
        return None;
    };
    value.accept(Connection::new(value.flawless(|| kind(&table))?))
}

fn kafka(table: &Table) -> KafkaSettings {
    let sasl = |sasl: Table| SaslSettings {
        mechanism: sasl.require("mechanism").and_then(Value::text).unwrap_or_default(),
        username: required_secret(&sasl, "username").expose().into(),
        password: required_secret(&sasl, "password"),
    };
    KafkaSettings {
        brokers: table.require("brokers").iter().flat_map(|it| it.items()).filter_map(|it| it.text()).collect(),
        tls: table.read("tls", Value::flag).unwrap_or_default(),
        certificates: certificates(table),
        sasl: table.read("sasl", Value::table).map(sasl),
        max_message_bytes: table.read("max_message_bytes", Value::size),
        properties: settings(table, "properties"),
    }
}

fn broker(table: &Table) -> BrokerSettings {
    BrokerSettings {
        url: required_secret(table, "url"),
        certificates: certificates(table),
        max_message_bytes: table.read("max_message_bytes", Value::size),
    }
}

fn webhook(table: &Table) -> WebhookSettings {
    WebhookSettings {
        url: required_secret(table, "url"),
        secrets: table.items("secrets").iter().filter_map(Value::secret).collect(),
        headers: settings(table, "headers"),
        certificates: certificates(table),
        max_message_bytes: table.read("max_message_bytes", Value::size),
    }
}

/// `None` if `check` names no endpoint, which leaves check-backs to connected producers.
pub fn checker(check: &Table) -> Option<Arc<dyn Checker>> {
    if check.get("dubbo").is_some() {
        return super::dubbo::checker(check);
    }
    let settings = check.whole.flawless(|| HttpCheckSettings {
        url: check.read("url", Value::secret).unwrap_or_default(),
        timeout: check.read("timeout", Value::positive_duration),
        include_messages: check.read("include_messages", Value::flag).unwrap_or_default(),
        headers: settings(check, "headers"),
        certificates: certificates(check),
    })?;
    if check.get("url").is_none() && settings == HttpCheckSettings::default() {
        return None;
    }
    Some(Arc::new(check.require("url")?.accept(HttpChecker::new(settings))?))
}

pub fn required_secret(table: &Table, key: &'static str) -> Secret {
    table.require(key).and_then(Value::secret).unwrap_or_default()
}

pub fn settings(table: &Table, key: &'static str) -> Vec<(String, Secret)> {
    table.entries(key).into_iter().filter_map(|(name, value)| Some((name.into(), value.setting()?))).collect()
}

pub fn certificates(table: &Table) -> Certificates {
    Certificates {
        ca_file: table.read("ca_file", Value::file),
        cert_file: table.read("cert_file", Value::file),
        key_file: table.read("key_file", Value::file),
    }
}
