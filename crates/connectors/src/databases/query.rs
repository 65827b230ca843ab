//! A check-back that looks for the business transaction's own rows, by business key.

use super::{Access, AppDatabase, CHECK_WITHIN, refusal, refuse_replica};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, stream};
use std::pin::pin;
use std::sync::Arc;
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Record};
use tmc_sql::{Database, Error, Mode, Options, Row, Statement, Value};

const AT_ONCE: usize = 4;
const ROWS: usize = 100;

pub struct QueryChecker {
    database: Database,
    sql: String,
}

impl QueryChecker {
    pub fn new(database: &AppDatabase, query: &str) -> Result<QueryChecker, String> {
        if !query.contains('?') {
            return Err(
                "must have a `?` for the business key, as in `SELECT 1 FROM payments WHERE order_id = ?`".into()
            );
        }
        let query = query.trim_end_matches(|letter: char| letter == ';' || letter.is_whitespace());
        let options = Options { connections: AT_ONCE, call_timeout: CHECK_WITHIN / 2, ..Options::default() };
        // The line break ends a comment.
        let sql = format!("SELECT * FROM ({query}\n) tmc_check LIMIT {ROWS}");
        Ok(QueryChecker { database: database.pool(options), sql })
    }

    async fn has_committed(&self, record: &Record) -> Result<bool, Error> {
        if let Some(fence) = &record.content.fence {
            return Err(refusal(format!(
                "it names the fence {fence:?}, which is not configured, so it waits for a producer that runs it"
            )));
        }
        let key = record.content.business_key.as_deref().ok_or_else(|| refusal("it has no business key to ask by"))?;
        self.finds(key).await
    }

    async fn finds(&self, key: &str) -> Result<bool, Error> {
        let mut transaction = self.database.begin_in(Mode::ReadOnly);
        refuse_replica(&mut transaction, self.database.dialect(), Access::Reads).await?;
        let rows = transaction.query(Statement::new(&self.sql).bind(key)).await?;
        transaction.rollback().await;
        // A row alone proves nothing: `count(*)` and `EXISTS` always give one.
        rows.iter().try_fold(false, |found, Row(columns)| match columns[..] {
            [Value::Int(Some(count @ 0..))] => Ok(found || count > 0),
            _ => Err(refusal("it must select one count or boolean, such as `SELECT 1 FROM …`")),
        })
    }
}

#[async_trait]
impl Checker for QueryChecker {
    async fn check(&self, _: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let ask =
            |at: usize| self.has_committed(&records[at]).map(move |found| (records[at].content.id.clone(), found));
        let results = stream::iter(0..records.len()).map(ask).buffer_unordered(AT_ONCE);
        let mut results = pin!(results.take_until(tokio::time::sleep(CHECK_WITHIN)));
        let (mut answer, mut failure) = (Answer { by_key: true, ..Answer::default() }, None);
        while let Some((id, found)) = results.next().await {
            match found {
                Ok(true) => _ = answer.commit.insert(id),
                Ok(false) => _ = answer.rollback.insert(id),
                Err(error) => failure = Some(error),
            }
        }
        // An error voids the whole answer, and one key that the database cannot read must not do that.
        match failure.filter(|_| answer.commit.is_empty() && answer.rollback.is_empty()) {
            Some(error) => Err(format!("the query failed: {error}")),
            None => Ok(answer),
        }
    }

    async fn probe(&self, _: &StreamName) -> Result<(), String> {
        // This key can be read as text, as a number and as a UUID.
        self.finds(&"0".repeat(32)).await.map(drop).map_err(|error| format!("the query failed: {error}"))
    }
}
