//! Only unnamed statements and SET LOCAL, so that any server connection of a pooler will do.

use super::postgres_values::type_of;
use super::{Connection, Driver, End, KEEPALIVE, Round, unreadable};
use crate::address::{Address, Security};
use crate::tls::Check;
use crate::{Error, ErrorKind, Mode, Options, Reply, Row, Statement};
use async_trait::async_trait;
use futures_util::future::{BoxFuture, Fuse, FusedFuture};
use futures_util::{FutureExt, TryStreamExt};
use std::pin::pin;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

pub struct Postgres {
    config: Config,
    tls: MakeRustlsConnect,
}

impl Postgres {
    pub fn new(address: &Address) -> Result<Postgres, String> {
        let (mode, check) = match address.security {
            Security::Plain => (SslMode::Disable, Check::Nothing),
            Security::Preferred => (SslMode::Prefer, Check::Nothing),
            Security::Required(check) => (SslMode::Require, check),
        };
        let mut config = Config::new();
        config.user(address.parameter("user").unwrap_or_default()).dbname(&address.database).ssl_mode(mode);
        config.password(address.parameter("password").unwrap_or_default()).keepalives_idle(KEEPALIVE);
        config.application_name(address.parameter("application_name").unwrap_or("tmc"));
        if let Some(options) = address.parameter("options") {
            config.options(options);
        }
        for (host, port) in &address.hosts {
            config.host(host).port(*port);
        }
        if address.hosts.len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        Ok(Postgres { config, tls: MakeRustlsConnect::new(address.files().client_config(check)?) })
    }
}

#[async_trait]
impl Driver for Postgres {
    async fn connect(&self, options: &Options) -> Result<Box<dyn Connection>, Error> {
        let mut config = self.config.clone();
        config.connect_timeout(options.connect_timeout.min(options.call_timeout) / config.get_hosts().len() as u32);
        let (client, socket) = config.connect(self.tls.clone()).await.map_err(classify)?;
        let (socket, settings) = (socket.boxed().fuse(), settings(options));
        Ok(Box::new(Session { client: Some(client), socket, settings, has_failed: false, is_busy: false }))
    }
}

fn settings(options: &Options) -> String {
    let timeouts = [
        ("lock_timeout", Some(options.lock_timeout)),
        ("statement_timeout", Some(options.call_timeout)),
        ("idle_in_transaction_session_timeout", options.abandon_after),
    ];
    let timeouts = timeouts.into_iter().filter_map(|(name, after)| Some((name, after?.as_millis().max(1))));
    let plans = ["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"];
    let plans = plans.into_iter().filter(|_| options.indexes_only).map(|name| (name, 0));
    timeouts.chain(plans).map(|(name, value)| format!("; SET LOCAL {name} = {value}")).collect()
}

struct Session {
    client: Option<Client>,
    /// The caller drives it, which saves two hops between tasks and lets a drop close it at once.
    socket: Fuse<BoxFuture<'static, Result<(), tokio_postgres::Error>>>,
    settings: String,
    has_failed: bool,
    is_busy: bool,
}

#[async_trait]
impl Connection for Session {
    async fn run(&mut self, round: Round<'_>) -> Result<Vec<Reply>, Error> {
        let closed = || Error::new(ErrorKind::Connection, "the database closed the connection");
        let client = self.client.as_ref().filter(|_| !self.socket.is_terminated()).ok_or_else(closed)?;
        let begin = round.begin.map(|mode| {
            let access = if mode == Mode::ReadOnly { " READ ONLY" } else { "" };
            format!("BEGIN ISOLATION LEVEL READ COMMITTED{access}{}", self.settings)
        });
        let end = round.end.map(|end| match end {
            // In a failed transaction, COMMIT alone rolls back and reports no error.
            End::Commit if self.has_failed => "SELECT 1; COMMIT",
            End::Commit => "COMMIT",
            End::Rollback => "ROLLBACK",
        });
        self.is_busy = true;
        let mut requests = Vec::from_iter(begin.as_deref().map(|sql| command(client, sql).boxed()));
        requests.extend(round.statements.iter().map(|statement| query(client, statement).boxed()));
        requests.extend(end.map(|sql| command(client, sql).boxed()));
        // The first poll queues a request. Nothing leaves before the socket is polled.
        if let Some(early) = requests.iter_mut().find_map(|request| request.now_or_never()) {
            return Err(early.err().unwrap_or_else(closed));
        }
        let mut exchange = pin!(async {
            let (mut replies, mut failure) = (Vec::new(), None);
            for request in requests {
                match request.await {
                    Ok(reply) => replies.extend(reply),
                    Err(error) => _ = failure.get_or_insert(error),
                }
            }
            failure.map_or(Ok(replies), Err)
        });
        let result = tokio::select! {
            biased;
            ended = &mut self.socket => match (exchange.await, ended) {
                (Err(error), Err(cause)) if error.kind == ErrorKind::Connection => Err(classify(cause)),
                (result, _) => result,
            },
            result = &mut exchange => result,
        };
        self.is_busy = false;
        self.has_failed = round.end.is_none() && (self.has_failed || result.is_err());
        result
    }

    fn is_open(&mut self) -> bool {
        (&mut self.socket).now_or_never();
        !self.socket.is_terminated()
    }
}

impl Drop for Session {
    /// An idle session says goodbye, which keeps the server's log clean. A busy one must send nothing more.
    fn drop(&mut self) {
        self.client = None;
        if !self.is_busy {
            (&mut self.socket).now_or_never();
        }
    }
}

async fn command(client: &Client, sql: &str) -> Result<Option<Reply>, Error> {
    client.batch_execute(sql).await.map(|()| None).map_err(classify)
}

async fn query(client: &Client, statement: &Statement) -> Result<Option<Reply>, Error> {
    let parameters = statement.parameters.iter().map(|value| (value, type_of(value))).collect::<Vec<_>>();
    let mut stream = pin!(client.query_typed_raw(&statement.numbered('$'), parameters).await.map_err(classify)?);
    let mut rows = Vec::new();
    while let Some(row) = stream.try_next().await.map_err(classify)? {
        let value = |(at, column): (usize, &tokio_postgres::Column)| {
            row.try_get(at).map_err(|_| unreadable(column.name(), column.type_()))
        };
        rows.push(Row(row.columns().iter().enumerate().map(value).collect::<Result<_, _>>()?));
    }
    Ok(Some(Reply { rows, affected: stream.rows_affected().unwrap_or_default(), is_repeat: false }))
}

fn classify(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        return match Error::of_link(&error) {
            link if link.message.ends_with("server does not support TLS") => Error::no_tls(),
            link => link,
        };
    };
    let code = refusal.code().code();
    let kind = match code {
        "23505" | "42P07" | "42710" => ErrorKind::Duplicate,
        "55P03" => ErrorKind::LockTimeout,
        "40P01" | "40001" => ErrorKind::Deadlock,
        "42P01" => ErrorKind::MissingTable,
        "57014" => ErrorKind::Timeout,
        // PgBouncer has one code for everything.
        "08P01" if ["authentication failed", "no such"].iter().any(|it| refusal.message().contains(it)) => {
            ErrorKind::Refused
        }
        _ if ["28", "3D", "3F", "42"].iter().any(|class| code.starts_with(class)) => ErrorKind::Refused,
        // A server that has become read-only may no longer be the one that the address leads to.
        _ if ["08", "57P", "25P03", "25006"].iter().any(|class| code.starts_with(class)) => ErrorKind::Connection,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("{} (SQLSTATE {code})", refusal.message()))
}
