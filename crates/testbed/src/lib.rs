//! What tests need around TMC: real services, independent readers and faults. Everything here panics on failure.
//!
//! Run `scripts/services install` once. Starting a service blocks for some seconds, so tests share one through a
//! `LazyLock` where they can, and use a multi-threaded runtime. No process or folder outlives the test process.

mod activemq;
mod certificates;
mod endpoint;
mod inbox;
mod kafka;
mod mysql;
mod oracle;
mod postgres;
mod process;
mod proxy;
mod rabbitmq;
mod rocketmq;
mod server;
mod service;
mod zookeeper;

pub use activemq::ActiveMq;
pub use certificates::Certificates;
pub use endpoint::{Endpoint, Reaction};
pub use inbox::{Arrival, Inbox};
pub use kafka::Kafka;
pub use mysql::Mysql;
pub use oracle::OracleStandIn;
pub use postgres::{PgBouncer, Postgres};
pub use process::{Sandbox, free_port, output_of, services};
pub use proxy::Proxy;
pub use rabbitmq::RabbitMq;
pub use rocketmq::RocketMq;
pub use server::{Http, Reply, Server};
pub use service::Service;
pub use zookeeper::ZooKeeper;

use std::time::{Duration, Instant};

/// How long tests wait for something that must happen. It allows for a loaded machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Polls until `holds` does, and panics after [`PATIENCE`].
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds().await {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
