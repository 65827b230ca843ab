//! Running the fence for one transaction.

use super::Dialect;
use super::dialect::{begin_at, has_sql_state, is_duplicate};
use crate::{BoxError, Verdict};
use sqlx::Pool;

pub const SELECT: &str = "SELECT outcome FROM tmc_fence WHERE app = ? AND stream = ? AND id = ?";
pub const INSERT: &str = "INSERT INTO tmc_fence (app, stream, id, outcome) VALUES (?, ?, ?, ?)";
const LOCK_NOT_AVAILABLE: &str = "55P03";

/// Whether the server is read-only, could lose a commit, and shows only commits that are on disk.
const POSTGRES_FITNESS: &str = "SELECT concat(current_setting('transaction_read_only')::bool::int), \
    concat((current_setting('fsync') = 'off')::int), '0'::text";
const MYSQL_FITNESS: &str = "SELECT CONCAT(CONCAT(@@read_only) NOT IN ('0', 'OFF')), \
    CONCAT(@@innodb_flush_log_at_trx_commit IN (0, 2) OR (@@log_bin AND @@sync_binlog <> 1)), CONCAT(@@log_bin + 0)";

/// A commit can be read before it is on disk. Ours waits for it only if it has written something, so these write a row
/// that no transaction can have, and take it back.
const POSTGRES_FLUSH: &str = "SET LOCAL lock_timeout = '1s'; SAVEPOINT flush; \
    INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ('', '', concat(pg_backend_pid()), 'rollback'); \
    ROLLBACK TO SAVEPOINT flush";
const MYSQL_FLUSH: &str = "INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ('', '', CONNECTION_ID(), 'rollback'); \
    DELETE FROM tmc_fence WHERE app = '' AND stream = '' AND id = CONCAT(CONNECTION_ID())";

pub struct Fence<DB: Dialect> {
    pub pool: Pool<DB>,
    pub allows_unsynced: bool,
}

impl<DB: Dialect> Fence<DB> {
    /// `key` is the application, the stream and the id.
    pub async fn run(&self, key: [&str; 3]) -> Result<Verdict, BoxError> {
        // MySQL would wait for an open row for as long as the session allows.
        let needs_marker = DB::IS_POSTGRES || !self.has_any_row(key).await?;
        let mut sql = begin_at(&self.pool, "READ COMMITTED").await?;
        let is_flushed = self.refuse_unfit(&mut sql).await?;
        let mut is_marked = false;
        if needs_marker {
            let Some(inserted) = insert_marker::<DB>(&mut sql, key).await? else { return Ok(Verdict::Unknown) };
            is_marked = inserted;
        }
        let verdict = match DB::rows::<1>(&mut sql, SELECT, &key).await?.first().map(|[outcome]| outcome.to_lowercase())
        {
            Some(outcome) if outcome == "commit" => Verdict::Commit,
            Some(outcome) if outcome == "rollback" => Verdict::Rollback,
            _ => return Ok(Verdict::Unknown),
        };
        if !is_marked && !is_flushed {
            DB::execute(&mut sql, DB::pick(POSTGRES_FLUSH, MYSQL_FLUSH), &[]).await?;
        }
        sql.commit().await?;
        Ok(verdict)
    }

    async fn has_any_row(&self, key: [&str; 3]) -> sqlx::Result<bool> {
        let mut sql = begin_at(&self.pool, "READ UNCOMMITTED").await?;
        let rows: Vec<[String; 1]> = DB::rows(&mut sql, SELECT, &key).await?;
        sql.commit().await.map(|()| !rows.is_empty())
    }

    /// Returns whether what the server shows is on disk.
    async fn refuse_unfit(&self, sql: &mut DB::Connection) -> Result<bool, BoxError> {
        let rows = DB::rows(sql, DB::pick(POSTGRES_FITNESS, MYSQL_FITNESS), &[]).await?;
        match rows.first().map(|row: &[String; 3]| row.each_ref().map(|flag| flag != "0")) {
            None | Some([true, ..]) => {
                Err("the database is a replica or read-only, and the fence needs the primary".into())
            }
            Some([_, true, _]) if !self.allows_unsynced => {
                Err("the database does not sync its commits, so a verdict could be undone".into())
            }
            Some([.., is_flushed]) => Ok(is_flushed),
        }
    }
}

/// Whether it went in, or `None` if the business transaction has written the row and is still open.
async fn insert_marker<DB: Dialect>(
    sql: &mut DB::Connection,
    [app, stream, id]: [&str; 3],
) -> sqlx::Result<Option<bool>> {
    if DB::IS_POSTGRES {
        DB::execute(sql, "SET LOCAL lock_timeout = '1ms'; SET LOCAL synchronous_commit = on", &[]).await?;
    }
    let insert = format!("{INSERT}{}", DB::pick(" ON CONFLICT (app, stream, id) DO NOTHING", ""));
    match DB::execute(sql, &insert, &[app, stream, id, "rollback"]).await {
        Ok(inserted) => Ok(Some(inserted > 0)),
        Err(error) if is_duplicate(&error) => Ok(Some(false)),
        Err(error) if has_sql_state(&error, LOCK_NOT_AVAILABLE) => Ok(None),
        Err(error) => Err(error),
    }
}
