//! The status as Prometheus reads it. Nothing is counted here, so metrics cost the hot path nothing.

use super::Problem;
use crate::api::Caller;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use std::collections::HashMap;
use tmc_lifecycle::{Code, Error};
use tmc_proto as pb;

type Labels = Vec<(&'static str, String)>;

pub async fn scrape(caller: &Caller) -> Result<impl IntoResponse + use<>, Problem> {
    let status = caller.status_of_node().await?;
    let mut metrics = Metrics::default();
    metrics.gauge("ready", "Whether every stream takes calls", Vec::new(), caller.api.readiness().is_ok().into());
    for pb::Alert { kind, app, stream, .. } in status.alerts {
        let labels = vec![("app", app.unwrap_or_default()), ("stream", stream.unwrap_or_default()), ("kind", kind)];
        metrics.gauge("alerts", "Things that need a person", labels, 1);
    }
    status.streams.into_iter().for_each(|stream| metrics.of_stream(stream));
    let mut text = String::new();
    let encoded = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
    encoded.map_err(|_| Error::new(Code::Unavailable, "the metrics cannot be written"))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

#[derive(Default)]
struct Metrics {
    registry: Registry,
    gauges: HashMap<&'static str, Family<Labels, Gauge>>,
    counters: HashMap<&'static str, Family<Labels, Counter>>,
}

impl Metrics {
    fn of_stream(&mut self, stream: pb::StreamStatus) {
        let base = vec![("app", stream.app), ("stream", stream.name)];
        let with = |more: &[(&'static str, &str)]| -> Labels {
            base.iter().cloned().chain(more.iter().map(|&(name, value)| (name, value.into()))).collect()
        };
        let pb::Counts { prepared, in_doubt, committed, dead, conflicts } = stream.counts.unwrap_or_default();
        for (state, count) in [("prepared", prepared), ("in_doubt", in_doubt), ("committed", committed), ("dead", dead)]
        {
            self.gauge("transactions", "Unfinished transactions", with(&[("state", state)]), count);
        }
        self.gauge("conflicts", "Open conflicts", with(&[]), conflicts);
        self.gauge("checkers", "Checkers configured or connected", with(&[]), stream.checkers.into());
        let totals = stream.totals.unwrap_or_default();
        for (name, help, total) in [
            ("prepares", "Transactions stored", totals.prepares),
            ("commits", "Transactions committed", totals.commits),
            ("rollbacks", "Transactions rolled back", totals.rollbacks),
            ("checks", "Transactions asked about in check-backs", totals.checks),
            ("confirmations", "Deliveries confirmed or acked", totals.confirmations),
            ("failures", "Tries at a delivery that failed", totals.failures),
            ("writes", "Writes to the store", totals.writes),
        ] {
            let family = self.counters.entry(name).or_insert_with(|| registered(&mut self.registry, name, help));
            family.get_or_create(&base).inc_by(total);
        }
        for route in &stream.routes {
            for (name, help, value) in [
                ("route_pending", "Messages waiting on a route", route.pending),
                ("route_dead", "Dead messages on a route", route.dead),
                ("route_in_flight", "Messages sent and not yet confirmed", route.in_flight),
                ("route_paused", "Whether an operator has paused the route", route.paused.into()),
                ("route_down", "Whether the destination is unavailable", route.outage.is_some().into()),
            ] {
                self.gauge(name, help, with(&[("route", &route.name)]), value);
            }
        }
        for group in &stream.groups {
            for (name, help, value) in [
                ("group_lag", "Messages that a group has yet to ack or to pass", group.lag),
                ("group_dead", "Dead messages of a group", group.dead),
                ("group_in_flight", "Messages received and not yet settled", group.in_flight),
                ("group_paused", "Whether an operator has paused the group", group.paused.into()),
            ] {
                self.gauge(name, help, with(&[("topic", &group.topic), ("group", &group.name)]), value);
            }
        }
    }

    fn gauge(&mut self, name: &'static str, help: &str, labels: Labels, amount: u64) {
        let family = self.gauges.entry(name).or_insert_with(|| registered(&mut self.registry, name, help));
        family.get_or_create(&labels).inc_by(amount as i64);
    }
}

fn registered<M: prometheus_client::registry::Metric + Clone + Default>(
    into: &mut Registry,
    name: &str,
    help: &str,
) -> M {
    let metric = M::default();
    into.register(format!("tmc_{name}"), help, metric.clone());
    metric
}
