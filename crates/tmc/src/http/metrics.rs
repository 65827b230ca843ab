//! `/metrics`.

use super::Problem;
use crate::api::{Caller, Readings};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, VARY};
use axum::response::{AppendHeaders, IntoResponse};
use flate2::Compression;
use flate2::write::GzEncoder;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::registry::Registry;
use std::io::Write;
use tmc_lifecycle::{Code, Error};
use tokio::sync::Semaphore;

/// Each may hold some megabytes and a thread.
static SCRAPES: Semaphore = Semaphore::const_new(4);

pub async fn scrape(caller: Caller, headers: HeaderMap) -> Result<impl IntoResponse, Problem> {
    let mut codings = headers.get_all(ACCEPT_ENCODING).iter().flat_map(|it| it.to_str()).flat_map(|it| it.split(','));
    let packs = codings.any(|coding| coding.trim().eq_ignore_ascii_case("gzip"));
    // Before its turn, so that one application's silent stream holds up no other's scrape.
    let readings = caller.readings().await?;
    let turn = SCRAPES.acquire().await;
    // A thousand streams would hold up every call on this thread.
    let written = tokio::task::spawn_blocking(move || (write(readings, packs), drop(turn)).0).await;
    let body = written.ok().flatten().ok_or_else(|| Error::new(Code::Unavailable, "the metrics cannot be written"))?;
    let headers = [(CONTENT_TYPE, prometheus_text::CONTENT_TYPE), (VARY, "accept-encoding")];
    Ok((headers, AppendHeaders(packs.then_some((CONTENT_ENCODING, "gzip"))), body))
}

fn write(readings: Readings, packs: bool) -> Option<Vec<u8>> {
    let (mut registry, mut text) = (Registry::with_prefix("tmc"), String::new());
    registry.register_collector(Box::new(readings));
    prometheus_text::encode(&mut text, &registry).ok()?;
    if !packs {
        return Some(text.into_bytes());
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(text.as_bytes()).and_then(|()| packed.finish()).ok()
}
