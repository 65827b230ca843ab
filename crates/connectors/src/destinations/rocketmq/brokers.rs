//! One route's connections, to the brokers that the name servers gave when it opened.

use super::wire::Wire;
use super::{Address, Cluster, properties_of};
use crate::destinations::pipeline::{Break, Link};
use futures_util::future::{select_all, select_ok, try_join_all};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tmc_engine::{Parcel, Report};
use tmc_remoting::code::{request, response};
use tmc_remoting::{Broker, Encoding, Frame, Route, properties};
use tokio::time::{Instant, timeout_at};

/// Past this age the connections close when they are next idle, so that new brokers and queues are found.
const ROUTE_KEPT: Duration = Duration::from_secs(30);

/// A broker fails on an empty body, so that goes as zlib, which consumers inflate.
const EMPTY_ZLIB: &[u8] = b"\x78\x9c\x03\0\0\0\0\x01";

pub struct Brokers {
    cluster: Arc<Cluster>,
    topic: String,
    brokers: Vec<Broker>,
    wires: Vec<Wire>,
    /// By their requests' numbers.
    tickets: HashMap<i32, u64>,
    stale_at: Instant,
}

async fn look_up(name_server: &str, Address { cluster, topic }: &Address) -> Result<Vec<Broker>, String> {
    let failed = |error| format!("cannot ask the name server {name_server}: {error}");
    let mut wire = Wire::connect(name_server).await.map_err(failed)?;
    wire.queue(cluster, Frame::request(request::ROUTE, 0).with("topic", topic));
    let read = |answer: &Frame| match answer.code {
        response::OK => Route::parse(answer.body).map_err(|error| error.detail),
        response::NO_SUCH_TOPIC => Err(format!("RocketMQ has no topic {topic:?}")),
        _ => Err(words_of(answer)),
    };
    let Route(brokers) = wire.response(read).await.map_err(failed)??;
    if brokers.is_empty() { Err(format!("no broker takes writes to the topic {topic:?}")) } else { Ok(brokers) }
}

/// A name server that knows no such topic has answered all the same.
pub async fn probe(cluster: &Cluster) -> Result<(), String> {
    let ask = async |name_server: &String| {
        let mut wire = Wire::connect(name_server).await?;
        wire.queue(cluster, Frame::request(request::ROUTE, 0).with("topic", "tmc"));
        wire.response(|_| ()).await
    };
    let answered = select_ok(Vec::from_iter(cluster.name_servers.iter().map(|it| Box::pin(ask(it))))).await;
    answered.map(drop).map_err(|error| format!("no name server answers: {error}"))
}

fn words_of(answer: &Frame) -> String {
    format!("RocketMQ answered {}: {:.200}", answer.code, answer.remark)
}

fn classify(answer: &Frame) -> Result<Report, Break> {
    use response::{BUSY, FLUSH_TIMED_OUT, NO_REPLICA, REPLICA_TIMED_OUT};
    match answer.code {
        response::OK => Ok(Report::Confirmed),
        response::ILLEGAL_MESSAGE => Ok(Report::Refused(words_of(answer))),
        BUSY | FLUSH_TIMED_OUT | NO_REPLICA | REPLICA_TIMED_OUT => Ok(Report::unavailable(words_of(answer))),
        // The route may have changed, so it is looked up again.
        response::UNAVAILABLE | response::NO_PERMISSION | response::NO_SUCH_TOPIC => {
            Err(Break::Outage(words_of(answer)))
        }
        _ => Ok(Report::Unclear(words_of(answer))),
    }
}

impl Brokers {
    /// The broker and its queue. A key keeps its queue for as long as the topic keeps its queues.
    fn place(&self, ticket: u64, key: Option<&str>) -> (usize, u64) {
        let choice = key.map_or(ticket, |key| crc32fast::hash(key.as_bytes()).into());
        let (mut queue, mut at) = (choice % self.brokers.iter().map(|it| u64::from(it.queues)).sum::<u64>(), 0);
        while let Some(later) = queue.checked_sub(self.brokers[at].queues.into()) {
            (queue, at) = (later, at + 1);
        }
        (at, queue)
    }
}

impl Link for Brokers {
    type Address = Address;

    async fn open(address: &Address, _: Duration) -> Result<Brokers, String> {
        let Address { cluster, topic } = address;
        let looking = Vec::from_iter(cluster.name_servers.iter().map(|it| Box::pin(look_up(it, address))));
        let (brokers, _) = select_ok(looking).await?;
        let wires = try_join_all(Vec::from_iter(brokers.iter().map(|broker| Wire::connect(&broker.address)))).await;
        let wires = wires.map_err(|error| format!("cannot connect to a broker: {error}"))?;
        let (cluster, topic, stale_at) = (cluster.clone(), topic.clone(), Instant::now() + ROUTE_KEPT);
        Ok(Brokers { cluster, topic, brokers, wires, tickets: HashMap::new(), stale_at })
    }

    fn start(&mut self, ticket: u64, parcel: &Parcel) -> Result<(), Report> {
        let (content, message) = (parcel.content(), parcel.message());
        let properties = properties_of(&parcel.id().to_text(), content, message).map_err(Report::Refused)?;
        let (at, queue) = self.place(ticket, content.order_key.as_deref().or(message.key.as_deref()));
        let (body, system_flag) = if message.body.is_empty() { (EMPTY_ZLIB, "1") } else { (&*message.body, "0") };
        let send = Frame { encoding: Encoding::Binary, body, ..Frame::request(request::SEND, ticket as i32) }
            .with("producerGroup", "tmc")
            .with("topic", &self.topic)
            // A broker makes a missing topic only after the pattern of one that allows it.
            .with("defaultTopic", &self.topic)
            .with("defaultTopicQueueNums", "0")
            .with("queueId", queue.to_string())
            .with("sysFlag", system_flag)
            .with("bornTimestamp", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis().to_string())
            .with("flag", properties::flag_of(message).to_string())
            .with("properties", properties);
        self.tickets.insert(send.opaque, ticket);
        self.wires[at].queue(&self.cluster, send);
        Ok(())
    }

    async fn listen(&mut self, answers: &mut Vec<(u64, Report)>) -> Result<(), Break> {
        fn read(answer: &Frame) -> (i32, Result<Report, Break>) {
            (answer.opaque, classify(answer))
        }
        let listening = select_all(Vec::from_iter(self.wires.iter_mut().map(|wire| Box::pin(wire.response(read)))));
        let (heard, ..) = match self.tickets.is_empty() {
            true => timeout_at(self.stale_at, listening).await.map_err(|_| Break::Outage("the route is old".into()))?,
            false => listening.await,
        };
        let (number, report) = heard.map_err(|error| Break::Outage(format!("the connection broke: {error}")))?;
        answers.extend(self.tickets.remove(&number).zip(Some(report?)));
        Ok(())
    }
}
