//! Persistent, mandatory publishes with confirms: one connection for a destination, one channel for each route.

mod broker;
mod channel;
mod confirms;

use super::labels::{content_type, label_bytes};
use super::pipeline::Pipeline;
use super::route::{Carrier, max_message_bytes_or, route};
use crate::input::timeout_or;
use crate::{BrokerSettings, Place, RouteSettings};
use broker::Broker;
use channel::Publisher;
use std::sync::Arc;
use tmc_engine::{Destination, Parcel};
use tmc_lifecycle::{Content, Message};

const DEFAULT_MAX_MESSAGE_BYTES: usize = 16 << 20;
/// At most what a header frame has besides its table of headers and its content type.
const FRAME_OVERHEAD: usize = 64;
const HEADER_OVERHEAD: usize = 6;

pub struct RabbitMq {
    broker: Arc<Broker>,
    max_message_bytes: usize,
}

pub struct Address {
    broker: Arc<Broker>,
    name: String,
    /// `None` means the exchange of that name if there is one, and else the queue.
    kind: Option<Kind>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Exchange,
    Queue,
}

impl RabbitMq {
    pub fn new(settings: &BrokerSettings) -> Result<RabbitMq, String> {
        let max_message_bytes = max_message_bytes_or(DEFAULT_MAX_MESSAGE_BYTES, settings.max_message_bytes)?;
        Ok(RabbitMq { broker: Arc::new(Broker::new(settings)?), max_message_bytes })
    }

    pub async fn probe(&self) -> Result<(), String> {
        self.broker.open_channel().await.map(drop)
    }

    pub fn route(&self, settings: &RouteSettings) -> Result<Arc<dyn Destination>, String> {
        let (kind, name) = parse_target(settings.target_or_topic());
        if kind == Some(Kind::Queue) && name.is_empty() {
            return Err("`target` names no queue".into());
        }
        short_string("`target`", name)?;
        let address = Address { broker: self.broker.clone(), name: name.into(), kind };
        route(Pipeline::<Publisher>::new(address, timeout_or(10, settings.timeout)?), settings, self.max_message_bytes)
    }
}

fn parse_target(target: &str) -> (Option<Kind>, &str) {
    match target.split_once(':') {
        Some((prefix, name)) if prefix.eq_ignore_ascii_case("exchange") => (Some(Kind::Exchange), name),
        Some((prefix, name)) if prefix.eq_ignore_ascii_case("queue") => (Some(Kind::Queue), name),
        // The default exchange has no name, and cannot be asked for.
        _ => (target.is_empty().then_some(Kind::Exchange), target),
    }
}

pub fn places(target: &str) -> Vec<(Place, String)> {
    let ((kind, name), all) = (parse_target(target), [(Kind::Exchange, Place::Exchange), (Kind::Queue, Place::Queue)]);
    all.into_iter().filter(|it| kind.is_none_or(|kind| kind == it.0)).map(|(_, place)| (place, name.into())).collect()
}

fn short_string(what: &str, text: &str) -> Result<(), String> {
    if text.len() > 255 || text.contains('\0') {
        return Err(format!("{what} must have at most 255 bytes and no NUL for RabbitMQ"));
    }
    Ok(())
}

/// Headers that pass one frame would close the connection, for every route.
fn fits_frame(content: &Content, message: &Message, frame_bytes: usize) -> Result<(), String> {
    let content_type = content_type(message).map_or(0, str::len);
    let bytes = FRAME_OVERHEAD + content_type + label_bytes(content, message, HEADER_OVERHEAD);
    if bytes > frame_bytes {
        return Err(format!("the headers take {bytes} bytes, and RabbitMQ's `frame_max` is {frame_bytes}"));
    }
    Ok(())
}

impl Carrier for Pipeline<Publisher> {
    const DEFAULT_CONCURRENCY: usize = 1024;

    fn objection(&self, content: &Content, message: &Message) -> Result<(), String> {
        let address = self.address();
        if address.kind != Some(Kind::Queue) {
            let routing_key = content.routing_key_of(message).unwrap_or_default();
            short_string("the routing key, which defaults to the key,", routing_key)?;
        }
        short_string("the content type", content_type(message).unwrap_or_default())?;
        for (name, _) in &message.headers {
            short_string("a header's name", name)?;
            if name == "CC" || name == "BCC" {
                return Err(format!("RabbitMQ takes the header {name:?} for a list of more routing keys"));
            }
        }
        fits_frame(content, message, address.broker.frame_bytes())
    }

    fn send(&self, parcels: Vec<Parcel>) {
        Pipeline::send(self, parcels);
    }
}
