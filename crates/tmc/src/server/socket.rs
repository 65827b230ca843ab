//! An accepted connection, with or without TLS. Every port's protocol reads and writes one of these.

use super::tls::{Security, plaintext};
use axum::Router;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

const TLS_HANDSHAKE: u8 = 0x16;
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);
/// Three of Dubbo's heartbeats, before the first of which a consumer may say nothing.
const LONGEST_SILENCE: Duration = Duration::from_secs(180);

pub struct Socket {
    pub local: SocketAddr,
    pub peer: SocketAddr,
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    /// Bytes that TLS has taken from a write which has yet to return.
    unflushed: usize,
}

impl Socket {
    /// `None` if the caller was turned away, or took longer than `patience` to begin or to finish its handshake.
    pub async fn open(
        stream: TcpStream,
        security: Security,
        probes: Option<Router>,
        patience: Duration,
    ) -> Option<Socket> {
        let (local, peer, mut first) = (stream.local_addr().ok()?, stream.peer_addr().ok()?, [0]);
        stream.set_nodelay(true).ok()?;
        let opened = |stream| Some(Socket { local, peer, stream, unflushed: 0 });
        if !matches!(security, Security::Plaintext) {
            timeout(patience.min(LONGEST_SILENCE), stream.peek(&mut first))
                .await
                .ok()?
                .ok()
                .filter(|&bytes| bytes > 0)?;
        }
        let patience = patience.min(LONGEST_HANDSHAKE);
        let config = match (security, first) {
            (Security::Tls(tls), [TLS_HANDSHAKE]) => tls.server_config(),
            (Security::Either(config), [TLS_HANDSHAKE]) => config,
            (Security::Tls(tls), [first]) if !tls.settings.allow_plaintext => {
                let _ = timeout(patience, plaintext::refuse(stream, first, probes)).await;
                return None;
            }
            _ => return opened(Either::Left(stream)),
        };
        let handshake = timeout(patience, TlsAcceptor::from(config).accept(stream)).await;
        match handshake.unwrap_or_else(|late| Err(late.into())) {
            Ok(stream) => return opened(Either::Right(Box::new(stream))),
            Err(error) => tracing::warn!(%peer, port = local.port(), %error, "a TLS handshake failed"),
        }
        None
    }

    /// Leaves it to be read.
    pub async fn first_byte(&mut self) -> Option<u8> {
        let mut first = [0];
        match &mut self.stream {
            Either::Left(plain) => (plain.peek(&mut first).await.ok()? > 0).then_some(first[0]),
            Either::Right(secure) => secure.fill_buf().await.ok()?.first().copied(),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        match ready!(Pin::new(&mut self.stream).poll_read(context, buffer)) {
            // Many clients hang up without TLS's goodbye, and every protocol here knows where its frames end.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            read => Poll::Ready(read),
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// As with TCP, what counts as written needs no flush. A write that is pending must be repeated from the same byte.
    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        match self.get_mut() {
            Socket { stream: Either::Left(plain), .. } => Pin::new(plain).poll_write_vectored(context, parts),
            Socket { stream: Either::Right(secure), unflushed, .. } => {
                if *unflushed == 0 {
                    *unflushed = ready!(Pin::new(&mut *secure).poll_write_vectored(context, parts))?;
                }
                ready!(Pin::new(secure).poll_flush(context))?;
                let written = parts.iter().map(|part| part.len()).sum::<usize>().min(*unflushed);
                *unflushed -= written;
                Poll::Ready(Ok(written))
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
