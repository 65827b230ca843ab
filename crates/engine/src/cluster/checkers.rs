//! Check-backs for producers that are connected to another node than the stream's owner.

use super::wire::{Miss, Request};
use super::{Duty, NodeId, Seat, Source};
use crate::{Checker, Stream, StreamName};
use async_trait::async_trait;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Answer, Record};

const OFFER_GAP: Duration = Duration::from_millis(100);

/// The producers of one other node.
struct Lent {
    source: Arc<Source>,
    node: NodeId,
}

#[async_trait]
impl Checker for Lent {
    async fn check(&self, stream: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let link = self.source.link(self.node).ok_or("the producer's node has gone")?;
        let answered = link.ask(&Request::Check { stream: stream.key(), records: records.into() }).await;
        answered.unwrap_or_else(|_: Miss| Err(format!("the producer's node at {} did not answer", link.address)))
    }
}

impl Stream {
    /// Keeps the owner told for as long as producers are attached here.
    pub(crate) async fn lend_checkers(&self, seat: &Seat) {
        let producers = &self.shared.producers;
        loop {
            producers.when(|producers| !producers.is_empty()).await;
            let Duty::Follow(link) = seat.duty_when(|duty| matches!(duty, Duty::Follow(_))).await else { continue };
            let offer = Request::Offer { stream: seat.key, node: seat.source.me.id };
            tokio::select! {
                biased;
                _ = producers.when(Vec::is_empty) => {}
                () = seat.stops_following(&link) => {}
                _ = link.ask::<()>(&offer) => tokio::time::sleep(OFFER_GAP).await,
            }
        }
    }

    /// Ends only by being dropped.
    pub(super) async fn borrow_checkers(self, node: NodeId) -> Infallible {
        let lent = self.shared.seat.as_ref().map(|seat| Lent { source: seat.source.clone(), node });
        let _attached = lent.map(|lent| self.add_to_rotation(Arc::new(lent)));
        std::future::pending().await
    }

    pub(super) async fn check_for_owner(&self, records: &[Arc<Record>]) -> Result<Answer, String> {
        let producer = self.shared.random.lock().choice(self.shared.producers.get());
        producer.ok_or("the producer's session ended")?.check(self.name(), records).await
    }
}
