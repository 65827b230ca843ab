//! The producers' calls.

use super::forms::{draft_of, name_of, status_of};
use super::{Caller, pb};
use crate::rocketmq::intake;
use crate::rocketmq::ticket::{Protocol, Ticket, foreign};
use futures_util::future::join_all;
use pb::end_transaction_request::{Resolution, Source};
use tmc_engine::{Call, Stream};
use tmc_lifecycle::{Code, Error, Outcome, Prepare, limits};

impl Caller {
    /// Each message is a transaction of its own. They are submitted in order.
    pub async fn send(&self, request: pb::SendMessageRequest) -> Result<Vec<pb::SendResultEntry>, Error> {
        limits::at_most("messages in a batch", request.messages.len(), limits::MESSAGES)?;
        let (mut prepares, mut bytes) = (Vec::new(), 0);
        for message in request.messages {
            let id = message.system_properties.as_ref().map(|it| it.message_id.clone()).unwrap_or_default();
            let (stream, prepare) = self.prepare_of(message)?;
            bytes += prepare.content.size();
            limits::at_most("bytes of a batch, inflated", bytes, self.gateway.api.max_frame_bytes())?;
            prepares.push((id, stream, prepare));
        }
        let submitted = prepares.into_iter().map(|(message_id, stream, prepare)| {
            let (transaction_id, replies) =
                (prepare.content.id.clone(), stream.submit(vec![Ok(Call::Prepare(prepare))]));
            async move {
                let status = status_of(replies.await.into_iter().try_for_each(|reply| reply.map(drop)));
                pb::SendResultEntry { status, message_id, transaction_id }
            }
        });
        let submitted = Vec::from_iter(submitted);
        Ok(join_all(submitted).await)
    }

    fn prepare_of(&self, message: pb::Message) -> Result<(Stream, Prepare), Error> {
        let caller = self.admitted()?;
        let stream = caller.stream_of_topic(&name_of(&message.topic))?;
        let topic = message.topic.clone();
        let draft = draft_of(message, stream.policy().max_body_bytes)?;
        // A producer need not have named the topic in its settings.
        if let Some(client) = draft.is_half.then(|| self.client()).flatten() {
            self.take_checks_of(&mut client.lock(), &topic)?;
        }
        let ticket = self.gateway.tickets.issue(Protocol::Grpc, &caller, stream)?;
        Ok((stream.clone(), intake::prepare(ticket, self.address, vec![draft])?))
    }

    pub async fn end_transaction(&self, request: pb::EndTransactionRequest) -> Result<(), Error> {
        let ticket = Ticket::parse(&request.transaction_id).ok_or_else(foreign)?;
        let caller = self.admitted()?;
        let stream = ticket.stream(&caller)?;
        let said = match request.resolution() {
            Resolution::Commit => Ok(Outcome::Commit),
            Resolution::Rollback => Ok(Outcome::Rollback),
            Resolution::Unknown => Err("the producer does not know yet".into()),
        };
        // The Go client never gives the source, so it is the ticket that marks the answer to a check.
        let call = if ticket.age_of_check().is_some() || request.source() == Source::ServerCheck {
            self.gateway.producers.answered(stream, ticket, said)
        } else {
            let outcome = said.map_err(|_| Error::new(Code::InvalidField, "the resolution is commit or rollback"))?;
            Some(Call::Decide { id: ticket.id(), outcome, by: None })
        };
        match call {
            Some(call) => stream.call(call).await.map(drop),
            None => Ok(()),
        }
    }
}
