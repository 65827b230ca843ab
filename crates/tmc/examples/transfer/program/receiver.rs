//! The receiving bank. It uses the broker's own client, and knows nothing of TMC.

use super::{TOPIC, Transfer, connect};
use anyhow::{Context, bail};
use futures_util::StreamExt;
use lapin::{Connection, ConnectionProperties};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::{ClientConfig, Message};
use std::time::Duration;
use tokio_postgres::Client as Database;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("broker").required(true)))]
pub struct Args {
    /// The receiving bank's database
    database: String,
    #[arg(long, value_name = "BROKERS", group = "broker")]
    kafka: Option<String>,
    #[arg(long, value_name = "URL", group = "broker")]
    rabbitmq: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    loop {
        if let Err(error) = receive(&args).await {
            eprintln!("receiving stopped, and starts again: {error:#}");
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn receive(args: &Args) -> anyhow::Result<()> {
    let database = connect(&args.database).await?;
    match (&args.kafka, &args.rabbitmq) {
        (Some(brokers), _) => from_kafka(brokers, &database).await,
        (_, Some(url)) => from_rabbitmq(url, &database).await,
        _ => bail!("give a broker"),
    }
}

/// A message can come twice. One statement records the transfer and credits the account only if the record is new.
async fn credit(database: &Database, body: &[u8]) -> anyhow::Result<()> {
    let Transfer { id, to, amount, .. } = serde_json::from_slice(body)?;
    let statement = "WITH new AS (INSERT INTO transfers VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING amount)
                     UPDATE accounts SET balance = balance + new.amount FROM new WHERE accounts.id = $3";
    database.execute(statement, &[&id, &amount, &to]).await?;
    Ok(())
}

/// An offset is stored only after its credit.
async fn from_kafka(brokers: &str, database: &Database) -> anyhow::Result<()> {
    let consumer: StreamConsumer = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("group.id", "receiving-bank")
        .set("auto.offset.reset", "earliest")
        .set("enable.auto.offset.store", "false")
        .set("session.timeout.ms", "6000")
        .set("heartbeat.interval.ms", "1000")
        .create()?;
    consumer.subscribe(&[TOPIC])?;
    loop {
        match consumer.recv().await {
            Ok(record) => {
                credit(database, record.payload().context("a record has no body")?).await?;
                consumer.store_offset_from_message(&record)?;
            }
            // The client reconnects by itself.
            Err(error) => eprintln!("{error}"),
        }
    }
}

/// A message is acked only after its credit.
async fn from_rabbitmq(url: &str, database: &Database) -> anyhow::Result<()> {
    let channel = Connection::connect(url, ConnectionProperties::default()).await?.create_channel().await?;
    channel.basic_qos(100, Default::default()).await?;
    let mut deliveries = channel.basic_consume(TOPIC.into(), "".into(), Default::default(), Default::default()).await?;
    while let Some(delivery) = deliveries.next().await.transpose()? {
        credit(database, &delivery.data).await?;
        delivery.ack(Default::default()).await?;
    }
    Ok(())
}
