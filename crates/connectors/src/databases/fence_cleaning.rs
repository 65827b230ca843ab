//! Deleting a stream's fence rows once they are of no more use. It walks the primary key, so that producers need not
//! write a second index.

use super::fence::{explain, in_stream, outcome_of};
use super::{Access, AppDatabase, delete_by_id, either, refusal, refuse_replica};
use async_trait::async_trait;
use std::time::Duration;
use tmc_engine::{Chore, Stream, StreamName};
use tmc_lifecycle::{FenceRetention, Outcome};
use tmc_sql::{Database, Error, Row, Value};

const PAGE: usize = 1000;
const GAPS: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(15 * 60));
const RETRY_AFTER: Duration = Duration::from_secs(10);
const OWNERSHIP_GAP: Duration = Duration::from_secs(1);

pub struct FenceCleaner {
    name: String,
    database: Database,
    keep: FenceRetention,
}

impl FenceCleaner {
    pub fn new(database: &AppDatabase, keep: FenceRetention) -> FenceCleaner {
        FenceCleaner { name: database.name.clone(), database: database.pool_for_chore(), keep }
    }

    async fn walk(&self, stream: &Stream) -> Result<(), Error> {
        let mut after = Value::from("");
        while stream.is_served_here() {
            let page = self.page(stream.name(), after).await?;
            let spent = self.spent(stream, &page).await?;
            let delete = |list: &str| {
                in_stream(
                    format!("DELETE FROM tmc_fence WHERE app = ? AND stream = ? AND id IN ({list})"),
                    stream.name(),
                )
            };
            delete_by_id(&self.database, spent, delete).await?;
            match page.get(PAGE - 1).and_then(|last| last.0.first()) {
                Some(id) => after = id.clone(),
                None => break,
            }
        }
        Ok(())
    }

    /// Each row's id, outcome, and whole seconds of age by the database's clock.
    async fn page(&self, stream: &StreamName, after: Value) -> Result<Vec<Row>, Error> {
        let (dialect, mut transaction) = (self.database.dialect(), self.database.begin());
        refuse_replica(&mut transaction, dialect, Access::Writes).await?;
        let age = either(
            dialect,
            "floor(extract(epoch FROM now() - created_at))::bigint",
            "CAST(UNIX_TIMESTAMP() - UNIX_TIMESTAMP(created_at) AS SIGNED) - 1",
        );
        let sql = format!(
            "SELECT id, outcome, {age} FROM tmc_fence WHERE app = ? AND stream = ? AND id > ? ORDER BY id LIMIT {PAGE}"
        );
        let page = transaction.query(in_stream(sql, stream).bind(after)).await?;
        transaction.commit().await.map(|()| page)
    }

    async fn spent(&self, stream: &Stream, page: &[Row]) -> Result<Vec<Value>, Error> {
        let (mut spent, mut commits) = (Vec::new(), Vec::new());
        for row in page {
            let (Ok(id), Some(outcome)) = (row.text(0), outcome_of(&row.bytes(1)?)) else { continue };
            match (outcome, Duration::from_secs(row.int(2)?.try_into().unwrap_or(0))) {
                (_, age) if age < self.keep.least_age(outcome) => {}
                (Outcome::Rollback, _) => spent.push(id.into()),
                (Outcome::Commit, age) => commits.push((id, age)),
            }
        }
        let ids = Vec::from_iter(commits.iter().map(|(id, _)| id.as_str()));
        let statuses = stream.statuses(&ids).await.map_err(|error| refusal(error.detail))?;
        let (retention, now) = (stream.policy().retention, stream.now());
        for ((id, age), status) in commits.into_iter().zip(statuses) {
            if status.is_ok_and(|status| self.keep.frees_commit_row(age, status.as_ref(), retention, now)) {
                spent.push(id.into());
            }
        }
        Ok(spent)
    }
}

#[async_trait]
impl Chore for FenceCleaner {
    async fn run(&self, stream: Stream) {
        let gap = (self.keep.commits.min(self.keep.rollbacks) / 4).clamp(GAPS.0, GAPS.1);
        loop {
            let (walked, is_served_here) = (self.walk(&stream).await, stream.is_served_here());
            let trouble = walked.err().filter(|_| is_served_here);
            let trouble = trouble.map(|error| explain(&error, self.database.dialect()));
            let pause = match trouble {
                Some(_) => RETRY_AFTER,
                None if is_served_here => gap,
                None => OWNERSHIP_GAP,
            };
            stream.report_trouble("fence", &self.name, trouble);
            tokio::time::sleep(pause.min(gap)).await;
        }
    }
}
