//! Numbers and times as people read them.

use super::visit::Visit;
use jiff::Timestamp;
use maud::{Markup, html};

pub fn count(count: u64) -> String {
    let digits = count.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    itertools::join(groups, ",")
}

/// In about three digits.
pub fn short(value: f64) -> String {
    let (value, unit) = match value {
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    let digits = if value < 100.0 { format!("{value:.1}") } else { count(value.round() as u64) };
    format!("{}{unit}", digits.trim_end_matches(".0"))
}

pub fn rate(per_second: f64) -> String {
    format!("{}/s", short(per_second))
}

pub fn millis(millis: f64) -> String {
    match millis {
        7_200_000.0.. => format!("{} h", short(millis / 3_600_000.0)),
        120_000.0.. => format!("{} min", short(millis / 60_000.0)),
        1000.0.. => format!("{} s", short(millis / 1000.0)),
        _ => format!("{} ms", short(millis)),
    }
}

pub fn millis_between(from: &str, to: &str) -> f64 {
    let instant = |text: &str| text.parse::<Timestamp>().map_or(0, Timestamp::as_millisecond);
    (instant(to) - instant(from)) as f64
}

pub fn is_ahead(v: &Visit, time: &str) -> bool {
    time.parse::<Timestamp>().is_ok_and(|time| time > v.now)
}

/// Such as `2030-01-31 12:00:00.000`, in UTC.
pub fn exact(time: &str) -> Markup {
    html! { time datetime=(time) { (time.replace('T', " ").trim_end_matches('Z')) } }
}

pub fn time_of_day(time: &str) -> &str {
    time.get(11..19).unwrap_or(time)
}

/// Such as "3 min ago" or "in 5 s".
pub fn relative(v: &Visit, time: &str) -> Markup {
    let seconds = time.parse::<Timestamp>().map_or(0, |time| v.now.duration_since(time).as_secs());
    let span = match seconds.unsigned_abs() {
        span @ 172_800.. => format!("{} {}", span / 86_400, v.t("days", "天")),
        span @ 7200.. => format!("{} {}", span / 3600, v.t("h", "小时")),
        span @ 60.. => format!("{} {}", span / 60, v.t("min", "分钟")),
        span => format!("{span} {}", v.t("s", "秒")),
    };
    let words = match seconds {
        0 => v.t("just now", "刚刚").into(),
        1.. => v.t(format!("{span} ago"), format!("{span}前")),
        _ => v.t(format!("in {span}"), format!("{span}后")),
    };
    html! { time datetime=(time) title=(time) { (words) } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_grouped() {
        assert_eq!([0, 999, 1000, 5_000_000].map(count), ["0", "999", "1,000", "5,000,000"]);
        assert_eq!([0.0, 0.54, 10.0, 1234.4, 12_340.0, 2e6].map(short), ["0", "0.5", "10", "1,234", "12.3k", "2M"]);
        assert_eq!([3.0, 1500.0, 180_000.0].map(millis), ["3 ms", "1.5 s", "3 min"]);
    }
}
