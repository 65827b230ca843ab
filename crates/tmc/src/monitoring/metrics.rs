//! Every metric. Nothing is counted here: each is read from the engine's own figures when Prometheus asks.

use super::families::{Families, Labels};
use crate::api::{Reading, Readings};
use itertools::Itertools;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use std::fmt::Result;
use tmc_engine::{NodeState, Overview};
use tmc_lifecycle::Time;

impl Collector for Readings {
    fn encode(&self, mut out: DescriptorEncoder) -> Result {
        let parts = [Self::of_node, Self::of_streams, Self::of_checks, Self::of_routes, Self::of_groups];
        parts.into_iter().try_for_each(|part| part(self, &mut out))
    }
}

fn labels<'a, const N: usize>(of: &'a Reading, more: [(&'static str, &'a str); N]) -> Labels<'a> {
    [("app", &*of.name.app), ("stream", &*of.name.stream)].into_iter().chain(more).collect()
}

fn age(overview: &Overview, since: Option<Time>) -> f64 {
    since.map_or(0.0, |since| overview.now.since(since).as_millis() as f64 / 1e3)
}

impl Readings {
    fn running(&self) -> impl Iterator<Item = (&Reading, &Overview)> {
        self.streams.iter().filter_map(|of| Some((of, of.overview.as_ref()?)))
    }

    fn of_node(&self, out: &mut DescriptorEncoder) -> Result {
        let version = [(vec![("version", env!("CARGO_PKG_VERSION"))], ())];
        Families::of(out, version).gauge("build_info", "The release of TMC", |()| 1)?;
        Families::of(out, [(vec![], ())]).gauge("ready", "Whether /readyz answers 200", |()| self.ready.into())?;
        let mut certificate = Families::of(out, self.certificate_until.map(|until| (vec![], until.0 / 1000)));
        certificate
            .gauge("certificate_expiry_timestamp_seconds", "When the TLS certificate expires", |until| *until)?;

        let alerts = self.streams.iter().flat_map(|of| &of.alerts).chain(&self.alerts).map(|alert| {
            let [app, stream] = [&alert.app, &alert.stream].map(|name| name.as_deref().unwrap_or_default());
            vec![("app", app), ("stream", stream), ("kind", &*alert.kind)]
        });
        let alerts = alerts.sorted().dedup_with_count().map(|(count, labels)| (labels, count as u64));
        Families::of(out, alerts).gauge("alerts", "Things that need a person", |count| *count)?;

        let streams = self.streams.iter().map(|of| (labels(of, []), of.overview.is_some()));
        Families::of(out, streams).gauge("stream_owned", "Whether this node runs the stream", |&runs| runs.into())?;
        let errors = self
            .streams
            .iter()
            .flat_map(|of| of.call_errors.iter().map(move |&(code, count)| (labels(of, [("code", code)]), count)));
        Families::of(out, errors).counter("call_errors", "Calls that ended in an error", |count| *count)?;

        let sources = self.sources.iter().map(|it| (vec![("data_source", &*it.name)], it.trouble.is_none()));
        Families::of(out, sources).gauge("data_source_up", "Whether the database answers", |&up| up.into())?;
        let nodes = self.sources.iter().flat_map(|source| {
            let count = |is: fn(&NodeState) -> bool| source.nodes.iter().filter(|node| is(&node.state)).count();
            let counts = [
                ("live", count(|state| matches!(state, NodeState::Live))),
                ("leaving", count(|state| matches!(state, NodeState::Leaving))),
                ("unreachable", count(|state| matches!(state, NodeState::Unreachable(_)))),
                ("dead", count(|state| matches!(state, NodeState::Dead))),
            ];
            counts.map(|(state, count)| (vec![("data_source", &*source.name), ("state", state)], count as u64))
        });
        Families::of(out, nodes).gauge("nodes", "The nodes on a data source, as this one sees them", |count| *count)
    }

    fn of_streams(&self, out: &mut DescriptorEncoder) -> Result {
        let states = self.running().flat_map(|(of, Overview { counts: it, .. })| {
            [("prepared", it.prepared), ("in_doubt", it.in_doubt), ("committed", it.committed), ("dead", it.dead)]
                .map(|(state, count)| (labels(of, [("state", state)]), count))
        });
        Families::of(out, states).gauge("transactions", "Unfinished transactions", |count| *count)?;

        let mut each = Families::of(out, self.running().map(|(of, overview)| (labels(of, []), overview)));
        each.gauge("conflicts", "Open conflicts", |it| it.counts.conflicts)?;
        each.gauge("checkers", "Checkers configured or connected", |it| it.checkers as u64)?;
        each.seconds("oldest_undecided_seconds", "The age of the oldest undecided transaction", |it| {
            age(it, it.oldest_undecided_at)
        })?;
        each.seconds("oldest_undelivered_seconds", "The longest that a message has been waiting", |it| {
            age(it, it.oldest_undelivered_at)
        })?;
        each.counter("prepares", "Transactions stored", |it| it.totals.prepares)?;
        each.counter("commits", "Transactions committed", |it| it.totals.commits)?;
        each.counter("rollbacks", "Transactions rolled back", |it| it.totals.rollbacks)?;
        each.counter("checks", "Transactions asked about in check-backs", |it| it.totals.checks)?;
        each.counter("confirmations", "Deliveries confirmed or acked", |it| it.totals.confirmations)?;
        each.counter("failures", "Tries at a delivery that failed", |it| it.totals.failures)?;
        each.counter("writes", "Writes to the store", |it| it.totals.writes)?;
        each.histogram("call_seconds", "From a call to its durable reply", |it| &it.totals.call_time)?;
        each.histogram("sync_seconds", "The time of a write to the store", |it| &it.totals.sync_time)?;
        each.histogram("decision_seconds", "From prepare to decision", |it| &it.totals.decision_time)?;
        each.histogram("check_seconds", "The time of a call to a checker", |it| &it.totals.check_time)
    }

    fn of_checks(&self, out: &mut DescriptorEncoder) -> Result {
        let desks = self.running().flat_map(|(of, overview)| {
            overview.checks.iter().map(move |it| (labels(of, [("fence", it.fence.as_deref().unwrap_or_default())]), it))
        });
        let mut each = Families::of(out, desks);
        each.gauge("checks_in_flight", "Transactions that a checker has yet to answer for", |it| it.in_flight)?;
        each.counter("check_calls", "Calls to a checker", |it| it.calls)?;
        each.counter("check_failures", "Calls to a checker that failed", |it| it.failures)
    }

    fn of_routes(&self, out: &mut DescriptorEncoder) -> Result {
        let routes = self.running().flat_map(|(of, overview)| {
            overview.routes.iter().map(move |it| (labels(of, [("route", &it.name)]), (it, overview)))
        });
        let mut each = Families::of(out, routes);
        each.gauge("route_pending", "Messages waiting on a route", |(it, _)| it.pending)?;
        each.gauge("route_dead", "Dead messages on a route", |(it, _)| it.dead)?;
        each.gauge("route_in_flight", "Messages sent and not yet confirmed", |(it, _)| it.in_flight)?;
        each.gauge("route_paused", "Whether an operator has paused the route", |(it, _)| it.paused.into())?;
        each.gauge("route_down", "Whether the destination is unavailable", |(it, _)| it.outage.is_some().into())?;
        each.seconds("route_oldest_seconds", "The longest wait on a route", |(it, of)| {
            age(of, it.oldest_undelivered_at)
        })?;
        each.counter("route_confirmations", "Sends that were confirmed", |(it, _)| it.traffic.confirmations)?;
        each.counter("route_failures", "Sends that failed", |(it, _)| it.traffic.failures)?;
        each.histogram("route_delivery_seconds", "From due to confirmed", |(it, _)| &it.traffic.delivery_time)
    }

    fn of_groups(&self, out: &mut DescriptorEncoder) -> Result {
        let groups = self.running().flat_map(|(of, overview)| {
            overview
                .groups
                .iter()
                .map(move |it| (labels(of, [("topic", &it.topic), ("group", &it.name)]), (it, overview)))
        });
        let mut each = Families::of(out, groups);
        each.gauge("group_lag", "Messages that a group has yet to ack or to pass", |(it, _)| it.lag)?;
        each.gauge("group_dead", "Dead messages of a group", |(it, _)| it.dead)?;
        each.gauge("group_in_flight", "Messages received and not yet settled", |(it, _)| it.in_flight)?;
        each.gauge("group_paused", "Whether an operator has paused the group", |(it, _)| it.paused.into())?;
        each.seconds("group_oldest_seconds", "The longest wait for a group", |(it, of)| {
            age(of, it.oldest_undelivered_at)
        })?;
        each.counter("group_acks", "Messages acked", |(it, _)| it.traffic.confirmations)?;
        each.counter("group_failures", "Messages nacked, or not settled in time", |(it, _)| it.traffic.failures)?;
        each.histogram("group_delivery_seconds", "From due to acked", |(it, _)| &it.traffic.delivery_time)
    }
}
