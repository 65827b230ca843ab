//! A thread that feeds one librdkafka producer, and replaces it when it is spent.
//!
//! Making and ending a producer both block, and producing copies each body, so none of it runs on a stream's task.

use super::config::describe;
use crate::destinations::labels::{KEY, labels};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};
use tmc_engine::{Parcel, Report};

/// How soon a spent producer is noticed while it holds messages.
const WATCH_GAP: Duration = Duration::from_millis(100);
/// Through a shorter loss of all brokers the producer retries by itself, which makes no duplicates.
const GRACE: Duration = Duration::from_secs(2);
const DRAIN_GAP: Duration = Duration::from_millis(5);

pub struct Pump {
    plan: Arc<Plan>,
    /// The route's concurrency bounds what can wait here.
    inbox: Mutex<Option<Sender<Vec<Parcel>>>>,
}

struct Plan {
    config: ClientConfig,
    topic: String,
    /// A broker rejects a whole batch for one record, or for its sum of sizes. This pump sends them again one by one,
    /// and only its rejections count.
    one_by_one: Option<Pump>,
}

impl Pump {
    pub fn new(config: ClientConfig, topic: &str) -> Pump {
        let pump = |config, one_by_one| Pump {
            plan: Arc::new(Plan { config, topic: topic.into(), one_by_one }),
            inbox: Mutex::default(),
        };
        let mut unbatched = config.clone();
        unbatched.set("batch.num.messages", "1");
        pump(config, Some(pump(unbatched, None)))
    }

    pub fn send(&self, parcels: Vec<Parcel>) {
        let mut inbox = self.inbox.lock();
        if inbox.is_none() {
            let ((sender, receiver), plan) = (channel(), self.plan.clone());
            match std::thread::Builder::new().name("kafka-route".into()).spawn(move || run(&plan, &receiver)) {
                Ok(_) => *inbox = Some(sender),
                Err(error) => return fail(parcels, &format!("cannot start a thread: {error}")),
            }
        }
        let _ = inbox.as_ref().map(|inbox| inbox.send(parcels));
    }
}

/// Blocks until a broker has answered.
pub fn probe(config: &ClientConfig) -> Result<(), String> {
    let plan = Arc::new(Plan { config: config.clone(), topic: String::new(), one_by_one: None });
    let producer: ThreadedProducer<Reporter> = config.create_with_context(Reporter::new(&plan)).map_err(describe)?;
    let answered = producer.client().fetch_metadata(None, crate::destinations::PROBE_TIME);
    answered.map(drop).map_err(|_| producer.context().explained("no broker answers"))
}

fn fail(parcels: Vec<Parcel>, error: &str) {
    parcels.into_iter().for_each(|parcel| parcel.report(Report::unavailable(error)));
}

fn run(plan: &Arc<Plan>, inbox: &Receiver<Vec<Parcel>>) {
    let mut live: Option<ThreadedProducer<Reporter>> = None;
    loop {
        let is_busy = live.as_ref().is_some_and(|producer| producer.in_flight_count() > 0);
        let next = if is_busy { inbox.recv_timeout(WATCH_GAP) } else { inbox.recv().map_err(Into::into) };
        if let Some(spent) = live.take_if(|producer| producer.context().is_spent()) {
            retire(spent);
        }
        let parcels = match next {
            Ok(parcels) => parcels,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) if !is_busy => return,
            Err(RecvTimeoutError::Disconnected) => {
                std::thread::sleep(WATCH_GAP);
                continue;
            }
        };
        match live.take().map_or_else(|| plan.config.create_with_context(Reporter::new(plan)), Ok) {
            Ok(producer) => {
                produce(&producer, &plan.topic, parcels);
                live = Some(producer);
            }
            Err(error) => fail(parcels, &describe(error)),
        }
    }
}

/// Dropping a producer gives its reports only half a second, and a parcel that is never reported stays in flight.
fn retire(producer: ThreadedProducer<Reporter>) {
    while producer.in_flight_count() > 0 {
        producer.purge(PurgeConfig::default().queue().inflight());
        std::thread::sleep(DRAIN_GAP);
    }
}

fn produce(producer: &ThreadedProducer<Reporter>, topic: &str, parcels: Vec<Parcel>) {
    // The producer takes the parcel, so the key and body that it copies cannot be borrowed from it.
    let mut key_copy = String::new();
    for parcel in parcels {
        let (id, content, message) = (parcel.id().to_text(), parcel.content(), parcel.message());
        let headers = labels(&id, content, message)
            .filter(|(name, _)| *name != KEY)
            .fold(OwnedHeaders::new_with_capacity(message.headers.len() + 5), |headers, (key, value)| {
                headers.insert(Header { key, value: Some(value) })
            });
        let key = content.key_of(message).map(|key| key.clone_into(&mut key_copy)).map(|()| key_copy.as_str());
        let body = message.body.clone();
        let record = BaseRecord::with_opaque_to(topic, Box::new(parcel)).payload(&body[..]).headers(headers);
        if let Err((error, record)) = producer.send(BaseRecord { key, ..record }) {
            producer.context().failed(&error, *record.delivery_opaque);
        }
    }
}

/// Gets one producer's events, on its polling thread.
struct Reporter {
    plan: Arc<Plan>,
    /// The producer is dead, or would go on believing something that a new one would ask afresh.
    has_given_up: AtomicBool,
    /// Whether the client has found all brokers down, and confirmed nothing since.
    is_cut_off: AtomicBool,
    cut_off_at: Mutex<Instant>,
    /// The client's last complaint, which explains a time-out.
    trouble: Mutex<Option<String>>,
}

impl Reporter {
    fn new(plan: &Arc<Plan>) -> Reporter {
        let (has_given_up, is_cut_off, trouble) = Default::default();
        Reporter { plan: plan.clone(), has_given_up, is_cut_off, cut_off_at: Instant::now().into(), trouble }
    }

    fn is_spent(&self) -> bool {
        self.has_given_up.load(Relaxed) || self.is_cut_off.load(Relaxed) && self.cut_off_at.lock().elapsed() > GRACE
    }

    fn failed(&self, error: &KafkaError, parcel: Parcel) {
        let (code, topic) = (error.rdkafka_error_code().unwrap_or(Code::Unknown), &self.plan.topic);
        let error = match code {
            Code::MessageSizeTooLarge
            | Code::MessageBatchTooLarge
            | Code::InvalidMessage
            | Code::InvalidRecord
            | Code::InvalidDifferentRecord => {
                return match &self.plan.one_by_one {
                    Some(pump) => pump.send(vec![parcel]),
                    None => parcel.report(Report::Refused(format!("Kafka refused the record: {code}"))),
                };
            }
            Code::UnknownTopic | Code::UnknownTopicOrPartition => self.give_up(format!("there is no topic {topic:?}")),
            Code::TopicAuthorizationFailed => self.give_up(format!("writing to the topic {topic:?} is not allowed")),
            Code::Fatal => self.give_up(self.explained("the producer failed")),
            Code::PurgeQueue | Code::PurgeInflight => self.explained("Kafka cannot be reached"),
            Code::MessageTimedOut => self.explained("no confirmation within the route's time-out"),
            code => format!("Kafka did not take the record: {code}"),
        };
        parcel.report(Report::unavailable(error));
    }

    fn give_up(&self, error: String) -> String {
        self.has_given_up.store(true, Relaxed);
        error
    }

    fn explained(&self, error: &str) -> String {
        self.trouble.lock().as_ref().map_or_else(|| error.into(), |trouble| format!("{error}; last error: {trouble}"))
    }
}

impl ClientContext for Reporter {
    /// The engine logs an outage once. The client would do so at every retry.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, line: &str) {
        tracing::debug!(facility, line, "librdkafka");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let mut trouble = self.trouble.lock();
        let is_summary = error.rdkafka_error_code() == Some(Code::AllBrokersDown);
        if !is_summary || trouble.is_none() {
            *trouble = Some(reason.into());
        }
        if is_summary && !self.is_cut_off.load(Relaxed) {
            *self.cut_off_at.lock() = Instant::now();
            self.is_cut_off.store(true, Relaxed);
        }
        if error.rdkafka_error_code() == Some(Code::Fatal) {
            self.has_given_up.store(true, Relaxed);
        }
    }
}

impl ProducerContext for Reporter {
    type DeliveryOpaque = Box<Parcel>;

    fn delivery(&self, result: &DeliveryResult<'_>, parcel: Box<Parcel>) {
        match result {
            Ok(_) => {
                self.is_cut_off.store(false, Relaxed);
                parcel.report(Report::Confirmed);
            }
            Err((error, _)) => self.failed(error, *parcel),
        }
    }
}
