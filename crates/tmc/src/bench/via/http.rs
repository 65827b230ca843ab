//! HTTP/1.1 with JSON, on one bare connection for each caller.

use super::{GROUP, READ_BATCH, only};
use crate::bench::Run;
use crate::bench::load::{Caller, READ_WAIT, Reader};
use crate::text;
use anyhow::{Context, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderMap, HeaderValue};
use hyper::{Request, Uri};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tmc_client::Client;
use tmc_proto as pb;
use tmc_sql::tls::Check;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

/// What all of a run's requests share.
pub struct Site {
    address: String,
    tls: Option<TlsConnector>,
    headers: HeaderMap,
    transactions: String,
    prepare: Uri,
    batch: Uri,
    receive: Uri,
    ack: Uri,
}

fn path(segments: &[&str]) -> anyhow::Result<Uri> {
    let mut url = url::Url::parse("http://tmc/v1")?;
    url.path_segments_mut().ok().context("the URL has no path")?.extend(segments);
    Ok(url.path().parse()?)
}

impl Site {
    pub fn new(run: &Run, client: &Client, stream: &str) -> anyhow::Result<Arc<Site>> {
        let (access, mut headers) = (&run.args.access, HeaderMap::new());
        headers.insert(HOST, client.address().parse()?);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(key) = &access.key {
            headers.insert(AUTHORIZATION, format!("Bearer {}", key.trim()).parse()?);
        }
        if let Some(app) = &access.app {
            headers.insert(pb::APP_METADATA, app.parse()?);
        }
        let prepare = path(&["streams", stream, "transactions"])?;
        let [receive, ack] = ["receive", "ack"].map(|verb| path(&["topics", run.target(), "groups", GROUP, verb]));
        let (address, transactions) = (client.address().into(), prepare.to_string());
        let batch = path(&["streams", stream, "batch"])?;
        let tls = client.has_tls().then(|| access.tls_files().client_config(Check::AuthorityAndName));
        let tls = tls.transpose().map_err(anyhow::Error::msg)?.map(|config| Arc::new(config).into());
        Ok(Arc::new(Site { address, tls, headers, transactions, prepare, batch, receive: receive?, ack: ack? }))
    }
}

pub struct Connection {
    site: Arc<Site>,
    /// Made on first use, and again after a failure.
    sender: Option<SendRequest<Full<Bytes>>>,
}

impl Connection {
    pub fn to(site: &Arc<Site>) -> Connection {
        Connection { site: site.clone(), sender: None }
    }

    async fn connect(&self) -> anyhow::Result<SendRequest<Full<Bytes>>> {
        let address = &self.site.address;
        let socket = TcpStream::connect(address).await.with_context(|| format!("cannot connect to {address}"))?;
        socket.set_nodelay(true)?;
        let host = address.parse::<hyper::http::uri::Authority>()?.host().trim_matches(['[', ']']).to_owned();
        let socket = match &self.site.tls {
            Some(tls) => Either::Right(tls.connect(ServerName::try_from(host)?, socket).await?),
            None => Either::Left(socket),
        };
        let (sender, connection) = handshake(TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn post(&mut self, uri: Uri, json: Vec<u8>) -> anyhow::Result<Bytes> {
        let mut sender = match self.sender.take().filter(|sender| !sender.is_closed()) {
            Some(sender) => sender,
            None => self.connect().await?,
        };
        let mut request = Request::post(uri).body(Full::from(json))?;
        *request.headers_mut() = self.site.headers.clone();
        sender.ready().await?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        self.sender = Some(sender);
        ensure!(head.status.is_success(), "{}: {}", head.status, String::from_utf8_lossy(&body));
        Ok(body)
    }
}

#[derive(Serialize)]
struct Transaction {
    id: String,
    business_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    order_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    check_after: Option<String>,
    messages: [Message; 1],
}

#[derive(Serialize)]
struct Message {
    topic: String,
    body_base64: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<String>,
}

impl From<pb::NewTransaction> for Transaction {
    fn from(draft: pb::NewTransaction) -> Transaction {
        let pb::NewTransaction { id, business_key, order_key, origin, check_after, mut messages, .. } = draft;
        let pb::Message { topic, body, delay, .. } = messages.pop().unwrap_or_default();
        let messages = [Message { topic, body_base64: BASE64_STANDARD.encode(body), delay }];
        Transaction { id, business_key, order_key, origin, check_after, messages }
    }
}

impl Caller for Connection {
    async fn prepare(&mut self, drafts: &mut Vec<pb::NewTransaction>) -> anyhow::Result<()> {
        let json = serde_json::to_vec(&Transaction::from(only(drafts)?))?;
        self.post(self.site.prepare.clone(), json).await.map(drop)
    }

    async fn commit(&mut self, ids: &[String]) -> anyhow::Result<()> {
        let uri = [&self.site.transactions, "/", &ids[0], "/commit"].concat().try_into()?;
        self.post(uri, Vec::new()).await.map(drop)
    }
}

pub struct Batches(pub Connection);

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Call<'a> {
    Prepare(Box<Transaction>),
    Commit(&'a str),
}

#[derive(Serialize)]
struct Batch<'a> {
    calls: Vec<Call<'a>>,
}

#[derive(Deserialize)]
struct BatchReply {
    results: Vec<BatchResult>,
}

#[derive(Deserialize)]
struct BatchResult {
    transaction: Option<IgnoredAny>,
    error: Option<serde_json::Value>,
}

impl Batches {
    async fn apply(&mut self, calls: Vec<Call<'_>>) -> anyhow::Result<()> {
        let count = calls.len();
        let reply = self.0.post(self.0.site.batch.clone(), serde_json::to_vec(&Batch { calls })?).await?;
        let BatchReply { results } = serde_json::from_slice(&reply)?;
        ensure!(results.len() == count, "a batch of {count} calls got {} results", results.len());
        match results.into_iter().find(|result| result.transaction.is_none()) {
            Some(failed) => bail!("a call of a batch failed: {}", failed.error.unwrap_or_default()),
            None => Ok(()),
        }
    }
}

impl Caller for Batches {
    async fn prepare(&mut self, drafts: &mut Vec<pb::NewTransaction>) -> anyhow::Result<()> {
        self.apply(drafts.drain(..).map(|draft| Call::Prepare(Box::new(draft.into()))).collect()).await
    }

    async fn commit(&mut self, ids: &[String]) -> anyhow::Result<()> {
        self.apply(ids.iter().map(|id| Call::Commit(id)).collect()).await
    }
}

#[derive(Deserialize)]
struct Received<'a> {
    #[serde(borrow)]
    messages: Vec<ReceivedMessage<'a>>,
}

#[derive(Deserialize)]
struct ReceivedMessage<'a> {
    receipt: &'a str,
    /// A short random body can happen to be UTF-8.
    body: Option<String>,
    body_base64: Option<&'a str>,
}

#[derive(Serialize)]
struct Receipts<'a> {
    receipts: Vec<&'a str>,
}

impl Reader for Connection {
    async fn read(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        let request = format!(r#"{{"max": {READ_BATCH}, "wait": "{}"}}"#, text::of_duration(READ_WAIT));
        let reply = self.post(self.site.receive.clone(), request.into()).await?;
        let Received { messages } = serde_json::from_slice(&reply)?;
        if messages.is_empty() {
            return Ok(());
        }
        let receipts = messages.iter().map(|message| message.receipt).collect();
        run.arrived(messages.into_iter().filter_map(|message| match message.body_base64 {
            Some(encoded) => BASE64_STANDARD.decode(encoded).ok(),
            None => message.body.map(String::into_bytes),
        }));
        self.post(self.site.ack.clone(), serde_json::to_vec(&Receipts { receipts })?).await.map(drop)
    }
}
