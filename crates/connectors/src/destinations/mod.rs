mod activemq;
mod kafka;
mod labels;
mod pipeline;
mod rabbitmq;
mod rocketmq;
mod route;
mod webhook;

pub use activemq::stomp;

pub(crate) use webhook::Signer;

use crate::{DestinationSettings, RouteSettings};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::Destination;

const PROBE_TIME: Duration = Duration::from_secs(5);

/// A configured destination, which its routes share. They outlive it.
pub struct Connection(Kind);

enum Kind {
    Kafka(kafka::Kafka),
    RabbitMq(rabbitmq::RabbitMq),
    ActiveMq(activemq::ActiveMq),
    RocketMq(rocketmq::RocketMq),
    Webhook(Arc<webhook::Webhook>),
}

/// What a route's target can be, to a caller that names the target and not the topic.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    KafkaTopic,
    Exchange,
    Queue,
}

impl Connection {
    /// Validates the settings, and contacts nothing.
    pub fn new(settings: DestinationSettings) -> Result<Connection, String> {
        Ok(Connection(match &settings {
            DestinationSettings::Kafka(settings) => Kind::Kafka(kafka::Kafka::new(settings)?),
            DestinationSettings::RabbitMq(settings) => Kind::RabbitMq(rabbitmq::RabbitMq::new(settings)?),
            DestinationSettings::ActiveMq(settings) => Kind::ActiveMq(activemq::ActiveMq::new(settings)?),
            DestinationSettings::RocketMq(settings) => Kind::RocketMq(rocketmq::RocketMq::new(settings)?),
            DestinationSettings::Webhook(settings) => Kind::Webhook(webhook::Webhook::new(settings)?),
        }))
    }

    /// Validates the settings, and contacts nothing. The route connects when its first message leaves.
    pub fn route(&self, settings: RouteSettings) -> Result<Arc<dyn Destination>, String> {
        match &self.0 {
            Kind::Kafka(kafka) => kafka.route(&settings),
            Kind::RabbitMq(rabbitmq) => rabbitmq.route(&settings),
            Kind::ActiveMq(activemq) => activemq.route(&settings),
            Kind::RocketMq(rocketmq) => rocketmq.route(&settings),
            Kind::Webhook(webhook) => webhook.route(&settings),
        }
    }

    /// Connects and signs in, and sends no message.
    pub async fn probe(&self) -> Result<(), String> {
        match &self.0 {
            Kind::Kafka(kafka) => kafka.probe().await,
            Kind::RabbitMq(rabbitmq) => rabbitmq.probe().await,
            Kind::ActiveMq(activemq) => activemq.probe().await,
            Kind::RocketMq(rocketmq) => rocketmq.probe().await,
            Kind::Webhook(webhook) => webhook.probe().await,
        }
    }

    pub fn places(&self, settings: &RouteSettings) -> Vec<(Place, String)> {
        match &self.0 {
            Kind::Kafka(_) => vec![(Place::KafkaTopic, settings.target_or_topic().into())],
            Kind::RabbitMq(_) => rabbitmq::places(settings.target_or_topic()),
            Kind::ActiveMq(_) | Kind::RocketMq(_) | Kind::Webhook(_) => Vec::new(),
        }
    }
}

impl RouteSettings {
    fn target_or_topic(&self) -> &str {
        self.target.as_deref().unwrap_or(&self.topic)
    }
}
