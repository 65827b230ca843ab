//! Persistent STOMP sends with receipts. Each route has its own connection, because a full queue stalls all of one.

mod body;
mod session;
pub mod stomp;

use super::labels::{ANY_ID, labels};
use super::pipeline::{Link, Pipeline};
use super::route::{Carrier, max_message_bytes_or, route};
use crate::input::{parse_url, timeout_or};
use crate::{BrokerSettings, RouteSettings, Secret};
use body::{as_text, wide_characters};
use rustls::pki_types::ServerName;
use session::Session;
use std::sync::Arc;
use tmc_engine::{Destination, Parcel};
use tmc_lifecycle::{Content, Message};
use tokio_rustls::TlsConnector;

const DEFAULT_MAX_MESSAGE_BYTES: usize = 10 << 20;
const HEADER_LINE_BYTES: usize = 10 << 10;
/// At most what a SEND has besides its destination, labels and body.
const FRAME_OVERHEAD: usize = 128;

/// The broker acts on these, drops them or writes over them.
const RESERVED_HEADERS: [&str; 20] = [
    "ack",
    "amq-msg-type",
    "browser",
    "content-length",
    "destination",
    "expires",
    "message-id",
    "original-destination",
    "originalExpiration",
    "persistent",
    "priority",
    "receipt",
    "redelivered",
    "reply-to",
    "scheduledJobId",
    "subscription",
    "timestamp",
    "transaction",
    "transformation",
    "transformation-error",
];
const RESERVED_PREFIXES: [&str; 3] = ["JMS", "AMQ_", "_AMQ_"];

pub struct ActiveMq {
    broker: Arc<Broker>,
    max_message_bytes: usize,
}

struct Broker {
    host: String,
    port: u16,
    login: Option<(String, Secret)>,
    tls: Option<(TlsConnector, ServerName<'static>)>,
}

pub struct Address {
    broker: Arc<Broker>,
    /// `/queue/NAME` or `/topic/NAME`
    destination: String,
}

impl ActiveMq {
    pub fn new(settings: &BrokerSettings) -> Result<ActiveMq, String> {
        let url = parse_url(&settings.url, &["stomp", "stomp+ssl"])?;
        if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
            return Err("`url` must end after the port; percent-encode any / ? or # in a password".into());
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let name = || ServerName::try_from(host.clone()).map_err(|_| "`url` has no valid host name");
        let tls = match settings.certificates.client_config(url.scheme() == "stomp+ssl")? {
            Some(config) => Some((Arc::new(config).into(), name()?)),
            None => None,
        };
        let decoded = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = Some(url.username()).filter(|user| !user.is_empty());
        let login = login.map(|user| (decoded(user), Secret::new(decoded(url.password().unwrap_or_default()))));
        let port = url.port().unwrap_or(if tls.is_some() { 61614 } else { 61613 });
        let max_message_bytes = max_message_bytes_or(DEFAULT_MAX_MESSAGE_BYTES, settings.max_message_bytes)?;
        Ok(ActiveMq { broker: Arc::new(Broker { host, port, login, tls }), max_message_bytes })
    }

    pub async fn probe(&self) -> Result<(), String> {
        let address = Address { broker: self.broker.clone(), destination: String::new() };
        Session::open(&address, super::PROBE_TIME).await.map(drop)
    }

    pub fn route(&self, settings: &RouteSettings) -> Result<Arc<dyn Destination>, String> {
        let address = Address { broker: self.broker.clone(), destination: destination(settings.target_or_topic())? };
        route(Pipeline::<Session>::new(address, timeout_or(10, settings.timeout)?), settings, self.max_message_bytes)
    }
}

/// Takes the spellings of STOMP, of JMS, and of a RabbitMQ route.
fn destination(target: &str) -> Result<String, String> {
    let named = ["queue", "topic"].into_iter().find_map(|kind| {
        let mut prefixes = [format!("/{kind}/"), format!("{kind}://"), format!("{kind}:")].into_iter();
        let starts = |prefix: &String| target.get(..prefix.len()).is_some_and(|it| it.eq_ignore_ascii_case(prefix));
        Some((kind, &target[prefixes.find(starts)?.len()..]))
    });
    let (kind, name) = named.unwrap_or(("queue", target));
    let is_odd = |character: char| character.is_control() || ",*>?".contains(character);
    if name.is_empty() || name.len() > 255 || name.starts_with('/') || name.trim() != name || name.contains(is_odd) {
        return Err(format!("`target`: {target:?} must name one queue or topic, in up to 255 bytes without , * > ?"));
    }
    Ok(format!("/{kind}/{name}"))
}

fn header_objection(name: &str, value: &str) -> Option<&'static str> {
    let is_reserved = RESERVED_HEADERS.contains(&name) || RESERVED_PREFIXES.iter().any(|it| name.starts_with(it));
    Some(if is_reserved && name != "JMSXGroupID" {
        "the broker has its own use for that name"
    } else if [name, value].iter().any(|text| wide_characters(text) > 0 || text.contains('\0')) {
        "emoji, other characters past U+FFFF and NUL do not reach a JMS consumer intact in a header"
    } else if name.contains([':', '\\', '\r', '\n']) {
        "the broker does not undo the escape of a colon, backslash or line break in a name"
    } else if stomp::line_bytes(name, value) > HEADER_LINE_BYTES {
        "it is longer than 10 KiB"
    } else {
        return None;
    })
}

impl Carrier for Pipeline<Session> {
    const DEFAULT_CONCURRENCY: usize = 256;

    fn objection(&self, content: &Content, message: &Message) -> Result<(), String> {
        let mut labels = labels(ANY_ID, content, message);
        match labels.find_map(|(name, value)| Some((name, header_objection(name, value)?))) {
            Some((name, why)) => Err(format!("ActiveMQ cannot carry the header {name:?}: {why}")),
            None => Ok(()),
        }
    }

    fn size(&self, content: &Content, message: &Message) -> usize {
        let lines = labels(ANY_ID, content, message).map(|(name, value)| stomp::line_bytes(name, value) + 1);
        let body = message.body.len() + 2 * as_text(message).map_or(0, wide_characters);
        FRAME_OVERHEAD + self.address().destination.len() + lines.sum::<usize>() + body
    }

    fn send(&self, parcels: Vec<Parcel>) {
        Pipeline::send(self, parcels);
    }
}
