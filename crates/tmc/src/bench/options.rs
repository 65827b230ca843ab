use super::workload::STAMP_BYTES;
use crate::cli::duration;
use crate::cli::remote::AccessArgs;
use clap::{ArgGroup, ValueEnum, value_parser};
use serde::Serialize;
use std::time::Duration;
use tmc_lifecycle::limits;

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    /// The Rust SDK
    Session,
    /// One unary gRPC call for each step
    Grpc,
    /// One HTTP request for each step
    Http,
    /// One HTTP request for a batch of prepares, and one for their commits
    HttpBatch,
}

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Floor {
    /// A bare idempotent producer with acks=all
    Kafka,
    /// A bare publisher of persistent messages, with confirms
    Rabbitmq,
    /// A polling outbox in --database: one INSERT for each transaction, and a poller that deletes
    Outbox,
    /// One write and fdatasync on a pre-written file in the temporary folder
    Fdatasync,
    /// One TCP round trip on loopback
    Loopback,
}

#[derive(clap::Args)]
#[command(group(ArgGroup::new("broker").args(["kafka", "rabbitmq"])))]
#[command(group(ArgGroup::new("writer").args(["floor", "fence"])))]
pub struct BenchArgs {
    /// The server's address. Without it, the run starts a server in the temporary folder
    #[arg(long, value_name = "ADDR")]
    pub server: Option<String>,
    #[command(flatten)]
    pub access: AccessArgs,
    /// [default: a new one on the built-in queue, or `bench` with --stream or a broker]
    #[arg(long)]
    pub topic: Option<String>,
    #[arg(long, value_enum, ignore_case = true, default_value = "session")]
    pub interface: Interface,
    /// Measure something that TMC rests on, with no TMC in between
    #[arg(long, value_enum, ignore_case = true)]
    #[arg(conflicts_with_all = ["server", "interface", "delay", "abandon", "order_keys"])]
    #[arg(requires_ifs = [("kafka", "kafka"), ("rabbitmq", "rabbitmq"), ("outbox", "database")])]
    pub floor: Option<Floor>,
    /// Name this fence, and write its row in --database between each prepare and commit
    #[arg(long, value_name = "NAME", requires = "database", conflicts_with_all = ["interface", "abandon"])]
    pub fence: Option<String>,
    /// PostgreSQL or MySQL, for --floor outbox or --fence
    #[arg(long, value_name = "URL", requires = "writer", conflicts_with_all = ["broker", "no_consumer"])]
    pub database: Option<String>,
    /// Print the report as JSON
    #[arg(long)]
    pub json: bool,

    /// How long to measure
    #[arg(long, value_name = "N", default_value = "10", value_parser = seconds, help_heading = "Load")]
    pub seconds: Duration,
    /// How long to run before measuring
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = duration, help_heading = "Load")]
    pub warm_up: Duration,
    /// Make this many transactions, and measure them all
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..), help_heading = "Load")]
    #[arg(conflicts_with_all = ["seconds", "warm_up"])]
    pub count: Option<u64>,
    /// How many callers wait for replies at once [default: enough to saturate the interface]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000), help_heading = "Load")]
    callers: Option<u32>,
    /// Start this many transactions a second. Latency runs from the planned start
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Load")]
    pub rate: Option<u32>,
    #[arg(long, value_name = "N", default_value_t = 256, help_heading = "Load")]
    #[arg(value_parser = value_parser!(u32).range(STAMP_BYTES as i64..=limits::MAX_BODY_BYTES as i64))]
    pub body_bytes: u32,
    /// Transactions in one request of http-batch
    #[arg(long, value_name = "N", default_value_t = 256, help_heading = "Load")]
    #[arg(value_parser = value_parser!(u32).range(1..=limits::BATCH as i64))]
    batch: u32,
    /// Spread transactions over this many order keys, and count those that arrive out of order
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000_000), help_heading = "Load")]
    pub order_keys: Option<u32>,
    /// Spread callers over this many streams, each with a session and a consumer. Stream and topic get `-0`, `-1`, …
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000), help_heading = "Load")]
    #[arg(conflicts_with_all = ["interface", "writer", "broker", "target", "abandon"])]
    pub streams: Option<u32>,
    /// Delay each message, and report how late it arrives
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Load")]
    #[arg(conflicts_with_all = ["order_keys", "abandon", "warm_up"])]
    pub delay: Option<Duration>,
    /// Only prepare. Then be the checker, and report how long settling takes
    #[arg(long, conflicts_with_all = ["no_consumer", "warm_up"], help_heading = "Load")]
    pub abandon: bool,
    /// When an abandoned transaction comes due
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration, help_heading = "Load")]
    pub check_after: Duration,
    /// Threads of the load generator
    #[arg(long, value_name = "N", default_value_t = 1, help_heading = "Load")]
    #[arg(value_parser = value_parser!(u16).range(1..=256))]
    pub threads: u16,

    /// Read from Kafka, at these brokers
    #[arg(long, value_name = "BROKERS", help_heading = "Consumer")]
    pub kafka: Option<String>,
    /// Read from RabbitMQ
    #[arg(long, value_name = "URL", help_heading = "Consumer")]
    pub rabbitmq: Option<String>,
    /// The Kafka topic, RabbitMQ queue or queue topic that the route sends to [default: the topic]
    #[arg(long, value_name = "NAME", help_heading = "Consumer")]
    pub target: Option<String>,
    /// Read nothing, and count at the commit. This builds a backlog
    #[arg(long, help_heading = "Consumer")]
    no_consumer: bool,
    /// Callers wait while this many committed messages have not arrived
    #[arg(long, value_name = "N", default_value_t = 20_000, help_heading = "Consumer")]
    pub backlog: u64,
    /// Give up after this long with no progress. What has not arrived by then is lost
    #[arg(long, value_name = "DURATION", default_value = "40s", value_parser = duration, help_heading = "Consumer")]
    pub patience: Duration,
}

fn seconds(text: &str) -> anyhow::Result<Duration> {
    let length = duration(text).or_else(|_| duration(&format!("{text}s"))).ok().filter(|length| !length.is_zero());
    length.ok_or_else(|| anyhow::anyhow!("give a number of seconds above zero"))
}

impl BenchArgs {
    /// No more than there are order keys, because a key has an order only if one caller prepares it.
    pub fn callers(&self) -> u32 {
        let saturating = match (self.floor, self.interface) {
            (Some(Floor::Fdatasync | Floor::Loopback), _) => 1,
            (Some(Floor::Outbox), _) => 64,
            (None, _) if self.fence.is_some() => 64,
            (Some(Floor::Rabbitmq), _) => 1024,
            (Some(Floor::Kafka), _) => 16_384,
            (None, Interface::Session) => (16 * u64::from(self.streams.unwrap_or(1))).max(2048),
            (None, Interface::Grpc) => 512,
            (None, Interface::Http) => 256,
            (None, Interface::HttpBatch) => 16,
        };
        // Large bodies fill memory long before they need that many.
        let affordable = (64 << 20) / (u64::from(self.body_bytes) * self.batch());
        let callers = self.callers.unwrap_or(affordable.clamp(1, saturating) as u32);
        callers.min(self.order_keys.unwrap_or(u32::MAX))
    }

    /// A stream's or topic's name, as the caller with this index has it.
    pub fn for_caller(&self, name: &str, index: u32) -> String {
        self.streams.map_or(name.into(), |streams| format!("{name}-{}", index % streams))
    }

    pub fn batch(&self) -> u64 {
        if self.interface == Interface::HttpBatch { self.batch.into() } else { 1 }
    }

    pub fn has_consumer(&self) -> bool {
        !self.no_consumer && !matches!(self.floor, Some(Floor::Fdatasync | Floor::Loopback))
    }

    /// How long after its start a transaction is due at the consumer, if not at once.
    pub fn due_after(&self) -> Option<Duration> {
        self.delay.filter(|_| self.has_consumer()).or(self.abandon.then_some(self.check_after))
    }

    /// Whether only a window of the run is measured, after a warm-up.
    pub fn has_window(&self) -> bool {
        self.count.is_none() && self.due_after().is_none()
    }

    /// A new topic has no backlog of earlier runs, and no other run's consumer takes its messages.
    pub fn topic_for(&self, run: u64) -> String {
        let is_configured = self.access.stream.is_some() || self.kafka.is_some() || self.rabbitmq.is_some();
        self.topic.clone().unwrap_or_else(|| if is_configured { "bench".into() } else { format!("bench-{run:016x}") })
    }
}
