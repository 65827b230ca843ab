//! Receiving for consumers that bring a filter of their own, which may change at any time.

use crate::{Receive, Received, Settlement, Stream};
use parking_lot::Mutex;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tmc_lifecycle::{Error, Filter};
use tokio::time::{Instant, sleep};

/// How long a member that met only the others' messages stands back, so that they can take them.
const STEP_BACK: Duration = Duration::from_millis(100);

/// What one member of a group takes. While it is kept, the members on this node skip nothing that it takes.
pub struct Wish {
    topic: String,
    group: String,
    filter: Mutex<Arc<Filter>>,
}

impl Wish {
    pub fn change(&self, filter: Arc<Filter>) {
        *self.filter.lock() = filter;
    }

    fn takes(&self, received: &Received) -> bool {
        self.filter.lock().matches(received.message())
    }
}

impl Stream {
    pub fn wish(&self, topic: &str, group: &str, filter: Arc<Filter>) -> Arc<Wish> {
        let wish = Arc::new(Wish { topic: topic.into(), group: group.into(), filter: Mutex::new(filter) });
        let mut wishes = self.shared.wishes.lock();
        wishes.retain(|wish| wish.strong_count() > 0);
        wishes.push(Arc::downgrade(&wish));
        wish
    }

    /// As [`Stream::receive`], but the group passes over what no member wishes for. Once `own` has gone, it is all taken.
    pub async fn receive_only(&self, mut receive: Receive, own: Weak<Wish>) -> Result<Vec<Received>, Error> {
        let until = Instant::now() + receive.wait;
        loop {
            let mut messages = self.receive(receive.clone()).await?;
            let unwanted =
                Vec::from_iter(messages.extract_if(.., |it| own.upgrade().is_some_and(|own| !own.takes(it))));
            if unwanted.is_empty() {
                return Ok(messages);
            }
            if self.pass_on(&receive, unwanted) && messages.is_empty() {
                sleep(STEP_BACK).await;
            }
            receive.wait = until.saturating_duration_since(Instant::now());
            if !messages.is_empty() || receive.wait.is_zero() {
                return Ok(messages);
            }
        }
    }

    /// Returns whether any went back for another member.
    fn pass_on(&self, Receive { topic, group, .. }: &Receive, unwanted: Vec<Received>) -> bool {
        let mut members = Vec::from_iter(self.shared.wishes.lock().iter().filter_map(Weak::upgrade));
        members.retain(|it| it.topic == *topic && it.group == *group);
        let (theirs, nobodys): (Vec<_>, _) = unwanted.iter().partition(|it| members.iter().any(|wish| wish.takes(it)));
        for (messages, settlement) in [(&theirs, Settlement::Release), (&nobodys, Settlement::Skip)] {
            if !messages.is_empty() {
                drop(self.settle(topic, group, messages.iter().map(|it| it.receipt()).collect(), settlement, true));
            }
        }
        !theirs.is_empty()
    }
}
