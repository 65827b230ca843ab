//! What the configuration says of destinations, routes and HTTP check-backs.
//!
//! A field's TOML name is its own name unless its comment gives another. `None` and empty mean "left out", and the
//! connectors fill in the defaults.
//!
//! - [`Connection::new`](crate::Connection::new) validates one destination.
//! - [`Connection::route`](crate::Connection::route) validates one route to it, and gives the engine its destination.
//! - [`HttpChecker::new`](crate::HttpChecker::new) validates a check-back.
//!
//! All three read certificate files at most. They contact nothing and need no async runtime, so they also serve to
//! check a configuration. A route connects when its first message leaves, so a broker that is down never stops
//! start-up. Their errors name the field at fault and hold no secrets.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

/// Text that must stay out of logs, replies and errors.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Secret {
        Secret(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("<secret>")
    }
}

/// `[destinations.NAME]`, told apart by `kind`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DestinationSettings {
    /// `kind = "kafka"`
    Kafka(KafkaSettings),
    /// `kind = "rabbitmq"`
    RabbitMq(BrokerSettings),
    /// `kind = "activemq"`
    ActiveMq(BrokerSettings),
    /// `kind = "rocketmq"`
    RocketMq(RocketMqSettings),
    /// `kind = "webhook"`
    Webhook(WebhookSettings),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KafkaSettings {
    /// `["host:9092", …]`. Required.
    pub brokers: Vec<String>,
    /// Off by default. Naming any of `certificates` turns it on too.
    pub tls: bool,
    pub certificates: Certificates,
    /// `sasl = { mechanism, username, password }`. None by default.
    pub sasl: Option<SaslSettings>,
    /// The topics' `max.message.bytes`. Default: Kafka's own, 1,048,588.
    pub max_message_bytes: Option<usize>,
    /// `properties = { "compression.type" = "zstd" }`: more librdkafka properties. Numbers and booleans come as text.
    pub properties: Vec<(String, Secret)>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SaslSettings {
    /// `PLAIN`, `SCRAM-SHA-256` or `SCRAM-SHA-512`, in any letter case. Required, as are the other two.
    pub mechanism: String,
    pub username: String,
    pub password: Secret,
}

/// RabbitMQ or ActiveMQ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BrokerSettings {
    /// Required. `amqp://user:password@host:5672/vhost` or `amqps://…` for RabbitMQ,
    /// `stomp://user:password@host:61613` or `stomp+ssl://…` for ActiveMQ.
    pub url: Secret,
    pub certificates: Certificates,
    /// The broker's limit on a message. Default: 16 MiB for RabbitMQ, 10 MiB for ActiveMQ.
    pub max_message_bytes: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RocketMqSettings {
    /// `["host:9876", …]`. Required.
    pub name_servers: Vec<String>,
    /// Goes with `secret_key`. Default: unsigned.
    pub access_key: Option<Secret>,
    pub secret_key: Option<Secret>,
    /// The brokers' `maxMessageSize`. Default: RocketMQ's own, 4 MiB.
    pub max_message_bytes: Option<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WebhookSettings {
    /// `http://…` or `https://…`. Required.
    pub url: Secret,
    /// `secrets = ["whsec_…"]`. Each signs every request, which allows rotation. Default: unsigned.
    pub secrets: Vec<Secret>,
    /// `headers = { Authorization = "…" }`, added to every request.
    pub headers: Vec<(String, Secret)>,
    pub certificates: Certificates,
    /// The endpoint's limit on a body. Default: none.
    pub max_message_bytes: Option<usize>,
}

/// PEM files. In TOML the three fields stand directly in the destination's or the check's table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Certificates {
    /// Who may vouch for the server. Default: the system's authorities.
    pub ca_file: Option<PathBuf>,
    /// The client's certificate chain, for mutual TLS. Goes with `key_file`.
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

/// The part of `[[….routes]]` that concerns the destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RouteSettings {
    /// The route's topic, which is the default target at a broker.
    pub topic: String,
    /// A Kafka topic, a RabbitMQ exchange or queue, an ActiveMQ queue or topic, or a path under a webhook's `url`.
    pub target: Option<String>,
    /// How many messages may be unconfirmed at once. Default: 16,384 for Kafka, 1,024 for RabbitMQ, 256 for ActiveMQ,
    /// 32 for a webhook.
    pub concurrency: Option<usize>,
    /// How long a confirmation may take. Default: 15s for a webhook, 10s for a broker.
    pub timeout: Option<Duration>,
}

/// The part of a stream's `check = { … }` that concerns the endpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HttpCheckSettings {
    /// `http://…` or `https://…`. Required.
    pub url: Secret,
    /// Default: 10s.
    pub timeout: Option<Duration>,
    /// Whether each transaction comes with its messages. Off by default.
    pub include_messages: bool,
    /// `headers = { Authorization = "…" }`, added to every request.
    pub headers: Vec<(String, Secret)>,
    pub certificates: Certificates,
}
