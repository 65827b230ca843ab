//! The fence: racing business transactions for their rows, a batch at a time, without waiting for any that is open.

use super::{Access, AppDatabase, CHECK_WITHIN, either, refusal, refuse_replica};
use async_trait::async_trait;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Outcome, Record};
use tmc_sql::{Database, Dialect, Error, ErrorKind, Mode, Options, Statement, Transaction, Value};

/// On MySQL, a producer that inserts between the look and the markers fails the batch.
const TRIES: u32 = 4;

/// A block takes no parameters, so it reads the settings of its transaction.
const MARK_EACH: &str = "DO $$ DECLARE asked text; BEGIN
    FOREACH asked IN ARRAY current_setting('tmc.ids')::text[] LOOP
        BEGIN
            INSERT INTO tmc_fence (app, stream, id, outcome)
            VALUES (current_setting('tmc.app'), current_setting('tmc.stream'), asked, 'rollback')
            ON CONFLICT (app, stream, id) DO NOTHING;
        EXCEPTION WHEN lock_not_available THEN NULL;
        END;
    END LOOP;
END $$";

/// Each names what could undo a row that has been read, or is empty.
const POSTGRES_FLAW: &str = "SELECT CASE
    WHEN current_setting('fsync') = 'off' THEN 'fsync is off'
    WHEN (SELECT relpersistence FROM pg_class WHERE oid = 'tmc_fence'::regclass) <> 'p' THEN 'tmc_fence is unlogged'
    ELSE '' END, 0";
const MYSQL_FLAW: &str = "SELECT CASE
    WHEN @@innodb_flush_log_at_trx_commit IN (0, 2) THEN 'innodb_flush_log_at_trx_commit is not 1'
    WHEN @@log_bin AND @@sync_binlog <> 1 THEN 'sync_binlog is not 1'
    WHEN (SELECT MAX(engine) FROM information_schema.tables
        WHERE table_schema = DATABASE() AND table_name = 'tmc_fence') <> 'InnoDB' THEN 'tmc_fence is not InnoDB'
    ELSE '' END, @@log_bin + 0";

pub struct FenceChecker {
    name: String,
    database: Database,
    allows_unsynced: bool,
}

impl FenceChecker {
    pub fn new(database: &AppDatabase, allows_unsynced: bool) -> FenceChecker {
        // Producers may be waiting for the markers of a batch whose server has frozen.
        let (lock_timeout, abandon_after) = (Duration::from_millis(1), Some(CHECK_WITHIN));
        let options = Options { lock_timeout, call_timeout: CHECK_WITHIN, abandon_after, ..Options::default() };
        FenceChecker { name: database.name.clone(), database: database.pool(options), allows_unsynced }
    }

    async fn run(&self, stream: &StreamName, ids: &[&str]) -> Result<Answer, Error> {
        let dialect = self.database.dialect();
        let markers = match dialect {
            Dialect::Postgres => postgres_markers(stream, ids),
            _ => self.mysql_markers(stream, ids).await?,
        };
        let mut transaction = self.database.begin();
        refuse_replica(&mut transaction, dialect, Access::Writes).await?;
        let shows_only_durable_commits = self.refuse_unsynced(&mut transaction).await?;
        transaction.run(&markers).await?;
        let mut answer = Answer { fenced: true, ..Answer::default() };
        for row in transaction.run(&self.select(stream, ids)).await?.into_iter().flat_map(|reply| reply.rows) {
            match outcome_of(&row.bytes(1)?) {
                Some(Outcome::Commit) => answer.commit.insert(row.text(0)?),
                Some(Outcome::Rollback) => answer.rollback.insert(row.text(0)?),
                None => false,
            };
        }
        let flush = if shows_only_durable_commits { Vec::new() } else { flush(dialect) };
        transaction.commit_after(&flush).await.map(|_| answer)
    }

    /// Returns whether commits are on disk before they can be read, as they are with MySQL's binary log.
    async fn refuse_unsynced(&self, transaction: &mut Transaction) -> Result<bool, Error> {
        let rows = transaction.query(either(self.database.dialect(), POSTGRES_FLAW, MYSQL_FLAW)).await?;
        let row = rows.first().ok_or_else(|| refusal("the database did not tell its settings"))?;
        match row.text(0)? {
            flaw if flaw.is_empty() || self.allows_unsynced => Ok(row.int(1)? == 1),
            flaw => Err(refusal(format!("{flaw}, so a verdict could be undone; mend that, or set `allow_unsynced`"))),
        }
    }

    /// MySQL waits a whole second for an open row, so it gets markers only for the ids that have no row of any kind.
    async fn mysql_markers(&self, stream: &StreamName, ids: &[&str]) -> Result<Vec<Statement>, Error> {
        let seen = self.database.begin_in(Mode::ReadUncommitted).commit_after(&self.select(stream, ids)).await?;
        let seen: HashSet<String> =
            seen.iter().flat_map(|reply| &reply.rows).map(|row| row.text(0)).collect::<Result<_, _>>()?;
        let marker = |id: &&str| [&*stream.app, &*stream.stream, id, "rollback"].map(Value::from);
        let markers = ids.iter().filter(|id| !seen.contains(**id)).map(marker);
        Ok(Dialect::Mysql.insert("tmc_fence", ["app", "stream", "id", "outcome"], markers))
    }

    fn select(&self, stream: &StreamName, ids: &[&str]) -> Vec<Statement> {
        self.database.dialect().any_of("id", ids.iter().map(|id| Value::from(*id)), |is_asked| {
            in_stream(format!("SELECT id, outcome FROM tmc_fence WHERE app = ? AND stream = ? AND {is_asked}"), stream)
        })
    }
}

fn postgres_markers(stream: &StreamName, ids: &[&str]) -> Vec<Statement> {
    let settings = "SELECT set_config('tmc.app', ?, true), set_config('tmc.stream', ?, true), \
                    set_config('tmc.ids', ?::text[]::text, true)";
    let ids = Value::Array(ids.iter().map(|id| Value::from(*id)).collect());
    vec![in_stream(settings, stream).bind(ids), MARK_EACH.into()]
}

/// A producer's commit can be read before it is on disk. A later commit that has written something waits for all
/// before it, so this writes a row and takes it back. No transaction's id has a tab.
fn flush(dialect: Dialect) -> Vec<Statement> {
    let id = either(dialect, "concat(chr(9), pg_backend_pid())", "CONCAT(CHAR(9), CONNECTION_ID())");
    let insert = format!("INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ('', '', {id}, 'rollback')");
    let delete = format!("DELETE FROM tmc_fence WHERE app = '' AND stream = '' AND id = {id}");
    let settings = "SELECT set_config('synchronous_commit', 'on', true), set_config('lock_timeout', '1s', true)";
    let postgres = [settings, "SAVEPOINT flush", &insert, "ROLLBACK TO SAVEPOINT flush"];
    either(dialect, &postgres[..], &[&insert, &delete]).iter().map(|sql| Statement::new(*sql)).collect()
}

/// Binds the first two parameters.
pub(super) fn in_stream(sql: impl Into<String>, stream: &StreamName) -> Statement {
    Statement::new(sql).bind(&*stream.app).bind(&*stream.stream)
}

pub(super) fn outcome_of(column: &[u8]) -> Option<Outcome> {
    let words = [("commit", Outcome::Commit), ("rollback", Outcome::Rollback)];
    words.into_iter().find(|(word, _)| column.eq_ignore_ascii_case(word.as_bytes())).map(|(_, outcome)| outcome)
}

pub(super) fn explain(error: &Error, dialect: Dialect) -> String {
    match error.kind {
        ErrorKind::MissingTable => format!("{error}; `tmc fence schema {}` prints the table", dialect.name()),
        _ => error.to_string(),
    }
}

#[async_trait]
impl Checker for FenceChecker {
    async fn check(&self, stream: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let (ids, mut tries) = (Vec::from_iter(records.iter().map(|record| &*record.content.id)), 0);
        loop {
            tries += 1;
            let error = match self.run(stream, &ids).await {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            let lost_a_race = matches!(error.kind, ErrorKind::Duplicate | ErrorKind::LockTimeout | ErrorKind::Deadlock);
            if !lost_a_race || tries == TRIES {
                return Err(format!("the fence {:?} failed: {}", self.name, explain(&error, self.database.dialect())));
            }
        }
    }

    async fn probe(&self, stream: &StreamName) -> Result<(), String> {
        let looked = self.database.run(&self.select(stream, &[""])).await;
        looked.map_err(|error| explain(&error, self.database.dialect()))?;
        self.check(stream, &[]).await.map(drop)
    }
}
