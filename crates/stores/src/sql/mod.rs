//! The store on PostgreSQL, MySQL and Oracle. `docs/sql-store.md` describes its tables.
//!
//! A write appends its whole batch to the stream's journal. A checkpoint later writes the latest version of each
//! transaction to the table that reads use, and until then an overlay in memory stands in for it.

mod archive;
mod changes;
mod checkpoint;
mod epochs;
mod fault;
mod format;
mod journal;
mod load;
mod overlay;
mod parts;
mod purge;
mod roster;
mod scan;
mod schema;
mod setup;
mod tables;
mod tenure;

use async_trait::async_trait;
use bytes::Bytes;
use fault::{Fault, Outcome};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tables::Tables;
use tmc_engine::store::{Acquired, StoreError};
use tmc_engine::{Roster, Store, StreamName};
use tmc_sql::{Database, Dialect, Options};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SqlOptions {
    /// Accept a database that may lose a commit which it has confirmed.
    pub allow_unsynced_commits: bool,
    /// Make the tables that are missing.
    pub create_tables: bool,
}

impl Default for SqlOptions {
    fn default() -> SqlOptions {
        SqlOptions { allow_unsynced_commits: false, create_tables: true }
    }
}

pub struct SqlStore {
    options: SqlOptions,
    /// For what callers wait for.
    foreground: Database,
    /// For checkpoints and purges.
    background: Database,
    beats: Database,
    placements: Database,
    is_ready: OnceLock<()>,
    known_nodes: roster::KnownNodes,
}

impl SqlStore {
    /// Contacts nothing, and needs no runtime.
    pub fn new(url: &str, options: SqlOptions) -> Result<Arc<SqlStore>, String> {
        let pool = |connections, call_seconds| Options {
            connections,
            call_timeout: Duration::from_secs(call_seconds),
            // Together these bound how long a frozen owner keeps its locks.
            lock_timeout: Duration::from_secs(1),
            abandon_after: Some(Duration::from_secs(3)),
            indexes_only: true,
            ascii_only: true,
            ..Options::default()
        };
        let foreground = Database::new(url, pool(12, 15))?;
        Ok(Arc::new(SqlStore {
            options,
            background: foreground.with_options(pool(6, 60)),
            beats: foreground.with_options(pool(1, 2)),
            placements: foreground.with_options(pool(2, 5)),
            foreground,
            is_ready: OnceLock::new(),
            known_nodes: Default::default(),
        }))
    }

    /// `postgres`, `mysql` or `oracle`.
    pub fn kind(&self) -> &'static str {
        self.dialect().name()
    }

    /// The SQL that makes everything which the store needs for these streams.
    pub fn schema(&self, streams: &[StreamName]) -> String {
        schema::script(self.dialect(), streams)
    }

    /// Connects, checks the server's settings, and makes nothing.
    pub async fn probe(&self) -> Result<(), StoreError> {
        Ok(setup::check_server(&self.foreground, self.options).await?)
    }

    /// What tells this database from every other, and is the same through every address of it.
    pub async fn identity(&self) -> Result<Bytes, StoreError> {
        let secret = async {
            let rows = self.ready_database().await?.query("SELECT secret FROM tmc_cluster WHERE stream = 0").await?;
            Ok::<_, Fault>(rows.first().ok_or_else(|| Fault::failed("`tmc_cluster` is empty"))?.bytes(0)?)
        };
        Ok(secret.await?)
    }

    fn dialect(&self) -> Dialect {
        self.foreground.dialect()
    }

    /// Callers may race here, as nodes do, so that none waits for another's time-out.
    async fn ready(&self, database: &Database) -> Outcome<()> {
        if self.is_ready.get().is_none() {
            setup::prepare_database(database, self.options).await?;
            if self.is_ready.set(()).is_ok() && self.dialect() == Dialect::Oracle {
                tracing::warn!("Oracle is experimental: this store has only been run against a stand-in for it");
            }
        }
        Ok(())
    }

    async fn ready_database(&self) -> Outcome<&Database> {
        self.ready(&self.foreground).await.map(|()| &self.foreground)
    }

    async fn read_rows(&self, tables: &Tables) -> Outcome<Vec<(u64, Bytes)>> {
        let database = self.ready_database().await?;
        if epochs::checkpointed(database, tables).await?.is_none() {
            return Ok(Vec::new());
        }
        // An owner may be moving rows from the journal to their table, so the journal is read first.
        let overlay = journal::replay(database, tables).await?;
        parts::read_rows(database, tables, overlay.rows()).await
    }

    async fn ready_tables(&self, name: &StreamName) -> Outcome<Tables> {
        let (database, tables) = (self.ready_database().await?, Tables::of(self.dialect(), name));
        if epochs::checkpointed(database, &tables).await?.is_none() {
            setup::prepare_stream(database, self.options, &tables).await?;
        }
        Ok(tables)
    }

    /// Does what a stream's first owner would otherwise have to.
    pub async fn make_tables(&self, name: &StreamName) -> Result<(), StoreError> {
        Ok(self.ready_tables(name).await.map(drop)?)
    }

    async fn take(&self, name: &StreamName) -> Outcome<Acquired> {
        let (database, tables) = (self.ready_database().await?, self.ready_tables(name).await?);
        let epoch = epochs::raise(database, &tables).await?;
        let overlay = journal::replay(database, &tables).await?;
        let rows = parts::read_rows(database, &tables, overlay.rows()).await?;
        Ok(Acquired { tenure: Arc::new(tenure::SqlTenure::start(self, tables, epoch, overlay)), rows })
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn acquire(&self, name: &StreamName) -> Result<Acquired, StoreError> {
        Ok(self.take(name).await?)
    }

    async fn streams(&self) -> Result<Vec<StreamName>, StoreError> {
        let names = async {
            let sql = "SELECT app_name, stream_name FROM tmc_streams WHERE stream = 0 ORDER BY app_name, stream_name";
            let rows = self.ready_database().await?.query(sql).await?;
            rows.iter().map(|row| Ok(StreamName { app: row.text(0)?, stream: row.text(1)? })).collect::<Outcome<_>>()
        };
        names.await.map_err(Fault::into)
    }

    async fn rows(&self, name: &StreamName) -> Result<Vec<(u64, Bytes)>, StoreError> {
        Ok(self.read_rows(&Tables::of(self.dialect(), name)).await?)
    }

    async fn check(&self) -> Result<(), StoreError> {
        let was_ready = self.is_ready.get().is_some();
        let database = self.ready_database().await?;
        if was_ready {
            setup::check_server(database, self.options).await?;
        }
        Ok(())
    }

    fn roster(&self) -> Option<&dyn Roster> {
        Some(self)
    }
}
