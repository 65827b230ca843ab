//! Kafka: a reader of a route's target, and a bare producer.

use super::{GROUP, READ_BATCH, only_body};
use crate::bench::Run;
use crate::bench::load::{Caller, READ_WAIT, Reader};
use anyhow::Context;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use std::sync::Arc;
use std::time::Duration;
use tmc_proto::NewTransaction;
use tokio::task::spawn_blocking;

const TIMEOUT: Duration = Duration::from_secs(20);
const PARTITIONS: i32 = 4;
/// For a topic that was just made to get its leaders.
const ASSIGN_TRIES: usize = 100;

fn config(brokers: &str) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers).set("socket.nagle.disable", "true");
    config
}

pub struct Records(Arc<BaseConsumer>);

impl Records {
    /// Reads from the topic's present end, in no consumer group.
    pub async fn open(brokers: &str, topic: &str) -> anyhow::Result<Records> {
        let admin: AdminClient<_> = config(brokers).create()?;
        let new = NewTopic::new(topic, PARTITIONS, TopicReplication::Fixed(-1));
        // The topic's own result may be that it exists, or that we may not make it. Reading shows whether it is there.
        let created = admin.create_topics([&new], &AdminOptions::new().request_timeout(Some(TIMEOUT))).await;
        created.with_context(|| format!("cannot reach Kafka at {brokers}"))?;
        let mut config = config(brokers);
        config.set("group.id", GROUP).set("enable.auto.commit", "false").set("fetch.queue.backoff.ms", "10");
        let (consumer, topic) = (Arc::new(config.create::<BaseConsumer>()?), topic.to_owned());
        spawn_blocking(move || {
            let mut assigned = assign(&consumer, &topic);
            for _ in 0..ASSIGN_TRIES {
                if assigned.is_err() {
                    std::thread::sleep(Duration::from_millis(100));
                    assigned = assign(&consumer, &topic);
                }
            }
            assigned.with_context(|| format!("cannot read the Kafka topic {topic:?}")).map(|()| Records(consumer))
        })
        .await?
    }
}

fn assign(consumer: &BaseConsumer, topic: &str) -> anyhow::Result<()> {
    let (metadata, mut ends) = (consumer.fetch_metadata(Some(topic), TIMEOUT)?, TopicPartitionList::new());
    for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()) {
        let (_, end) = consumer.fetch_watermarks(topic, partition.id(), TIMEOUT)?;
        ends.add_partition_offset(topic, partition.id(), Offset::Offset(end))?;
    }
    anyhow::ensure!(ends.count() > 0, "it has no partitions");
    Ok(consumer.assign(&ends)?)
}

impl Reader for Records {
    async fn read(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        let (consumer, run) = (self.0.clone(), run.clone());
        spawn_blocking(move || {
            let rest = std::iter::from_fn(|| consumer.poll(Duration::ZERO));
            let polled: Vec<_> = consumer.poll(READ_WAIT).into_iter().chain(rest).take(READ_BATCH).collect();
            run.arrived(polled.iter().flatten().filter_map(Message::payload));
            polled.into_iter().try_for_each(|record| record.map(drop)).context("cannot read from Kafka")
        })
        .await?
    }
}

/// Clones share one producer.
#[derive(Clone)]
pub struct BareProducer {
    producer: FutureProducer,
    topic: String,
}

impl BareProducer {
    pub fn new(brokers: &str, topic: &str) -> anyhow::Result<BareProducer> {
        let producer = config(brokers).set("enable.idempotence", "true").set("acks", "all").create()?;
        Ok(BareProducer { producer, topic: topic.into() })
    }
}

impl Caller for BareProducer {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        let (id, body) = only_body(drafts)?;
        let header = |key| Header { key, value: Some(&id) };
        let headers = OwnedHeaders::new_with_capacity(2).insert(header("tmc-id")).insert(header("tmc-transaction"));
        let record = FutureRecord::<(), _>::to(&self.topic).payload(&body).headers(headers);
        Ok(self.producer.send(record, TIMEOUT).await.map(drop).map_err(|(error, _)| error)?)
    }
}
