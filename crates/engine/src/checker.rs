use crate::stream::Shared;
use crate::{Stream, StreamName};
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Answer, Record};

/// Something that knows what became of business transactions: an endpoint, or a connected producer.
#[async_trait]
pub trait Checker: Send + Sync {
    /// An error makes every verdict unknown. Its text is stored and shown, so it holds no secrets.
    async fn check(&self, stream: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String>;

    /// Tries all that a check-back needs, and asks about nothing.
    async fn probe(&self, stream: &StreamName) -> Result<(), String> {
        self.check(stream, &[]).await.map(drop)
    }

    /// How long the engine waits for an answer.
    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }
}

/// Keeps a checker in a stream's rotation until dropped.
pub struct AttachedChecker {
    shared: Arc<Shared>,
    checker: Arc<dyn Checker>,
}

impl Stream {
    pub fn attach_checker(&self, checker: Arc<dyn Checker>) -> AttachedChecker {
        self.shared.producers.change(|producers| producers.push(checker.clone()));
        self.add_to_rotation(checker)
    }

    pub(crate) fn add_to_rotation(&self, checker: Arc<dyn Checker>) -> AttachedChecker {
        self.shared.checkers.lock().push(checker.clone());
        self.shared.mailbox.nudge();
        AttachedChecker { shared: self.shared.clone(), checker }
    }
}

impl Drop for AttachedChecker {
    fn drop(&mut self) {
        let is_other = |other: &Arc<dyn Checker>| !Arc::ptr_eq(other, &self.checker);
        self.shared.checkers.lock().retain(is_other);
        self.shared.producers.change(|producers| producers.retain(is_other));
    }
}
