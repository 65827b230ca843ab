//! The Rust SDK.

use super::{GROUP, READ_BATCH, only};
use crate::bench::Run;
use crate::bench::load::{Caller, READ_WAIT, Reader};
use std::sync::Arc;
use tmc_client::{Client, Consumer, Delivery, Producer};
use tmc_proto::NewTransaction;

const PREFETCH_MESSAGES: u32 = 16_384;
const PREFETCH_BYTES: u32 = 64 << 20;

impl Caller for Producer {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        let preparing = Producer::prepare(self, only(drafts)?);
        Ok(preparing.await.map(drop)?)
    }

    async fn commit(&mut self, ids: &[String]) -> anyhow::Result<()> {
        Ok(Producer::commit(self, &ids[0]).await?)
    }
}

pub async fn consumers(run: &Run, client: &Client) -> anyhow::Result<Vec<Consumer>> {
    let (prefetch, mut consumers) = (PREFETCH_MESSAGES.min(PREFETCH_BYTES / run.args.body_bytes), Vec::new());
    for index in 0..run.args.streams.unwrap_or(1) {
        let topic = run.args.for_caller(run.target(), index);
        consumers.push(client.consumer(topic, GROUP).prefetch(prefetch as usize).connect().await?);
    }
    Ok(consumers)
}

impl Reader for Consumer {
    async fn read(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        let deliveries = self.receive_batch(READ_BATCH, READ_WAIT).await?;
        run.arrived(deliveries.iter().map(Delivery::body));
        for delivery in deliveries {
            self.ack(delivery);
        }
        Ok(())
    }

    async fn close(self) -> anyhow::Result<()> {
        Ok(Consumer::close(&self).await?)
    }
}
