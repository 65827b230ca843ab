//! Sends over RocketMQ's Remoting protocol. Each route has its own connections, one to each of its topic's brokers.

mod brokers;
mod wire;

use super::labels::{ANY_ID, labels};
use super::pipeline::Pipeline;
use super::route::{Carrier, max_message_bytes_or, route};
use crate::input::{timeout_or, within};
use crate::{RocketMqSettings, RouteSettings};
use brokers::Brokers;
use std::sync::Arc;
use tmc_engine::{Destination, Parcel};
use tmc_lifecycle::{Content, Message};
use tmc_remoting::{Key, properties};

const DEFAULT_MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A broker closes the connection on a frame of 16 MiB.
const LARGEST_MESSAGE_BYTES: usize = 15 << 20;
const TOPIC_BYTES: usize = 127;

pub struct RocketMq {
    cluster: Arc<Cluster>,
    max_message_bytes: usize,
}

struct Cluster {
    name_servers: Vec<String>,
    /// The access key and the secret key.
    account: Option<(String, Key)>,
}

pub struct Address {
    cluster: Arc<Cluster>,
    topic: String,
}

impl RocketMq {
    pub fn new(settings: &RocketMqSettings) -> Result<RocketMq, String> {
        // RocketMQ's own settings join them with semicolons.
        let listed = settings.name_servers.iter().flat_map(|it| it.split(';')).map(str::trim);
        let name_servers = Vec::from_iter(listed.filter(|it| !it.is_empty()).map(String::from));
        let is_address = |it: &String| {
            let parts =
                it.rsplit_once(':').filter(|(host, _)| !host.is_empty() && !host.contains(['/', '@', ',', ' ']));
            parts.is_some_and(|(_, port)| port.parse::<u16>().is_ok())
        };
        if name_servers.is_empty() || !name_servers.iter().all(is_address) {
            return Err("`name_servers` must be one or more of \"host:port\"".into());
        }
        let account = match (&settings.access_key, &settings.secret_key) {
            (Some(access), Some(secret)) => Some((access.expose().into(), Key::new(secret.expose()))),
            (None, None) => None,
            _ => return Err("`access_key` and `secret_key` go together".into()),
        };
        let max_message_bytes = max_message_bytes_or(DEFAULT_MAX_MESSAGE_BYTES, settings.max_message_bytes)?;
        within("max_message_bytes", max_message_bytes, 1024..=LARGEST_MESSAGE_BYTES)?;
        Ok(RocketMq { cluster: Arc::new(Cluster { name_servers, account }), max_message_bytes })
    }

    pub async fn probe(&self) -> Result<(), String> {
        brokers::probe(&self.cluster).await
    }

    pub fn route(&self, settings: &RouteSettings) -> Result<Arc<dyn Destination>, String> {
        let topic = settings.target_or_topic();
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "%|_-".contains(letter);
        if !(1..=TOPIC_BYTES).contains(&topic.len()) || !topic.chars().all(is_allowed) {
            return Err(format!("`target`: {topic:?} must be up to {TOPIC_BYTES} letters, digits and % | _ -"));
        }
        let address = Address { cluster: self.cluster.clone(), topic: topic.into() };
        route(Pipeline::<Brokers>::new(address, timeout_or(10, settings.timeout)?), settings, self.max_message_bytes)
    }
}

fn properties_of(id: &str, content: &Content, message: &Message) -> Result<String, String> {
    let labels = labels(id, content, message).filter(|(name, _)| *name != properties::FLAG);
    properties::join(labels.chain(properties::standard(id, content, message)))
}

impl Carrier for Pipeline<Brokers> {
    const DEFAULT_CONCURRENCY: usize = 256;

    fn objection(&self, content: &Content, message: &Message) -> Result<(), String> {
        for (name, value) in labels(ANY_ID, content, message) {
            let why = match value {
                _ if properties::is_reserved(name) => "the broker has its own use for that name",
                "" => "the broker drops an empty value",
                _ => continue,
            };
            return Err(format!("RocketMQ cannot carry the header {name:?}: {why}"));
        }
        properties_of(ANY_ID, content, message).map(drop)
    }

    fn send(&self, parcels: Vec<Parcel>) {
        Pipeline::send(self, parcels);
    }
}
