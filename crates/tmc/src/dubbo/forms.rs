//! From the API's Java objects to the contract's types.

use super::targets::{Targets, topic_for};
use std::collections::BTreeMap;
use std::net::IpAddr;
use tmc_connectors::Place;
use tmc_dubbo::hessian::Value;
use tmc_lifecycle::{Code, Error, Message, limits};
use tmc_proto as pb;

const OF_TRANSACTION: [&str; 4] = ["application", "stream", "businessKey", "orderKey"];
const OF_MESSAGE: [&str; 7] = ["id", "originHost", "payload", "contentType", "tag", "headers", "delayMillis"];
const OF_OPERATION: [&str; 8] = ["application", "stream", "id", "by", "reason", "message", "route", "force"];
const OF_QUERY: [&str; 8] = ["application", "stream", "state", "businessKey", "topic", "conflict", "limit", "cursor"];

/// An object, or the map that stands for one in a generic call.
pub struct Form<'a>(&'a Value);

fn invalid<T>(name: &str, fault: &str) -> Result<T, Error> {
    Err(Error::new(Code::InvalidField, format!("`{name}` {fault}")))
}

pub fn text<'a>(name: &str, value: &'a Value) -> Result<Option<&'a str>, Error> {
    match value {
        Value::Null => Ok(None),
        Value::Text(text) => Ok(Some(text)),
        _ => invalid(name, "must be a string"),
    }
}

impl<'a> Form<'a> {
    /// A field that TMC does not know may be there only as null, so that nothing a caller asks for is passed over.
    fn of(name: &str, value: &'a Value, known: &[&[&str]]) -> Result<Form<'a>, Error> {
        if !matches!(value, Value::Object(..) | Value::Map(_)) {
            return invalid(name, "must be an object, and not null");
        }
        let is_known = |field| field == "class" || known.iter().any(|fields| fields.contains(&field));
        match value.fields().find(|&(field, value)| *value != Value::Null && !is_known(field)) {
            Some((field, _)) => Err(Error::new(Code::UnknownField, format!("`{name}` has no field {field:?}"))),
            None => Ok(Form(value)),
        }
    }

    pub fn of_operation(value: &'a Value) -> Result<Form<'a>, Error> {
        Form::of("operation", value, &[&OF_OPERATION])
    }

    pub fn of_query(value: &'a Value) -> Result<Form<'a>, Error> {
        Form::of("query", value, &[&OF_QUERY])
    }

    /// At least one.
    pub fn of_messages(values: &'a [Value]) -> Result<Vec<Form<'a>>, Error> {
        let Some(first) = values.first() else {
            return Err(Error::new(Code::EmptyTransaction, "a transaction needs at least one message"));
        };
        limits::at_most("messages in a transaction", values.len(), limits::MESSAGES)?;
        let form = |value: &'a Value| {
            let of_broker = match (value.field("topic"), value.field("exchange")) {
                (Some(_), _) => &["topic", "key"][..],
                (_, Some(_)) => &["exchange", "routingKey"],
                (None, None) => &["key", "routingKey"],
            };
            let form = Form::of("message", value, &[&OF_TRANSACTION, &OF_MESSAGE, of_broker])?;
            let differs = |name: &&str| !std::ptr::eq(value, first) && value.field(name) != first.field(name);
            let differing = OF_TRANSACTION.into_iter().find(differs);
            differing.map_or(Ok(form), |name| invalid(name, "differs among the messages of one transaction"))
        };
        values.iter().map(form).collect()
    }

    pub fn text(&self, name: &str) -> Result<Option<&'a str>, Error> {
        self.0.field(name).map_or(Ok(None), |value| text(name, value))
    }

    fn owned(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.text(name)?.map(String::from))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>, Error> {
        match self.0.field(name) {
            None => Ok(None),
            Some(Value::Bool(flag)) => Ok(Some(*flag)),
            Some(_) => invalid(name, "must be true or false"),
        }
    }

    fn count(&self, name: &str) -> Result<Option<u64>, Error> {
        match self.0.field(name) {
            None => Ok(None),
            Some(&Value::Int(count @ 0..)) => Ok(Some(count as u64)),
            Some(&Value::Long(count @ 0..)) => Ok(Some(count as u64)),
            Some(_) => invalid(name, "must be a whole number, and not negative"),
        }
    }

    pub fn transaction(&self, messages: Vec<pb::Message>, peer: IpAddr) -> Result<pb::NewTransaction, Error> {
        let Some(id) = self.owned("id")?.filter(|id| !id.is_empty()) else {
            return invalid("id", "is missing, and without it a prepare that Dubbo retries would be stored twice");
        };
        Ok(pb::NewTransaction {
            id,
            business_key: self.owned("businessKey")?,
            order_key: self.owned("orderKey")?,
            origin: Some(self.owned("originHost")?.unwrap_or_else(|| peer.to_canonical().to_string())),
            messages,
            ..Default::default()
        })
    }

    pub fn message(&self, targets: Option<&Targets>) -> Result<pb::Message, Error> {
        let routing_key = self.text("routingKey")?;
        let labels =
            Message { tag: self.owned("tag")?, headers: self.headers()?.into_iter().collect(), ..Message::default() };
        let topic = match (self.text("topic")?, self.text("exchange")?) {
            (Some(topic), _) => topic_for(targets, &[(Place::KafkaTopic, topic)], &labels)?,
            // The default exchange leads to the queue that the routing key names.
            (_, Some("")) => {
                topic_for(targets, &[(Place::Queue, routing_key.unwrap_or_default()), (Place::Exchange, "")], &labels)?
            }
            (_, Some(exchange)) => topic_for(targets, &[(Place::Exchange, exchange)], &labels)?,
            (None, None) => return invalid("message", "names neither a `topic` nor an `exchange`"),
        };
        let body = match self.0.field("payload") {
            None => Vec::new(),
            Some(Value::Binary(bytes)) => bytes.to_vec(),
            Some(Value::Text(text)) => text.clone().into(),
            Some(_) => return invalid("payload", "must be bytes or a string"),
        };
        Ok(pb::Message {
            topic: topic.into(),
            body,
            key: self.owned("key")?,
            routing_key: routing_key.map(String::from),
            tag: labels.tag,
            content_type: self.owned("contentType")?,
            headers: labels.headers.into_iter().collect(),
            delay: self.count("delayMillis")?.filter(|&millis| millis > 0).map(|millis| format!("{millis}ms")),
            deliver_at: None,
        })
    }

    fn headers(&self) -> Result<BTreeMap<String, String>, Error> {
        let header = |(name, value): &(Value, Value)| Some((name.as_text()?.into(), value.as_text()?.into()));
        let headers = match self.0.field("headers") {
            None => Some(BTreeMap::new()),
            Some(Value::Map(entries)) => entries.iter().map(header).collect(),
            Some(_) => None,
        };
        headers.map_or_else(|| invalid("headers", "must map strings to strings, with no null"), Ok)
    }

    pub fn action(&self) -> Result<pb::ActionRequest, Error> {
        Ok(pb::ActionRequest {
            stream: self.owned("stream")?.unwrap_or_default(),
            id: self.owned("id")?.unwrap_or_default(),
            by: self.owned("by")?,
            reason: self.owned("reason")?,
            message: self.owned("message")?,
            route: self.owned("route")?,
        })
    }

    pub fn query(&self) -> Result<pb::ListRequest, Error> {
        Ok(pb::ListRequest {
            stream: self.owned("stream")?.unwrap_or_default(),
            state: self.owned("state")?,
            business_key: self.owned("businessKey")?,
            topic: self.owned("topic")?,
            conflict: self.flag("conflict")?,
            limit: self.count("limit")?.map(|limit| limit.try_into().unwrap_or(u32::MAX)),
            cursor: self.owned("cursor")?,
            ..Default::default()
        })
    }
}
