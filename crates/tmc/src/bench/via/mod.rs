//! The ways into and out of what is measured.

mod fence;
mod floors;
mod grpc;
mod http;
mod kafka;
mod outbox;
mod rabbitmq;
mod session;

use super::load::{Caller, Reader, keep_calling, keep_reading};
use super::options::{Floor, Interface};
use super::{Run, Tasks};
use anyhow::Context;
use std::sync::Arc;
use tmc_client::{Client, ProducerBuilder};
use tmc_proto as pb;

const GROUP: &str = "bench";
/// Messages in one receive, or one pass over a broker's.
const READ_BATCH: usize = 2048;
/// Readers that poll. While one waits for its ack, another is receiving.
const POLLERS: usize = 3;

/// For a server of the run's own.
pub fn server_config(run: &Run) -> String {
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let (destination, table) = match (&run.args.kafka, &run.args.rabbitmq) {
        (Some(brokers), _) => {
            let brokers = toml::Value::from(brokers.split(',').map(str::trim).collect::<Vec<_>>());
            ("broker", format!("[destinations.broker]\nkind = 'kafka'\nbrokers = {brokers}"))
        }
        (_, Some(url)) => ("broker", format!("[destinations.broker]\nkind = 'rabbitmq'\nurl = {}", quoted(url))),
        _ => ("queue", String::new()),
    };
    let [app, stream] = [&run.args.access.app, &run.args.access.stream].map(|it| it.as_deref().unwrap_or("default"));
    let route = |index| {
        let [stream, topic, target] =
            [stream, &run.topic, run.target()].map(|it| quoted(&run.args.for_caller(it, index)));
        let route = format!("topic = {topic}\ndestination = '{destination}'\ntarget = {target}");
        format!("[[apps.{}.streams.{stream}.routes]]\n{route}\n", quoted(app))
    };
    format!("{table}\n{}", String::from_iter((0..run.args.streams.unwrap_or(1)).map(route)))
}

pub fn producer(run: &Run, client: &Client) -> ProducerBuilder {
    client.producer().stream(run.args.access.stream.clone().unwrap_or_default())
}

fn reading(run: &Arc<Run>, readers: impl IntoIterator<Item = impl Reader>) -> Tasks {
    readers.into_iter().map(|reader| keep_reading(run.clone(), reader)).collect()
}

fn calling<C: Caller>(run: &Arc<Run>, caller: impl Fn() -> anyhow::Result<C>) -> anyhow::Result<Tasks> {
    Ok(calling_with(run, (0..run.args.callers()).map(|_| caller()).collect::<Result<_, _>>()?))
}

fn calling_with(run: &Arc<Run>, callers: Vec<impl Caller>) -> Tasks {
    (0..).zip(callers).map(|(index, caller)| keep_calling(run.clone(), index, caller)).collect()
}

/// A missing topic or queue at a broker is made.
pub async fn start_readers(run: &Arc<Run>, client: Option<&Client>) -> anyhow::Result<Tasks> {
    let args = &run.args;
    if !args.has_consumer() {
        return Ok(Tasks::new());
    }
    if let Some(brokers) = &args.kafka {
        return Ok(reading(run, [kafka::Records::open(brokers, run.target()).await?]));
    }
    if let Some(url) = &args.rabbitmq {
        return Ok(reading(run, [rabbitmq::Deliveries::open(url, run.target()).await?]));
    }
    if args.floor == Some(Floor::Outbox) {
        return Ok(reading(run, [outbox::Poller::open(run).await?]));
    }
    let client = client.context("there is nothing to read from")?;
    Ok(match args.interface {
        Interface::Session => reading(run, session::consumers(run, client).await?),
        Interface::Grpc => reading(run, vec![grpc::queue(client).await?; POLLERS]),
        Interface::Http | Interface::HttpBatch => {
            let site = http::Site::new(run, client, "")?;
            reading(run, (0..POLLERS).map(|_| http::Connection::to(&site)))
        }
    })
}

pub async fn start_callers(run: &Arc<Run>, client: Option<&Client>) -> anyhow::Result<Tasks> {
    let args = &run.args;
    let Some(client) = client else { return start_floor(run).await };
    if let Some(fence) = &args.fence {
        let producer = producer(run, client).fence(fence).connect().await?;
        let callers = (0..args.callers()).map(|_| fence::Fenced::open(run, producer.clone()));
        return Ok(calling_with(run, futures_util::future::try_join_all(callers).await?));
    }
    if let Some(streams) = args.streams {
        let (stream, mut producers) = (args.access.stream.as_deref().unwrap_or("default"), Vec::new());
        for index in 0..streams {
            producers.push(client.producer().stream(args.for_caller(stream, index)).connect().await?);
        }
        return Ok(calling_with(run, producers.into_iter().cycle().take(args.callers() as usize).collect()));
    }
    // It finds a wrong key or stream before the load starts, and the name of the only stream.
    let producer = producer(run, client).connect().await?;
    match args.interface {
        Interface::Session => calling(run, || Ok(producer.clone())),
        Interface::Grpc => {
            let caller = grpc::Unary::new(client, producer.stream()).await?;
            calling(run, || Ok(caller.clone()))
        }
        Interface::Http => {
            let site = http::Site::new(run, client, producer.stream())?;
            calling(run, || Ok(http::Connection::to(&site)))
        }
        Interface::HttpBatch => {
            let site = http::Site::new(run, client, producer.stream())?;
            calling(run, || Ok(http::Batches(http::Connection::to(&site))))
        }
    }
}

async fn start_floor(run: &Arc<Run>) -> anyhow::Result<Tasks> {
    let args = &run.args;
    match args.floor.context("there is nothing to measure")? {
        Floor::Kafka => {
            let producer = kafka::BareProducer::new(args.kafka.as_deref().context("give --kafka")?, run.target())?;
            calling(run, || Ok(producer.clone()))
        }
        Floor::Rabbitmq => {
            let url = args.rabbitmq.as_deref().context("give --rabbitmq")?;
            let publisher = rabbitmq::BarePublisher::open(url, run.target()).await?;
            calling(run, || Ok(publisher.clone()))
        }
        Floor::Outbox => {
            let inserters = (0..args.callers()).map(|_| outbox::Inserter::open(run));
            Ok(calling_with(run, futures_util::future::try_join_all(inserters).await?))
        }
        Floor::Fdatasync => calling(run, || floors::Disk::new(args.body_bytes.into())),
        Floor::Loopback => calling(run, || floors::Loopback::new(args.body_bytes as usize)),
    }
}

/// For the callers that take one transaction at a time.
fn only(drafts: &mut Vec<pb::NewTransaction>) -> anyhow::Result<pb::NewTransaction> {
    drafts.pop().context("there is no transaction to prepare")
}

/// For the floors, which send a bare body under the transaction's id.
fn only_body(drafts: &mut Vec<pb::NewTransaction>) -> anyhow::Result<(String, Vec<u8>)> {
    let mut draft = only(drafts)?;
    Ok((draft.id, draft.messages.pop().unwrap_or_default().body))
}
