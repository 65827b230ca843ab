//! Work that runs beside a stream, such as an outbox relay, and what it needs from the stream.

use crate::store::Key;
use crate::stream::read_failed;
use crate::{Stream, decode_transaction};
use async_trait::async_trait;
use tmc_lifecycle::{Error, Status, Time};
use tokio::task::JoinSet;

const LOAD_BYTES: usize = 8 << 20;

#[async_trait]
pub trait Chore: Send + Sync {
    /// Runs until the engine drops it. Every node of a cluster runs it, so it must heed who serves the stream.
    async fn run(&self, stream: Stream);
}

/// What keeps a chore from its work until a person acts.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Trouble {
    pub kind: String,
    pub detail: String,
}

impl Stream {
    /// Ends those that `tasks` has.
    pub(crate) async fn restart_chores(&self, tasks: &mut JoinSet<()>) {
        tasks.shutdown().await;
        self.shared.troubles.lock().clear();
        for chore in &self.wiring().chores {
            let (chore, stream) = (chore.clone(), self.clone());
            tasks.spawn(async move { chore.run(stream).await });
        }
    }

    /// By the clock that dates the stream's decisions.
    pub fn now(&self) -> Time {
        self.shared.clock.now()
    }

    /// Shows a trouble with one `subject` in the overview, or with `None` ends it. Only a change goes to the log.
    pub fn report_trouble(&self, kind: &str, subject: &str, detail: Option<String>) {
        let (mut troubles, key) = (self.shared.troubles.lock(), format!("{kind} {subject}"));
        let Some(detail) = detail else {
            if troubles.remove(&key).is_some() {
                tracing::info!(stream = %self.name(), kind, subject, "a chore works again");
            }
            return;
        };
        let trouble = Trouble { kind: kind.into(), detail: format!("{subject}: {detail}") };
        if troubles.get(&key) != Some(&trouble) {
            tracing::warn!(stream = %self.name(), kind, subject, detail, "a chore needs a person");
            troubles.insert(key, trouble);
        }
    }

    /// The durable status of each transaction, as far as the store still has it.
    pub async fn statuses(&self, ids: &[&str]) -> Result<Vec<Result<Option<Status>, Error>>, Error> {
        let (tenure, keys) = (self.tenure()?, ids.iter().map(|id| Key::Id(id)).collect::<Vec<_>>());
        let mut statuses = Vec::with_capacity(keys.len());
        while statuses.len() < keys.len() {
            let loaded = tenure.load(&keys[statuses.len()..], LOAD_BYTES).await.map_err(read_failed)?;
            statuses.extend(loaded.into_iter().map(|it| Ok(decode_transaction(it)?.map(|found| found.status))));
        }
        Ok(statuses)
    }
}
