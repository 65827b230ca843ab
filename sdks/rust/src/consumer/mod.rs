mod feed;
mod settles;

pub use settles::Settling;

use crate::client::LONGEST_WAIT;
use crate::message::duration_text;
use crate::{Client, Error, link};
use bytes::Bytes;
use feed::Feed;
use settles::how;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_proto::{OpenConsume, ReceivedMessage, Settle, Settlement};

const PREFETCH: RangeInclusive<usize> = 1..=65_536;
/// With less, a message could use up half of it on its way here.
const SHORTEST_VISIBILITY: Duration = Duration::from_millis(100);
/// Keeps a frame of nacks small. It is within the server's limit in any script.
const REASON_CHARS: usize = 250;

/// Made by [`Client::consumer`].
#[derive(Debug)]
#[must_use]
pub struct ConsumerBuilder {
    client: Client,
    open: OpenConsume,
    prefetch: usize,
    visibility: Duration,
}

impl ConsumerBuilder {
    pub(crate) fn new(client: Client, topic: String, group: String) -> ConsumerBuilder {
        let open = OpenConsume { topic, group, ..OpenConsume::default() };
        ConsumerBuilder { client, open, prefetch: 100, visibility: Duration::from_secs(30) }
    }

    /// How many messages may wait in this consumer, from 1 to 65,536. 100 by default.
    pub fn prefetch(self, prefetch: usize) -> Self {
        Self { prefetch, ..self }
    }

    /// A message that is not settled within this time spends an attempt and returns. 30 seconds by default. A receive
    /// hands out a message only with at least half of it left.
    pub fn visibility(self, visibility: Duration) -> Self {
        Self { visibility: visibility.min(LONGEST_WAIT), ..self }
    }

    /// Such as `paid || refunded`. It becomes a new group's filter, and must equal an existing group's.
    pub fn tags(mut self, tags: impl Into<String>) -> Self {
        self.open.tags = Some(tags.into());
        self
    }

    /// An expression over headers, such as `region = 'eu' AND amount > 100`. It belongs to the group, as `tags` does.
    pub fn filter(mut self, filter: impl Into<String>) -> Self {
        self.open.filter = Some(filter.into());
        self
    }

    /// Keeps trying until the client's timeout. A refusal, such as a wrong key, ends it at once.
    pub async fn connect(self) -> Result<Consumer, Error> {
        let ConsumerBuilder { client, open, prefetch, visibility } = self;
        if !PREFETCH.contains(&prefetch) {
            return Err(Error::invalid(format!("`prefetch` must be from 1 to {}", PREFETCH.end())));
        }
        if visibility < SHORTEST_VISIBILITY {
            return Err(Error::invalid(format!("`visibility` must be at least {SHORTEST_VISIBILITY:?}")));
        }
        let open = OpenConsume { visibility: Some(duration_text(visibility)), ..open };
        let feed = Arc::new(Feed::new(client, open, prefetch, visibility));
        link::start(feed.clone());
        let handle = Arc::new(Handle(feed));
        handle.0.link.first_opened().await?;
        Ok(Consumer { handle })
    }
}

/// A member of a group of the built-in queue. Clones share its connection and its prefetched messages.
#[derive(Clone)]
pub struct Consumer {
    handle: Arc<Handle>,
}

/// Closes the feed when the last clone of a consumer goes.
struct Handle(Arc<Feed>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Consumer {
    /// The next message, or `None` if none came within `wait`. Dropping the future loses nothing.
    pub async fn receive(&self, wait: Duration) -> Result<Option<Delivery>, Error> {
        Ok(self.receive_batch(1, wait).await?.pop())
    }

    /// Waits up to `wait` for one message, and gives up to `max` of those that are here.
    ///
    /// A short outage only delays messages. A wait that ends empty is the error `unavailable` once the server has been
    /// out of reach for the client's timeout; the consumer goes on reconnecting.
    pub async fn receive_batch(&self, max: usize, wait: Duration) -> Result<Vec<Delivery>, Error> {
        if max == 0 {
            return Err(Error::invalid("`max` must be above zero"));
        }
        // A loop that always finds a message must still let the connection's tasks run.
        tokio::task::coop::consume_budget().await;
        let (feed, mut deliveries, mut deadline) = (&self.handle.0, Vec::new(), None);
        loop {
            let news = feed.news.notified();
            feed.take(max, &mut deliveries)?;
            if !deliveries.is_empty() {
                return Ok(deliveries);
            }
            let deadline = *deadline.get_or_insert_with(|| tokio::time::Instant::now() + wait.min(LONGEST_WAIT));
            if tokio::time::timeout_at(deadline, news).await.is_err() {
                return feed.check_reach().map(|()| deliveries);
            }
        }
    }

    /// The message is done with. The ack leaves with all others that are waiting, whether or not it is awaited.
    pub fn ack(&self, delivery: Delivery) -> Settling {
        self.handle.0.settle(&how(Settlement::Ack), delivery.message.receipt)
    }

    /// Spends an attempt. The message returns after `delay`, or else by the retry policy. The start of `reason` goes on
    /// the transaction's timeline.
    pub fn nack(&self, delivery: Delivery, reason: &str, delay: Option<Duration>) -> Settling {
        let (reason, delay) = (Some(reason.chars().take(REASON_CHARS).collect()), delay.map(duration_text));
        self.handle.0.settle(&Settle { reason, delay, ..how(Settlement::Nack) }, delivery.message.receipt)
    }

    /// Gives back a message that was never started on. It returns at once, and no attempt is spent.
    pub fn release(&self, delivery: Delivery) -> Settling {
        self.handle.0.settle(&how(Settlement::Release), delivery.message.receipt)
    }

    /// Closes every clone: sends the acks that are waiting, and releases the messages that were not handed out. The
    /// error is that of the first ack, nack or release that ever failed to reach the server.
    pub async fn close(&self) -> Result<(), Error> {
        let feed = &self.handle.0;
        feed.close();
        feed.link.ended().await;
        feed.take_failure().map_or(Ok(()), Err)
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Consumer").finish_non_exhaustive()
    }
}

/// A received message. One that is dropped unsettled returns when its visibility time ends.
#[derive(Debug)]
pub struct Delivery {
    message: ReceivedMessage,
    expires_at: Instant,
}

impl Delivery {
    /// A duplicate carries the same one.
    pub fn id(&self) -> &str {
        &self.message.id
    }

    pub fn transaction_id(&self) -> &str {
        &self.message.transaction_id
    }

    /// 1 for the first.
    pub fn attempt(&self) -> u32 {
        self.message.attempt
    }

    pub fn topic(&self) -> &str {
        &self.message.topic
    }

    /// It shares a buffer with the messages that came with it, so copy it to keep it for long.
    pub fn body(&self) -> &Bytes {
        &self.message.body
    }

    pub fn key(&self) -> Option<&str> {
        self.message.key.as_deref()
    }

    pub fn routing_key(&self) -> Option<&str> {
        self.message.routing_key.as_deref()
    }

    pub fn tag(&self) -> Option<&str> {
        self.message.tag.as_deref()
    }

    pub fn content_type(&self) -> Option<&str> {
        self.message.content_type.as_deref()
    }

    pub fn headers(&self) -> &BTreeMap<String, String> {
        &self.message.headers
    }

    pub fn business_key(&self) -> Option<&str> {
        self.message.business_key.as_deref()
    }

    pub fn order_key(&self) -> Option<&str> {
        self.message.order_key.as_deref()
    }

    /// After about this time, the message may go to another consumer.
    pub fn expires_at(&self) -> Instant {
        self.expires_at
    }
}
