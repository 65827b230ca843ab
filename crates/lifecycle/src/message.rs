use crate::{Code, Error, Time};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub topic: String,
    pub body: Bytes,
    pub key: Option<String>,
    pub routing_key: Option<String>,
    pub tag: Option<String>,
    pub content_type: Option<String>,
    /// Sorted by name once validated, so that a repeat compares equal in any order.
    pub headers: Vec<(String, String)>,
    pub schedule: Schedule,
}

impl Message {
    /// The bytes of its text and body, for budgets.
    pub fn size(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, value)| name.len() + value.len()).sum();
        let keys = length(&self.key) + length(&self.routing_key) + length(&self.tag) + length(&self.content_type);
        self.topic.len() + self.body.len() + headers + keys
    }
}

fn length(text: &Option<String>) -> usize {
    text.as_ref().map_or(0, String::len)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schedule {
    #[default]
    AtCommit,
    AfterCommit(Duration),
    At(Time),
}

impl Schedule {
    pub(crate) fn due(self, committed_at: Time) -> Time {
        match self {
            Schedule::AtCommit => committed_at,
            // Times are rounded down, and a delay must never come out short.
            Schedule::AfterCommit(delay) => committed_at + delay + Duration::from_millis(1),
            Schedule::At(time) => time.max(committed_at),
        }
    }
}

/// What a producer says of a transaction. It never changes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub id: String,
    pub business_key: Option<String>,
    pub order_key: Option<String>,
    pub origin: Option<String>,
    pub fence: Option<String>,
    /// Empty only for a rollback that overtook its prepare.
    pub messages: Vec<Message>,
}

impl Content {
    pub fn key_of<'a>(&'a self, message: &'a Message) -> Option<&'a str> {
        message.key.as_deref().or(self.order_key.as_deref())
    }

    pub fn routing_key_of<'a>(&'a self, message: &'a Message) -> Option<&'a str> {
        message.routing_key.as_deref().or(self.key_of(message))
    }

    /// The bytes of text and bodies, for budgets.
    pub fn size(&self) -> usize {
        let keys = length(&self.business_key) + length(&self.order_key) + length(&self.origin) + length(&self.fence);
        self.id.len() + keys + self.messages.iter().map(Message::size).sum::<usize>()
    }

    /// Roughly what it takes in memory, where even an empty message costs something.
    pub fn weight(&self) -> usize {
        let parts = |message: &Message| 300 + 100 * message.headers.len();
        self.size() + self.messages.iter().map(parts).sum::<usize>()
    }

    /// A retry may come from another host, so `origin` is left out.
    pub(crate) fn repeats(&self, other: &Content) -> bool {
        (&self.business_key, &self.order_key, &self.fence, self.messages.len())
            == (&other.business_key, &other.order_key, &other.fence, other.messages.len())
            && self.messages.iter().zip(&other.messages).all(|(own, other)| own.repeats(other))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prepare {
    pub content: Content,
    pub check_after: Option<Duration>,
    /// Store and commit in one step.
    pub commit: bool,
    /// With `commit`: leave out every route but the built-in queue's, which is what a direct send has to store.
    pub only_to_queue: bool,
}

/// A transaction's content with its place in the stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The prepare sequence, which sets the order of G8.
    pub seq: u64,
    /// Drawn afresh whenever a stream starts, so that message ids do not repeat even after a restore from backup.
    pub nonce: u64,
    pub prepared_at: Time,
    pub content: Content,
}

impl Record {
    pub fn message_id(&self, index: u16) -> MessageId {
        MessageId { nonce: self.nonce, seq: self.seq, index }
    }

    pub fn holds(&self, id: MessageId) -> bool {
        self.message_id(id.index) == id && usize::from(id.index) < self.content.messages.len()
    }

    /// The id of the transaction that releasing this one's conflict makes.
    pub fn release_id(&self) -> String {
        format!("release-{}", self.message_id(0))
    }
}

/// Written as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId {
    pub nonce: u64,
    pub seq: u64,
    pub index: u16,
}

impl MessageId {
    /// Several times faster than `to_string`, which counts when every message needs two.
    pub fn to_text(self) -> String {
        const_hex::encode(
            (u128::from(self.nonce) << 64 | u128::from(self.seq) << 16 | u128::from(self.index)).to_be_bytes(),
        )
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.to_text())
    }
}

impl FromStr for MessageId {
    type Err = Error;

    fn from_str(text: &str) -> Result<MessageId, Error> {
        let malformed = |_| Error::new(Code::UnknownMessage, "a message id is 32 hexadecimal digits");
        let number = u128::from_be_bytes(const_hex::decode_to_array(text).map_err(malformed)?);
        Ok(MessageId { nonce: (number >> 64) as u64, seq: number as u64 >> 16, index: number as u16 })
    }
}
