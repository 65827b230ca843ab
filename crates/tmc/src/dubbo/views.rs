//! Results and errors as the API's Java objects.

use crate::api;
use tmc_dubbo::classic::Reply;
use tmc_dubbo::hessian::Value;
use tmc_lifecycle::{Error, Kind};
use tmc_proto as pb;

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Typed,
    /// The caller may have none of the API's classes.
    Generic,
}

impl Style {
    pub fn reply(self, result: Result<Value, Error>) -> Reply {
        match (result, self) {
            (Ok(value), Style::Typed) => Reply::Returned(value),
            (Ok(value), Style::Generic) => Reply::Returned(with_maps_for_objects(&value)),
            (Err(error), _) => self.failure(error),
        }
    }

    /// Dubbo retries a failure, and never an exception. So an exception always means that nothing happened (G1).
    fn failure(self, error: Error) -> Reply {
        let may_pass = matches!(error.code.kind(), Kind::Overloaded | Kind::Unavailable);
        let pb::Error { code, detail, outcome, state } = api::failure(error);
        let words = format!("{detail} ({code}, outcome {outcome})");
        if may_pass {
            return Reply::Failed(words);
        }
        let message = ("detailMessage", words.into());
        Reply::Threw(match self {
            Style::Typed => {
                Value::object("tmc.dubbo.TmcException", [message, ("code", code.into()), ("state", state.into())])
            }
            Style::Generic => Value::object("java.lang.IllegalStateException", [message]),
        })
    }
}

fn with_maps_for_objects(value: &Value) -> Value {
    match value {
        Value::Object(..) => Value::map(value.fields().map(|(name, value)| (name, with_maps_for_objects(value)))),
        Value::List(items) => Value::list(items.iter().map(with_maps_for_objects)),
        other => other.clone(),
    }
}

pub fn page(page: pb::ListReply) -> Value {
    let transactions = Value::list(page.transactions.into_iter().map(transaction));
    Value::object("tmc.dubbo.Page", [("transactions", transactions), ("next", page.next.into())])
}

pub fn transaction(transaction: pb::Transaction) -> Value {
    let fields = [
        ("id", transaction.id.into()),
        ("stream", transaction.stream.into()),
        ("state", transaction.state.into()),
        ("conflict", Value::Bool(transaction.conflict)),
        ("businessKey", transaction.business_key.into()),
        ("originHost", transaction.origin.into()),
        ("preparedAt", transaction.prepared_at.into()),
        ("decider", transaction.decision.map(|decision| decision.decider).into()),
        ("releasedAs", transaction.released_as.into()),
        ("messages", Value::list(transaction.messages.into_iter().map(message))),
    ];
    Value::object("tmc.dubbo.Transaction", fields)
}

fn message(message: pb::StoredMessage) -> Value {
    let fields = [
        ("id", message.id.into()),
        ("topic", message.topic.into()),
        ("key", message.key.into()),
        ("routingKey", message.routing_key.into()),
        ("payload", message.body.map(Value::Binary).into()),
        ("routes", Value::map(message.routes.into_iter().map(|delivery| (delivery.route, delivery.state)))),
    ];
    Value::object("tmc.dubbo.StoredMessage", fields)
}
