//! What webhooks and check-backs share: an endpoint's URL, headers and client.

use crate::{Certificates, Secret};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Response};
use std::error::Error;
use std::time::Duration;
use url::Url;

/// These steer the connection, so they never reach the endpoint as they were written.
const TRANSPORT_HEADERS: [&str; 10] = [
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
    tls: Option<rustls::ClientConfig>,
}

impl Endpoint {
    pub fn new(url: &Secret, headers: &[(String, Secret)], certificates: &Certificates) -> Result<Endpoint, String> {
        let url = crate::input::parse_url(url, &["http", "https"])?;
        let mut tls = certificates.client_config(url.scheme() == "https")?;
        if let Some(tls) = &mut tls {
            tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        let mut endpoint = Endpoint { url, headers: HeaderMap::new(), tls };
        for (name, value) in headers {
            // A secret that comes from a file often ends in a line break.
            let (name, mut value) = header(name, value.expose().trim()).map_err(|why| format!("`headers`: {why}"))?;
            if endpoint.sets(&name) {
                return Err(format!("`headers`: the header {name:?} is set twice"));
            }
            value.set_sensitive(true);
            endpoint.headers.try_insert(name, value).map_err(|_| "`headers` has too many entries")?;
        }
        Ok(endpoint)
    }

    /// Whether the configuration gives this header, which a user in the URL also does.
    pub fn sets(&self, name: &HeaderName) -> bool {
        let has_user = !self.url.username().is_empty() || self.url.password().is_some();
        self.headers.contains_key(name) || has_user && name == reqwest::header::AUTHORIZATION
    }

    /// Requests go to the configured URL and nowhere else: no redirects, and no proxy from the environment.
    pub fn client(&self, timeout: Duration) -> Result<Client, String> {
        let builder = Client::builder()
            .user_agent(concat!("tmc/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers.clone())
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            // Shorter than the whole, so that "no connection" can be told from "no reply".
            .connect_timeout(timeout / 2)
            // An HTTP/2 connection outlives its timed-out requests, so a dead one must be found some other way.
            .http2_keep_alive_interval(timeout)
            .http2_keep_alive_timeout(timeout);
        let builder = match &self.tls {
            Some(tls) => builder.tls_backend_preconfigured(tls.clone()),
            None => builder.tls_certs_only([]),
        };
        builder.build().map_err(describe)
    }
}

/// Refuses what would not arrive byte for byte. The error never quotes the value.
pub fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let refuse = |why: &str| format!("HTTP cannot carry the header {name:?}: {why}");
    let parsed = HeaderName::try_from(name).map_err(|_| refuse("its name must be an HTTP token"))?;
    if TRANSPORT_HEADERS.contains(&parsed.as_str()) {
        return Err(refuse("that name belongs to the protocol"));
    }
    if value.trim_matches([' ', '\t']).len() != value.len() {
        return Err(refuse("its value starts or ends with a space"));
    }
    Ok((parsed, HeaderValue::from_bytes(value.as_bytes()).map_err(|_| refuse("its value has a control character"))?))
}

/// The innermost cause, which is the telling one. It leaves out the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    let stage = if error.is_connect() { "cannot connect" } else { "the request failed" };
    let error = error.without_url();
    let mut cause: &dyn Error = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    format!("{stage}: {cause}")
}

pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > limit {
            return Err(format!("the reply is longer than {limit} bytes"));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
