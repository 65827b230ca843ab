//! Checks the database and makes what is missing. Nodes may do all of it at the same time.

use super::fault::{ASK_FOR_TABLES, Fault, Outcome, unless_duplicate};
use super::tables::Tables;
use super::{SqlOptions, epochs, schema};
use std::collections::HashMap;
use std::time::Duration;
use tmc_sql::{Database, Error, ErrorKind, Statement};

const ATTEMPTS: u32 = 5;

pub async fn prepare_database(database: &Database, options: SqlOptions) -> Outcome<()> {
    check_server(database, options).await?;
    let (version, known) = (stored_version(database).await?, schema::MIGRATIONS.len());
    match schema::MIGRATIONS.get(version..) {
        None => {
            return Err(Fault::unusable(format!("the tables have format {version}, and this release reads {known}")));
        }
        Some([_, ..]) if !options.create_tables => {
            return Err(Fault::unusable(format!("TMC's tables are missing or out of date; {ASK_FOR_TABLES}")));
        }
        Some(due) => {
            let statements = due.iter().flat_map(|migration| migration(database.dialect())).collect();
            create(database, statements).await.map_err(cannot_use_tables)?;
        }
    }
    let secret = [(); 2].map(|()| uuid::Uuid::new_v4().into_bytes()).concat();
    let sql = "UPDATE tmc_cluster SET secret = ? WHERE stream = 0 AND secret IS NULL";
    Ok(database.execute(Statement::new(sql).bind(secret)).await.map(drop)?)
}

/// Zero for an empty database.
async fn stored_version(database: &Database) -> Outcome<usize> {
    match database.query("SELECT version FROM tmc_cluster WHERE stream = 0").await {
        Err(error) if error.kind == ErrorKind::MissingTable => Ok(0),
        found => Ok(found.map_err(cannot_use_tables)?.first().map_or(Ok(0), |row| row.int(0))? as usize),
    }
}

pub async fn check_server(database: &Database, options: SqlOptions) -> Outcome<()> {
    let sql = database.dialect().pick(
        "SELECT name, current_setting(name) \
         FROM unnest(ARRAY['fsync', 'synchronous_commit', 'transaction_read_only']) name",
        "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('innodb_flush_log_at_trx_commit', 'log_bin', 'sync_binlog')",
        "SELECT name, value FROM v$parameter WHERE name IN ('commit_wait', 'commit_write')",
    );
    let rows = match database.query(sql).await {
        // Oracle hides its settings from most users.
        Err(error) if error.kind == ErrorKind::MissingTable => Vec::new(),
        rows => rows?,
    };
    let settings = rows.iter().map(|row| Ok((row.text(0)?, row.text(1)?.to_ascii_lowercase())));
    let settings: HashMap<String, String> = settings.collect::<Outcome<_>>()?;
    let is_on = |name: &str| settings.get(name).is_some_and(|value| value == "on");
    if is_on("transaction_read_only") {
        return Err(Fault::failed("the database is read-only"));
    }
    let is_unsynced = |(name, value): &(&String, &String)| match name.as_str() {
        "fsync" | "synchronous_commit" => *value == "off",
        // MariaDB's 3 syncs even more often than 1.
        "innodb_flush_log_at_trx_commit" => *value != "1" && *value != "3",
        "sync_binlog" => *value != "1" && is_on("log_bin"),
        _ => value.contains("nowait"),
    };
    let Some((name, value)) = settings.iter().filter(is_unsynced).min() else { return Ok(()) };
    let risk = format!("the database has `{name}` = {value}, so a crash can lose what it has committed");
    if !options.allow_unsynced_commits {
        return Err(Fault::unusable(format!("{risk}; change that, or set `allow_unsynced_commits`")));
    }
    tracing::warn!(%risk, "the database may lose what it has confirmed");
    Ok(())
}

/// The epochs come last, so that they vouch for the rest.
pub async fn prepare_stream(database: &Database, options: SqlOptions, tables: &Tables) -> Outcome<()> {
    let name = &tables.name;
    let probe = |table| Statement::new(format!("SELECT 1 FROM {table} WHERE {} AND 1 = 0", tables.scope));
    let probes = [&tables.marks, &tables.journal, &tables.parts, &tables.transactions].map(probe);
    let view = database.query(probe(&tables.view));
    // The view is made last. Without it, the tables may be half made, or have come from someone with more rights.
    if options.create_tables && view.await.is_err() {
        match create(database, [schema::for_stream(tables), vec![schema::view(tables)]].concat()).await {
            Err(error) if error.kind == ErrorKind::Refused && database.run(&probes).await.is_ok() => {
                tracing::warn!(stream = %name, %error, "the stream's view may be missing; {ASK_FOR_TABLES}");
            }
            created => created.map_err(cannot_use_tables)?,
        }
    }
    database.run(&probes).await.map_err(cannot_use_tables)?;
    let columns = ["stream", "stream_key", "app_name", "stream_name"];
    let row = [0.into(), tables.stream(), name.app.as_bytes().into(), name.stream.as_bytes().into()];
    unless_duplicate(database.run(&tables.dialect.insert("tmc_streams", columns, [row])).await)?;
    epochs::create(database, tables).await
}

async fn create(database: &Database, statements: Vec<String>) -> Result<(), Error> {
    for sql in statements {
        for attempt in 1.. {
            // Two that make the same thing at once can also fail in ways that do not say so.
            match unless_duplicate(database.execute(sql.as_str()).await) {
                Ok(_) => break,
                Err(error) if attempt == ATTEMPTS || !may_be_a_race(&error) => return Err(error),
                Err(_) => tokio::time::sleep(Duration::from_millis(fastrand::u64(10..50)) * attempt).await,
            }
        }
    }
    Ok(())
}

fn may_be_a_race(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::LockTimeout | ErrorKind::Deadlock | ErrorKind::Other)
}

/// MySQL tells a user with no rights on a table the same whether or not it exists.
fn cannot_use_tables(error: Error) -> Fault {
    match error.kind {
        ErrorKind::Refused => Fault::unusable(format!("{error}; if TMC's tables are missing, {ASK_FOR_TABLES}")),
        _ => error.into(),
    }
}
