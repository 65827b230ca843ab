//! The receiving bank. It uses the broker's own client and the inbox, and never calls TMC.

use super::{TOPIC, Transfer};
use anyhow::{Context, bail};
use futures_util::StreamExt;
use lapin::{Connection, ConnectionProperties};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::message::Headers;
use rdkafka::{ClientConfig, Message};
use std::time::Duration;

type Inbox = tmc_client::sql::Inbox<sqlx::Postgres>;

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
    let inbox = Inbox::new(sqlx::PgPool::connect(&args.database).await?, "receiving-bank");
    match (&args.kafka, &args.rabbitmq) {
        (Some(brokers), _) => from_kafka(brokers, &inbox).await,
        (_, Some(url)) => from_rabbitmq(url, &inbox).await,
        _ => bail!("give a broker"),
    }
}

/// A message can come twice. The inbox lets only the first through.
async fn credit(inbox: &Inbox, message_id: &[u8], body: &[u8]) -> anyhow::Result<()> {
    let Transfer { id, to, amount, .. } = serde_json::from_slice(body)?;
    let Some(mut sql) = inbox.begin(message_id).await? else { return Ok(()) };
    sqlx::query("UPDATE accounts SET balance = balance + $1 WHERE id = $2")
        .bind(amount)
        .bind(to)
        .execute(&mut *sql)
        .await?;
    sqlx::query("INSERT INTO transfers VALUES ($1, $2)").bind(id).bind(amount).execute(&mut *sql).await?;
    Ok(sql.commit().await?)
}

/// An offset is stored only after its credit.
async fn from_kafka(brokers: &str, inbox: &Inbox) -> anyhow::Result<()> {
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
                let id = record.headers().and_then(|headers| headers.iter().find(|it| it.key == "tmc-id")?.value);
                credit(inbox, id.context("a record has no id")?, record.payload().context("a record has no body")?)
                    .await?;
                consumer.store_offset_from_message(&record)?;
            }
            // The client reconnects by itself.
            Err(error) => eprintln!("{error}"),
        }
    }
}

/// A message is acked only after its credit.
async fn from_rabbitmq(url: &str, inbox: &Inbox) -> anyhow::Result<()> {
    let channel = Connection::connect(url, ConnectionProperties::default()).await?.create_channel().await?;
    channel.basic_qos(100, Default::default()).await?;
    let mut deliveries = channel.basic_consume(TOPIC.into(), "".into(), Default::default(), Default::default()).await?;
    while let Some(delivery) = deliveries.next().await.transpose()? {
        let id = delivery.properties.message_id().as_ref().context("a message has no id")?;
        credit(inbox, id.as_str().as_bytes(), &delivery.data).await?;
        delivery.ack(Default::default()).await?;
    }
    Ok(())
}
