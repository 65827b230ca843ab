//! Durations and times as requests, replies and the configuration write them.

use jiff::Timestamp;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Time};

/// Far past every limit, and far below where adding a duration to an instant overflows.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

pub fn duration(field: &str, text: &str) -> Result<Duration, Error> {
    let invalid = |why: &dyn std::fmt::Display| {
        Error::new(
            Code::InvalidField,
            format!("`{field}` is not a duration such as \"500ms\", \"5s\" or \"3d\": {why}"),
        )
    };
    if text.split(|letter: char| !letter.is_alphabetic()).any(|unit| unit == "M") {
        return Err(invalid(&"`M` could be minutes or months, so write `m` or days"));
    }
    // The parser panics on a sum of exactly 2^64 seconds, which text this short cannot reach.
    if text.len() > 64
        || text
            .split(|letter: char| !letter.is_ascii_digit() && !letter.is_whitespace())
            .any(|number| number.trim().len() > 11)
    {
        return Err(invalid(&"it has too many digits"));
    }
    let duration = humantime::parse_duration(&text.to_ascii_lowercase()).map_err(|why| invalid(&why))?;
    if duration > LONGEST {
        return Err(Error::new(Code::LimitExceeded, format!("`{field}` is longer than 100 years")));
    }
    Ok(duration)
}

pub fn optional_duration(field: &str, text: Option<String>) -> Result<Option<Duration>, Error> {
    text.map(|text| duration(field, &text)).transpose()
}

/// The millisecond that a time falls in, for where a range starts.
pub fn time_from(field: &str, text: Option<String>) -> Result<Option<Time>, Error> {
    Ok(nanoseconds(field, text)?.map(|nanos| Time((nanos / 1_000_000) as u64)))
}

/// The first millisecond that is not before a time, for where a range or a wait ends.
pub fn time_until(field: &str, text: Option<String>) -> Result<Option<Time>, Error> {
    Ok(nanoseconds(field, text)?.map(|nanos| Time(nanos.div_ceil(1_000_000) as u64)))
}

fn nanoseconds(field: &str, text: Option<String>) -> Result<Option<u128>, Error> {
    let Some(text) = text else { return Ok(None) };
    let time: Timestamp = text.trim().parse().map_err(|_| {
        let form = "a time such as \"2030-01-31T12:00:00Z\", with `Z` or an offset (in a URL, `+` is `%2B`)";
        Error::new(Code::InvalidField, format!("`{field}` must be {form}, not {text:?}"))
    })?;
    Ok(Some(time.as_nanosecond().try_into().unwrap_or(0)))
}

pub fn of_time(time: Time) -> String {
    let millis = time.0.min(Timestamp::MAX.as_millisecond() as u64) as i64;
    format!("{:.3}", Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX))
}

/// In the largest unit that divides it.
pub fn of_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let whole = units.into_iter().find(|&(size, _)| millis >= size && millis.is_multiple_of(size));
    let (size, unit) = whole.unwrap_or((1, "ms"));
    format!("{}{unit}", millis / size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_type_them() {
        for (text, written) in
            [("500ms", "500ms"), ("5S", "5s"), ("1.5s", "1500ms"), ("1h 30m", "90m"), (" 3d ", "3d"), ("0", "0ms")]
        {
            assert_eq!(of_duration(duration("wait", text).unwrap()), written);
        }
        for text in ["", "5", "-1s", "3M", "soon", "200y", "18446744073709551615s 1000ms"] {
            assert!(duration("wait", text).unwrap_err().detail.contains("`wait`"), "{text}");
        }
    }

    #[test]
    fn times_become_utc_and_round_outwards() {
        let text = || Some("2030-01-31T14:00:00.0004+02:00".to_owned());
        assert_eq!(of_time(time_from("since", text()).unwrap().unwrap()), "2030-01-31T12:00:00.000Z");
        assert_eq!(of_time(time_until("until", text()).unwrap().unwrap()), "2030-01-31T12:00:00.001Z");
        assert!(time_from("since", Some("2030-01-31T14:00:00".into())).is_err());
        assert!(of_time(Time::MAX).starts_with("9999-"));
    }
}
