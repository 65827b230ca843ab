//! A database transaction with messages, each tied to it by a fence row.

use super::Dialect;
use super::check::{INSERT, SELECT};
use super::dialect::{assert_unbroken, has_sql_state, is_duplicate};
use super::producer::Shared;
use crate::{BoxError, Error, Transaction, Verdict};
use futures_util::future::join_all;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Instant, SystemTime};
use tmc_proto::call::Call as Request;

/// Outside a transaction, as after a deadlock, MySQL would commit the row by itself. It keeps no savepoint there.
const MYSQL_PROBE: &str = "SAVEPOINT tmc_probe; RELEASE SAVEPOINT tmc_probe";
const NO_SUCH_SAVEPOINT: &str = "42000";

#[derive(Debug, thiserror::Error)]
pub enum FenceError {
    /// Neither the work nor its messages will ever commit, so it is safe to begin again.
    #[error("the transaction was rolled back: {0}")]
    RolledBack(BoxError),
    /// The work may have committed. If it did, a check-back sends the messages.
    #[error("the transaction may or may not have committed: {0}")]
    Unknown(BoxError),
}

/// The database has committed.
#[derive(Debug)]
pub struct FencedCommit {
    /// The transactions whose messages go out.
    pub ids: Vec<String>,
    /// Why TMC did not confirm one of them. Do not run the work again: a check-back sends the messages.
    pub commit_error: Option<Error>,
}

/// Use it as a sqlx transaction, with `&mut *sql`. Dropping it rolls back both the work and the messages.
///
/// Leave COMMIT and ROLLBACK to it, and on MySQL run nothing that commits by itself, such as DDL.
pub struct FencedTransaction<DB: Dialect> {
    sql: sqlx::Transaction<'static, DB>,
    unsent: Unsent<DB>,
    /// By both clocks: one stops while the machine sleeps, and the other can be set back.
    first_prepare: Option<(Instant, SystemTime)>,
    /// A `send` failed or was dropped.
    is_doomed: bool,
    /// MySQL ended the transaction, so later statements were committed one by one.
    has_ended: bool,
}

/// The prepared ids, for as long as no COMMIT has been sent.
struct Unsent<DB: Dialect> {
    shared: Arc<Shared<DB>>,
    ids: Vec<String>,
}

impl<DB: Dialect> Drop for Unsent<DB> {
    fn drop(&mut self) {
        self.ids.drain(..).for_each(|id| self.shared.producer.make_in_background(Request::Rollback(id)));
    }
}

impl<DB: Dialect> FencedTransaction<DB> {
    pub(super) fn new(shared: Arc<Shared<DB>>, sql: sqlx::Transaction<'static, DB>) -> Self {
        let unsent = Unsent { shared, ids: Vec::new() };
        FencedTransaction { sql, unsent, first_prepare: None, is_doomed: false, has_ended: false }
    }

    /// Prepares messages, writes their fence row, and gives their transaction's id. After an error, nothing commits.
    ///
    /// With an order key, call it once the statements before it hold the lock that sets the order.
    pub async fn send(&mut self, messages: impl Into<Transaction>) -> Result<String, FenceError> {
        let (was_doomed, mut messages) = (std::mem::replace(&mut self.is_doomed, true), messages.into());
        (messages.0.fence, messages.0.commit) = (None, false);
        if !DB::IS_POSTGRES {
            DB::execute(&mut self.sql, MYSQL_PROBE, &[]).await.map_err(|error| self.broken_by(error))?;
        }
        self.first_prepare.get_or_insert_with(|| (Instant::now(), SystemTime::now()));
        let id = self.unsent.shared.producer.start(messages).await.map_err(rolled_back)?;
        self.unsent.ids.push(id.clone());
        let [app, stream, _] = self.unsent.shared.key(&id);
        match DB::execute(&mut self.sql, INSERT, &[app, stream, &id, "commit"]).await {
            Ok(_) => self.is_doomed = was_doomed,
            Err(error) if is_duplicate(&error) => return Err(rolled_back("a check-back reached the fence first")),
            Err(error) => return Err(rolled_back(error)),
        }
        Ok(id)
    }

    /// Commits the database, then the messages whose rows no savepoint has taken back.
    ///
    /// If COMMIT gives an error, the fence and TMC are asked what happened, for as long as the client's timeout.
    pub async fn commit(mut self) -> Result<FencedCommit, FenceError> {
        if let Err(error) = self.check_before_commit().await {
            let _ = self.rollback().await;
            return Err(error);
        }
        let (shared, ids) = (self.unsent.shared.clone(), std::mem::take(&mut self.unsent.ids));
        if let Err(error) = self.sql.commit().await {
            let Some(id) = ids.first() else { return Err(FenceError::Unknown(error.into())) };
            match shared.find_out(id).await {
                Verdict::Commit => {}
                Verdict::Rollback => return Err(rolled_back(error)),
                Verdict::Unknown => return Err(FenceError::Unknown(error.into())),
            }
        }
        let commit_error = tell(&shared, &ids, Request::Commit).await;
        Ok(FencedCommit { ids, commit_error })
    }

    /// Unlike dropping, this waits for the database and for TMC.
    pub async fn rollback(mut self) -> sqlx::Result<()> {
        let ids = std::mem::take(&mut self.unsent.ids);
        tokio::join!(self.sql.rollback(), tell(&self.unsent.shared, &ids, Request::Rollback)).0
    }

    async fn check_before_commit(&mut self) -> Result<(), FenceError> {
        if self.has_ended {
            return Err(ended());
        }
        if self.is_doomed {
            return Err(rolled_back("a send has failed"));
        }
        // On PostgreSQL, reading the rows shows as much.
        if !DB::IS_POSTGRES || self.unsent.ids.is_empty() {
            assert_unbroken::<DB>(&mut self.sql).await.map_err(|error| self.broken_by(error))?;
        }
        let Unsent { shared, ids } = &mut self.unsent;
        for at in (0..ids.len()).rev() {
            let rows = DB::rows::<1>(&mut self.sql, SELECT, &shared.key(&ids[at])).await.map_err(rolled_back)?;
            if !rows.iter().any(|[outcome]| outcome == "commit") {
                shared.producer.make_in_background(Request::Rollback(ids.remove(at)));
            }
        }
        let age = |(instant, time): (Instant, SystemTime)| instant.elapsed().max(time.elapsed().unwrap_or_default());
        if self.first_prepare.map(age).is_some_and(|age| age > shared.commit_within) {
            return Err(rolled_back(format!("its messages were prepared over {:?} ago", shared.commit_within)));
        }
        Ok(())
    }

    fn broken_by(&mut self, error: sqlx::Error) -> FenceError {
        if DB::IS_POSTGRES || !has_sql_state(&error, NO_SUCH_SAVEPOINT) {
            return rolled_back(error);
        }
        // A deadlock removed the rows, or DDL committed them. The fence will tell which.
        self.unsent.ids.clear();
        self.has_ended = true;
        ended()
    }
}

async fn tell<DB: Dialect>(shared: &Shared<DB>, ids: &[String], decision: fn(String) -> Request) -> Option<Error> {
    let calls = Vec::from_iter(ids.iter().map(|id| shared.producer.decide(decision(id.clone()), id)));
    join_all(calls).await.into_iter().flatten().next()
}

fn rolled_back(cause: impl Into<BoxError>) -> FenceError {
    FenceError::RolledBack(cause.into())
}

fn ended() -> FenceError {
    FenceError::Unknown("MySQL ended the transaction early, and has committed each statement since by itself".into())
}

impl<DB: Dialect> Deref for FencedTransaction<DB> {
    type Target = DB::Connection;

    fn deref(&self) -> &DB::Connection {
        &self.sql
    }
}

impl<DB: Dialect> DerefMut for FencedTransaction<DB> {
    fn deref_mut(&mut self) -> &mut DB::Connection {
        &mut self.sql
    }
}
