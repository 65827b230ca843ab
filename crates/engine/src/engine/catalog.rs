//! The streams of one configuration, and finding one of them.

use crate::Stream;
use crate::cluster::Tenancy;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error, MessageId, Transaction};

/// It never changes. A stream that stays in the configuration is the same one in the next catalog.
#[derive(Default)]
pub struct Catalog {
    pub(super) apps: BTreeMap<String, BTreeMap<String, Stream>>,
    pub(super) tenancies: Vec<Arc<Tenancy>>,
}

impl Catalog {
    pub fn all_streams(&self) -> impl Iterator<Item = &Stream> {
        self.apps.values().flat_map(BTreeMap::values)
    }

    pub fn streams(&self, app: &str) -> impl Iterator<Item = &Stream> + use<'_> {
        self.apps.get(app).into_iter().flat_map(BTreeMap::values)
    }

    pub fn stream(&self, app: &str, name: &str) -> Result<&Stream, Error> {
        let unknown = || Error::new(Code::UnknownStream, format!("there is no stream {name:?}"));
        self.apps.get(app).and_then(|streams| streams.get(name)).ok_or_else(unknown)
    }

    /// The stream that producers of a topic send to.
    pub fn stream_of_topic(&self, app: &str, topic: &str) -> Result<&Stream, Error> {
        let unknown = || Error::new(Code::UnknownTopic, format!("no stream has a route for the topic {topic:?}"));
        self.streams(app).find(|stream| stream.wiring().takes_topic(topic)).ok_or_else(unknown)
    }

    /// The stream that holds a topic of the built-in queue. A topic whose route was removed can still be read empty.
    pub fn stream_of_queue(&self, app: &str, topic: &str) -> Result<&Stream, Error> {
        let feeds = |stream: &&Stream| stream.policy().routes.iter().any(|rule| rule.queue.as_deref() == Some(topic));
        let unknown =
            || Error::new(Code::UnknownTopic, format!("no route takes the topic {topic:?} to the built-in queue"));
        let found = self.streams(app).find(feeds);
        found
            .or_else(|| self.streams(app).find(|stream| stream.policy().any_topic || stream.has_queue(topic)))
            .ok_or_else(unknown)
    }

    /// Finds a message's transaction in any of an application's streams.
    pub async fn find_message(&self, app: &str, id: MessageId) -> Result<(&Stream, Transaction), Error> {
        let mut failure = crate::calls::unknown_message(id);
        for stream in self.streams(app) {
            match stream.get_message(id).await {
                Ok(transaction) => return Ok((stream, transaction)),
                Err(error) if error.code == Code::UnknownMessage => {}
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
