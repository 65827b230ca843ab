//! One route's channel, in confirm mode.

use super::broker::{BLOCKED, Broker};
use super::confirms::{Confirm, Confirms, Verdict};
use super::{Address, Kind};
use crate::destinations::labels::{CONTENT_TYPE, content_type, labels};
use crate::destinations::pipeline::{Break, Link};
use lapin::options::{BasicPublishOptions, ExchangeDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, ConnectionStatus, ErrorKind, ExchangeKind};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tmc_engine::{Parcel, Report};

const PERSISTENT: u8 = 2;

pub struct Publisher {
    channel: Arc<Channel>,
    connection: ConnectionStatus,
    frame_bytes: usize,
    target: String,
    /// Whether the target turned out to be an exchange.
    is_exchange: bool,
    confirms: Confirms<lapin::Error>,
}

impl Link for Publisher {
    type Address = Address;

    async fn open(address: &Address, _: Duration) -> Result<Publisher, String> {
        let Address { broker, name, kind } = address;
        let is_exchange = match kind {
            Some(kind) => *kind == Kind::Exchange,
            None => has_exchange(broker, name).await?,
        };
        let (channel, connection) = broker.open_channel().await?;
        channel.confirm_select(Default::default()).await.map_err(|error| error.to_string())?;
        let (channel, frame_bytes, target) = (Arc::new(channel), broker.frame_bytes(), name.clone());
        Ok(Publisher { channel, connection, frame_bytes, target, is_exchange, confirms: Confirms::default() })
    }

    fn start(&mut self, ticket: u64, parcel: &Parcel) -> Result<(), Report> {
        let (content, message) = (parcel.content(), parcel.message());
        if self.connection.blocked() {
            return Err(Report::unavailable(BLOCKED));
        }
        // The frame size may not have been known when the route was asked.
        super::fits_frame(content, message, self.frame_bytes).map_err(Report::Refused)?;
        let (exchange, routing_key) = match self.is_exchange {
            true => (self.target.as_str().into(), content.routing_key_of(message).unwrap_or_default().into()),
            false => ("".into(), self.target.as_str().into()),
        };
        let (channel, body, properties) = (self.channel.clone(), message.body.clone(), properties(parcel));
        let publish = async move {
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let confirmation = channel.basic_publish(exchange, routing_key, options, &body, properties).await?.await?;
            let is_ack = confirmation.is_ack();
            let returned = confirmation.take_message();
            let returned = returned.and_then(|it| it.properties.message_id().as_ref()?.as_str().parse().ok());
            Ok(Confirm { is_ack, returned })
        };
        self.confirms.push(ticket, parcel.id(), Box::pin(publish));
        Ok(())
    }

    async fn listen(&mut self, answers: &mut Vec<(u64, Report)>) -> Result<(), Break> {
        std::future::poll_fn(|context| self.poll_answers(context, answers)).await
    }

    fn excuse(&self) -> Option<String> {
        self.connection.blocked().then(|| BLOCKED.into())
    }
}

impl Publisher {
    fn poll_answers(&mut self, context: &mut Context, answers: &mut Vec<(u64, Report)>) -> Poll<Result<(), Break>> {
        if self.confirms.is_empty() && !self.channel.status().connected() {
            return Poll::Ready(Err(Break::Outage("the channel is closed".into())));
        }
        let (target, is_exchange, mut is_missing) = (&self.target, self.is_exchange, false);
        let settle = |ticket, verdict| {
            let report = match (verdict, is_exchange) {
                (Verdict::Acked, _) => Report::Confirmed,
                // Behind an exchange, other messages may reach other queues.
                (Verdict::Returned, true) => {
                    Report::Unclear(format!("the exchange {target:?} has no queue bound for this routing key"))
                }
                (Verdict::Nacked, true) => {
                    Report::Unclear(format!("a queue behind the exchange {target:?} is full or failing"))
                }
                (Verdict::Nacked, false) => Report::unavailable(format!("the queue {target:?} is full or failing")),
                (Verdict::Returned, false) => return is_missing = true,
            };
            answers.push((ticket, report));
        };
        ready!(self.confirms.poll(context, settle)).map_err(classify)?;
        // Ending the link makes the next one look for an exchange of that name again.
        let missing = || Break::Outage(format!("RabbitMQ has no exchange or queue {target:?} for this route"));
        Poll::Ready(if is_missing { Err(missing()) } else { Ok(()) })
    }
}

/// On a channel of its own, because the answer "no" closes it.
async fn has_exchange(broker: &Broker, name: &str) -> Result<bool, String> {
    let (channel, _) = broker.open_channel().await?;
    let options = ExchangeDeclareOptions { passive: true, ..ExchangeDeclareOptions::default() };
    match channel.exchange_declare(name.into(), ExchangeKind::Direct, options, FieldTable::default()).await {
        Ok(()) => Ok(true),
        Err(error) if soft_error(&error) == Some(&AMQPSoftError::NOTFOUND) => Ok(false),
        Err(error) => Err(format!("cannot tell if {name:?} is an exchange; write `exchange:` or `queue:`: {error}")),
    }
}

fn soft_error(error: &lapin::Error) -> Option<&AMQPSoftError> {
    let ErrorKind::ProtocolError(error) = error.kind() else { return None };
    let AMQPErrorKind::Soft(kind) = error.kind() else { return None };
    Some(kind)
}

fn classify(error: lapin::Error) -> Break {
    let text = error.to_string();
    match soft_error(&error) {
        Some(AMQPSoftError::PRECONDITIONFAILED | AMQPSoftError::CONTENTTOOLARGE) => {
            Break::Provoked(Report::Refused(text))
        }
        // Topic permissions go by routing key.
        Some(AMQPSoftError::ACCESSREFUSED) if text.contains("access to topic") => {
            Break::Provoked(Report::Unclear(text))
        }
        _ => Break::Outage(text),
    }
}

fn properties(parcel: &Parcel) -> BasicProperties {
    let (id, message) = (parcel.id().to_text(), parcel.message());
    let is_given = |name: &str| message.headers.iter().any(|(given, _)| given == name);
    let mut headers = FieldTable::default();
    for (name, value) in labels(&id, parcel.content(), message) {
        if name != CONTENT_TYPE || is_given(name) {
            headers.insert(name.into(), AMQPValue::LongString(value.into()));
        }
    }
    let properties = BasicProperties::default().with_delivery_mode(PERSISTENT).with_headers(headers);
    let properties = properties.with_message_id(id.into());
    match content_type(message) {
        Some(content_type) => properties.with_content_type(content_type.into()),
        None => properties,
    }
}
