//! Each route has a producer of its own, because an idempotent producer stops all its partitions to recover one.

mod config;
mod pump;

use super::labels::label_bytes;
use super::route::{Carrier, max_message_bytes_or, route};
use crate::input::timeout_or;
use crate::{KafkaSettings, RouteSettings};
use pump::Pump;
use rdkafka::ClientConfig;
use std::sync::Arc;
use tmc_engine::{Destination, Parcel};
use tmc_lifecycle::{Content, Message};

const DEFAULT_MAX_MESSAGE_BYTES: usize = 1_048_588;
/// At most what a batch and its one record add to the bytes in them.
const RECORD_OVERHEAD: usize = 61 + 36;
const HEADER_OVERHEAD: usize = 6;

pub struct Kafka {
    config: ClientConfig,
    max_message_bytes: usize,
}

impl Kafka {
    pub fn new(settings: &KafkaSettings) -> Result<Kafka, String> {
        let max_message_bytes = max_message_bytes_or(DEFAULT_MAX_MESSAGE_BYTES, settings.max_message_bytes)?;
        Ok(Kafka { config: config::producer_config(settings, max_message_bytes)?, max_message_bytes })
    }

    pub async fn probe(&self) -> Result<(), String> {
        let config = self.config.clone();
        tokio::task::spawn_blocking(move || pump::probe(&config)).await.map_err(|error| error.to_string())?
    }

    pub fn route(&self, settings: &RouteSettings) -> Result<Arc<dyn Destination>, String> {
        let topic = settings.target_or_topic();
        let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if matches!(topic, "" | "." | "..") || topic.len() > 249 || !topic.bytes().all(is_legal) {
            return Err(format!("`target`: {topic:?} is no Kafka topic, which has 1 to 249 of a-z A-Z 0-9 . _ -"));
        }
        let (mut config, timeout) = (self.config.clone(), timeout_or(10, settings.timeout)?);
        if config.get("linger.ms").and_then(|it| it.parse::<f64>().ok()) >= Some(timeout.as_secs_f64() * 1000.0) {
            return Err("`timeout` must be longer than the destination's `linger.ms`".into());
        }
        config.set("message.timeout.ms", timeout.as_millis().to_string());
        route(Pump::new(config, topic), settings, self.max_message_bytes)
    }
}

impl Carrier for Pump {
    const DEFAULT_CONCURRENCY: usize = 16_384;

    fn objection(&self, _: &Content, message: &Message) -> Result<(), String> {
        match message.headers.iter().find(|(name, _)| name.contains('\0')) {
            Some((name, _)) => Err(format!("many Kafka clients would cut the header name {name:?} at its NUL")),
            None => Ok(()),
        }
    }

    fn size(&self, content: &Content, message: &Message) -> usize {
        RECORD_OVERHEAD + label_bytes(content, message, HEADER_OVERHEAD) + message.body.len()
    }

    fn send(&self, parcels: Vec<Parcel>) {
        Pump::send(self, parcels);
    }
}
