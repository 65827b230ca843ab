//! Transactions and errors as replies show them.

use super::timeline;
use crate::text;
use tmc_engine::{Stream, Summary};
use tmc_lifecycle::{Conflict, Decider, Decision, Error, Message, MessageId, Outcome, Record, Schedule, Transaction};
use tmc_proto as pb;

/// A detail may quote the request, and gRPC carries it in a header, where clients allow only a few KiB.
const DETAIL_BYTES: usize = 1024;

pub fn failure(Error { code, mut detail, state }: Error) -> pb::Error {
    if detail.len() > DETAIL_BYTES {
        let (head, tail) = (detail.floor_char_boundary(DETAIL_BYTES / 2), detail.len() - DETAIL_BYTES / 2);
        detail.replace_range(head..detail.ceil_char_boundary(tail), "…");
    }
    pb::Error {
        code: code.name().into(),
        detail,
        outcome: if code.may_have_happened() { "unknown" } else { "none" }.into(),
        state: state.map(|state| state.name().into()),
    }
}

pub fn summary(summary: Summary) -> pb::TransactionSummary {
    pb::TransactionSummary {
        id: summary.id().into(),
        state: summary.state.name().into(),
        conflict: summary.conflict == Some(Conflict::Open),
        created: summary.created,
        message_ids: summary.message_ids().map(MessageId::to_text).collect(),
        released_as: (summary.conflict == Some(Conflict::Released)).then(|| summary.release_id()),
    }
}

/// All that there is to tell of one transaction.
pub async fn whole(stream: &Stream, found: &Transaction) -> Result<pb::Transaction, Error> {
    let mut view = transaction(stream, found, true);
    for (shown, delivery) in
        view.messages.iter_mut().flat_map(|message| &mut message.routes).zip(&found.status.deliveries)
    {
        shown.held_back_by = stream.held_back_by(found, delivery).await?;
    }
    Ok(view)
}

/// `full` adds the bodies and the timeline.
pub fn transaction(stream: &Stream, transaction: &Transaction, full: bool) -> pb::Transaction {
    let Transaction { record, status } = transaction;
    let content = &record.content;
    let mut messages: Vec<_> = (0..).zip(&content.messages).map(|(at, it)| stored(record, at, it, full)).collect();
    for delivery in &status.deliveries {
        messages[usize::from(delivery.message)].routes.push(pb::Delivery {
            route: stream.lane_name(delivery.lane),
            state: delivery.state.name().into(),
            attempts: delivery.attempts,
            at: text::of_time(delivery.at),
            last_error: transaction.last_error(delivery.message, delivery.lane).map(String::from),
            held_back_by: None,
        });
    }
    pb::Transaction {
        id: content.id.clone(),
        state: status.state().name().into(),
        conflict: status.has_open_conflict(),
        stream: stream.name().stream.clone(),
        business_key: content.business_key.clone(),
        order_key: content.order_key.clone(),
        origin: content.origin.clone(),
        fence: content.fence.clone(),
        prepared_at: text::of_time(record.prepared_at),
        decision: status.decision.as_ref().map(decision),
        checks: status.checks,
        check_at: status.decision.is_none().then(|| text::of_time(status.check_at)),
        finished_at: status.finished_at.map(text::of_time),
        released_as: (status.conflict == Some(Conflict::Released)).then(|| record.release_id()),
        messages,
        timeline: if full { timeline::of(stream, transaction) } else { Vec::new() },
    }
}

fn decision(decision: &Decision) -> pb::Decision {
    let (decider, actor) = match &decision.by {
        Decider::Producer => ("producer", None),
        Decider::CheckBack => ("check_back", None),
        Decider::Operator(actor) => ("operator", Some(actor)),
    };
    pb::Decision {
        outcome: outcome_name(decision.outcome).into(),
        decider: decider.into(),
        at: text::of_time(decision.at),
        by: actor.map(|actor| actor.name.clone()),
        reason: actor.and_then(|actor| actor.reason.clone()),
    }
}

pub fn outcome_name(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Commit => "commit",
        Outcome::Rollback => "rollback",
    }
}

fn stored(record: &Record, index: u16, message: &Message, with_body: bool) -> pb::StoredMessage {
    let pb::Message { topic, key, routing_key, tag, content_type, headers, delay, deliver_at, .. } = bodiless(message);
    pb::StoredMessage {
        id: record.message_id(index).to_text(),
        topic,
        body: with_body.then(|| message.body.clone()),
        size: message.body.len() as u64,
        key,
        routing_key,
        tag,
        content_type,
        headers,
        delay,
        deliver_at,
        routes: Vec::new(),
    }
}

/// A message as its producer gave it.
pub fn message(message: &Message) -> pb::Message {
    pb::Message { body: message.body.to_vec(), ..bodiless(message) }
}

fn bodiless(message: &Message) -> pb::Message {
    let (delay, deliver_at) = match message.schedule {
        Schedule::AtCommit => (None, None),
        Schedule::AfterCommit(delay) => (Some(text::of_duration(delay)), None),
        Schedule::At(time) => (None, Some(text::of_time(time))),
    };
    pb::Message {
        topic: message.topic.clone(),
        body: Vec::new(),
        key: message.key.clone(),
        routing_key: message.routing_key.clone(),
        tag: message.tag.clone(),
        content_type: message.content_type.clone(),
        headers: message.headers.iter().cloned().collect(),
        delay,
        deliver_at,
    }
}
