//! RabbitMQ: a reader of a route's target, and a bare publisher.

use super::{READ_BATCH, only_body};
use crate::bench::Run;
use crate::bench::load::{Caller, READ_WAIT, Reader};
use anyhow::{Context, anyhow, ensure};
use futures_util::{FutureExt, StreamExt};
use lapin::options::{BasicAckOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable, ShortString};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties};
use std::sync::Arc;
use tmc_proto::NewTransaction;

const PREFETCH: u16 = 4096;
const PERSISTENT: u8 = 2;

/// A channel on a connection of its own. The queue is made if it is missing.
async fn open(url: &str, queue: &str) -> anyhow::Result<(Channel, ShortString)> {
    // The parser's error quotes the URL, password and all.
    let uri = url.parse().map_err(|_| anyhow!("--rabbitmq takes a URL such as amqp://user:password@host:5672"))?;
    let queue = ShortString::try_new(queue).map_err(|_| anyhow!("the queue's name is too long"))?;
    let connecting = Connection::connect_uri(uri, ConnectionProperties::default());
    let connection = connecting.await.context("cannot connect to RabbitMQ")?;
    let declare = async |passive| {
        let (channel, usual) = (connection.create_channel().await?, QueueDeclareOptions::default());
        let options = QueueDeclareOptions { passive, durable: true, ..usual };
        channel.queue_declare(queue.clone(), options, FieldTable::default()).await.map(|_| channel)
    };
    // Declaring a queue that exists with other arguments fails, so it is looked for first.
    let channel = match declare(true).await {
        Ok(channel) => channel,
        Err(_) => declare(false).await?,
    };
    Ok((channel, queue))
}

pub struct Deliveries {
    channel: Channel,
    consumer: lapin::Consumer,
}

impl Deliveries {
    pub async fn open(url: &str, queue: &str) -> anyhow::Result<Deliveries> {
        let (channel, queue) = open(url, queue).await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        let consumer = channel.basic_consume(queue, "".into(), Default::default(), FieldTable::default()).await?;
        Ok(Deliveries { channel, consumer })
    }
}

impl Reader for Deliveries {
    async fn read(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        let Ok(first) = tokio::time::timeout(READ_WAIT, self.consumer.next()).await else { return Ok(()) };
        let mut deliveries = vec![first.context("RabbitMQ ended the subscription")??];
        while deliveries.len() < READ_BATCH
            && let Some(Some(Ok(delivery))) = self.consumer.next().now_or_never()
        {
            deliveries.push(delivery);
        }
        run.arrived(deliveries.iter().map(|delivery| &delivery.data));
        let last = deliveries[deliveries.len() - 1].delivery_tag;
        Ok(self.channel.basic_ack(last, BasicAckOptions { multiple: true }).await?)
    }

    async fn close(self) -> anyhow::Result<()> {
        Ok(self.channel.close(200, "".into()).await?)
    }
}

/// Clones share one channel.
#[derive(Clone)]
pub struct BarePublisher {
    channel: Channel,
    queue: ShortString,
}

impl BarePublisher {
    pub async fn open(url: &str, queue: &str) -> anyhow::Result<BarePublisher> {
        let (channel, queue) = open(url, queue).await?;
        channel.confirm_select(Default::default()).await?;
        Ok(BarePublisher { channel, queue })
    }
}

impl Caller for BarePublisher {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        let ((id, body), mut headers) = (only_body(drafts)?, FieldTable::default());
        for name in ["tmc-id", "tmc-transaction"] {
            headers.insert(name.into(), AMQPValue::LongString(id.as_str().into()));
        }
        let properties =
            BasicProperties::default().with_delivery_mode(PERSISTENT).with_message_id(id.into()).with_headers(headers);
        let options = BasicPublishOptions { mandatory: true, ..BasicPublishOptions::default() };
        let confirming = self.channel.basic_publish("".into(), self.queue.clone(), options, &body, properties).await?;
        ensure!(matches!(confirming.await?, Confirmation::Ack(None)), "RabbitMQ did not take a message");
        Ok(())
    }
}
