//! What needs a person.

use super::Api;
use crate::text;
use tmc_engine::{Overview, Stream};
use tmc_lifecycle::Error;
use tmc_proto as pb;

impl Api {
    /// What belongs to no running stream. Only an alert about an application has its name.
    pub fn alerts_of_node(&self) -> Vec<pb::Alert> {
        let damaged = |detail| pb::Alert { kind: "damaged".into(), detail, ..Default::default() };
        let mut alerts = Vec::from_iter(self.stores.embedded.iter().flat_map(|store| store.damage()).map(damaged));
        let certificate = |detail| pb::Alert { kind: "certificate".into(), detail, ..Default::default() };
        alerts.extend(self.tls.as_ref().and_then(|tls| tls.trouble()).map(certificate));
        let of_configuration =
            |(kind, detail): (&str, _)| pb::Alert { kind: kind.into(), detail, ..Default::default() };
        alerts.extend(self.live.troubles.all().into_iter().map(of_configuration));
        for (name, unfinished) in self.live.stranded() {
            let detail = format!("transactions that wait for the stream to be configured again: {unfinished}");
            let (kind, app, stream) = ("removed_stream".into(), Some(name.app.clone()), Some(name.stream.clone()));
            alerts.push(pb::Alert { kind, detail, app, stream, route: None });
        }
        alerts
    }
}

pub fn alerts_of(stream: &Stream, overview: &Result<Overview, Error>) -> Vec<pb::Alert> {
    match overview {
        Ok(overview) => alerts(stream, overview),
        Err(error) => vec![alert(stream, "unavailable", None, error.detail.clone())],
    }
}

fn alert(of: &Stream, kind: &str, route: Option<&String>, detail: String) -> pb::Alert {
    let name = of.name().clone();
    pb::Alert { kind: kind.into(), detail, app: Some(name.app), stream: Some(name.stream), route: route.cloned() }
}

fn alerts(of: &Stream, overview: &Overview) -> Vec<pb::Alert> {
    let (mut alerts, counts) = (Vec::new(), &overview.counts);
    let mut raise = |kind, route, detail| alerts.push(alert(of, kind, route, detail));
    if !overview.has_room {
        raise("disk_full", None, "the disk is nearly full, so prepares are refused".into());
    }
    for (kind, count, what) in [
        ("conflict", counts.conflicts, "open conflicts to release or dismiss"),
        ("in_doubt", counts.in_doubt, "transactions in doubt to commit or roll back"),
        ("dead", counts.dead, "dead transactions to resend or discard"),
    ] {
        if count > 0 {
            raise(kind, None, format!("{what}: {count}"));
        }
    }
    for trouble in &overview.troubles {
        raise(&trouble.kind, None, trouble.detail.clone());
    }
    for route in &overview.routes {
        if let Some(outage) = route.outage.as_ref().filter(|outage| outage.needs_a_person(overview.now)) {
            raise("outage", Some(&route.name), format!("down since {}: {}", text::of_time(outage.since), outage.error));
        }
        if !route.configured && route.pending > 0 {
            let detail = format!("messages that wait for the route to be configured again: {}", route.pending);
            raise("removed_route", Some(&route.name), detail);
        }
    }
    for group in overview.groups.iter().filter(|group| group.idle) {
        let detail =
            format!("no consumer since {}, and messages waiting: {}", text::of_time(group.active_at), group.lag);
        raise("idle_group", Some(&group.route), detail);
    }
    // What a later group fails to read again leaves its transaction delivered.
    for group in overview.groups.iter().filter(|group| group.dead > 0 && counts.dead == 0) {
        raise("dead", Some(&group.route), format!("dead messages to resend or discard: {}", group.dead));
    }
    for job in overview.jobs.iter().filter(|job| !job.has_ended()) {
        if let Some(error) = &job.error {
            raise("failing_job", None, format!("job {}: {error}", job.id));
        }
    }
    alerts
}
