//! What TMC does in an application's own database: the fence, the query by business key, and the outbox relay.

mod fence;
mod fence_cleaning;
mod outbox;
mod query;

pub use fence::FenceChecker;
pub use fence_cleaning::FenceCleaner;
pub use outbox::{OutboxColumns, OutboxRelay, OutboxSettings};
pub use query::QueryChecker;

use crate::Secret;
use std::time::Duration;
use tmc_sql::{Database, Dialect, Error, ErrorKind, Options, Statement, Transaction, Value};

/// Below the engine's wait for a checker, so that the timeline gets the database's own error.
const CHECK_WITHIN: Duration = Duration::from_secs(8);
/// Fewer rows than this are deleted one by one on MySQL.
const WORTH_A_LIST: usize = 200;

/// An application's PostgreSQL or MySQL primary. Making one contacts nothing.
#[derive(Clone)]
pub struct AppDatabase {
    name: String,
    database: Database,
}

impl AppDatabase {
    pub fn new(name: &str, url: &Secret) -> Result<AppDatabase, String> {
        let database = Database::new(url.expose(), Options::default())?;
        if database.dialect() == Dialect::Oracle {
            return Err("`url` must start with postgres:// or mysql://".into());
        }
        Ok(AppDatabase { name: name.into(), database })
    }

    pub async fn probe(&self) -> Result<(), String> {
        let mut transaction = self.database.begin();
        let probed = refuse_replica(&mut transaction, self.database.dialect(), Access::Reads).await;
        transaction.rollback().await;
        probed.map_err(|error| error.to_string())
    }

    /// Each use has a pool of its own, so that a slow query cannot starve the fence.
    fn pool(&self, options: Options) -> Database {
        self.database.with_options(options)
    }

    fn pool_for_chore(&self) -> Database {
        self.pool(Options { connections: 1, lock_timeout: Duration::from_secs(1), ..Options::default() })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Reads,
    Writes,
}

/// A replica may lack what has committed. It is asked in each transaction, since a failover or a proxy can change it.
async fn refuse_replica(transaction: &mut Transaction, dialect: Dialect, access: Access) -> Result<(), Error> {
    let is_replica = match (dialect, access) {
        (Dialect::Postgres, Access::Reads) => "SELECT pg_is_in_recovery()",
        (Dialect::Postgres, Access::Writes) => "SELECT current_setting('transaction_read_only') = 'on'",
        _ => "SELECT CONCAT(@@read_only) NOT IN ('0', 'OFF')",
    };
    match transaction.query(is_replica).await?.first().map(|row| row.int(0)).transpose()? {
        Some(0) => Ok(()),
        _ => Err(refusal("the database is a replica or read-only, and TMC trusts only the primary")),
    }
}

/// `delete` is given the `?`s of a list of ids, which must be its last parameters. Returns how many rows went.
///
/// MySQL scans a small table for such a list, whatever the hints, and then waits for every row that is still open.
/// Only a delete by one id is sure to pass those.
async fn delete_by_id(database: &Database, ids: Vec<Value>, delete: impl Fn(&str) -> Statement) -> Result<u64, Error> {
    let Some(first) = ids.first() else { return Ok(0) };
    let is_mysql = database.dialect() == Dialect::Mysql;
    if !is_mysql || ids.len() >= WORTH_A_LIST {
        // A few sizes, so that MySQL's prepared statements are used again.
        let mut list = ids.clone();
        list.resize(either(database.dialect(), ids.len(), ids.len().next_power_of_two()), first.clone());
        match database.execute(delete(&vec!["?"; list.len()].join(", ")).bind_all(list)).await {
            Err(error) if is_mysql && error.kind == ErrorKind::LockTimeout => {}
            deleted => return deleted,
        }
    }
    let each = Vec::from_iter(ids.into_iter().map(|id| delete("?").bind(id)));
    Ok(database.begin().commit_after(&each).await?.iter().map(|reply| reply.affected).sum())
}

fn refusal(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Refused, why)
}

/// `dialect.pick`, for the two that an application's database can have.
fn either<T>(dialect: Dialect, postgres: T, mysql: T) -> T {
    if dialect == Dialect::Postgres { postgres } else { mysql }
}
