//! The producers' calls, and reads.

use super::{Caller, views};
use crate::text;
use std::sync::Arc;
use tmc_engine::{Call, Query, Stream};
use tmc_lifecycle::{Actor, Code, Content, Error, Message, Outcome, Prepare, Schedule, TraceContext, limits};
use tmc_proto as pb;

impl Caller {
    /// What it prepares joins this trace.
    pub fn within(mut self, trace: Option<Arc<TraceContext>>) -> Caller {
        self.trace = trace;
        self
    }

    /// Not for a session, whose calls belong to many traces.
    pub fn traced(&self, stream: &Stream, mut call: Call) -> Call {
        if let (Call::Prepare(prepare), Some(trace)) = (&mut call, &self.trace) {
            stream.join_trace(prepare, trace);
        }
        call
    }

    pub async fn prepare(&self, request: pb::PrepareRequest) -> Result<pb::TransactionSummary, Error> {
        let stream = self.stream(&request.stream)?;
        let prepare = prepare_of(request.transaction.unwrap_or_default())?;
        stream.call(self.traced(stream, Call::Prepare(prepare))).await.map(views::summary)
    }

    pub async fn decide(&self, outcome: Outcome, request: pb::DecideRequest) -> Result<pb::TransactionSummary, Error> {
        let call = Call::Decide { id: request.id, outcome, by: self.decider(request.by, request.reason)? };
        self.stream(&request.stream)?.call(call).await.map(views::summary)
    }

    /// A call that the front end could not read passes through as its error.
    pub async fn batch(
        &self,
        stream: &str,
        calls: impl ExactSizeIterator<Item = Result<pb::Call, Error>>,
        by: Option<Box<Actor>>,
    ) -> Result<pb::BatchReply, Error> {
        limits::at_most("calls in a batch", calls.len(), limits::BATCH)?;
        let stream = self.stream(stream)?;
        let replies = stream.submit(calls.map(|call| Ok(self.traced(stream, call_of(call?, &by)?))).collect()).await;
        let result = |reply| match reply {
            Ok(summary) => pb::BatchResult { transaction: Some(views::summary(summary)), error: None },
            Err(error) => pb::BatchResult { transaction: None, error: Some(views::failure(error)) },
        };
        Ok(pb::BatchReply { results: replies.into_iter().map(result).collect() })
    }

    pub async fn get(&self, request: pb::GetRequest) -> Result<pb::Transaction, Error> {
        let stream = self.stream_to_read(&request.stream)?;
        views::whole(stream, &stream.get(&request.id).await?).await
    }

    pub async fn list(&self, request: pb::ListRequest) -> Result<pb::ListReply, Error> {
        let (stream, usual) = (self.stream_to_read(&request.stream)?, Query::default());
        let query = Query {
            state: request.state.map(|state| state.parse()).transpose()?,
            business_key: request.business_key,
            topic: request.topic,
            route: request.route,
            conflict: request.conflict,
            since: text::time_from("since", request.since)?,
            until: text::time_until("until", request.until)?,
            limit: request.limit.map_or(usual.limit, |limit| limit as usize),
            cursor: request.cursor,
            ..usual
        };
        let (page, full) = (stream.list(&query).await?, request.full.unwrap_or_default());
        let transactions = page.transactions.iter().map(|found| views::transaction(stream, found, full)).collect();
        Ok(pb::ListReply { transactions, next: page.next })
    }

    pub async fn get_message(&self, request: pb::GetMessageRequest) -> Result<pb::Transaction, Error> {
        let (stream, found) = self.snapshot.catalog.find_message(self.app()?, request.id.parse()?).await?;
        views::whole(stream, &found).await
    }

    pub async fn ack_message(&self, request: pb::MessageAck) -> Result<pb::TransactionSummary, Error> {
        self.may_act()?;
        let message = request.id.parse()?;
        let (stream, _) = self.snapshot.catalog.find_message(self.app()?, message).await?;
        stream.call(Call::Acknowledge { message, route: request.route }).await.map(views::summary)
    }

    pub async fn send_direct(&self, message: pb::Message) -> Result<pb::DirectReply, Error> {
        let stream = self.stream_of_topic(&message.topic)?;
        let content = Content { id: "direct".into(), messages: vec![message_of(message)?], ..Content::default() };
        let mut alone = Prepare { content, ..Prepare::default() };
        self.trace.iter().for_each(|trace| stream.join_trace(&mut alone, trace));
        let sent = stream.send_direct(alone.content.messages.remove(0)).await?;
        Ok(pb::DirectReply { id: sent.id.to_text(), routes: sent.routes })
    }
}

/// `by` is the operator behind a commit or rollback.
pub fn call_of(call: pb::Call, by: &Option<Box<Actor>>) -> Result<Call, Error> {
    use pb::call::Call as Given;
    match call.call {
        Some(Given::Prepare(transaction)) => prepare_of(transaction).map(Call::Prepare),
        Some(Given::Commit(id)) => Ok(Call::Decide { id, outcome: Outcome::Commit, by: by.clone() }),
        Some(Given::Rollback(id)) => Ok(Call::Decide { id, outcome: Outcome::Rollback, by: by.clone() }),
        Some(Given::Ack(ack)) => Ok(Call::Acknowledge { message: ack.id.parse()?, route: ack.route }),
        None => {
            Err(Error::new(Code::InvalidField, "a call is exactly one of `prepare`, `commit`, `rollback` and `ack`"))
        }
    }
}

fn prepare_of(transaction: pb::NewTransaction) -> Result<Prepare, Error> {
    let pb::NewTransaction { id, business_key, order_key, origin, fence, check_after, commit, messages } = transaction;
    let id = if id.is_empty() { uuid::Uuid::new_v4().to_string() } else { id };
    // The engine keeps this vector, so it gets no spare capacity.
    let mut kept = Vec::with_capacity(messages.len());
    for message in messages {
        kept.push(message_of(message)?);
    }
    Ok(Prepare {
        content: Content { id, business_key, order_key, origin, fence, messages: kept },
        check_after: text::optional_duration("check_after", check_after)?,
        commit,
        only_to_queue: false,
    })
}

fn message_of(message: pb::Message) -> Result<Message, Error> {
    let pb::Message { topic, body, key, routing_key, tag, content_type, headers, delay, deliver_at } = message;
    let schedule = match (text::optional_duration("delay", delay)?, text::time_until("deliver_at", deliver_at)?) {
        (None, None) => Schedule::AtCommit,
        (Some(delay), None) => Schedule::AfterCommit(delay),
        (None, Some(time)) => Schedule::At(time),
        (Some(_), Some(_)) => return Err(Error::new(Code::InvalidField, "`delay` cannot go with `deliver_at`")),
    };
    let headers = headers.into_iter().collect();
    Ok(Message { topic, body: body.into(), key, routing_key, tag, content_type, headers, schedule })
}
