//! An HTTP endpoint that TMC tells about itself, such as the alert webhook.

use crate::WebhookSettings;
use crate::destinations::Signer;
use crate::http::{Endpoint, describe, read_body};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use url::Url;

const TIMEOUT: Duration = Duration::from_secs(10);
const REPLY_BYTES: usize = 64 << 10;

pub struct Outlet {
    client: Client,
    url: Url,
    signer: Signer,
}

impl Outlet {
    /// Contacts nothing. `usual_path` is for a URL that has none.
    pub fn new(settings: &WebhookSettings, usual_path: &str) -> Result<Outlet, String> {
        let endpoint = Endpoint::new(&settings.url, &settings.headers, &settings.certificates)?;
        let (client, mut url) = (endpoint.client(TIMEOUT)?, endpoint.url);
        if url.path() == "/" {
            url.set_path(usual_path);
        }
        Ok(Outlet { client, url, signer: Signer::new(&settings.secrets)? })
    }

    /// Succeeds on a 2xx. The error holds no secrets.
    pub async fn post(&self, content_type: &'static str, body: Vec<u8>) -> Result<(), String> {
        let mut request = self.client.post(self.url.clone()).timeout(TIMEOUT).header(CONTENT_TYPE, content_type);
        let id = format!("{:032x}", fastrand::u128(..));
        let timestamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        if let Some(signature) = self.signer.sign(&id, timestamp, &body) {
            request = request.header("webhook-id", id).header("webhook-timestamp", timestamp);
            request = request.header("webhook-signature", signature);
        }
        let response = request.body(body).send().await.map_err(describe)?;
        let status = response.status();
        // Read only so that the connection can be used again.
        let _ = read_body(response, REPLY_BYTES).await;
        if status.is_success() { Ok(()) } else { Err(format!("the endpoint answered {status}")) }
    }
}
