use crate::{Filter, limits};
use std::time::Duration;

/// A stream's settings.
#[derive(Clone, Debug)]
pub struct Policy {
    pub check_after: Duration,
    pub max_transaction_time: Duration,
    pub in_doubt_after: Duration,
    pub retention: Duration,
    pub retry: Retry,
    pub max_body_bytes: usize,
    pub routes: Vec<RouteRule>,
    pub groups: Vec<GroupRule>,
    /// Whether a topic with no route goes to the built-in queue, as in the stream that exists when none is configured.
    pub any_topic: bool,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy {
            check_after: Duration::from_secs(5),
            max_transaction_time: Duration::from_secs(3 * 60),
            in_doubt_after: Duration::from_secs(10 * 60),
            retention: Duration::from_secs(3 * 24 * 3600),
            retry: Retry::default(),
            max_body_bytes: limits::DEFAULT_BODY_BYTES,
            routes: Vec::new(),
            groups: Vec::new(),
            any_topic: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub attempts: u32,
    pub backoff: Duration,
    pub max_backoff: Duration,
}

impl Default for Retry {
    fn default() -> Retry {
        Retry { attempts: 10, backoff: Duration::from_secs(1), max_backoff: Duration::from_secs(5 * 60) }
    }
}

impl Retry {
    /// The wait after this many attempts.
    pub fn gap(&self, attempts: u32) -> Duration {
        doubled(self.backoff, attempts.saturating_sub(1)).min(self.max_backoff)
    }

    /// The longest wait between two tries that spend no attempt.
    pub fn probe_gap(&self) -> Duration {
        self.max_backoff.min(Duration::from_secs(5))
    }
}

pub(crate) fn doubled(duration: Duration, times: u32) -> Duration {
    duration.saturating_mul(2u32.saturating_pow(times))
}

/// Whose word makes a message delivered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Confirm {
    #[default]
    Destination,
    Consumer,
}

#[derive(Clone, Debug, Default)]
pub struct RouteRule {
    pub name: String,
    pub topic: String,
    /// The name of its destination, for people.
    pub destination: String,
    /// The topic of the built-in queue that this route feeds, if that is its destination.
    pub queue: Option<String>,
    pub filter: Filter,
    pub confirm: Confirm,
    /// Replaces the stream's.
    pub retry: Option<Retry>,
}

impl RouteRule {
    /// The route that a topic gets when nothing is configured for it.
    pub fn to_queue(topic: &str) -> RouteRule {
        let (name, destination) = (format!("{topic}/queue"), "queue".into());
        RouteRule { name, topic: topic.into(), destination, queue: Some(topic.into()), ..Self::default() }
    }
}

/// A group of the built-in queue that exists before its first receive.
#[derive(Clone, Debug)]
pub struct GroupRule {
    pub queue: String,
    pub name: String,
    pub filter: Filter,
}
