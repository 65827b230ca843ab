//! A producer with its fence database.

use super::check::Fence;
use super::cleaning::Cleaner;
use super::{Dialect, FencedTransaction, dialect, in_background};
use crate::link::backoff;
use crate::{Channel, Client, Error, Producer, ProducerBuilder, Verdict};
use sqlx::Pool;
use std::sync::Arc;
use std::time::Duration;
use tmc_proto::transactions_client::TransactionsClient;
use tmc_proto::{GetRequest, Transaction};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Made by [`ProducerBuilder::fenced`].
#[must_use]
pub struct FencedBuilder<DB: Dialect> {
    producer: ProducerBuilder,
    name: String,
    fence: Fence<DB>,
    runs_fence: bool,
    commit_within: Duration,
    /// Commit rows, and rollback rows.
    keep: (Duration, Duration),
}

impl ProducerBuilder {
    /// Ties the producer to the primary database that has its `tmc_fence`. TMC knows that database by this name.
    pub fn fenced<DB: Dialect>(self, name: impl Into<String>, pool: Pool<DB>) -> FencedBuilder<DB> {
        let (name, fence) = (name.into(), Fence { pool, allows_unsynced: false });
        FencedBuilder { producer: self, name, fence, runs_fence: false, commit_within: DAY, keep: (HOUR, 30 * DAY) }
    }
}

impl<DB: Dialect> FencedBuilder<DB> {
    /// For a TMC with no access to the database: the producer runs the fence for it, and deletes spent rows.
    pub fn answer_check_backs(self) -> Self {
        Self { runs_fence: true, ..self }
    }

    /// A transaction whose message was prepared longer ago is rolled back. A day by default, and at most.
    pub fn commit_within(self, limit: Duration) -> Self {
        Self { commit_within: limit.min(DAY), ..self }
    }

    /// With [`answer_check_backs`](Self::answer_check_backs): how long a commit row stays after TMC's decision, and a
    /// rollback row after its insert. An hour and 30 days by default.
    pub fn keep_rows(self, commits: Duration, rollbacks: Duration) -> Self {
        Self { keep: (commits, rollbacks), ..self }
    }

    /// Takes verdicts from a database that does not sync its commits. For development.
    pub fn allow_unsynced(mut self) -> Self {
        self.fence.allows_unsynced = true;
        self
    }

    /// See [`ProducerBuilder::connect`].
    pub async fn connect(self) -> Result<FencedProducer<DB>, Error> {
        let FencedBuilder { producer, name, fence, runs_fence, commit_within, keep } = self;
        if keep.1 <= commit_within {
            return Err(Error::invalid("rollback rows must be kept for longer than `commit_within`"));
        }
        let (client, fence) = (producer.client.clone(), Arc::new(fence));
        let checking = fence.clone();
        let check = move |check: crate::Check| {
            let fence = checking.clone();
            async move { fence.run([check.app(), check.stream(), check.id()]).await }
        };
        let producer = if runs_fence { producer.fenced_checker(name, check) } else { producer.fence(name) };
        let producer = producer.connect().await?;
        let cleaner = runs_fence.then(|| {
            let (app, stream) = (producer.app().into(), producer.stream().into());
            in_background(Cleaner { pool: fence.pool.clone(), client: client.clone(), app, stream, keep }.run())
        });
        Ok(FencedProducer(Arc::new(Shared { producer, client, fence, commit_within, _cleaner: cleaner })))
    }
}

/// Begins database transactions whose messages go out exactly when they commit. Make one and clone it.
pub struct FencedProducer<DB: Dialect>(Arc<Shared<DB>>);

pub(super) struct Shared<DB: Dialect> {
    pub producer: Producer,
    pub commit_within: Duration,
    client: Client,
    fence: Arc<Fence<DB>>,
    _cleaner: Option<JoinSet<()>>,
}

impl<DB: Dialect> Clone for FencedProducer<DB> {
    fn clone(&self) -> Self {
        FencedProducer(self.0.clone())
    }
}

impl<DB: Dialect> FencedProducer<DB> {
    pub async fn begin(&self) -> sqlx::Result<FencedTransaction<DB>> {
        Ok(FencedTransaction::new(self.0.clone(), dialect::begin(&self.0.fence.pool).await?))
    }

    /// For the other calls, such as [`Producer::close`].
    pub fn producer(&self) -> &Producer {
        &self.0.producer
    }
}

impl<DB: Dialect> Shared<DB> {
    pub fn key<'a>(&'a self, id: &'a str) -> [&'a str; 3] {
        [self.producer.app(), self.producer.stream(), id]
    }

    /// What became of a COMMIT that gave an error, if that can be learnt within the client's timeout.
    pub async fn find_out(&self, id: &str) -> Verdict {
        let keep_asking = async {
            let mut failures = 0;
            loop {
                match self.ask_both(id).await {
                    Verdict::Unknown => sleep(backoff(failures)).await,
                    verdict => return verdict,
                }
                failures += 1;
            }
        };
        timeout(self.client.timeout, keep_asking).await.unwrap_or(Verdict::Unknown)
    }

    /// The fence's "rollback" is not enough: the row of a commit that TMC knows of may have been cleaned up.
    async fn ask_both(&self, id: &str) -> Verdict {
        let fenced = timeout(self.client.timeout / 3, self.fence.run(self.key(id))).await.ok().and_then(Result::ok);
        if fenced == Some(Verdict::Commit) {
            return Verdict::Commit;
        }
        let Ok(channel) = self.client.channel().await else { return Verdict::Unknown };
        let Ok(stored) = get(channel, self.producer.stream(), id).await else { return Verdict::Unknown };
        // An operator's word says nothing about the database.
        match stored.decision.filter(|decision| decision.decider != "operator") {
            Some(decision) if decision.outcome == "commit" => Verdict::Commit,
            Some(decision) if decision.decider == "check_back" => Verdict::Rollback,
            _ => fenced.unwrap_or(Verdict::Unknown),
        }
    }
}

pub(super) async fn get(channel: Channel, stream: &str, id: &str) -> Result<Transaction, Error> {
    let mut tmc = TransactionsClient::new(channel).max_decoding_message_size(usize::MAX);
    Ok(tmc.get(GetRequest { stream: stream.into(), id: id.into() }).await?.into_inner())
}
