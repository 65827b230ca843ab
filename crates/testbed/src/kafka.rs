use crate::process::services;
use crate::{Arrival, Inbox, PATIENCE, Proxy, Service, eventually, free_port, output_of};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::{BorrowedMessage, Headers};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const SECURE: usize = 2;
const FIRST_RELAY: usize = 3;
const RELAYS: usize = 4;

/// One KRaft node. It creates topics on first use unless the client forbids it.
pub struct Kafka {
    pub service: Service,
    relays_taken: AtomicUsize,
}

impl Kafka {
    pub const USER: &str = "tmc";
    pub const PASSWORD: &str = "tmc-password";

    pub fn start() -> Kafka {
        let ports = (0..FIRST_RELAY + 2 * RELAYS).map(|_| free_port()).collect();
        let is_ready = |ports: &[u16]| {
            let client: BaseConsumer = client_config(ports[0]).create().unwrap();
            std::net::TcpStream::connect(("127.0.0.1", ports[0])).is_ok()
                && client.fetch_metadata(None, Duration::from_secs(1)).is_ok_and(|it| !it.brokers().is_empty())
        };
        Kafka { service: Service::new("kafka", ports, is_ready).started(), relays_taken: AtomicUsize::new(0) }
    }

    /// `host:port`
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.service.port(0))
    }

    /// Takes TLS with SASL PLAIN or SCRAM.
    pub fn secure_address(&self) -> String {
        format!("127.0.0.1:{}", self.service.port(SECURE))
    }

    /// A proxy whose clients stay behind it. One broker has four.
    pub fn proxy(&self) -> Proxy {
        let relay = self.relays_taken.fetch_add(1, Ordering::Relaxed);
        assert!(relay < RELAYS, "this broker's proxies are all taken");
        Proxy::on(self.service.port(FIRST_RELAY + 2 * relay + 1), self.service.port(FIRST_RELAY + 2 * relay))
    }

    /// `settings` are the topic's, such as `max.message.bytes`.
    pub async fn create_topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let admin: AdminClient<_> = client_config(self.service.port(0)).create().unwrap();
        let topic = NewTopic { config: settings.into(), ..NewTopic::new(name, partitions, TopicReplication::Fixed(1)) };
        for result in admin.create_topics([&topic], &AdminOptions::new()).await.unwrap() {
            result.unwrap();
        }
        eventually("the topic is known", async || self.partitions(name).is_some()).await;
    }

    /// `None` if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Option<usize> {
        let client: BaseConsumer = client_config(self.service.port(0)).create().unwrap();
        let metadata = client.fetch_metadata(None, PATIENCE).unwrap();
        metadata.topics().iter().find(|it| it.name() == topic).map(|it| it.partitions().len())
    }

    /// Reads a topic from its start. The fields are `key` and `partition`.
    pub fn read(&self, topic: &str) -> Inbox {
        let mut config = client_config(self.service.port(0));
        let consumer: BaseConsumer = config.set("group.id", "reader").create().unwrap();
        let mut partitions = TopicPartitionList::new();
        for partition in 0..self.partitions(topic).expect("the topic exists") {
            partitions.add_partition_offset(topic, partition as i32, Offset::Beginning).unwrap();
        }
        consumer.assign(&partitions).unwrap();
        Inbox::filled_by(|slot| {
            std::thread::spawn(move || {
                while !slot.is_closed() {
                    if let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) {
                        slot.put(arrival(&record));
                    }
                }
            })
        })
    }

    /// Sends one empty record for each key with the stock Java producer, and returns their partitions.
    pub fn place_with_java(&self, topic: &str, keys: &[String]) -> Vec<String> {
        let mut java = services(["java", "kafka", "KafkaPlacement", &self.address(), topic]);
        output_of(java.args(keys.iter().map(const_hex::encode))).lines().map(String::from).collect()
    }
}

fn client_config(port: u16) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", format!("127.0.0.1:{port}")).set("reconnect.backoff.max.ms", "200");
    config.set("enable.auto.commit", "false").set("auto.offset.reset", "earliest").set("fetch.wait.max.ms", "100");
    config
}

fn arrival(record: &BorrowedMessage) -> Arrival {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let headers = record.headers().into_iter().flat_map(Headers::iter);
    let headers = headers.map(|header| (header.key.into(), text(header.value).unwrap_or_default())).collect();
    Arrival { body: record.payload().unwrap_or_default().into(), headers, ..Arrival::default() }
        .with_field("key", text(record.key()))
        .with_field("partition", Some(record.partition()))
        .with_field("tombstone", record.payload().is_none().then_some(true))
}
