//! Deleting spent fence rows, for a TMC that cannot.

use super::Dialect;
use super::dialect::{begin_at, older_than};
use super::producer::get;
use crate::{BoxError, Channel, Client, Error};
use futures_util::future::join_all;
use sqlx::Pool;
use std::time::Duration;

const PAGE: usize = 500;
const AT_ONCE: usize = 16;
const GAPS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(15 * 60));

pub struct Cleaner<DB: Dialect> {
    pub pool: Pool<DB>,
    pub client: Client,
    pub app: String,
    pub stream: String,
    /// Commit rows, and rollback rows.
    pub keep: (Duration, Duration),
}

impl<DB: Dialect> Cleaner<DB> {
    pub async fn run(self) {
        let gap = (self.keep.0 / 4).clamp(GAPS.0, GAPS.1);
        loop {
            // Producers that start together do not walk together.
            tokio::time::sleep(gap.mul_f64(2.0 * fastrand::f64())).await;
            if let Err(error) = self.walk().await {
                tracing::warn!(%error, "spent fence rows could not be deleted");
            }
        }
    }

    async fn walk(&self) -> Result<(), BoxError> {
        let flag = |age| format!("concat(CASE WHEN {} THEN 'old' ELSE '' END)", older_than::<DB>(age));
        let select = format!(
            "SELECT id, outcome, {}, {} FROM tmc_fence WHERE app = ? AND stream = ? AND id > ? ORDER BY id LIMIT {PAGE}",
            flag(self.keep.0),
            flag(self.keep.1),
        );
        let (channel, mut after) = (self.client.channel().await?, String::new());
        loop {
            let page =
                DB::rows::<4>(&mut *self.pool.acquire().await?, &select, &[&self.app, &self.stream, &after]).await?;
            let mut spent = Vec::new();
            for rows in page.chunks(AT_ONCE) {
                let verdicts = join_all(Vec::from_iter(rows.iter().map(|row| self.is_spent(&channel, row)))).await;
                for (is_spent, [id, ..]) in verdicts.into_iter().zip(rows) {
                    spent.extend(is_spent?.then_some(id.as_str()));
                }
            }
            self.delete(&spent).await?;
            let Some([last, ..]) = page.get(PAGE - 1) else { return Ok(()) };
            after.clone_from(last);
        }
    }

    async fn is_spent(
        &self,
        channel: &Channel,
        [id, outcome, past_commits, past_rollbacks]: &[String; 4],
    ) -> Result<bool, Error> {
        if outcome.eq_ignore_ascii_case("rollback") {
            return Ok(!past_rollbacks.is_empty());
        }
        if past_commits.is_empty() {
            return Ok(false);
        }
        match get(channel.clone(), &self.stream, id).await {
            Ok(stored) => {
                let decided_at = stored.decision.and_then(|decision| humantime::parse_rfc3339(&decision.at).ok());
                Ok(!stored.conflict
                    && decided_at.and_then(|at| at.elapsed().ok()).is_some_and(|age| age >= self.keep.0))
            }
            // It has expired, or this server never had it. The stream's retention is not known here.
            Err(error) if error.code() == "unknown_transaction" => Ok(!past_rollbacks.is_empty()),
            Err(error) if error.code() == "damaged" => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// One by one, since a DELETE that MySQL runs as a scan waits for every open row.
    async fn delete(&self, ids: &[&str]) -> sqlx::Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let (mut sql, delete) = (
            begin_at(&self.pool, "READ COMMITTED").await?,
            "DELETE FROM tmc_fence WHERE app = ? AND stream = ? AND id = ?",
        );
        for id in ids {
            DB::execute(&mut sql, delete, &[&self.app, &self.stream, id]).await?;
        }
        sql.commit().await
    }
}
