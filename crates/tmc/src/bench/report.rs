use super::Run;
use super::ledger::Latencies;
use super::options::{Floor, Interface};
use crate::cli::output::fields;
use anyhow::ensure;
use serde::Serialize;

#[derive(Serialize)]
struct Percentiles {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Percentiles {
    /// In milliseconds.
    fn of(Latencies(histogram): &Latencies) -> Option<Percentiles> {
        let at = |quantile| (histogram.value_at_quantile(quantile) as f64 / 1e3).round() / 1e3;
        let [p50, p90, p99, p999, max] = [0.5, 0.9, 0.99, 0.999, 1.0].map(at);
        (!histogram.is_empty()).then_some(Percentiles { p50, p90, p99, p999, max })
    }

    fn text(&self) -> String {
        let Percentiles { p50, p90, p99, p999, max } = self;
        format!("p50 {p50} ms, p90 {p90} ms, p99 {p99} ms, p99.9 {p999} ms, max {max} ms")
    }
}

/// What does not apply to a run is null.
#[derive(Serialize)]
pub struct Report {
    /// Transactions a second in the measured time.
    rate: u64,
    /// All that arrived, the warm-up's included.
    total: u64,
    lost: u64,
    duplicates: u64,
    order_violations: Option<u64>,
    errors: u64,
    first_error: Option<String>,
    seconds: f64,
    prepare_ms: Option<Percentiles>,
    end_to_end_ms: Option<Percentiles>,
    lateness_ms: Option<Percentiles>,
    settle_seconds: Option<f64>,
    interface: Option<Interface>,
    floor: Option<Floor>,
    callers: u32,
    body_bytes: u32,
    topic: String,
}

impl Report {
    pub fn of(run: &Run) -> Report {
        let (args, ledger) = (&run.args, run.ledger.lock());
        let (time, arrivals) = ledger.measured();
        let arrival = |applies: bool| Percentiles::of(&ledger.arrival_latency).filter(|_| applies);
        let settling = ledger.last_arrival.saturating_sub(ledger.last_due);
        Report {
            rate: (arrivals as f64 / time.as_secs_f64().max(1e-3)).round() as u64,
            total: ledger.arrivals,
            lost: ledger.owed,
            duplicates: ledger.duplicates,
            order_violations: args.order_keys.map(|_| ledger.order_violations),
            errors: ledger.errors,
            first_error: ledger.first_error.clone(),
            seconds: time.as_millis() as f64 / 1e3,
            prepare_ms: Percentiles::of(&ledger.prepare_latency),
            end_to_end_ms: arrival(args.has_consumer() && args.due_after().is_none()),
            lateness_ms: arrival(args.due_after().is_some()),
            settle_seconds: args.abandon.then_some(settling.as_millis() as f64 / 1e3),
            interface: args.floor.is_none().then_some(args.interface),
            floor: args.floor,
            callers: args.callers(),
            body_bytes: args.body_bytes,
            topic: run.topic.clone(),
        }
    }

    pub fn text(&self) -> String {
        let text = |percentiles: &Option<Percentiles>| percentiles.as_ref().map(Percentiles::text);
        let (step, unit) = if self.floor.is_some() { ("each", "operations") } else { ("prepare", "transactions") };
        fields([
            ("rate", Some(format!("{} {unit} a second, over {} s", self.rate, self.seconds))),
            ("total", Some(self.total.to_string())),
            ("lost", Some(self.lost.to_string())),
            ("duplicates", Some(self.duplicates.to_string())),
            ("out of order", self.order_violations.map(|count| count.to_string())),
            ("errors", self.first_error.as_ref().map(|first| format!("{}, the first being: {first}", self.errors))),
            (step, text(&self.prepare_ms)),
            ("to consumer", text(&self.end_to_end_ms)),
            ("lateness", text(&self.lateness_ms)),
            ("settled", self.settle_seconds.map(|seconds| format!("{seconds} s after the last came due"))),
            ("load", Some(format!("{} callers, bodies of {} bytes", self.callers, self.body_bytes))),
            ("topic", self.floor.is_none().then(|| self.topic.clone())),
        ])
    }

    pub fn verdict(&self) -> anyhow::Result<()> {
        let disordered = self.order_violations.unwrap_or(0);
        ensure!(self.lost == 0, "{} committed messages did not arrive", self.lost);
        ensure!(disordered == 0, "{disordered} messages arrived out of order");
        ensure!(self.total > 0, "no transaction went through");
        Ok(())
    }
}
