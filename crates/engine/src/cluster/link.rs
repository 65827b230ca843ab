//! This node's connection to one other, on which any number of requests can be open.

use super::wire::{self, Answered, Connection, GREETING_TIME, Miss, Request};
use super::{NodeId, Source, Unreachable};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

const RECONNECT_GAP: Duration = Duration::from_millis(50);

pub struct Link {
    pub node: NodeId,
    pub address: String,
    line: Mutex<Line>,
}

struct Line {
    /// Bounded by the lobbies and by the limit on open questions.
    outgoing: Result<mpsc::UnboundedSender<Bytes>, Unreachable>,
    open: BTreeMap<u64, oneshot::Sender<Bytes>>,
    last_number: u64,
}

/// A request that was sent. Dropping it cancels the request.
pub struct Pending {
    link: Arc<Link>,
    number: u64,
    answer: Option<oneshot::Receiver<Bytes>>,
    unclaimed: Option<Undo>,
}

type Undo = Box<dyn FnOnce(&[u8]) + Send>;

/// Fails the open requests however the link's task ends.
struct Connected<'a>(&'a Link);

impl Drop for Connected<'_> {
    fn drop(&mut self) {
        let mut line = self.0.line.lock();
        line.outgoing = Err(Unreachable::Failed("the connection has ended".into()));
        line.open.clear();
    }
}

impl Link {
    pub fn new(node: NodeId, address: String) -> Arc<Link> {
        let outgoing = Err(Unreachable::Failed("it has not answered yet".into()));
        Arc::new(Link { node, address, line: Mutex::new(Line { outgoing, open: BTreeMap::new(), last_number: 0 }) })
    }

    pub fn trouble(&self) -> Option<Unreachable> {
        self.line.lock().outgoing.as_ref().err().cloned()
    }

    pub async fn keep_connected(self: Arc<Link>, source: Arc<Source>) {
        loop {
            let silent = |_| Err(Unreachable::Failed("it does not answer".into()));
            match timeout(GREETING_TIME, self.connect(&source)).await.unwrap_or_else(silent) {
                Ok(connection) => self.converse(connection).await,
                Err(trouble) => self.line.lock().outgoing = Err(trouble),
            }
            sleep(RECONNECT_GAP).await;
        }
    }

    async fn connect(&self, source: &Source) -> Result<Box<dyn Connection>, Unreachable> {
        let (network, secret) = (&source.me.membership.network, source.secret().unwrap_or_default());
        let mut connection = network.connect(&self.address).await?;
        wire::greet(&mut connection, self.node, &secret, network.nonce()).await.map(|()| connection)
    }

    async fn converse(&self, connection: Box<dyn Connection>) {
        let ((sender, outgoing), _connected) = (mpsc::unbounded_channel(), Connected(self));
        self.line.lock().outgoing = Ok(sender);
        let take = |number, answer| {
            let asker = self.line.lock().open.remove(&number);
            let _ = asker.map(|asker| asker.send(answer));
            Ok(())
        };
        if let Err(error) = wire::converse(connection, outgoing, take).await {
            tracing::debug!(node = self.address, %error, "the connection to a node has ended");
        }
    }

    /// Requests arrive in the order of these calls.
    pub fn send(self: &Arc<Link>, request: &Request) -> Answered<Pending> {
        let number = {
            let mut line = self.line.lock();
            line.last_number += 1;
            line.last_number
        };
        let (frame, (asker, answer)) = (wire::frame(number, request), oneshot::channel());
        let mut line = self.line.lock();
        let unreachable = |why| Miss::NotHere(format!("its owner cannot be reached at {}: {why}", self.address));
        let _ = line.outgoing.as_ref().map_err(unreachable)?.send(frame);
        line.open.insert(number, asker);
        Ok(Pending { link: self.clone(), number, answer: Some(answer), unclaimed: None })
    }

    pub async fn ask<T: DeserializeOwned>(self: &Arc<Link>, request: &Request<'_>) -> Answered<T> {
        self.send(request)?.answer().await
    }
}

pub fn decode<T: DeserializeOwned>(answer: &[u8]) -> Answered<T> {
    postcard::from_bytes(answer)
        .unwrap_or_else(|error| Err(Miss::Lost(format!("a node's answer is unreadable: {error}"))))
}

impl Pending {
    /// `undo` gets an answer that crosses the cancellation.
    pub fn if_unclaimed(&mut self, undo: impl FnOnce(&[u8]) + Send + 'static) {
        self.unclaimed = Some(Box::new(undo));
    }

    pub async fn answer<T: DeserializeOwned>(mut self) -> Answered<T> {
        let answer = futures_util::future::OptionFuture::from(self.answer.as_mut()).await.and_then(Result::ok);
        self.answer = None;
        decode(&answer.ok_or_else(|| Miss::Lost(format!("the node at {} did not answer", self.link.address)))?)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let Some(answer) = self.answer.take() else { return };
        if let Ok(outgoing) = &self.link.line.lock().outgoing {
            let _ = outgoing.send(wire::frame(self.number, &Request::Cancel));
        }
        if let (Some(undo), Ok(runtime)) = (self.unclaimed.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { answer.await.map(|answer| undo(&answer)) });
        }
    }
}
