//! The calls of simple and push consumers.

use super::forms::{message_of, name_of, namespace_of, status_of};
use super::{Caller, pb};
use crate::rocketmq::{LEASE, filter_of};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Receive, Settlement};
use tmc_lifecycle::{Code, Error, limits};
use tokio::time::Instant;

/// For early clients, which give a poll only a deadline.
const USUAL_WAIT: Duration = Duration::from_secs(2);

type Resource = Option<pb::Resource>;

fn stale() -> Error {
    Error::new(Code::UnknownMessage, "the receipt holds no message any more")
}

impl Caller {
    pub async fn receive(&self, request: pb::ReceiveMessageRequest) -> Result<Vec<pb::Message>, Error> {
        let (topic, wanted) =
            (request.message_queue.unwrap_or_default().topic, request.filter_expression.unwrap_or_default());
        let filter = filter_of(wanted.r#type() == pb::filter_expression::Type::Sql, &wanted.expression)?;
        let names = Arc::new((name_of(&topic), name_of(&request.group)));
        let receive = Receive {
            max: (request.batch_size.max(0) as usize).min(limits::PAGE),
            wait: request.long_polling_timeout.map_or(USUAL_WAIT, Duration::from).min(limits::WAIT),
            visibility: request.invisible_duration.filter(|_| !request.auto_renew).map_or(LEASE, Duration::from),
            ..Receive::new(names.0.clone(), names.1.clone())
        };
        let stream = self.admitted()?.stream_of_queue(&names.0)?.clone();
        let wish = stream.wish(&names.0, &names.1, Arc::new(filter));
        self.client().inspect(|client| client.lock().keep(names.clone(), wish.clone()));
        let leased = stream.receive_only(receive, Arc::downgrade(&wish)).await?;
        if let Some(client) = request.auto_renew.then(|| self.client()).flatten() {
            client.lock().held.extend(leased.iter().map(|it| (it.receipt(), (names.clone(), Instant::now()))));
        }
        let messages = leased
            .iter()
            .map(|it| message_of(&it.record, it.index, namespace_of(&topic), Some((it.receipt(), it.attempt))));
        Ok(messages.collect())
    }

    pub async fn ack(&self, request: pb::AckMessageRequest) -> Result<Vec<pb::AckMessageEntry>, Error> {
        let receipts = request.entries.iter().map(|entry| entry.receipt_handle.clone()).collect();
        let spent = self.settle(&request.topic, &request.group, receipts, Settlement::Ack).await?;
        let result = |pb::ack_message_request::Entry { message_id, receipt_handle }| {
            let status = status_of(if spent.contains(&receipt_handle) { Err(stale()) } else { Ok(()) });
            pb::AckMessageEntry { message_id, receipt_handle, status }
        };
        Ok(request.entries.into_iter().map(result).collect())
    }

    /// A push consumer's lease is renewed for it, so from one this call means that the message failed.
    pub async fn change_lease(&self, request: &pb::LeaseRequest) -> Result<(), Error> {
        let visibility = request.invisible_duration.map(Duration::from).unwrap_or_default();
        limits::no_longer("invisible_duration", visibility, limits::VISIBILITY)?;
        let settlement = match self.client().is_some_and(|it| it.lock().held.contains_key(&request.receipt_handle)) {
            true => Settlement::Nack { delay: Some(visibility), reason: Some("the consumer failed on it".into()) },
            false => Settlement::Renew { visibility },
        };
        self.settle_one(&request.topic, &request.group, &request.receipt_handle, settlement).await
    }

    pub async fn settle_one(
        &self,
        topic: &Resource,
        group: &Resource,
        receipt: &str,
        how: Settlement,
    ) -> Result<(), Error> {
        if self.settle(topic, group, vec![receipt.into()], how).await?.is_empty() { Ok(()) } else { Err(stale()) }
    }

    async fn settle(
        &self,
        topic: &Resource,
        group: &Resource,
        receipts: Vec<String>,
        how: Settlement,
    ) -> Result<Vec<String>, Error> {
        if let Some(client) = self.client() {
            let held = &mut client.lock().held;
            receipts.iter().for_each(|receipt| drop(held.remove(receipt)));
        }
        let topic = name_of(topic);
        self.admitted()?.stream_of_queue(&topic)?.settle(&topic, &name_of(group), receipts, how, false).await
    }
}
