use std::time::{Duration, SystemTime, UNIX_EPOCH};
use tmc_proto::NewTransaction;

/// The last second that RFC 3339 can write.
const END_OF_9999: Duration = Duration::from_secs(253_402_300_799);

/// Rounds up, since the server counts whole milliseconds.
pub(crate) fn duration_text(duration: Duration) -> String {
    format!("{}ms", duration.as_nanos().div_ceil(1_000_000))
}

/// A message to send.
#[derive(Clone, Debug)]
pub struct Message(tmc_proto::Message);

impl Message {
    pub fn new(topic: impl Into<String>, body: impl Into<Vec<u8>>) -> Message {
        Message(tmc_proto::Message { topic: topic.into(), body: body.into(), ..Default::default() })
    }

    /// Kafka's record key. It defaults to the transaction's order key.
    pub fn key(mut self, key: impl Into<String>) -> Message {
        self.0.key = Some(key.into());
        self
    }

    /// RabbitMQ's routing key. It defaults to the key.
    pub fn routing_key(mut self, routing_key: impl Into<String>) -> Message {
        self.0.routing_key = Some(routing_key.into());
        self
    }

    /// Routes and groups can filter by it.
    pub fn tag(mut self, tag: impl Into<String>) -> Message {
        self.0.tag = Some(tag.into());
        self
    }

    pub fn content_type(mut self, content_type: impl Into<String>) -> Message {
        self.0.content_type = Some(content_type.into());
        self
    }

    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Message {
        self.0.headers.insert(name.into(), value.into());
        self
    }

    /// Delivers it this long after the commit.
    pub fn delay(mut self, delay: Duration) -> Message {
        self.0.delay = Some(duration_text(delay));
        self
    }

    /// Delivers it no sooner than this.
    pub fn deliver_at(mut self, time: SystemTime) -> Message {
        let time = time.clamp(UNIX_EPOCH, UNIX_EPOCH + END_OF_9999);
        self.0.deliver_at = Some(humantime::format_rfc3339_millis(time).to_string());
        self
    }
}

/// Messages that share one outcome. A [`Message`] alone converts into one.
#[derive(Clone, Debug)]
pub struct Transaction(pub(crate) NewTransaction);

impl Transaction {
    pub fn new(message: Message) -> Transaction {
        Transaction(NewTransaction { messages: vec![message.0], ..Default::default() })
    }

    /// Adds another message.
    pub fn message(mut self, message: Message) -> Transaction {
        self.0.messages.push(message.0);
        self
    }

    /// Replaces the id that the SDK would make. An id stands for one attempt: a business transaction that is tried
    /// again needs a new one.
    pub fn id(mut self, id: impl Into<String>) -> Transaction {
        self.0.id = id.into();
        self
    }

    /// Your own name for the work, such as an order number. Checkers get it, and operators can search by it.
    pub fn business_key(mut self, business_key: impl Into<String>) -> Transaction {
        self.0.business_key = Some(business_key.into());
        self
    }

    /// Transactions with the same one arrive in the order they were prepared.
    pub fn order_key(mut self, order_key: impl Into<String>) -> Transaction {
        self.0.order_key = Some(order_key.into());
        self
    }

    /// When the first check-back is due, in place of the stream's `check.after`.
    pub fn check_after(mut self, after: Duration) -> Transaction {
        self.0.check_after = Some(duration_text(after));
        self
    }
}

impl From<Message> for Transaction {
    fn from(message: Message) -> Transaction {
        Transaction::new(message)
    }
}

/// For callers that hold the contract's own type.
impl From<NewTransaction> for Transaction {
    fn from(transaction: NewTransaction) -> Transaction {
        Transaction(transaction)
    }
}
