//! Transactions and messages, for people.

use super::output::{escaped, fields, or_dash, table};
use itertools::Itertools;
use serde::Serialize;
use tmc_proto as pb;

/// `--json` has all of a body.
const BODY_BYTES_SHOWN: usize = 1024;

/// A message with the transaction that holds it.
#[derive(Serialize)]
pub struct Placed<'a> {
    transaction_id: &'a str,
    transaction_state: &'a str,
    stream: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    committed_at: Option<&'a str>,
    #[serde(flatten)]
    message: &'a pb::StoredMessage,
}

impl<'a> Placed<'a> {
    pub fn of(transaction: &'a pb::Transaction, message: &'a pb::StoredMessage) -> Placed<'a> {
        let pb::Transaction { id, state, stream, .. } = transaction;
        Placed {
            transaction_id: id,
            transaction_state: state,
            stream,
            committed_at: committed_at(transaction),
            message,
        }
    }
}

pub fn committed_at(transaction: &pb::Transaction) -> Option<&str> {
    transaction.decision.as_ref().filter(|decision| decision.outcome == "commit").map(|decision| &*decision.at)
}

fn state(state: &str, conflict: bool) -> String {
    if conflict { format!("{state}, conflict") } else { state.into() }
}

pub fn summary(summary: &pb::TransactionSummary) -> String {
    let released = summary.released_as.as_ref().map(|id| format!(", released as {id}")).unwrap_or_default();
    escaped(&format!("{}  {}{released}", summary.id, state(&summary.state, summary.conflict)))
}

pub fn listing(transactions: &[pb::Transaction]) -> String {
    let row = |it: &pb::Transaction| {
        let topics = it.messages.iter().map(|message| &message.topic).unique().join(",");
        [it.id.clone(), state(&it.state, it.conflict), it.prepared_at.clone(), or_dash(&it.business_key), topics]
    };
    table(&["ID", "STATE", "PREPARED", "BUSINESS KEY", "TOPICS"], transactions.iter().map(row))
}

pub fn transaction(it: &pb::Transaction) -> String {
    let decision = it.decision.as_ref().map(|decision| {
        let by = decision.by.as_ref().unwrap_or(&decision.decider);
        format!("{} at {} by {by}{}", decision.outcome, decision.at, why(&decision.reason))
    });
    let head = fields([
        ("transaction", Some(it.id.clone())),
        ("state", Some(state(&it.state, it.conflict))),
        ("stream", Some(it.stream.clone())),
        ("business key", it.business_key.clone()),
        ("order key", it.order_key.clone()),
        ("origin", it.origin.clone()),
        ("fence", it.fence.clone()),
        ("prepared", Some(it.prepared_at.clone())),
        ("decision", decision),
        ("checks", (it.checks > 0).then(|| it.checks.to_string())),
        ("next check", it.check_at.clone()),
        ("finished", it.finished_at.clone()),
        ("released as", it.released_as.clone()),
    ]);
    let timeline = table(&["TIME", "EVENT", "ROUTE", "BY", "DETAIL"], it.timeline.iter().map(event));
    [head].into_iter().chain(it.messages.iter().map(message)).chain([timeline]).join("\n\n")
}

fn why(reason: &Option<String>) -> String {
    reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
}

fn event(it: &pb::Event) -> [String; 5] {
    let repeats = it.times.map(|times| format!(" ({times} times, until {})", or_dash(&it.last_at))).unwrap_or_default();
    let detail = format!("{}{}{repeats}", it.detail, why(&it.reason));
    [it.at.clone(), it.event.clone(), or_dash(&it.route), or_dash(&it.by), detail]
}

fn message(it: &pb::StoredMessage) -> String {
    let named = [
        ("message", Some(it.id.clone())),
        ("topic", Some(it.topic.clone())),
        ("key", it.key.clone()),
        ("routing key", it.routing_key.clone()),
        ("tag", it.tag.clone()),
        ("content type", it.content_type.clone()),
        ("delay", it.delay.clone()),
        ("deliver at", it.deliver_at.clone()),
    ];
    let headers = it.headers.iter().map(|(name, value)| ("header", Some(format!("{name}: {value}"))));
    let head = fields(named.into_iter().chain(headers).chain([("body", Some(body(it)))]));
    if it.routes.is_empty() {
        return head;
    }
    let row = |it: &pb::Delivery| {
        let state = it.held_back_by.as_ref().map_or(it.state.clone(), |id| format!("held back by {id}"));
        [it.route.clone(), state, it.attempts.to_string(), it.at.clone(), or_dash(&it.last_error)]
    };
    format!("{head}\n\n{}", table(&["ROUTE", "STATE", "ATTEMPTS", "AT", "LAST ERROR"], it.routes.iter().map(row)))
}

/// Not yet escaped.
fn body(message: &pb::StoredMessage) -> String {
    let whole = message.body.as_deref().unwrap_or_default();
    let start = match str::from_utf8(whole) {
        Ok(text) => text[..text.floor_char_boundary(BODY_BYTES_SHOWN)].to_owned(),
        Err(_) => whole[..whole.len().min(BODY_BYTES_SHOWN)].escape_ascii().to_string(),
    };
    if whole.len() > BODY_BYTES_SHOWN { format!("{start}… ({} bytes in all)", whole.len()) } else { start }
}

pub fn placed(it: &Placed) -> String {
    let transaction = format!("{} ({})", it.transaction_id, it.transaction_state);
    let head = fields([("transaction", Some(transaction)), ("stream", Some(it.stream.into()))]);
    format!("{head}\n\n{}", message(it.message))
}

pub fn line(Placed { committed_at, message, .. }: &Placed) -> String {
    escaped(&format!("{}  {}  {}  {}", committed_at.unwrap_or("-"), message.id, message.topic, body(message)))
}
