//! The requests whose JSON differs from their protobuf, because a body can be text, JSON or base64.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::fmt;
use tmc_lifecycle::{Code, Error, limits};
use tmc_proto as pb;
use utoipa::ToSchema;

/// For a call that takes no fields.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

/// What a producer says of a transaction.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a transaction, as an object")]
pub struct NewTransaction {
    /// TMC makes one if it is left out. Make it yourself, so that a retry is safe.
    id: Option<String>,
    business_key: Option<String>,
    /// Transactions with the same one arrive in the order they were prepared.
    order_key: Option<String>,
    /// The producing host.
    origin: Option<String>,
    /// The fence database that the business transaction will write.
    fence: Option<String>,
    /// A duration: when the first check-back is due. Defaults to the stream's `check.after`.
    check_after: Option<String>,
    /// Store and send in one step.
    commit: Option<bool>,
    #[serde(default, deserialize_with = "limited")]
    #[schema(required, min_items = 1)]
    messages: Vec<Message>,
}

/// A message as a producer gives it. It has either `body` or `body_base64`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a message, as an object")]
pub struct Message {
    topic: String,
    /// A string, sent as UTF-8, or an object or array, sent exactly as written with the type `application/json`.
    #[schema(value_type = Option<Value>)]
    body: Option<Box<RawValue>>,
    body_base64: Option<String>,
    /// Defaults to the transaction's `order_key`.
    key: Option<String>,
    /// Defaults to `key`.
    routing_key: Option<String>,
    tag: Option<String>,
    content_type: Option<String>,
    /// Names that start with `tmc-` are reserved.
    #[schema(value_type = Option<BTreeMap<String, String>>)]
    headers: Option<Headers>,
    /// A duration that runs from the commit. It cannot go with `deliver_at` or an `order_key`.
    delay: Option<String>,
    /// A time. It cannot go with `delay` or an `order_key`.
    deliver_at: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchRequest {
    #[serde(deserialize_with = "limited")]
    pub calls: Vec<Call>,
    /// Marks the commits and rollbacks as an operator's.
    pub by: Option<String>,
    pub reason: Option<String>,
}

/// Has exactly one of its fields.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "a call, as an object")]
pub struct Call {
    prepare: Option<NewTransaction>,
    /// A transaction's id.
    commit: Option<String>,
    /// A transaction's id.
    rollback: Option<String>,
    ack: Option<Ack>,
}

/// The consumer's own ack of a message of this stream.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an ack, as an object")]
pub struct Ack {
    /// The message's id.
    id: String,
    route: Option<String>,
}

impl TryFrom<Call> for pb::Call {
    type Error = Error;

    fn try_from(Call { prepare, commit, rollback, ack }: Call) -> Result<pb::Call, Error> {
        use pb::call::Call as Given;
        let call = match (prepare, commit, rollback, ack) {
            (Some(transaction), None, None, None) => Some(Given::Prepare(transaction.try_into()?)),
            (None, Some(id), None, None) => Some(Given::Commit(id)),
            (None, None, Some(id), None) => Some(Given::Rollback(id)),
            (None, None, None, Some(Ack { id, route })) => Some(Given::Ack(pb::MessageAck { id, route })),
            _ => None,
        };
        Ok(pb::Call { call })
    }
}

impl TryFrom<NewTransaction> for pb::NewTransaction {
    type Error = Error;

    fn try_from(form: NewTransaction) -> Result<pb::NewTransaction, Error> {
        let NewTransaction { id, business_key, order_key, origin, fence, check_after, commit, messages } = form;
        // JSON can tell an empty id from none, and an empty one is a slip that would make retries unsafe.
        id.as_deref().map_or(Ok(()), |id| limits::name("id", id))?;
        let (id, commit) = (id.unwrap_or_default(), commit.unwrap_or_default());
        let messages = messages.into_iter().map(pb::Message::try_from).collect::<Result<_, _>>()?;
        Ok(pb::NewTransaction { id, business_key, order_key, origin, fence, check_after, commit, messages })
    }
}

impl TryFrom<Message> for pb::Message {
    type Error = Error;

    fn try_from(form: Message) -> Result<pb::Message, Error> {
        let Message { topic, body, body_base64, key, routing_key, tag, mut content_type, headers, delay, deliver_at } =
            form;
        let invalid = |detail| Error::new(Code::InvalidField, detail);
        let body = match (body, body_base64) {
            (Some(raw), None) if raw.get().starts_with('"') => serde_json::from_str::<String>(raw.get())
                .map_err(|error| Error::new(Code::Malformed, format!("`body` is not valid text: {error}")))?
                .into_bytes(),
            (Some(raw), None) if raw.get().starts_with(['{', '[']) => {
                content_type.get_or_insert_with(|| "application/json".into());
                Box::<str>::from(raw).into_boxed_bytes().into_vec()
            }
            (Some(_), None) => return Err(invalid("`body` must be a string, an object or an array")),
            (None, Some(text)) => from_base64(text)?,
            _ => return Err(invalid("a message needs exactly one of `body` and `body_base64`")),
        };
        let headers = headers.unwrap_or_default().0;
        Ok(pb::Message { topic, body, key, routing_key, tag, content_type, headers, delay, deliver_at })
    }
}

/// Takes either alphabet, with or without padding and line breaks.
fn from_base64(mut text: String) -> Result<Vec<u8>, Error> {
    let decode = |text: &str| {
        let text = text.trim_end_matches('=');
        BASE64_STANDARD_NO_PAD.decode(text).or_else(|error| BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| error))
    };
    let decoded = decode(&text).or_else(|_| {
        text.retain(|letter| !matches!(letter, '\r' | '\n'));
        decode(&text)
    });
    decoded.map_err(|error| Error::new(Code::InvalidField, format!("`body_base64` is not base64: {error}")))
}

/// How many messages an element of a list counts for.
trait Counted {
    fn messages(&self) -> usize {
        1
    }
}

impl Counted for Message {}

impl Counted for Call {
    fn messages(&self) -> usize {
        self.prepare.as_ref().map_or(1, |transaction| transaction.messages.len().max(1))
    }
}

/// Stops at the limit, since a few bytes of JSON can take hundreds in memory.
fn limited<'de, D: Deserializer<'de>, T: Counted + Deserialize<'de>>(deserializer: D) -> Result<Vec<T>, D::Error> {
    struct Limited<T>(Vec<T>);

    impl<'de, T: Counted + Deserialize<'de>> Visitor<'de> for Limited<T> {
        type Value = Vec<T>;

        fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
            out.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(mut self, mut elements: A) -> Result<Vec<T>, A::Error> {
            let mut messages = 0;
            while let Some(element) = elements.next_element::<T>()? {
                messages += element.messages();
                limits::at_most("messages in a request", messages, limits::REQUEST_MESSAGES)
                    .map_err(de::Error::custom)?;
                self.0.push(element);
            }
            Ok(self.0)
        }
    }

    deserializer.deserialize_seq(Limited(Vec::new()))
}

/// A plain map would drop the first of two headers with one name in silence.
#[derive(Default)]
struct Headers(BTreeMap<String, String>);

impl<'de> Deserialize<'de> for Headers {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Headers, D::Error> {
        deserializer.deserialize_map(Headers::default())
    }
}

impl<'de> Visitor<'de> for Headers {
    type Value = Headers;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object whose values are strings")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Headers, A::Error> {
        while let Some((name, value)) = entries.next_entry::<String, String>()? {
            if self.0.contains_key(&name) {
                return Err(de::Error::custom(format!("the header {name:?} is given twice")));
            }
            self.0.insert(name, value);
        }
        Ok(self)
    }
}
