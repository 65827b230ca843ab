//! The little that differs between the databases. Statements have `?` for each parameter, and all values are text.

use sqlx::{Pool, Transaction};

/// `sqlx::Postgres`, or `sqlx::MySql` for MySQL and MariaDB.
pub trait Dialect: Driver {}

impl<DB: Driver> Dialect for DB {}

pub trait Driver: sqlx::Database {
    const IS_POSTGRES: bool;

    /// Gives the number of rows changed. With no parameters, `sql` may be several statements.
    fn execute(on: &mut Self::Connection, sql: &str, values: &[&str])
    -> impl Future<Output = sqlx::Result<u64>> + Send;

    fn rows<const N: usize>(
        on: &mut Self::Connection,
        sql: &str,
        values: &[&str],
    ) -> impl Future<Output = sqlx::Result<Vec<[String; N]>>> + Send;

    fn pick<T>(postgres: T, mysql: T) -> T {
        if Self::IS_POSTGRES { postgres } else { mysql }
    }
}

macro_rules! driver {
    ($database:ty, $is_postgres:literal) => {
        impl Driver for $database {
            const IS_POSTGRES: bool = $is_postgres;

            async fn execute(on: &mut Self::Connection, sql: &str, values: &[&str]) -> sqlx::Result<u64> {
                let done = match values {
                    [] => sqlx::Executor::execute(on, text::<Self>(sql)).await?,
                    _ => {
                        values
                            .iter()
                            .fold(sqlx::query(text::<Self>(sql)), |it, value| it.bind(*value))
                            .execute(on)
                            .await?
                    }
                };
                Ok(done.rows_affected())
            }

            async fn rows<const N: usize>(
                on: &mut Self::Connection,
                sql: &str,
                values: &[&str],
            ) -> sqlx::Result<Vec<[String; N]>> {
                let query = values.iter().fold(sqlx::query(text::<Self>(sql)), |it, value| it.bind(*value));
                let read = |row: <Self as sqlx::Database>::Row| {
                    let mut texts = [const { String::new() }; N];
                    for (column, text) in texts.iter_mut().enumerate() {
                        *text = String::from_utf8_lossy(sqlx::Row::try_get_unchecked::<&[u8], _>(&row, column)?).into();
                    }
                    Ok(texts)
                };
                query.fetch_all(on).await?.into_iter().map(read).collect()
            }
        }
    };
}

#[cfg(feature = "postgres")]
driver!(sqlx::Postgres, true);
#[cfg(feature = "mysql")]
driver!(sqlx::MySql, false);

/// Every statement here is made of constants and numbers.
fn text<DB: Driver>(sql: &str) -> sqlx::AssertSqlSafe<String> {
    let mut parts = sql.split('?');
    let start = parts.next().unwrap_or_default().to_owned();
    let join = |sql, (at, part)| DB::pick(format!("{sql}${}{part}", at + 1), format!("{sql}?{part}"));
    sqlx::AssertSqlSafe(parts.enumerate().fold(start, join))
}

/// The application's own transaction. On MySQL, a savepoint shows later whether it is still the same one.
pub async fn begin<DB: Driver>(pool: &Pool<DB>) -> sqlx::Result<Transaction<'static, DB>> {
    match DB::IS_POSTGRES {
        true => pool.begin().await,
        false => pool.begin_with("BEGIN; SAVEPOINT tmc_begin").await,
    }
}

/// The last step before COMMIT, which on both databases succeeds for a transaction that they have aborted.
pub async fn assert_unbroken<DB: Driver>(on: &mut DB::Connection) -> sqlx::Result<()> {
    DB::execute(on, DB::pick("SELECT 1", "RELEASE SAVEPOINT tmc_begin"), &[]).await.map(drop)
}

/// For the SDK's own work, whatever the pool's sessions are set to. It leaves nothing in the session.
pub async fn begin_at<DB: Driver>(pool: &Pool<DB>, level: &str) -> sqlx::Result<Transaction<'static, DB>> {
    let (postgres, mysql) =
        (format!("BEGIN ISOLATION LEVEL {level}"), format!("SET TRANSACTION ISOLATION LEVEL {level}; BEGIN"));
    // On MySQL, a call that is dropped halfway would hand the application a connection inside this transaction.
    let (pool, begin) = (pool.clone(), sqlx::AssertSqlSafe(DB::pick(postgres, mysql)));
    tokio::spawn(async move { pool.begin_with(begin).await }).await.map_err(|_| sqlx::Error::WorkerCrashed)?
}

pub fn has_sql_state(error: &sqlx::Error, state: &str) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == state)
}

pub fn is_duplicate(error: &sqlx::Error) -> bool {
    error.as_database_error().is_some_and(|error| error.is_unique_violation())
}

/// The condition that a row's `created_at` is longer ago than this, by the database's clock.
pub fn older_than<DB: Driver>(age: std::time::Duration) -> String {
    // MySQL counts whole seconds, and neither can count back without end.
    let seconds = age.as_secs().min(1_000_000_000) + 1;
    format!("created_at < now() - INTERVAL '{seconds}' SECOND")
}
