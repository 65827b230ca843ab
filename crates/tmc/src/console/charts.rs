//! Throughput, latency and backlog over the last minutes.

use super::units;
use super::visit::Visit;
use itertools::Itertools;
use maud::{Markup, html};
use std::fmt::Write;
use tmc_proto as pb;

/// Two minutes, so that a server that has just started shows more than a sliver.
const FEWEST_SAMPLES: usize = 60;
const HEIGHT: f64 = 100.0;

/// A name, a tone, and how to read a sample.
type Series<'a> = (&'a str, &'a str, fn(&pb::Sample) -> Option<f64>);

#[derive(Clone, Copy)]
enum Scale {
    Linear,
    /// One resent message can be a million times slower than the rest.
    Logarithmic,
}

impl Scale {
    /// The values at the top, in the middle and at the bottom.
    fn ticks(self, highest: f64) -> [f64; 3] {
        match self {
            Scale::Linear => {
                let unit = 10_f64.powf(highest.max(1.0).log10().floor());
                let top = [2.0, 4.0, 6.0, 8.0].map(|it| it * unit).into_iter().find(|top| *top >= highest);
                top.map_or([10.0 * unit, 5.0 * unit, 0.0], |top| [top, top / 2.0, 0.0])
            }
            Scale::Logarithmic => {
                let round = [10.0, 30.0, 100.0, 300.0, 3000.0, 6000.0, 60_000.0];
                let middle = round.into_iter().find(|it| it * it >= highest).unwrap_or(highest.sqrt());
                [middle * middle, middle, 1.0]
            }
        }
    }

    fn y(self, value: f64, top: f64) -> f64 {
        HEIGHT - HEIGHT * if let Scale::Linear = self { value / top } else { value.max(1.0).log(top) }
    }
}

pub fn of(v: &Visit, samples: &[pb::Sample]) -> Markup {
    let is_quiet =
        |it: &&pb::Sample| it.prepares_per_second + it.confirmations_per_second + it.failures_per_second == 0.0;
    let quiet = samples.iter().take_while(is_quiet).count().saturating_sub(1);
    let samples = &samples[quiet.min(samples.len().saturating_sub(FEWEST_SAMPLES))..];
    let throughput: [Series; 3] = [
        (v.t("Prepared", "预提交"), "busy", |it| Some(it.prepares_per_second)),
        (v.t("Delivered", "送达"), "good", |it| Some(it.confirmations_per_second)),
        (v.t("Failed", "失败"), "bad", |it| Some(it.failures_per_second)),
    ];
    let latency: [Series; 2] = [
        (v.t("Mean", "平均"), "busy", |it| it.mean_latency_ms),
        (v.t("Slowest", "最慢"), "odd", |it| it.max_latency_ms),
    ];
    let backlog: [Series; 1] =
        [(v.t("Committed, not delivered", "已提交未送达"), "warn", |it| Some(it.backlog as f64))];
    html! {
        .charts {
            (chart(v.t("Throughput", "吞吐量"), samples, &throughput, Scale::Linear, units::rate))
            (chart(
                v.t("Latency from commit to delivery", "从提交到送达的延迟"),
                samples,
                &latency,
                Scale::Logarithmic,
                units::millis,
            ))
            (chart(v.t("Backlog", "积压"), samples, &backlog, Scale::Linear, units::short))
        }
    }
}

fn chart(title: &str, samples: &[pb::Sample], all: &[Series], scale: Scale, written: fn(f64) -> String) -> Markup {
    let highest = all.iter().flat_map(|(.., read)| samples.iter().filter_map(read)).fold(0.0, f64::max);
    let (ticks, width) = (scale.ticks(highest), samples.len().saturating_sub(1).max(1));
    let times = Vec::from_iter(samples.iter().map(|sample| units::time_of_day(&sample.at)));
    let reading = |value: Option<f64>| value.map_or("–".into(), written);
    html! {
        figure.card.chart {
            figcaption { h2 { (title) } }
            ul.legend {
                @for (name, tone, read) in all {
                    li.(tone) {
                        span.muted { (name) }
                        strong data-readings=(samples.iter().map(read).map(reading).join("|")) {
                            (reading(samples.last().and_then(read)))
                        }
                    }
                }
            }
            .ticks { @for tick in ticks { span { (written(tick)) } } }
            .plot {
                svg viewBox={"0 0 " (width) " " (HEIGHT)} preserveAspectRatio="none" role="img" aria-label=(title) {
                    path.grid d={"M0 0H" (width) "M0 50H" (width) "M0 100H" (width)} {}
                    @for (_, tone, read) in all.iter().rev() {
                        @let (line, area) = paths(samples.iter().map(|it| Some(scale.y(read(it)?, ticks[0]))));
                        g.(tone) { path.area d=(area) {} path.curve d=(line) {} }
                    }
                }
            }
            .times {
                span { (times.first().unwrap_or(&"")) }
                span { span data-readings=(times.join("|")) { (times.last().unwrap_or(&"")) } " UTC" }
            }
        }
    }
}

/// The line and the area under it. Both break where there is no value.
fn paths(heights: impl Iterator<Item = Option<f64>>) -> (String, String) {
    let (mut line, mut area) = (String::new(), String::new());
    for (_, run) in &heights.enumerate().chunk_by(|(_, y)| y.is_some()) {
        let run = Vec::from_iter(run.filter_map(|(x, y)| Some((x, y?))));
        let Some(((first, _), (last, _))) = run.first().zip(run.last()) else { continue };
        let points = run.iter().map(|(x, y)| format!("{x} {y:.1}")).join(" ");
        let _ = write!(line, "M{points}h0");
        let _ = write!(area, "M{first} {HEIGHT} {points} {last} {HEIGHT}z");
    }
    (line, area)
}
