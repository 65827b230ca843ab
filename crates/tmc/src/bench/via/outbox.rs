//! What people build without TMC: a table that each transaction inserts into, and a poller that empties it.

use super::only_body;
use crate::bench::Run;
use crate::bench::load::{Caller, Reader};
use anyhow::{Context, anyhow, bail};
use std::sync::Arc;
use std::time::Duration;
use tmc_proto::NewTransaction;
use tmc_sql::{Database, Dialect, Options, Statement, Value};

const POLL_ROWS: usize = 1000;
/// After a poll that did not fill up. Without it, the poller would take the callers' time for a few rows each turn.
const POLL_GAP: Duration = Duration::from_millis(20);

/// One connection, with its statement prepared. Each statement commits by itself.
pub enum Link {
    /// `tmc-sql` prepares nothing on PostgreSQL, which would slow an outbox down.
    Postgres(tokio_postgres::Client, tokio_postgres::Statement),
    Mysql(Database, String),
}

impl Link {
    pub async fn open(run: &Run, sql_for: impl FnOnce(Dialect) -> String) -> anyhow::Result<Link> {
        let (database, url) = database(run)?;
        let sql = sql_for(database.dialect());
        if database.dialect() == Dialect::Mysql {
            database.query("SELECT 1").await?;
            return Ok(Link::Mysql(database, sql));
        }
        let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
        tokio::spawn(connection);
        // A plan made while the table is empty would read all of it.
        client.batch_execute("SET enable_seqscan = off").await?;
        let statement = client.prepare(&sql).await?;
        Ok(Link::Postgres(client, statement))
    }
}

fn database(run: &Run) -> anyhow::Result<(Database, &str)> {
    let url = run.args.database.as_deref().context("give --database")?;
    let database = Database::new(url, Options::default()).map_err(|error| anyhow!("--database: {error}"))?;
    if database.dialect() == Dialect::Oracle {
        bail!("--database: the outbox runs on PostgreSQL and MySQL");
    }
    Ok((database, url))
}

fn table(run: &Run) -> String {
    format!("tmc_bench{:016x}", run.id)
}

pub struct Inserter(Link);

impl Inserter {
    pub async fn open(run: &Run) -> anyhow::Result<Inserter> {
        let values = |dialect: Dialect| dialect.pick("$1, $2", "?, ?", "");
        let insert = |dialect| format!("INSERT INTO {} (id, body) VALUES ({})", table(run), values(dialect));
        Link::open(run, insert).await.map(Inserter)
    }
}

impl Caller for Inserter {
    async fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> anyhow::Result<()> {
        let (id, body) = only_body(drafts)?;
        match &self.0 {
            Link::Postgres(client, insert) => client.execute(insert, &[&id, &body]).await?,
            Link::Mysql(database, insert) => database.execute(Statement::new(insert).bind(id).bind(body)).await?,
        };
        Ok(())
    }
}

/// Makes the run's table, and drops it at the end.
pub struct Poller {
    link: Link,
    owner: Database,
    table: String,
}

impl Poller {
    pub async fn open(run: &Run) -> anyhow::Result<Poller> {
        let (owner, table) = (database(run)?.0, table(run));
        let [seq, body] = owner.dialect().pick(["BIGSERIAL", "BYTEA"], ["BIGINT AUTO_INCREMENT", "LONGBLOB"], [""; 2]);
        owner.execute(format!("CREATE TABLE {table} (seq {seq} PRIMARY KEY, id VARCHAR(64), body {body})")).await?;
        let oldest = format!("FROM {table} ORDER BY seq LIMIT {POLL_ROWS}");
        let poll = |dialect| match dialect {
            Dialect::Postgres => {
                format!("DELETE FROM {table} WHERE seq = ANY(ARRAY(SELECT seq {oldest})) RETURNING body")
            }
            _ => format!("SELECT body, seq {oldest}"),
        };
        Ok(Poller { link: Link::open(run, poll).await?, owner, table })
    }
}

impl Reader for Poller {
    async fn read(&mut self, run: &Arc<Run>) -> anyhow::Result<()> {
        let count = match &self.link {
            Link::Postgres(client, poll) => {
                let rows = client.query(poll, &[]).await?;
                run.arrived(rows.iter().map(|row| row.get::<_, &[u8]>(0)));
                rows.len()
            }
            Link::Mysql(database, poll) => {
                let rows = database.query(poll.as_str()).await?;
                run.arrived(rows.iter().filter_map(|row| row.bytes(0).ok()));
                let seqs = rows.iter().map(|row| Value::from(row.int(1).ok()));
                let delete = |any: &str| format!("DELETE FROM {} WHERE {any}", self.table).into();
                let deletes = Dialect::Mysql.any_of("seq", seqs, delete);
                database.run(&deletes).await?;
                rows.len()
            }
        };
        if count < POLL_ROWS {
            tokio::time::sleep(POLL_GAP).await;
        }
        Ok(())
    }

    async fn close(self) -> anyhow::Result<()> {
        self.owner.execute(format!("DROP TABLE {}", self.table)).await?;
        Ok(())
    }
}
