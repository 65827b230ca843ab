//! What every destination must do. Each kind implements [`Subject`] and calls [`conformance!`].

use crate::support::*;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_connectors::DestinationSettings;
use tmc_engine::Report;
use tmc_lifecycle::{Content, Message, Record};
use tmc_testbed::{Arrival, Inbox, Proxy, eventually};

/// The size past which every subject's server refuses a message.
pub const SERVER_LIMIT: usize = 300_000;

pub trait Subject: Sized {
    /// `name` differs for each test.
    fn new(name: &str) -> Self;

    fn target(&self) -> String;

    fn destination(&self, proxy: Option<&Proxy>, max_message_bytes: Option<usize>) -> DestinationSettings;

    fn proxy(&self) -> Proxy;

    async fn create_target(&mut self) -> Inbox;

    /// The way to the target while it is missing. That is the usual one, unless the server creates targets by itself.
    fn destination_without_target(&self) -> Option<DestinationSettings> {
        None
    }

    fn key_and_content_type(arrival: &Arrival) -> [Option<&str>; 2] {
        [arrival.header("tmc-key"), arrival.header("content-type")]
    }
}

macro_rules! conformance {
    ($subject:ty) => {
        crate::conformance::conformance!($subject, cfg(test));
    };
    ($subject:ty, $attribute:meta) => {
        crate::conformance::conformance!($subject, $attribute => everything_arrives_once_with_its_labels, odd_bytes_arrive_unchanged,
            an_outage_is_the_routes_fault, a_refusal_spares_the_neighbours, silence_after_acceptance_confirms_nothing,
            the_size_limit_is_kept_up_front, a_missing_target_is_the_routes_fault);
    };
    ($subject:ty, $attribute:meta => $($test:ident),*) => {$(
        #[$attribute]
        #[tokio::test(flavor = "multi_thread")]
        async fn $test() {
            crate::conformance::$test(<$subject as Subject>::new(stringify!($test))).await;
        }
    )*};
}
pub(crate) use conformance;

/// Sends as the engine does in an outage: again and again, and nothing may count against the message.
pub async fn probe_until_confirmed(route: &Route, record: &Arc<Record>) {
    eventually("the route works", async || {
        let report = route.send(record).await;
        assert!(!matches!(report, Report::Refused(_)), "{report:?}");
        report == Report::Confirmed
    })
    .await;
}

/// The arrival of each of `records`, in their order. Nothing else may have come.
pub async fn arrivals_of(inbox: &Inbox, records: &[Arc<Record>]) -> Vec<Arrival> {
    let arrivals = inbox.first_arrivals(records.len()).await;
    let mut by_id: BTreeMap<_, _> = arrivals.into_iter().map(|it| (it.id().to_owned(), it)).collect();
    let arrivals: Vec<_> = records.iter().map(|record| by_id.remove(&id_of(record)).expect("it arrived")).collect();
    assert_eq!(by_id.len(), 0, "other messages arrived");
    for (arrival, record) in arrivals.iter().zip(records) {
        let body = &record.content.messages[0].body;
        assert!(
            arrival.body == *body,
            "{:.80} arrived changed",
            String::from_utf8_lossy(body).escape_debug().to_string()
        );
    }
    arrivals
}

pub async fn everything_arrives_once_with_its_labels<S: Subject>(mut subject: S) {
    let inbox = subject.create_target().await;
    let route = Route::new(subject.destination(None, None), to(&subject.target()));
    let labelled = Message {
        routing_key: Some("eu.paid".into()),
        tag: Some("paid".into()),
        content_type: Some("application/json".into()),
        headers: vec![("region".into(), "eu".into())],
        ..message("{\"cents\": 100}")
    };
    let order_key = Some("account-1".into());
    let mut records = numbered(1000);
    records.push(record_of(Content { id: "txn-2".into(), order_key, messages: vec![labelled], ..Content::default() }));
    records.push(with_header("content-type", "text/csv"));
    let batches: Vec<_> = records.chunks(100).map(|batch| route.send_all(batch)).collect();
    // A route that is removed still finishes what it has begun.
    drop(route);
    assert_confirmed(&futures_util::future::join_all(batches).await.concat());

    let arrivals = arrivals_of(&inbox, &records).await;
    assert_eq!(inbox.all().len(), records.len());
    let names = ["tmc-transaction", "tmc-routing-key", "tmc-tag", "region"];
    assert_eq!(names.map(|name| arrivals[0].header(name)), [Some("txn-1"), None, None, None]);
    assert_eq!(S::key_and_content_type(&arrivals[0]), [None, None]);
    assert_eq!(names.map(|name| arrivals[1000].header(name)), ["txn-2", "eu.paid", "paid", "eu"].map(Some));
    assert_eq!(S::key_and_content_type(&arrivals[1000]), ["account-1", "application/json"].map(Some));
    assert_eq!(S::key_and_content_type(&arrivals[1001]), [None, Some("text/csv")]);
}

/// Every body is carried. A header either arrives as it was, or is refused up front.
pub async fn odd_bytes_arrive_unchanged<S: Subject>(mut subject: S) {
    let inbox = subject.create_target().await;
    let route = Route::new(subject.destination(None, None), to(&subject.target()));
    let texts =
        ["", " a ", "é中文", "😀𠮷", "a\0b", "a\nb", "a\rb", "a\tb", "a:b\\n\\c\\", "\u{feff}a", "\0SEND\n\n\0"];
    let bodies = [(0..=255).collect(), vec![0xff; 200_000], b"\xed\xa0\xbd\xed\xb8\x80".to_vec()];
    let bodies = texts.map(Vec::from).into_iter().chain(bodies).map(message);
    let as_text = |message: &Message| Message { content_type: Some("text/plain".into()), ..message.clone() };
    let mut records: Vec<_> = bodies.flat_map(|it| [record(as_text(&it)), record(it)]).collect();
    let carried = |record: &Arc<Record>| route.0.carries(&record.content, &record.content.messages[0]).is_ok();
    assert!(records.iter().all(carried));
    assert!(carried(&with_header("h", "é中文")));
    for text in texts {
        let keyed = record(Message { key: Some(text.into()), ..message("body") });
        let named = with_header(&format!("h{text}"), "v");
        records.extend([with_header("h", text), named, keyed].into_iter().filter(carried));
    }
    assert_confirmed(&route.send_all(&records).await);

    for (arrival, record) in arrivals_of(&inbox, &records).await.iter().zip(&records) {
        let message = &record.content.messages[0];
        assert_eq!(S::key_and_content_type(arrival), [message.key.as_deref(), message.content_type.as_deref()]);
        for (name, value) in &message.headers {
            assert_eq!(arrival.header(name), Some(value.as_str()), "{name:?} in {:?}", arrival.headers);
        }
    }
}

pub async fn an_outage_is_the_routes_fault(mut subject: impl Subject) {
    let (inbox, proxy) = (subject.create_target().await, subject.proxy());
    let route = Route::new(subject.destination(Some(&proxy), None), to(&subject.target()));
    let records = numbered(40);
    // First before any connection, then with one that has worked.
    for batch in records.chunks(20) {
        proxy.cut().await;
        eventually("the cut is noticed", async || matches!(route.send(&batch[0]).await, Report::Unavailable { .. }))
            .await;
        route.send_all(batch).await.iter().for_each(|report| assert_unavailable(report, "refused"));
        proxy.heal().await;
        probe_until_confirmed(&route, &batch[0]).await;
        assert_confirmed(&route.send_all(&batch[1..]).await);
    }
    arrivals_of(&inbox, &records).await;
}

pub async fn a_refusal_spares_the_neighbours(mut subject: impl Subject) {
    let inbox = subject.create_target().await;
    let route = Route::new(subject.destination(None, None), to(&subject.target()));
    let (innocent, too_large) = (numbered(200), || record(message(vec![b'x'; SERVER_LIMIT + 1])));
    let mut records = innocent[..199].to_vec();
    [0, 70, 71, 202].into_iter().for_each(|at| records.insert(at, too_large()));
    for (report, record) in route.send_all(&records).await.iter().zip(&records) {
        match innocent.contains(record) {
            true => assert_eq!(*report, Report::Confirmed),
            false => assert!(matches!(report, Report::Refused(_)), "{report:?}"),
        }
    }
    assert!(matches!(route.send(&too_large()).await, Report::Refused(_)));
    assert_eq!(route.send(&innocent[199]).await, Report::Confirmed);
    inbox.until(|seen| innocent.iter().map(|it| id_of(it)).all(|id| seen.iter().any(|it| it.id() == id))).await;
}

pub async fn silence_after_acceptance_confirms_nothing(mut subject: impl Subject) {
    let (inbox, proxy) = (subject.create_target().await, subject.proxy());
    let route = Route::new(subject.destination(Some(&proxy), None), impatiently_to(&subject.target()));
    let records = numbered(2);
    let copies = |seen: &[Arrival]| seen.iter().filter(|it| it.id() == id_of(&records[1])).count();
    // On a loaded machine the connection may be new, and then it is the handshake that stalls.
    eventually("a message is accepted in silence", async || {
        probe_until_confirmed(&route, &records[0]).await;
        proxy.stall_replies();
        let report = route.send(&records[1]).await;
        assert!(matches!(report, Report::Unavailable { .. } | Report::Unclear(_)), "{report:?}");
        proxy.heal().await;
        copies(&inbox.all()) > 0
    })
    .await;
    probe_until_confirmed(&route, &records[1]).await;
    inbox.until(|seen| copies(seen) >= 2).await;
}

pub async fn the_size_limit_is_kept_up_front(mut subject: impl Subject) {
    let inbox = subject.create_target().await;
    let route = Route::new(subject.destination(None, Some(SERVER_LIMIT)), to(&subject.target()));
    let headers: Vec<_> = (0..20).map(|number| (format!("h{number}"), "v:".repeat(100))).collect();
    let of_size = |bytes| record(Message { headers: headers.clone(), ..message(vec![b'x'; bytes]) });
    let sizes: Vec<usize> = (0..2 * SERVER_LIMIT).collect();
    let too_large = sizes.partition_point(|&bytes| {
        let record = of_size(bytes);
        route.0.carries(&record.content, &record.content.messages[0]).is_ok()
    });
    assert!(too_large > SERVER_LIMIT - 7000, "{too_large}");
    assert_says(&route.objection(&of_size(too_large)).await, "`max_message_bytes` is 300000");
    let largest = [of_size(too_large - 1), of_size(too_large - 1)];
    assert_confirmed(&route.send_all(&largest).await);
    arrivals_of(&inbox, &largest).await;
}

pub async fn a_missing_target_is_the_routes_fault(mut subject: impl Subject) {
    let (usual, special) = (subject.destination(None, None), subject.destination_without_target());
    let mut route = Route::new(special.clone().unwrap_or(usual.clone()), to(&subject.target()));
    let records = numbered(10);
    for _ in 0..2 {
        route.send_all(&records).await.iter().for_each(|report| assert_unavailable(report, ""));
    }
    let inbox = subject.create_target().await;
    if special.is_some() {
        route = Route::new(usual, to(&subject.target()));
    }
    probe_until_confirmed(&route, &records[0]).await;
    assert_confirmed(&route.send_all(&records[1..]).await);
    arrivals_of(&inbox, &records).await;
}
