//! Unary gRPC calls.

use super::{GROUP, READ_BATCH, only};
use crate::bench::Run;
use crate::bench::load::{Caller, READ_WAIT, Reader};
use crate::cli::remote::{LARGEST_REPLY, reply};
use crate::text;
use std::sync::Arc;
use tmc_client::{Channel, Client};
use tmc_proto as pb;
use tmc_proto::queue_client::QueueClient;
use tmc_proto::transactions_client::TransactionsClient;

/// Clones share one connection.
#[derive(Clone)]
pub struct Unary {
    calls: TransactionsClient<Channel>,
    stream: String,
}

impl Unary {
    pub async fn new(client: &Client, stream: &str) -> anyhow::Result<Unary> {
        Ok(Unary { calls: TransactionsClient::new(client.channel().await?), stream: stream.into() })
    }
}

impl Caller for Unary {
    async fn prepare(&mut self, drafts: &mut Vec<pb::NewTransaction>) -> anyhow::Result<()> {
        let request = pb::PrepareRequest { stream: self.stream.clone(), transaction: Some(only(drafts)?) };
        Ok(reply(self.calls.prepare(request)).await.map(drop)?)
    }

    async fn commit(&mut self, ids: &[String]) -> anyhow::Result<()> {
        let request = pb::DecideRequest { stream: self.stream.clone(), id: ids[0].clone(), by: None, reason: None };
        Ok(reply(self.calls.commit(request)).await.map(drop)?)
    }
}

pub async fn queue(client: &Client) -> anyhow::Result<QueueClient<Channel>> {
    Ok(QueueClient::new(client.channel().await?).max_decoding_message_size(LARGEST_REPLY))
}

impl Reader for QueueClient<Channel> {
    async fn read(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        let (topic, group) = (run.target().to_owned(), GROUP.to_owned());
        let (max, wait) = (Some(READ_BATCH as u32), Some(text::of_duration(READ_WAIT)));
        let request =
            pb::ReceiveRequest { topic: topic.clone(), group: group.clone(), max, wait, ..Default::default() };
        let messages = reply(self.receive(request)).await?.messages;
        if !messages.is_empty() {
            run.arrived(messages.iter().map(|message| &message.body));
            let receipts = messages.into_iter().map(|message| message.receipt).collect();
            reply(self.ack(pb::ReceiptsRequest { topic, group, receipts })).await?;
        }
        Ok(())
    }
}
