//! Between the contract's messages and TMC's.

use super::pb;
use crate::rocketmq::intake::{Draft, ID, TRANSACTION};
use crate::rocketmq::{qualified, unqualified};
use md5::{Digest, Md5};
use std::collections::HashMap;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Kind, Record, Schedule, Time};
use tmc_remoting::Compression;
use tmc_remoting::properties::{self, KEYS, ORDER_KEY, TAGS, UNIQ_KEY};

const TRACE_CONTEXT: &str = "TRACE_CONTEXT";

pub fn status(code: pb::Code, message: impl Into<String>) -> Option<pb::Status> {
    Some(pb::Status { code: code.into(), message: message.into() })
}

pub fn status_of(result: Result<(), Error>) -> Option<pb::Status> {
    let Err(error) = result else { return status(pb::Code::Ok, "OK") };
    let code = match (error.code, error.code.kind()) {
        (Code::UnknownCall, _) => pb::Code::NotImplemented,
        (Code::UnknownTopic, _) => pb::Code::TopicNotFound,
        (Code::UnknownTransaction, _) => pb::Code::InvalidTransactionId,
        (Code::UnknownMessage, _) => pb::Code::InvalidReceiptHandle,
        (Code::InvalidFilter, _) => pb::Code::IllegalFilterExpression,
        (_, Kind::Invalid | Kind::NotFound | Kind::Conflict) => pb::Code::BadRequest,
        (_, Kind::TooLarge) => pb::Code::MessageBodyTooLarge,
        (_, Kind::Unauthenticated) => pb::Code::Unauthorized,
        (_, Kind::Forbidden) => pb::Code::Forbidden,
        (_, Kind::Overloaded) => pb::Code::TooManyRequests,
        (_, Kind::Full | Kind::Unavailable | Kind::Internal) => pb::Code::InternalServerError,
    };
    status(code, error.to_string())
}

/// The status that a request's entries share, if they do.
pub fn overall<'a>(mut statuses: impl Iterator<Item = &'a Option<pb::Status>>) -> Option<pb::Status> {
    let Some(first) = statuses.next() else { return status_of(Ok(())) };
    if statuses.all(|other| other == first) {
        first.clone()
    } else {
        status(pb::Code::MultipleResults, "see the entries")
    }
}

pub fn name_of(resource: &Option<pb::Resource>) -> String {
    resource.as_ref().map(|it| qualified(&it.resource_namespace, &it.name)).unwrap_or_default()
}

pub fn namespace_of(resource: &Option<pb::Resource>) -> &str {
    resource.as_ref().map_or("", |it| &it.resource_namespace)
}

impl From<Duration> for pb::Span {
    fn from(duration: Duration) -> pb::Span {
        pb::Span { seconds: duration.as_secs() as i64, nanos: duration.subsec_nanos() as i32 }
    }
}

impl From<pb::Span> for Duration {
    fn from(span: pb::Span) -> Duration {
        Duration::from_secs(span.seconds.max(0) as u64) + Duration::from_nanos(span.nanos.max(0) as u64)
    }
}

pub fn draft_of(message: pb::Message, body_bytes: usize) -> Result<Draft, Error> {
    let system = *message.system_properties.unwrap_or_default();
    let unknown = |what| move |_| Error::new(Code::UnknownCall, format!("TMC does not support this {what}"));
    let body = match pb::Encoding::try_from(system.body_encoding).map_err(unknown("encoding"))? {
        // Some clients mean zlib by it.
        pb::Encoding::Gzip if message.body.starts_with(b"\x1f") => {
            Compression::Gzip.inflate(&message.body, body_bytes)?
        }
        pb::Encoding::Gzip => Compression::Zlib.inflate(&message.body, body_bytes)?,
        _ => message.body,
    };
    let sort = pb::MessageType::try_from(system.message_type).map_err(unknown("type of message"))?;
    let (mut draft, keys) = (Draft::new(name_of(&message.topic), body), system.keys.join(" "));
    message.user_properties.iter().try_for_each(|(name, value)| draft.take_property(name, value))?;
    let own = [
        (UNIQ_KEY, Some(system.message_id)),
        (KEYS, Some(keys)),
        (TAGS, system.tag),
        (ORDER_KEY, system.message_group),
        (TRACE_CONTEXT, system.trace_context),
    ];
    for (name, value) in own {
        value.filter(|value| !value.is_empty()).map_or(Ok(()), |value| draft.take_property(name, &value))?;
    }
    if let Some(time) = system.delivery_timestamp {
        draft.message.schedule = Schedule::At(Time::ZERO + Duration::from(time));
    }
    draft.is_half = sort == pb::MessageType::Transaction;
    draft.check_after = system.orphaned_transaction_recovery_duration.map(Duration::from).or(draft.check_after);
    Ok(draft)
}

/// `lease` is a consumer's receipt and attempt.
pub fn message_of(record: &Record, index: u16, namespace: &str, lease: Option<(String, u32)>) -> pb::Message {
    let (content, id) = (&record.content, record.message_id(index).to_text());
    let message = &content.messages[usize::from(index)];
    let more = properties::standard(&id, content, message).chain([(ID, &*id), (TRANSACTION, &content.id)]);
    let mut user = HashMap::from_iter(message.headers.iter().cloned());
    user.extend(more.map(|(name, value)| (name.into(), value.into())));
    let since_1970 = |time: Time| Some(time.since(Time::ZERO).into());
    let sort = match (&lease, &content.order_key, message.schedule) {
        (None, ..) => pb::MessageType::Transaction,
        (_, Some(_), _) => pb::MessageType::Fifo,
        (.., Schedule::AtCommit) => pb::MessageType::Normal,
        _ => pb::MessageType::Delay,
    };
    // Clients write a CRC in different ways, and MD5 alike.
    let checksum = const_hex::encode_upper(Md5::digest(&message.body));
    let system = pb::SystemProperties {
        tag: user.remove(TAGS),
        keys: user.remove(KEYS).iter().flat_map(|keys| keys.split(' ')).map(String::from).collect(),
        message_id: user.remove(UNIQ_KEY).unwrap_or_default(),
        message_group: user.remove(ORDER_KEY),
        trace_context: user.remove(TRACE_CONTEXT),
        body_digest: Some(pb::Digest { r#type: pb::digest::Type::Md5.into(), checksum }),
        body_encoding: pb::Encoding::Identity.into(),
        message_type: sort.into(),
        born_timestamp: since_1970(record.prepared_at),
        born_host: content.origin.clone().unwrap_or_default(),
        store_timestamp: since_1970(record.prepared_at),
        delivery_timestamp: if let Schedule::At(time) = message.schedule { since_1970(time) } else { None },
        delivery_attempt: lease.as_ref().map(|(_, attempt)| *attempt as i32),
        receipt_handle: lease.map(|(receipt, _)| receipt),
        orphaned_transaction_recovery_duration: None,
    };
    let topic =
        pb::Resource { resource_namespace: namespace.into(), name: unqualified(namespace, &message.topic).into() };
    pb::Message {
        topic: Some(topic),
        user_properties: user,
        system_properties: Some(system.into()),
        body: message.body.to_vec(),
    }
}
