//! Making routes and parcels by hand.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use tmc_connectors::{BrokerSettings, Certificates, Connection, DestinationSettings, RouteSettings, Secret};
use tmc_engine::{Destination, Parcel, Report};
use tmc_lifecycle::{Content, Message, Record, Time};
use tmc_testbed::PATIENCE;

/// For a test that waits out a time-out.
pub const SHORT: Duration = Duration::from_secs(2);

pub fn broker_at(url: &str) -> BrokerSettings {
    BrokerSettings { url: Secret::new(url), ..BrokerSettings::default() }
}

pub fn certificates(file: impl Fn(&str) -> PathBuf) -> Certificates {
    let [ca_file, cert_file, key_file] = ["ca.pem", "client.pem", "client.key"].map(|name| Some(file(name)));
    Certificates { ca_file, cert_file, key_file }
}

/// With a time-out that a loaded machine does not reach.
pub fn to(target: &str) -> RouteSettings {
    RouteSettings { topic: "topic".into(), target: Some(target.into()), concurrency: None, timeout: Some(PATIENCE / 2) }
}

pub fn impatiently_to(target: &str) -> RouteSettings {
    RouteSettings { timeout: Some(SHORT), ..to(target) }
}

pub struct Route(pub Arc<dyn Destination>);

impl Route {
    pub fn new(destination: DestinationSettings, settings: RouteSettings) -> Route {
        Route(Connection::new(destination).unwrap().route(settings).unwrap())
    }

    /// Starts at once, as one batch.
    pub fn send_all(&self, records: &[Arc<Record>]) -> impl Future<Output = Vec<Report>> + use<> {
        let (parcels, reports): (_, Vec<_>) = records.iter().map(|record| Parcel::direct(record.clone(), 0)).unzip();
        self.0.send(parcels);
        async {
            let reports = tokio::time::timeout(PATIENCE, futures_util::future::try_join_all(reports));
            reports.await.expect("every parcel is reported").unwrap()
        }
    }

    pub async fn send(&self, record: &Arc<Record>) -> Report {
        self.send_all(std::slice::from_ref(record)).await.remove(0)
    }

    /// Why the route refuses the message up front. Sending it all the same must give that reason too.
    pub async fn objection(&self, record: &Arc<Record>) -> String {
        let reason = self.0.carries(&record.content, &record.content.messages[0]).expect_err("it cannot be carried");
        assert_eq!(self.send(record).await, Report::Refused(reason.clone()));
        reason
    }
}

pub fn message(body: impl Into<Vec<u8>>) -> Message {
    Message { topic: "topic".into(), body: body.into().into(), ..Message::default() }
}

pub fn with_header(name: &str, value: &str) -> Arc<Record> {
    record(Message { headers: vec![(name.into(), value.into())], ..message("body") })
}

pub fn record(message: Message) -> Arc<Record> {
    record_of(Content { id: "txn-1".into(), messages: vec![message], ..Content::default() })
}

pub fn record_of(content: Content) -> Arc<Record> {
    static SEQ: AtomicU64 = AtomicU64::new(1);
    let seq = SEQ.fetch_add(1, Ordering::Relaxed);
    Arc::new(Record { seq, nonce: 7, prepared_at: Time(1_700_000_000_250), content })
}

pub fn numbered(count: usize) -> Vec<Arc<Record>> {
    (0..count).map(|number| record(message(number.to_string()))).collect()
}

pub fn id_of(record: &Record) -> String {
    record.message_id(0).to_text()
}

#[track_caller]
pub fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{text:?} does not say {words:?}");
}

#[track_caller]
pub fn assert_unavailable(report: &Report, words: &str) {
    let Report::Unavailable { error, .. } = report else { panic!("{report:?} is not Unavailable") };
    assert_says(error, words);
}

#[track_caller]
pub fn assert_unclear(report: &Report, words: &str) {
    let Report::Unclear(error) = report else { panic!("{report:?} is not Unclear") };
    assert_says(error, words);
}

#[track_caller]
pub fn assert_confirmed(reports: &[Report]) {
    assert_eq!(reports.iter().find(|report| **report != Report::Confirmed), None);
}
