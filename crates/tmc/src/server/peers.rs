//! Connections between nodes. They start as HTTP upgrades on the usual port, and the engine does the rest.

use super::Tls;
use crate::api::Api;
use anyhow::Context;
use async_trait::async_trait;
use axum::body::Body;
use axum::http::header::{CONNECTION, HOST, UPGRADE};
use axum::http::uri::Authority;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use tmc_engine::{Connection, Network};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

const PATH: &str = "/peer";
const PROTOCOL: &str = "tmc-peer";
/// An upgraded connection no longer counts toward the listener's limit.
static GUESTS: Semaphore = Semaphore::const_new(1024);

/// Reads `--advertise`.
pub fn address(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches("http://").trim_start_matches("https://").trim_end_matches('/');
    let is_usable = |it: &Authority| it.port_u16() > Some(0) && !matches!(it.host(), "" | "0.0.0.0" | "[::]");
    let parsed = text.parse().ok().filter(|it| is_usable(it) && !text.contains('@') && text.len() <= 255);
    parsed.map(|_| text.into()).ok_or("it takes the host and port that other nodes connect to, such as 10.0.0.7:7400")
}

/// A node that listens on every interface goes by its host's name.
pub fn address_of(listening: SocketAddr) -> anyhow::Result<String> {
    if !listening.ip().is_unspecified() {
        return Ok(listening.to_string());
    }
    Ok(format!("{}:{}", whoami::hostname().context("this host has no name, so give --advertise")?, listening.port()))
}

pub struct Tcp(pub Option<Arc<Tls>>);

impl Tcp {
    async fn open(&self, address: &str) -> io::Result<Either<TcpStream, TlsStream<TcpStream>>> {
        let Some(tls) = &self.0 else { return Ok(Either::Left(plain(address).await?)) };
        match tls.connect(address, plain(address).await?).await {
            Ok(secure) => Ok(Either::Right(secure)),
            // While TLS is being turned on, some nodes do not have it yet.
            Err(_) if tls.settings.allow_plaintext => Ok(Either::Left(plain(address).await?)),
            Err(error) => Err(error),
        }
    }
}

async fn plain(address: &str) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

#[async_trait]
impl Network for Tcp {
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>> {
        let socket = self.open(address).await?;
        let request = Request::get(PATH).header(HOST, address).header(CONNECTION, "upgrade").header(UPGRADE, PROTOCOL);
        let request = request.body(Body::empty()).map_err(io::Error::other)?;
        let upgrading = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
            let upgraded = async move { hyper::upgrade::on(sender.send_request(request).await?).await };
            tokio::try_join!(upgraded, connection.with_upgrades())
        };
        let not_a_node = |error| {
            let error = anyhow::Error::from(error);
            io::Error::other(format!(
                "what listens there does not answer as a node, or its `[tls]` differs ({error:#})"
            ))
        };
        Ok(Box::new(TokioIo::new(upgrading.await.map_err(not_a_node)?.0)))
    }

    fn nonce(&self) -> [u8; 16] {
        let mut nonce = [0; 16];
        let random = rustls::crypto::aws_lc_rs::default_provider().secure_random;
        random.fill(&mut nonce).expect("the system has a source of random bytes");
        nonce
    }
}

pub fn is_greeting(request: &Request<Incoming>) -> bool {
    request.uri().path() == PATH && request.headers().get(UPGRADE).is_some_and(|protocol| protocol == PROTOCOL)
}

pub fn upgrade(api: Arc<Api>, request: Request<Incoming>) -> Response {
    let Ok(permit) = GUESTS.try_acquire() else { return StatusCode::TOO_MANY_REQUESTS.into_response() };
    tokio::spawn(async move {
        if let Ok(connection) = hyper::upgrade::on(request).await {
            api.engine.host(TokioIo::new(connection)).await;
        }
        drop(permit);
    });
    (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "upgrade"), (UPGRADE, PROTOCOL)]).into_response()
}
