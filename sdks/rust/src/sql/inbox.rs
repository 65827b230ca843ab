//! The inbox: a message's effect and the record of its id commit together, so a redelivery has no second effect.

use super::dialect::{assert_unbroken, begin, begin_at, is_duplicate, older_than};
use super::{Dialect, in_background};
use sqlx::Pool;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
const NAME_BYTES: usize = 255;
const PRUNED_AT_ONCE: usize = 500;
const GAPS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10 * 60));

/// One consumer's part of `tmc_inbox`. It deletes old rows for as long as it or a clone lives.
pub struct Inbox<DB: Dialect> {
    pool: Pool<DB>,
    consumer: Arc<str>,
    _pruner: Arc<JoinSet<()>>,
}

impl<DB: Dialect> Clone for Inbox<DB> {
    fn clone(&self) -> Self {
        Inbox { pool: self.pool.clone(), consumer: self.consumer.clone(), _pruner: self._pruner.clone() }
    }
}

impl<DB: Dialect> Inbox<DB> {
    /// Remembers ids for 7 days. Processes that share the work use the same `consumer`.
    pub fn new(pool: Pool<DB>, consumer: &str) -> Inbox<DB> {
        Inbox::keeping(pool, consumer, WEEK)
    }

    /// `keep` must be longer than any message can be redelivered or replayed.
    pub fn keeping(pool: Pool<DB>, consumer: &str, keep: Duration) -> Inbox<DB> {
        let pruner = in_background(keep_pruning(pool.clone(), consumer.into(), keep));
        Inbox { pool, consumer: consumer.into(), _pruner: Arc::new(pruner) }
    }

    /// A transaction for the message's work, or `None` if that is done already. Ack after either.
    ///
    /// `id` is the header `tmc-id`, or [`Delivery::id`](crate::Delivery::id). While another consumer is working on the
    /// same message, this waits for it.
    pub async fn begin(&self, id: impl AsRef<[u8]>) -> sqlx::Result<Option<InboxTransaction<DB>>> {
        let mut sql = begin(&self.pool).await?;
        Ok(self.record(&mut sql, id).await?.then_some(InboxTransaction(sql)))
    }

    /// The same within a transaction of your own, such as a fenced one. Returns whether the message is new.
    pub async fn record(&self, transaction: &mut DB::Connection, id: impl AsRef<[u8]>) -> sqlx::Result<bool> {
        let key = [name("the consumer's name", self.consumer.as_bytes())?, name("the message's id", id.as_ref())?];
        let on_conflict = DB::pick(" ON CONFLICT (consumer, id) DO NOTHING", "");
        let insert = format!("INSERT INTO tmc_inbox (consumer, id) VALUES (?, ?){on_conflict}");
        match DB::execute(transaction, &insert, &key).await {
            Err(error) if is_duplicate(&error) => Ok(false),
            inserted => Ok(inserted? > 0),
        }
    }
}

/// A missing id would make every message a duplicate of the first, and MySQL may cut a long one short.
fn name<'a>(what: &str, bytes: &'a [u8]) -> sqlx::Result<&'a str> {
    let text = std::str::from_utf8(bytes).ok().filter(|text| (1..=NAME_BYTES).contains(&text.len()));
    text.ok_or_else(|| sqlx::Error::InvalidArgument(format!("{what} must be 1 to {NAME_BYTES} bytes of UTF-8")))
}

async fn keep_pruning<DB: Dialect>(pool: Pool<DB>, consumer: String, keep: Duration) {
    loop {
        match prune(&pool, &consumer, keep).await {
            Ok(PRUNED_AT_ONCE) => continue,
            Ok(_) => {}
            Err(error) => tracing::warn!(%error, consumer, "old inbox rows could not be deleted"),
        }
        tokio::time::sleep((keep / 4).clamp(GAPS.0, GAPS.1)).await;
    }
}

/// Returns how many rows it found. A plain read and deletes by key lock nothing that a consumer is working on.
async fn prune<DB: Dialect>(pool: &Pool<DB>, consumer: &str, keep: Duration) -> sqlx::Result<usize> {
    let (mut sql, is_old) = (begin_at(pool, "READ COMMITTED").await?, older_than::<DB>(keep));
    let select = format!(
        "SELECT id FROM tmc_inbox WHERE consumer = ? AND {is_old} ORDER BY created_at, id LIMIT {PRUNED_AT_ONCE}"
    );
    let ids = DB::rows::<1>(&mut sql, &select, &[consumer]).await?;
    let delete = format!("DELETE FROM tmc_inbox WHERE consumer = ? AND id = ? AND {is_old}");
    for [id] in &ids {
        DB::execute(&mut sql, &delete, &[consumer, id]).await?;
    }
    sql.commit().await.map(|()| ids.len())
}

/// Use it as a sqlx transaction, with `&mut *sql`. Dropping it rolls back, so the message counts as new again.
pub struct InboxTransaction<DB: Dialect>(sqlx::Transaction<'static, DB>);

impl<DB: Dialect> InboxTransaction<DB> {
    /// Fails if the database had aborted the transaction. After any error, let the message come again.
    pub async fn commit(mut self) -> sqlx::Result<()> {
        assert_unbroken::<DB>(&mut self.0).await?;
        self.0.commit().await
    }
}

impl<DB: Dialect> Deref for InboxTransaction<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        &self.0
    }
}

impl<DB: Dialect> DerefMut for InboxTransaction<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        &mut self.0
    }
}
