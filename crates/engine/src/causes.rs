//! A stream's dead messages, grouped by route and cause.

use crate::cluster::questions;
use crate::marks::List;
use crate::{Query, Stream};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use tmc_lifecycle::{Error, LaneId, Time, limits};
use tokio::time::Instant;

/// Shared among the routes.
const PATIENCE: Duration = Duration::from_millis(60);
const CAUSES_ON_A_ROUTE: usize = 20;
const ROUTES: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeadOnRoute {
    pub route: String,
    pub dead: u64,
    /// How many of them were looked at, from the newest.
    pub examined: u64,
    /// The most common first.
    pub causes: Vec<Cause>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cause {
    pub text: String,
    pub count: u64,
    pub oldest: Time,
    pub newest: Time,
}

impl Stream {
    /// The routes with the most dead messages come first.
    pub async fn causes(&self) -> Result<Vec<DeadOnRoute>, Error> {
        self.ask(questions::Causes {}).await
    }

    pub(crate) async fn causes_here(&self) -> Result<Vec<DeadOnRoute>, Error> {
        let lanes = self.control(|state, _| {
            let with_dead = state.rules.lanes.iter().filter(|(_, lane)| lane.dead > 0);
            Ok(Vec::from_iter(with_dead.map(|(id, lane)| (lane.dead, id))))
        });
        let mut lanes = lanes.await?;
        lanes.sort_by(|a, b| b.cmp(a));
        lanes.truncate(ROUTES);
        let (began, share) = (Instant::now(), PATIENCE / lanes.len().max(1) as u32);
        let mut routes = Vec::new();
        for (nth, (dead, lane)) in (1..).zip(lanes) {
            routes.push(self.causes_on(lane, dead, began + share * nth).await?);
        }
        Ok(routes)
    }

    async fn causes_on(&self, lane: LaneId, dead: u64, deadline: Instant) -> Result<DeadOnRoute, Error> {
        let (mut causes, mut query) = (BTreeMap::new(), Query { limit: limits::PAGE, ..Query::default() });
        loop {
            let page = self.list_from(&query, Some(List::Dead(lane))).await?;
            for transaction in &page.transactions {
                let at = transaction.record.prepared_at;
                for (_, text) in transaction.dead_deliveries().filter(|(delivery, _)| delivery.lane == lane) {
                    let cause = causes.entry(text.clone()).or_insert(Cause { text, count: 0, oldest: at, newest: at });
                    (cause.count, cause.oldest) = (cause.count + 1, at);
                }
            }
            if page.next.is_none() || Instant::now() >= deadline {
                break;
            }
            query.cursor = page.next;
        }
        let mut causes = Vec::from_iter(causes.into_values());
        let examined = causes.iter().map(|cause| cause.count).sum();
        causes.sort_by_key(|cause| std::cmp::Reverse(cause.count));
        causes.truncate(CAUSES_ON_A_ROUTE);
        Ok(DeadOnRoute { route: self.lane_name(lane), dead: dead.max(examined), examined, causes })
    }
}
