//! The calls of the built-in queue's consumers.

use super::Caller;
use crate::text;
use tmc_engine::{Receive, Received, Settlement};
use tmc_lifecycle::{Code, Error, Filter, FilterText};
use tmc_proto as pb;

impl Caller {
    pub async fn receive(&self, request: pb::ReceiveRequest) -> Result<pb::ReceiveReply, Error> {
        let stream = self.stream_of_queue(&request.topic)?;
        Ok(received(&stream.receive(receive_of(request)?).await?))
    }

    pub async fn settle(&self, how: Settlement, request: pb::ReceiptsRequest) -> Result<pb::SettleReply, Error> {
        let pb::ReceiptsRequest { topic, group, receipts } = request;
        let stale = self.stream_of_queue(&topic)?.settle(&topic, &group, receipts, how, false).await?;
        Ok(pb::SettleReply { stale })
    }

    pub async fn nack(&self, request: pb::NackRequest) -> Result<pb::SettleReply, Error> {
        let pb::NackRequest { topic, group, receipts, delay, reason } = request;
        let nack = settlement_of(pb::Settlement::Nack, delay, reason)?;
        self.settle(nack, pb::ReceiptsRequest { topic, group, receipts }).await
    }
}

pub fn settlement_of(kind: pb::Settlement, delay: Option<String>, reason: Option<String>) -> Result<Settlement, Error> {
    match kind {
        pb::Settlement::Ack => Ok(Settlement::Ack),
        pb::Settlement::Nack => Ok(Settlement::Nack { delay: text::optional_duration("delay", delay)?, reason }),
        pb::Settlement::Release => Ok(Settlement::Release),
        pb::Settlement::Unspecified => Err(Error::new(Code::InvalidField, "`settlement` is ack, nack or release")),
    }
}

pub fn receive_of(request: pb::ReceiveRequest) -> Result<Receive, Error> {
    let usual = Receive::new(request.topic, request.group);
    let filter = FilterText { tags: request.tags, expression: request.filter };
    Ok(Receive {
        max: request.max.map_or(usual.max, |max| max as usize),
        wait: text::optional_duration("wait", request.wait)?.unwrap_or(usual.wait),
        visibility: text::optional_duration("visibility", request.visibility)?.unwrap_or(usual.visibility),
        filter: (filter != FilterText::default()).then(|| Filter::parse(filter)).transpose()?,
        ..usual
    })
}

pub fn received(messages: &[Received]) -> pb::ReceiveReply {
    let view = |received: &Received| {
        let (content, message) = (&received.record.content, received.message());
        pb::ReceivedMessage {
            id: received.id().to_text(),
            transaction_id: content.id.clone(),
            receipt: received.receipt(),
            attempt: received.attempt,
            topic: message.topic.clone(),
            body: message.body.clone(),
            key: content.key_of(message).map(String::from),
            routing_key: content.routing_key_of(message).map(String::from),
            tag: message.tag.clone(),
            content_type: message.content_type.clone(),
            headers: message.headers.iter().cloned().collect(),
            business_key: content.business_key.clone(),
            order_key: content.order_key.clone(),
        }
    };
    pb::ReceiveReply { messages: messages.iter().map(view).collect() }
}
