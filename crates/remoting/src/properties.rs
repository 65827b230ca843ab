//! A message's properties: names and values between two control characters, with no escapes.

use tmc_lifecycle::{Content, Message};

pub use tmc_lifecycle::rocketmq::{KEYS, UNIQ_KEY};

pub const TAGS: &str = "TAGS";
pub const ORDER_KEY: &str = "__SHARDINGKEY";
pub const PRODUCER_GROUP: &str = "PGROUP";
/// The header that keeps a message's `flag`, when that is not zero.
pub const FLAG: &str = "ROCKETMQ_FLAG";
/// Their length is a signed 16-bit number, and a broker adds a few of its own.
pub const MAX_BYTES: usize = 32_000;

const AFTER_NAME: char = '\u{1}';
const AFTER_VALUE: char = '\u{2}';

pub fn split(properties: &str) -> impl Iterator<Item = (&str, &str)> {
    properties.split(AFTER_VALUE).filter_map(|property| property.split_once(AFTER_NAME))
}

/// Fails with why they cannot be carried.
pub fn join<'a>(properties: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<String, String> {
    let mut joined = String::with_capacity(320);
    for (name, value) in properties {
        if [name, value].iter().any(|text| text.as_bytes().contains(&1) || text.as_bytes().contains(&2)) {
            return Err(format!("RocketMQ cannot carry the header {name:?}: U+0001 and U+0002 are its separators"));
        }
        joined.push_str(name);
        joined.push(AFTER_NAME);
        joined.push_str(value);
        joined.push(AFTER_VALUE);
    }
    match joined.len() {
        ..=MAX_BYTES => Ok(joined),
        bytes => Err(format!("the keys and headers take {bytes} bytes, and RocketMQ carries {MAX_BYTES}")),
    }
}

/// Whether brokers or clients act on the property, drop it or write over it.
pub fn is_reserved(name: &str) -> bool {
    name.starts_with("TIMER_")
        || matches!(
            name,
            "CHECK_IMMUNITY_TIME_IN_SECONDS"
                | "CLUSTER"
                | "CONSUME_START_TIME"
                | "DELAY"
                | "INNER_MULTI_DISPATCH"
                | "MAX_OFFSET"
                | "MAX_RECONSUME_TIMES"
                | "MIN_OFFSET"
                | "MSG_REGION"
                | "POP_CK"
                | "REAL_QID"
                | "REAL_TOPIC"
                | "RECONSUME_TIME"
                | "RETRY_TOPIC"
                | TAGS
                | "TRACE_ON"
                | "TRANSACTION_CHECK_TIMES"
                | "TRAN_MSG"
                | "WAIT"
                | "__STARTDELIVERTIME"
                | "__transactionId__"
        )
}

/// The properties that RocketMQ's clients look for, as far as the message's headers do not have them.
pub fn standard<'a>(
    id: &'a str,
    content: &'a Content,
    message: &'a Message,
) -> impl Iterator<Item = (&'a str, &'a str)> {
    let unless_given = |name, value: Option<&'a str>| (name, value.filter(|_| message.header(name).is_none()));
    let all = [
        unless_given(UNIQ_KEY, Some(id)),
        unless_given(KEYS, message.key.as_deref()),
        unless_given(ORDER_KEY, content.order_key.as_deref()),
        (TAGS, message.tag.as_deref()),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

pub fn flag_of(message: &Message) -> i32 {
    message.header(FLAG).and_then(|flag| flag.parse().ok()).unwrap_or_default()
}
