use crate::address::Address;
use crate::drivers::{self, End, Round};
use crate::pool::{Lease, Pool};
use crate::{Dialect, Error, Reply, Row, Statement};
use std::sync::Arc;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Options {
    pub connections: usize,
    pub connect_timeout: Duration,
    /// For each call, with its wait for a connection.
    pub call_timeout: Duration,
    /// The longest wait for a row. At least 1 ms on PostgreSQL. Whole seconds on MySQL (at least one) and MariaDB.
    /// Oracle has no such setting.
    pub lock_timeout: Duration,
    /// The server ends a transaction whose client has been silent for this long. Oracle has no such setting.
    pub abandon_after: Option<Duration>,
    /// Keeps to index look-ups, whatever the statistics say: on PostgreSQL always, on MySQL for UPDATE and DELETE.
    pub indexes_only: bool,
    /// No text outside ASCII is sent or read. MySQL then spends less on each value, which it scans for its log.
    pub ascii_only: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            connections: 4,
            connect_timeout: Duration::from_secs(5),
            call_timeout: Duration::from_secs(30),
            lock_timeout: Duration::from_secs(5),
            abandon_after: None,
            indexes_only: false,
            ascii_only: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    ReadCommitted,
    /// Sees other transactions' open rows on MySQL. Elsewhere it is the same as `ReadCommitted`.
    ReadUncommitted,
    ReadOnly,
}

/// A pool of connections. Clones share it.
#[derive(Clone)]
pub struct Database(Arc<Pool>);

impl Database {
    /// Reads the URL and the certificates that it names. Contacts nothing, and needs no runtime.
    pub fn new(url: &str, options: Options) -> Result<Database, String> {
        let address = Address::parse(url)?;
        Ok(Database(Pool::new(address.dialect, drivers::for_address(&address)?, options)))
    }

    /// Another pool for the same database.
    pub fn with_options(&self, options: Options) -> Database {
        Database(Pool::new(self.0.dialect, self.0.driver.clone(), options))
    }

    pub fn dialect(&self) -> Dialect {
        self.0.dialect
    }

    /// Runs and commits the statements in order, on PostgreSQL in one round trip. After an error, some may have been
    /// committed. They run a second time if a pooled connection turns out to be dead, so they must bear repeating.
    pub async fn run(&self, statements: &[Statement]) -> Result<Vec<Reply>, Error> {
        let begin = (self.dialect() == Dialect::Postgres).then_some(Mode::ReadCommitted);
        self.run_round(Round { begin, statements, end: (self.dialect() != Dialect::Mysql).then_some(End::Commit) })
            .await
    }

    /// See [`Database::run`].
    pub async fn query(&self, statement: impl Into<Statement>) -> Result<Vec<Row>, Error> {
        Ok(only(self.run(&[statement.into()]).await?).rows)
    }

    /// Returns the number of rows matched. See [`Database::run`].
    pub async fn execute(&self, statement: impl Into<Statement>) -> Result<u64, Error> {
        Ok(only(self.run(&[statement.into()]).await?).affected)
    }

    /// Sends the statement and nothing else, as VACUUM demands. PostgreSQL then runs it with its own settings.
    pub async fn run_bare(&self, statement: impl Into<Statement>) -> Result<Reply, Error> {
        self.run_round(Round { begin: None, statements: &[statement.into()], end: None }).await.map(only)
    }

    async fn run_round(&self, round: Round<'_>) -> Result<Vec<Reply>, Error> {
        if round.statements.is_empty() {
            return Ok(Vec::new());
        }
        let mut lease = self.0.lease();
        let replies = lease.run(round).await?;
        lease.give_back();
        Ok(replies)
    }

    /// At READ COMMITTED. Nothing is sent before the first statement.
    pub fn begin(&self) -> Transaction {
        self.begin_in(Mode::ReadCommitted)
    }

    pub fn begin_in(&self, mode: Mode) -> Transaction {
        Transaction { lease: self.0.lease(), mode }
    }
}

/// Dropping it closes its connection, which rolls it back.
///
/// An error ends it, except for a duplicate key and, on PostgreSQL and Oracle, a lock time-out. After those,
/// PostgreSQL takes nothing but a rollback to a savepoint.
pub struct Transaction {
    lease: Lease,
    mode: Mode,
}

impl Transaction {
    /// Stops at the first error. On PostgreSQL this is one round trip.
    pub async fn run(&mut self, statements: &[Statement]) -> Result<Vec<Reply>, Error> {
        if statements.is_empty() {
            return Ok(Vec::new());
        }
        let begin = (!self.lease.is_used()).then_some(self.mode);
        self.lease.run(Round { begin, statements, end: None }).await
    }

    pub async fn query(&mut self, statement: impl Into<Statement>) -> Result<Vec<Row>, Error> {
        Ok(only(self.run(&[statement.into()]).await?).rows)
    }

    /// Returns the number of rows matched.
    pub async fn execute(&mut self, statement: impl Into<Statement>) -> Result<u64, Error> {
        Ok(only(self.run(&[statement.into()]).await?).affected)
    }

    pub async fn commit(self) -> Result<(), Error> {
        self.commit_after(&[]).await.map(drop)
    }

    /// Runs the last statements, and commits if they all succeed.
    pub async fn commit_after(mut self, statements: &[Statement]) -> Result<Vec<Reply>, Error> {
        if self.lease.is_used() {
            return self.end(statements, End::Commit).await;
        }
        // A first round may be repeated, so it must not hold the commit.
        let replies = self.run(statements).await?;
        self.end(&[], End::Commit).await.map(|_| replies)
    }

    /// Unlike dropping, this keeps the connection.
    pub async fn rollback(self) {
        let _ = self.end(&[], End::Rollback).await;
    }

    async fn end(mut self, statements: &[Statement], end: End) -> Result<Vec<Reply>, Error> {
        if !self.lease.is_used() {
            return Ok(Vec::new());
        }
        let replies = self.lease.run(Round { begin: None, statements, end: Some(end) }).await?;
        self.lease.give_back();
        Ok(replies)
    }
}

fn only(mut replies: Vec<Reply>) -> Reply {
    replies.pop().unwrap_or_default()
}
