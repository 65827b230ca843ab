//! From settings to librdkafka's properties.

use crate::{KafkaSettings, SaslSettings};
use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use rdkafka::producer::BaseProducer;
use std::path::Path;

const GUARANTEES: [(&str, &str); 3] =
    [("enable.idempotence", "true"), ("acks", "all"), ("allow.auto.create.topics", "false")];

const DEFAULTS: [(&str, &str); 6] = [
    ("client.id", "tmc"),
    // Puts a key where Java's producer does.
    ("partitioner", "murmur2_random"),
    // Batches form while earlier requests are out.
    ("linger.ms", "0"),
    ("topic.metadata.propagation.max.ms", "1000"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.keepalive.enable", "true"),
];

/// librdkafka has two names for these, and would apply both in no fixed order.
const ALIASES: [(&str, &str); 5] = [
    ("queue.buffering.max.ms", "linger.ms"),
    ("request.required.acks", "acks"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanisms", "sasl.mechanism"),
];

/// Everything but the route's time-out.
pub fn producer_config(settings: &KafkaSettings, max_message_bytes: usize) -> Result<ClientConfig, String> {
    let mut config = ClientConfig::new();
    config.extend(GUARANTEES.iter().chain(&DEFAULTS).map(|&(name, value)| (name.into(), value.into())));
    // The broker's limit is on a whole batch.
    config.set("message.max.bytes", max_message_bytes.to_string());
    config.set("batch.size", max_message_bytes.min(1_000_000).to_string());
    set_security(&mut config, settings)?;
    for (name, value) in &settings.properties {
        let plain = name.strip_prefix("topic.").filter(|_| !name.starts_with("topic.metadata.")).unwrap_or(name);
        let plain = ALIASES.iter().find(|(alias, _)| *alias == plain).map_or(plain, |(_, name)| name);
        if let Some(why) = objection(plain, value.expose()) {
            return Err(format!("`properties` cannot set {name:?}: {why}"));
        }
        config.set(plain, value.expose());
    }
    // A producer with no brokers checks all the rest, certificate files included, and contacts nothing.
    config.create::<BaseProducer>().map_err(describe)?;
    config.set("bootstrap.servers", brokers(&settings.brokers)?);
    Ok(config)
}

fn objection(name: &str, value: &str) -> Option<&'static str> {
    const WEAKENS: &str = "it would weaken a delivery guarantee";
    Some(match name {
        "acks" if value == "-1" => return None,
        _ if GUARANTEES.contains(&(name, value)) => return None,
        _ if GUARANTEES.iter().any(|(fixed, _)| *fixed == name) => WEAKENS,
        "delivery.report.only.error" | "enable.gapless.guarantee" | "queuing.strategy" | "transactional.id" => WEAKENS,
        "partitioner" if value == "random" => "it would scatter a key over the partitions, and so lose its order",
        "bootstrap.servers" => "use `brokers`",
        "message.timeout.ms" => "use the route's `timeout`",
        "message.max.bytes" => "use `max_message_bytes`",
        "security.protocol" | "sasl.mechanism" | "sasl.username" | "sasl.password" => "use `tls` and `sasl`",
        "plugin.library.paths" | "ssl.engine.location" | "ssl.providers" => "it would load code into the server",
        _ if name.starts_with("test.") => "it would replace the brokers with a mock",
        _ => return None,
    })
}

fn brokers(brokers: &[String]) -> Result<String, String> {
    let each: Vec<&str> = brokers.iter().flat_map(|entry| entry.split(',')).map(str::trim).collect();
    let is_address = |text: &&str| {
        !text.contains(['/', '@']) && url::Url::parse(&format!("kafka://{text}")).is_ok_and(|url| url.has_host())
    };
    if each.is_empty() || !each.iter().all(is_address) {
        return Err("`brokers` must list addresses such as \"kafka-1:9092\", with no scheme or user".into());
    }
    Ok(each.join(","))
}

fn set_security(config: &mut ClientConfig, settings: &KafkaSettings) -> Result<(), String> {
    let (certificates, text) = (&settings.certificates, |file: &Path| file.to_string_lossy().into_owned());
    let uses_tls = settings.tls || certificates.are_named();
    let protocol = match (uses_tls, &settings.sasl) {
        (false, None) => "plaintext",
        (true, None) => "ssl",
        (false, Some(_)) => "sasl_plaintext",
        (true, Some(_)) => "sasl_ssl",
    };
    config.set("security.protocol", protocol);
    if let Some(file) = &certificates.ca_file {
        config.set("ssl.ca.location", text(file));
    }
    if let Some((chain, key)) = certificates.identity()? {
        config.set("ssl.certificate.location", text(chain)).set("ssl.key.location", text(key));
    }
    if let Some(SaslSettings { mechanism, username, password }) = &settings.sasl {
        let mechanism = mechanism.to_ascii_uppercase();
        if !["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].contains(&mechanism.as_str()) {
            return Err("`sasl.mechanism` must be PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512".into());
        }
        if username.is_empty() || password.expose().is_empty() {
            return Err("`sasl` needs a `username` and a `password`".into());
        }
        config.set("sasl.mechanism", mechanism).set("sasl.username", username).set("sasl.password", password.expose());
    }
    Ok(())
}

/// The library's own text would quote a property's value, which may be a secret.
pub fn describe(error: KafkaError) -> String {
    match error {
        KafkaError::ClientConfig(_, why, name, value) => {
            format!("`properties` cannot set {name:?}: {}", why.trim().replace(&format!("\"{value}\" "), ""))
        }
        KafkaError::ClientCreation(why) => format!("the Kafka client refuses these settings: {why}"),
        error => error.to_string(),
    }
}
