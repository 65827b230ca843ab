//! Reading a request's fields from its JSON body or its query. The content type is not looked at.

use axum::body::Body;
use serde::de::DeserializeOwned;
use std::fmt::Display;
use tmc_lifecycle::{Code, Error};
use url::form_urlencoded;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const FLAGS: [&str; 5] = ["conflict", "connect", "dry_run", "force", "full"];

pub async fn read<T: DeserializeOwned>(query: Option<&str>, body: Body) -> Result<T, Error> {
    // The body enforces its own limits on size and time.
    let bytes = axum::body::to_bytes(body, usize::MAX).await.map_err(cause)?;
    let json = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&bytes);
    match (query.filter(|query| !query.is_empty()), json.trim_ascii_start()) {
        (None, [] | b"null") => from_json(b"{}"),
        (None, [b'{', ..]) => from_json(json),
        (None, _) => Err(Error::new(Code::Malformed, "the body must be a JSON object, in UTF-8")),
        (Some(query), []) => from_query(query),
        (Some(query), _) => Err(Error::new(
            Code::UnknownField,
            format!("the query {query:?} cannot go with a body: put its fields there"),
        )),
    }
}

fn cause(error: axum::Error) -> Error {
    let mut chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    let refusal = chain.find_map(|error| error.downcast_ref::<Error>()).cloned();
    refusal.unwrap_or_else(|| Error::new(Code::Malformed, format!("the body cannot be read: {error}")))
}

fn from_json<T: DeserializeOwned>(json: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(json).map_err(|error| {
        if !error.is_data() {
            let encoding = if str::from_utf8(json).is_ok() { "" } else { " in UTF-8" };
            return Error::new(Code::Malformed, format!("the body is not well-formed JSON{encoding}: {error}"));
        }
        // Tracking the path costs time, so only a request that failed pays for it.
        match serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_slice(json)) {
            Err(tracked) => refusal(tracked.path(), tracked.inner()),
            Ok(_) => refusal(".", error),
        }
    })
}

/// A parameter with no value is as good as absent, unless it is a flag with no `=`.
fn from_query<T: DeserializeOwned>(query: &str) -> Result<T, Error> {
    let tidy = |pair: &str| match pair.split_once('=') {
        Some((_, "")) => None,
        Some((name, _)) if FLAGS.contains(&name) => Some(pair.to_ascii_lowercase()),
        None if FLAGS.contains(&pair) => Some(format!("{pair}=true")),
        _ => Some(pair.to_owned()),
    };
    let query = query.split('&').filter_map(tidy).collect::<Vec<_>>().join("&");
    let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(query.as_bytes()));
    serde_path_to_error::deserialize(pairs).map_err(|tracked| refusal(tracked.path(), tracked.inner()))
}

fn refusal(path: impl Display, why: impl Display) -> Error {
    let (path, why) = (path.to_string(), why.to_string());
    let code = match &why {
        why if why.starts_with("unknown field") => Code::UnknownField,
        why if why.starts_with("messages in a request") => Code::LimitExceeded,
        _ => Code::InvalidField,
    };
    Error::new(code, if path == "." { why } else { format!("`{path}`: {why}") })
}
