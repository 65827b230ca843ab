//! Reading what people and their programs write.

use crate::Secret;
use std::ops::RangeInclusive;
use std::time::Duration;
use url::Url;

const TIMEOUTS: RangeInclusive<Duration> = Duration::from_millis(100)..=Duration::from_secs(600);

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// The error quotes no part of the URL, since a mistyped one can have its password anywhere.
pub fn parse_url(url: &Secret, schemes: &[&str; 2]) -> Result<Url, String> {
    let wrong_start = || format!("`url` must start with {}:// or {}:// and a host", schemes[0], schemes[1]);
    let url = Url::parse(url.expose()).map_err(|error| match error {
        url::ParseError::RelativeUrlWithoutBase => wrong_start(),
        error => format!("`url` is malformed ({error}); percent-encode any / ? # or @ in a password"),
    })?;
    if !schemes.contains(&url.scheme()) || url.host_str().is_none_or(str::is_empty) {
        return Err(wrong_start());
    }
    Ok(url)
}

pub fn timeout_or(default_seconds: u64, timeout: Option<Duration>) -> Result<Duration, String> {
    within("timeout", timeout.unwrap_or(Duration::from_secs(default_seconds)), TIMEOUTS)
}

pub fn within<T: PartialOrd + std::fmt::Debug>(field: &str, value: T, range: RangeInclusive<T>) -> Result<T, String> {
    if !range.contains(&value) {
        return Err(format!("`{field}` must be from {:?} to {:?}", range.start(), range.end()));
    }
    Ok(value)
}
