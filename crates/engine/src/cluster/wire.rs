//! A connection between two nodes: a greeting in which both prove that they know the data source's secret, then frames.

use super::NodeId;
use super::questions::Asked;
use crate::Call;
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::borrow::Cow;
use std::io;
use std::time::Duration;
use tmc_lifecycle::Error;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::codec::LengthDelimitedCodec;

/// Raised when a frame's meaning changes. Nodes of different versions do not forward to each other.
const VERSION: u8 = 2;
pub const GREETING_TIME: Duration = Duration::from_secs(2);
const PING_AFTER: Duration = Duration::from_secs(1);
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// Above the largest transaction with a page of others.
const FRAME_BYTES: usize = 512 << 20;

pub trait Connection: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Connection for T {}

#[async_trait]
pub trait Network: Send + Sync {
    /// The other end must be given to that node's [`Engine::host`](crate::Engine::host).
    async fn connect(&self, address: &str) -> io::Result<Box<dyn Connection>>;

    /// Bytes that nobody can foresee.
    fn nonce(&self) -> [u8; 16];
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    #[error("the connection is refused, or another process has its address")]
    Gone,
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Unreachable {
    fn from(error: io::Error) -> Unreachable {
        match error.kind() {
            io::ErrorKind::ConnectionRefused => Unreachable::Gone,
            _ => Unreachable::Failed(error.to_string()),
        }
    }
}

/// What the node that connected sends. Each is answered, under the same number, with an [`Answered`].
#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    /// With a `term`, the calls are taken only in that opening of the stream's mailbox.
    Calls {
        stream: u64,
        term: Option<u64>,
        parties: Vec<Cow<'a, [Result<Call, Error>]>>,
    },
    Ask {
        stream: u64,
        question: Asked,
    },
    Check {
        stream: u64,
        records: Cow<'a, [std::sync::Arc<tmc_lifecycle::Record>]>,
    },
    /// Lends the node's producers as checkers, until it is cancelled.
    Offer {
        stream: u64,
        node: NodeId,
    },
    /// Which streams the node is running.
    Served,
    /// Gives up the request with the same number, if it has no answer yet.
    Cancel,
    CheckAtSwitchboard {
        stream: u64,
        records: Cow<'a, [std::sync::Arc<tmc_lifecycle::Record>]>,
    },
    SwitchboardAddress {
        stream: u64,
    },
}

pub type Answered<T> = Result<T, Miss>;

/// Why a request has no answer from the stream's owner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Miss {
    /// It surely did not happen.
    NotHere(String),
    Lost(String),
}

pub fn frame(number: u64, value: &impl Serialize) -> Bytes {
    postcard::to_stdvec(&(number, value)).expect("plain data always fits a vector").into()
}

type Proof = Hmac<Sha256>;

fn proof(secret: &[u8], role: &[u8], node: NodeId, nonces: [&[u8; 16]; 2]) -> Proof {
    let mac = Proof::new_from_slice(secret).expect("a key of any length is allowed");
    mac.chain_update(role).chain_update(node.0.to_be_bytes()).chain_update(nonces[0]).chain_update(nonces[1])
}

async fn read<const N: usize>(connection: &mut impl Connection) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    connection.read_exact(&mut bytes).await.map(|_| bytes)
}

pub async fn greet(
    connection: &mut impl Connection,
    node: NodeId,
    secret: &[u8],
    nonce: [u8; 16],
) -> Result<(), Unreachable> {
    connection.write_all(&nonce).await?;
    let ([version], found, theirs) = (read(connection).await?, read(connection).await?, read(connection).await?);
    if version != VERSION {
        return Err(Unreachable::Failed(format!("it speaks version {version} between nodes, and this one {VERSION}")));
    }
    if NodeId(u64::from_be_bytes(found)) != node {
        return Err(Unreachable::Gone);
    }
    connection.write_all(&proof(secret, b"guest", node, [&nonce, &theirs]).finalize().into_bytes()).await?;
    let proven = proof(secret, b"host", node, [&nonce, &theirs]).verify_slice(&read::<32>(connection).await?);
    proven.map_err(|_| Unreachable::Failed("it has another data source's secret".into()))
}

/// Gives what goes with the secret that the guest knows.
pub async fn welcome<T>(
    connection: &mut impl Connection,
    node: NodeId,
    mut secrets: impl Iterator<Item = (Bytes, T)>,
    nonce: [u8; 16],
) -> io::Result<T> {
    let theirs = read(connection).await?;
    connection.write_all(&[&[VERSION][..], &node.0.to_be_bytes(), &nonce].concat()).await?;
    let given = read::<32>(connection).await?;
    let known =
        secrets.find(|(secret, _)| proof(secret, b"guest", node, [&theirs, &nonce]).verify_slice(&given).is_ok());
    let Some((secret, found)) = known else {
        // No proof, so that the guest can say what is wrong.
        connection.write_all(&[0; 32]).await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    };
    connection.write_all(&proof(&secret, b"host", node, [&theirs, &nonce]).finalize().into_bytes()).await?;
    Ok(found)
}

/// Sends `outgoing`, and gives `take` each frame's number and the rest of it, until the connection fails or falls silent.
pub async fn converse(
    connection: impl Connection,
    mut outgoing: mpsc::UnboundedReceiver<Bytes>,
    mut take: impl FnMut(u64, Bytes) -> postcard::Result<()>,
) -> io::Result<()> {
    let (reading, writing) = tokio::io::split(connection);
    let mut codec = LengthDelimitedCodec::builder();
    codec.max_frame_length(FRAME_BYTES);
    let (mut reading, mut writing) = (codec.new_read(reading), codec.new_write(writing));
    let send = async {
        let mut waiting = Vec::new();
        while timeout(PING_AFTER, outgoing.recv_many(&mut waiting, 1024)).await != Ok(0) {
            // An empty frame is a ping.
            waiting.resize(waiting.len().max(1), Bytes::new());
            for frame in waiting.drain(..) {
                writing.feed(frame).await?;
            }
            SinkExt::<Bytes>::flush(&mut writing).await?;
        }
        Ok(())
    };
    let receive = async {
        loop {
            let had = reading.read_buffer().len();
            let frame = match timeout(LONGEST_SILENCE, reading.next()).await {
                Err(_) if reading.read_buffer().len() != had => continue,
                frame => frame?.ok_or(io::ErrorKind::ConnectionReset)??.freeze(),
            };
            if !frame.is_empty() {
                let taken =
                    postcard::take_from_bytes(&frame).and_then(|(number, rest)| take(number, frame.slice_ref(rest)));
                taken.map_err(io::Error::other)?;
            }
        }
    };
    tokio::select! {
        biased;
        ended = receive => ended,
        ended = send => ended,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn meet(wanted: u64, secret: &'static [u8]) -> (Result<(), Unreachable>, Option<&'static str>) {
        let (mut guest, mut host) = tokio::io::duplex(1024);
        let secrets = [("first".into(), "orders"), ("second".into(), "ledger")].into_iter();
        tokio::join!(async move { greet(&mut guest, NodeId(wanted), secret, [1; 16]).await }, async move {
            welcome(&mut host, NodeId(7), secrets, [2; 16]).await.ok()
        },)
    }

    #[tokio::test]
    async fn only_a_node_that_knows_a_secret_is_let_in() {
        assert_eq!(meet(7, b"second").await, (Ok(()), Some("ledger")));
        assert!(matches!(meet(7, b"guess").await, (Err(Unreachable::Failed(_)), None)));
        assert_eq!(meet(8, b"second").await, (Err(Unreachable::Gone), None));
    }

    #[tokio::test]
    async fn a_host_that_does_not_know_the_secret_is_not_believed() {
        let (mut guest, mut host) = tokio::io::duplex(1024);
        host.write_all(&[&[VERSION][..], &7_u64.to_be_bytes(), &[0; 16 + 32]].concat()).await.unwrap();
        let refusal = greet(&mut guest, NodeId(7), b"secret", [1; 16]).await.unwrap_err();
        assert_eq!(refusal.to_string(), "it has another data source's secret");
    }
}
