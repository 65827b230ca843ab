//! Check-backs for RocketMQ's producers. Each knows only its own group's transactions, and may be on any node.

use super::link::Link;
use super::wire::Request;
use crate::stream::Shared;
use crate::{Checker, Engine, Stream, StreamName};
use async_trait::async_trait;
use futures_util::future::{join, join_all};
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Answer, Record};
use tokio::time::timeout;

/// Less than the engine's patience, so that a silent node does not spoil the others' answers.
const ANSWER_WITHIN: Duration = Duration::from_secs(9);
const ADDRESS_WITHIN: Duration = Duration::from_secs(1);

/// One node's way to the RocketMQ producers that are connected to it.
#[async_trait]
pub trait Switchboard: Send + Sync {
    /// Returns within eight seconds, with a cause for each transaction that has no verdict.
    async fn check(&self, stream: &Stream, records: &[Arc<Record>]) -> Answer;

    /// Where clients reach the node, if it knows.
    fn address(&self) -> Option<String>;
}

impl Engine {
    /// The addresses of the other nodes' switchboards, as far as they answer.
    pub async fn other_switchboards(&self) -> Vec<String> {
        let Some(stream) = self.catalog().all_streams().find(|stream| stream.shared.seat.is_some()).cloned() else {
            return Vec::new();
        };
        let request = Request::SwitchboardAddress { stream: stream.key() };
        stream.ask_others::<Option<String>>(request, ADDRESS_WITHIN).await.into_iter().flatten().collect()
    }
}

impl Stream {
    pub(super) fn switchboard_address(&self) -> Option<String> {
        self.shared.switchboard.as_ref()?.address()
    }

    pub(super) async fn check_at_switchboard(&self, records: &[Arc<Record>]) -> Result<Answer, String> {
        let switchboard = self.shared.switchboard.as_ref().ok_or("`[rocketmq]` is not configured")?;
        Ok(switchboard.check(self, records).await)
    }

    async fn ask_others<T: DeserializeOwned>(&self, request: Request<'_>, patience: Duration) -> Vec<T> {
        let links = self.shared.seat.as_ref().map(|seat| seat.source.links.lock().values().cloned().collect());
        let links: Vec<Arc<Link>> = links.unwrap_or_default();
        let answers = join_all(links.iter().map(|link| timeout(patience, link.ask(&request)))).await;
        answers.into_iter().flatten().flatten().collect()
    }
}

/// Asks the switchboards of all nodes at once.
pub struct Switchboards(pub Arc<Shared>);

#[async_trait]
impl Checker for Switchboards {
    async fn check(&self, name: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let stream = Stream { shared: self.0.clone() };
        let request = Request::CheckAtSwitchboard { stream: name.key(), records: records.into() };
        let others = stream.ask_others::<Result<Answer, String>>(request, ANSWER_WITHIN);
        let (own, others) = join(stream.check_at_switchboard(records), others).await;
        others.into_iter().flatten().fold(own, |all, answer| {
            let mut all = all.unwrap_or_default();
            all.commit.extend(answer.commit);
            all.rollback.extend(answer.rollback);
            all.causes.extend(answer.causes);
            Ok(all)
        })
    }
}
