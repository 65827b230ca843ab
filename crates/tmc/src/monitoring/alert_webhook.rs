//! Tells a webhook when something begins to need a person, and when that ends. A stream's owner speaks for it.

use super::alert_book::{AlertBook, Change, Subject};
use crate::api::{Api, Reading, alerts_of};
use crate::text;
use futures_util::future::join_all;
use itertools::Itertools;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;
use tmc_connectors::Outlet;
use tmc_engine::{Clock, SourceView, Stream, StreamName, SystemClock};

pub struct AlertWebhook {
    pub outlet: Outlet,
    /// The gap between looks, each of which makes at most one request.
    pub every: Duration,
}

impl AlertWebhook {
    pub async fn watch(self, api: Arc<Api>) {
        let (mut book, mut is_failing) = (AlertBook::default(), false);
        loop {
            look(&api, &mut book).await;
            let changes = book.changes();
            if !changes.is_empty() {
                let posted = self.outlet.post("application/json", body(&api, &changes)).await;
                match (&posted, std::mem::replace(&mut is_failing, posted.is_err())) {
                    (Err(error), false) => tracing::warn!(error, "the alert webhook fails, and TMC keeps trying"),
                    (Ok(()), true) => tracing::info!("the alert webhook works again"),
                    _ => {}
                }
                if posted.is_ok() {
                    book.told(&changes);
                }
            }
            tokio::time::sleep(self.every).await;
        }
    }
}

fn stream_of(subject: &Subject) -> Option<StreamName> {
    Some(StreamName { app: subject.app.clone()?, stream: subject.stream.clone()? })
}

async fn look(api: &Api, book: &mut AlertBook) {
    let (sources, streams) = (api.engine.sources(), Vec::from_iter(api.engine.catalog().all_streams().cloned()));
    let open: BTreeSet<_> = book.subjects().filter_map(stream_of).collect();
    let (mut found, mut unknown, mut moved) = (Vec::new(), BTreeSet::new(), Vec::new());
    for (stream, reading) in streams.iter().zip(join_all(streams.iter().map(Reading::of)).await) {
        // A database that is down is one alert, and not one for each of its streams.
        let is_down = |source: &SourceView| source.name == stream.data_source() && source.trouble.is_some();
        if sources.iter().any(is_down) {
            unknown.insert(reading.name);
        } else if reading.owned_elsewhere {
            moved.extend(open.contains(&reading.name).then_some(stream));
        } else {
            unknown.extend(reading.overview.is_none().then_some(reading.name));
            found.extend(reading.alerts.into_iter().map(Subject::of));
        }
    }
    // What the new owner has too, it will see to its end. The rest ends here.
    for (stream, overview) in join_all(moved.into_iter().map(async |it: &Stream| (it, it.overview().await))).await {
        match overview {
            Ok(_) => alerts_of(stream, &overview).into_iter().for_each(|alert| book.forget(&Subject::of(alert).0)),
            Err(_) => drop(unknown.insert(stream.name().clone())),
        }
    }
    // Every node knows of a removed stream, so one speaks for all.
    let speaks = api.engine.is_first_node();
    for (subject, detail) in api.alerts_of_node().into_iter().map(Subject::of) {
        match subject.app {
            None => found.push((Subject { node: Some(api.address.clone()), ..subject }, detail)),
            Some(_) if speaks => found.push((subject, detail)),
            Some(_) => book.forget(&subject),
        }
    }
    // Without their database the nodes cannot agree on who speaks, so each does.
    for SourceView { name, trouble, .. } in sources {
        let subject = Subject { kind: "unavailable".into(), data_source: Some(name), ..Subject::default() };
        found.extend(trouble.map(|error| (subject, error.to_string())));
    }
    book.see(found, |subject| stream_of(subject).is_some_and(|name| unknown.contains(&name)));
}

/// `text` is for chat services, which read markup in it, so it has no word that a user chose.
fn body(api: &Api, changes: &[Change]) -> Vec<u8> {
    let kinds = changes.iter().map(|change| (change.status, &change.subject.kind)).sorted().dedup_with_count();
    let summary = kinds.map(|(count, (status, kind))| format!("{count} {kind} {status}")).join(", ");
    let (text, at) = (format!("TMC at {}: {summary}", api.address), text::of_time(SystemClock.now()));
    json!({"text": text, "node": api.address, "at": at, "alerts": changes}).to_string().into_bytes()
}
