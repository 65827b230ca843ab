use crate::inbox::Slot;
use crate::process::services;
use crate::service::answers;
use crate::{Arrival, Inbox, Service, free_port, output_of};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ConnectionProperties, ExchangeKind};
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;

pub struct RabbitMq {
    pub service: Service,
}

impl RabbitMq {
    pub fn start() -> RabbitMq {
        RabbitMq::start_with("")
    }

    /// `settings` are more lines of `rabbitmq.conf`.
    pub fn start_with(settings: &str) -> RabbitMq {
        let ports = (0..4).map(|_| free_port()).collect();
        let service = Service::new("rabbitmq", ports, |ports| answers(ports[0], b"AMQP\0\0\x09\x01"));
        std::fs::write(service.file("extra.conf"), settings).unwrap();
        RabbitMq { service: service.started() }
    }

    pub fn port(&self) -> u16 {
        self.service.port(0)
    }

    pub fn url(&self) -> String {
        RabbitMq::url_at(self.port())
    }

    /// For going through a proxy.
    pub fn url_at(port: u16) -> String {
        format!("amqp://guest:guest@127.0.0.1:{port}")
    }

    /// Demands a client certificate.
    pub fn secure_url(&self) -> String {
        format!("amqps://guest:guest@127.0.0.1:{}", self.service.port(1))
    }

    /// Runs `rabbitmqctl`.
    pub fn control(&self, arguments: &[&str]) -> String {
        output_of(services(["rabbitmqctl"]).arg(self.service.file("")).args(arguments))
    }

    /// On a connection of its own.
    pub async fn channel(&self) -> Channel {
        open_channel(&self.url()).await.unwrap()
    }

    /// A durable queue. An argument that is a number is sent as one.
    pub async fn create_queue(&self, name: &str, arguments: &[(&str, &str)]) {
        let mut table = FieldTable::default();
        for &(argument, text) in arguments {
            let value = text.parse().map_or_else(|_| AMQPValue::LongString(text.into()), AMQPValue::LongInt);
            table.insert(argument.into(), value);
        }
        let options = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
        self.channel().await.queue_declare(name.into(), options, table).await.unwrap();
        // RabbitMQ 3.10 saves its list of quorum queues lazily, and a kill in the first second loses the queue for good.
        if arguments.contains(&("x-queue-type", "quorum")) {
            self.control(&["eval", "lists:foreach(fun dets:sync/1, dets:all())."]);
        }
    }

    /// A durable topic exchange, bound to each `(pattern, queue)`.
    pub async fn create_exchange(&self, name: &str, bindings: &[(&str, &str)]) {
        let channel = self.channel().await;
        let options = ExchangeDeclareOptions { durable: true, ..ExchangeDeclareOptions::default() };
        channel.exchange_declare(name.into(), ExchangeKind::Topic, options, FieldTable::default()).await.unwrap();
        for &(pattern, queue) in bindings {
            let (options, arguments) = Default::default();
            channel.queue_bind(queue.into(), name.into(), pattern.into(), options, arguments).await.unwrap();
        }
    }

    /// Consumes a queue. The fields are `exchange`, `routing_key`, `message_id`, `content_type` and `persistent`.
    pub fn read(&self, queue: &str) -> Inbox {
        let (url, queue) = (self.url(), queue.to_owned());
        Inbox::filled_by(|slot| {
            AbortOnDropHandle::new(tokio::spawn(async move {
                loop {
                    let _ = consume(&url, &queue, &slot).await;
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }))
        })
    }
}

async fn open_channel(url: &str) -> lapin::Result<Channel> {
    Connection::connect(url, ConnectionProperties::default()).await?.create_channel().await
}

async fn consume(url: &str, queue: &str, slot: &Slot) -> lapin::Result<()> {
    let channel = open_channel(url).await?;
    let mut deliveries = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
    while let Some(delivery) = deliveries.next().await.transpose()? {
        slot.put(arrival(&delivery));
        delivery.ack(Default::default()).await?;
    }
    Ok(())
}

fn arrival(delivery: &Delivery) -> Arrival {
    let properties = &delivery.properties;
    let headers = properties.headers().iter().flat_map(FieldTable::inner);
    let headers = headers.filter_map(|(name, value)| Some((name.to_string(), value.as_long_string()?.to_string())));
    Arrival { body: delivery.data.clone(), headers: headers.collect(), ..Arrival::default() }
        .with_field("exchange", Some(&delivery.exchange))
        .with_field("routing_key", Some(&delivery.routing_key))
        .with_field("message_id", properties.message_id().as_ref())
        .with_field("content_type", properties.content_type().as_ref())
        .with_field("persistent", Some(*properties.delivery_mode() == Some(2)))
}
