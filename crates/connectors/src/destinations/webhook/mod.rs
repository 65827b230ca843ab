//! One signed POST for each message.

mod signing;

use super::labels::labels;
use super::route::{Carrier, concurrency_of, max_message_bytes_or, route};
use crate::http::{Endpoint, describe, header, read_body};
use crate::input::timeout_or;
use crate::{RouteSettings, WebhookSettings};
use reqwest::header::{HeaderMap, RETRY_AFTER};
use reqwest::{Client, Response};
pub(crate) use signing::Signer;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tmc_engine::{Destination, Parcel, Report};
use tmc_lifecycle::{Content, Message};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};
use url::Url;

/// A reply's body is read only so that its connection can be used again, and only if that is cheap.
const DRAINED_BYTES: usize = 64 << 10;
const DRAIN_TIME: Duration = Duration::from_millis(250);

pub struct Webhook {
    endpoint: Endpoint,
    signer: Signer,
    max_message_bytes: usize,
}

struct Poster {
    webhook: Arc<Webhook>,
    client: Client,
    url: Url,
    timeout: Duration,
    /// The engine keeps to the route's concurrency, but direct sends come on top.
    turns: Semaphore,
}

impl Webhook {
    pub fn new(settings: &WebhookSettings) -> Result<Arc<Webhook>, String> {
        let endpoint = Endpoint::new(&settings.url, &settings.headers, &settings.certificates)?;
        if let Some(name) = endpoint.headers.keys().find(|name| is_ours(name.as_str()) || *name == "content-type") {
            return Err(format!("`headers` cannot set {name:?}, which comes from each message"));
        }
        let max_message_bytes = max_message_bytes_or(usize::MAX, settings.max_message_bytes)?;
        Ok(Arc::new(Webhook { endpoint, signer: Signer::new(&settings.secrets)?, max_message_bytes }))
    }

    pub fn route(self: &Arc<Self>, settings: &RouteSettings) -> Result<Arc<dyn Destination>, String> {
        let (url, timeout) = (self.url_of(settings.target.as_deref())?, timeout_or(15, settings.timeout)?);
        let turns = Semaphore::new(concurrency_of::<Arc<Poster>>(settings)?);
        let poster = Poster { webhook: self.clone(), client: self.endpoint.client(timeout)?, url, timeout, turns };
        route(Arc::new(poster), settings, self.max_message_bytes)
    }

    /// Few endpoints serve HEAD, so any answer will do but a refusal of the caller and a gateway's failure.
    pub async fn probe(&self) -> Result<(), String> {
        let request = self.endpoint.client(super::PROBE_TIME)?.head(self.endpoint.url.clone());
        match request.send().await.map_err(describe)?.status() {
            status if matches!(status.as_u16(), 401 | 502..=504) => Err(format!("the endpoint answered {status}")),
            _ => Ok(()),
        }
    }

    fn url_of(&self, target: Option<&str>) -> Result<Url, String> {
        let mut url = self.endpoint.url.clone();
        let Some(target) = target.filter(|target| !target.is_empty()) else { return Ok(url) };
        let climbs = |segment: &str| segment.to_ascii_lowercase().replace("%2e", ".") == "..";
        let is_odd = |character: char| character.is_control() || "?#\\".contains(character);
        if target.contains("://") || target.contains(is_odd) || target.split('/').any(climbs) {
            return Err("`target` must be a path under the destination's `url`, with no query".into());
        }
        url.set_path(&format!("{}/{}", url.path().trim_end_matches('/'), target.trim_start_matches('/')));
        Ok(url)
    }

    /// All but the signature's.
    fn headers(&self, id: &str, content: &Content, message: &Message) -> Result<HeaderMap, String> {
        if let Some((name, _)) = message.headers.iter().find(|(name, _)| is_ours(&name.to_ascii_lowercase())) {
            return Err(format!("the header {name:?} is reserved on a webhook"));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in labels(id, content, message).chain([("tmc-topic", &*message.topic), ("webhook-id", id)]) {
            let (name, value) = header(name, value)?;
            if self.endpoint.sets(&name) {
                return Err(format!("the header {name:?} is set by the destination"));
            }
            if headers.insert(&name, value).is_some() {
                return Err(format!("the header {name:?} is given twice, as HTTP ignores letter case"));
            }
        }
        Ok(headers)
    }
}

fn is_ours(name: &str) -> bool {
    name.starts_with("tmc-") || ["webhook-id", "webhook-timestamp", "webhook-signature"].contains(&name)
}

impl Carrier for Arc<Poster> {
    const DEFAULT_CONCURRENCY: usize = 32;

    fn objection(&self, content: &Content, message: &Message) -> Result<(), String> {
        self.webhook.headers(super::labels::ANY_ID, content, message).map(drop)
    }

    fn send(&self, parcels: Vec<Parcel>) {
        let deadline = Instant::now() + self.timeout;
        for parcel in parcels {
            let poster = self.clone();
            tokio::spawn(async move {
                let report = poster.post(&parcel, deadline).await.unwrap_or_else(|failure| failure);
                parcel.report(report);
            });
        }
    }
}

impl Poster {
    async fn post(&self, parcel: &Parcel, deadline: Instant) -> Result<Report, Report> {
        let turn = timeout_at(deadline, self.turns.acquire()).await;
        let _turn = turn.map_err(|_| Report::unavailable("earlier requests to the endpoint have not ended"))?;
        let (id, message) = (parcel.id().to_text(), parcel.message());
        let headers = self.webhook.headers(&id, parcel.content(), message).map_err(Report::Refused)?;
        // Each attempt is signed afresh, since receivers refuse an old timestamp.
        let timestamp = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let mut request = self.client.post(self.url.clone()).headers(headers).header("webhook-timestamp", timestamp);
        if let Some(signatures) = self.webhook.signer.sign(&id, timestamp, &message.body) {
            request = request.header("webhook-signature", signatures);
        }
        // Without a length, many servers answer an empty POST with 411.
        let request = request.header("content-length", message.body.len()).body(message.body.clone());
        let response = timeout_at(deadline, request.send())
            .await
            .map_err(|_| Report::Unclear(format!("no reply within {:?}", self.timeout)))?
            .map_err(
                |it| if it.is_connect() { Report::unavailable(describe(it)) } else { Report::Unclear(describe(it)) },
            )?;
        let report = classify(&response);
        let _ = timeout_at(deadline.min(Instant::now() + DRAIN_TIME), read_body(response, DRAINED_BYTES)).await;
        Ok(report)
    }
}

/// The reply's body is left out of the error, as it may echo a secret.
fn classify(response: &Response) -> Report {
    let status = response.status();
    if status.is_success() {
        return Report::Confirmed;
    }
    let (error, retry_after) = (format!("the endpoint answered {status}"), retry_after(response.headers()));
    match status.as_u16() {
        300..=399 => Report::Unclear(format!("{error}, and redirects are not followed")),
        401 | 403 | 404 | 410 | 429 | 502..=504 => Report::Unavailable { error, retry_after },
        400..=499 => Report::Refused(error),
        _ if retry_after.is_some() => Report::Unavailable { error, retry_after },
        _ => Report::Unclear(error),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date =
        || Some(httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default());
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}
