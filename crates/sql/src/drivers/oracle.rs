//! Oracle's driver blocks, so each round takes the connection to another thread.

use super::{Connection, Driver, End, Round, no_arrays, unreadable};
use crate::address::{Address, Security};
use crate::{Error, ErrorKind, Mode, Options, Reply, Row, Statement, Value};
use async_trait::async_trait;
use oracledb::{Config, ToDbValue};

pub struct Oracle(Config);

impl Oracle {
    pub fn new(address: &Address) -> Result<Oracle, String> {
        // Oracle serves TLS on a port of its own, so it cannot be tried first.
        let protocol = if matches!(address.security, Security::Required(_)) { "tcps" } else { "tcp" };
        let (host, port) = &address.hosts[0];
        let host = if host.contains(':') { format!("[{host}]") } else { host.clone() };
        let [user, password] = ["user", "password"].map(|name| address.parameter(name).unwrap_or_default());
        let mut config = Config::default()
            .set_credentials(user, password)
            .set_connect_string(&format!("{protocol}://{host}:{port}/{}", address.database))
            .map_err(|_| "`url` has a host or service that Oracle's driver cannot read")?;
        if let Some(folder) = address.parameter("wallet") {
            config = config.set_wallet_location(folder);
        }
        if let Some(password) = address.parameter("wallet_password") {
            config = config.set_wallet_password(password);
        }
        Ok(Oracle(config))
    }
}

#[async_trait]
impl Driver for Oracle {
    async fn connect(&self, options: &Options) -> Result<Box<dyn Connection>, Error> {
        let config = self.0.clone().set_transport_connect_timeout(Some(options.connect_timeout));
        let call_timeout = options.call_timeout;
        let connect = move || {
            let connection = oracledb::connect(config)?;
            connection.set_call_timeout(Some(call_timeout))?;
            Ok(Session(Some(connection)))
        };
        Ok(Box::new(on_thread(move || connect().map_err(classify)).await?))
    }
}

/// Not the runtime's blocking pool, whose shutdown would wait for a server that hangs.
async fn on_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    let (sender, result) = tokio::sync::oneshot::channel();
    let _ = std::thread::Builder::new().name("oracle".into()).spawn(move || _ = sender.send(work()));
    result.await.map_err(|_| Error::new(ErrorKind::Other, "the thread for Oracle's driver failed"))?
}

struct Session(Option<oracledb::Connection>);

#[async_trait]
impl Connection for Session {
    async fn run(&mut self, Round { begin, statements, end }: Round<'_>) -> Result<Vec<Reply>, Error> {
        let (session, statements) = (Session(self.0.take()), statements.to_vec());
        let work = move || Ok((session.run_here(Round { begin, statements: &statements, end }), session));
        let result;
        (result, *self) = on_thread(work).await?;
        result
    }
}

impl Session {
    fn run_here(&self, round: Round) -> Result<Vec<Reply>, Error> {
        let connection = self.0.as_ref().ok_or_else(|| Error::new(ErrorKind::Connection, "the session is closed"))?;
        if round.begin == Some(Mode::ReadOnly) {
            connection.execute("SET TRANSACTION READ ONLY", &[]).map_err(classify)?;
        }
        let replies = round.statements.iter().map(|it| query(connection, it)).collect::<Result<_, _>>()?;
        match round.end {
            Some(End::Commit) => connection.commit().map_err(classify)?,
            Some(End::Rollback) => connection.rollback().map_err(classify)?,
            None => {}
        }
        Ok(replies)
    }
}

impl Drop for Session {
    /// Oracle commits on a plain log-off.
    fn drop(&mut self) {
        if let Some(connection) = self.0.take() {
            let _ = std::thread::Builder::new().spawn(move || _ = connection.rollback());
        }
    }
}

fn query(connection: &oracledb::Connection, statement: &Statement) -> Result<Reply, Error> {
    let values = statement.parameters.iter().map(write).collect::<Result<Vec<_>, _>>()?;
    let values = Vec::from_iter(values.iter().map(|value| &**value));
    let sql = statement.numbered(':');
    let mut prepared = connection.statement(&sql).and_then(|builder| builder.build()).map_err(classify)?;
    if prepared.is_query() {
        let cursor = prepared.query(&values).map_err(classify)?;
        let rows = cursor.map(|row| read(&row.map_err(classify)?)).collect::<Result<_, _>>()?;
        return Ok(Reply { rows, ..Reply::default() });
    }
    let affected = if statement.runs > 1 {
        let runs = Vec::from_iter(values.chunks(values.len() / statement.runs));
        prepared.execute_batch(runs.as_slice().into()).map_err(classify)?.rows_affected()
    } else {
        prepared.execute(&values).map_err(classify)?.rows_affected()
    };
    Ok(Reply { affected, ..Reply::default() })
}

fn write(value: &Value) -> Result<Box<dyn ToDbValue>, Error> {
    Ok(match value {
        Value::Int(number) => Box::new(*number),
        Value::Bytes(bytes) => Box::new(bytes.as_deref().filter(|it| !it.is_empty()).map(<[u8]>::to_vec)),
        Value::Text(text) => Box::new(text.clone()),
        Value::Array(_) => return Err(no_arrays()),
    })
}

fn read(row: &oracledb::Row) -> Result<Row, Error> {
    let value = |(at, column): (usize, &oracledb::Metadata)| {
        let kind = column.db_type();
        let value = if kind.is_binary_type() {
            row.get::<Option<Vec<u8>>>(at).map(Value::from)
        } else if kind.is_string_type() {
            row.get(at).map(Value::Text)
        } else {
            row.get(at).map(Value::Int)
        };
        value.map_err(|_| unreadable(column.name(), kind.name()))
    };
    row.columns().iter().enumerate().map(value).collect::<Result<_, _>>().map(Row)
}

fn classify(error: oracledb::Error) -> Error {
    use oracledb::ErrorKind::*;
    let kind = match error.kind() {
        DbError(refusal) => match refusal.code() {
            1 | 955 | 1408 => ErrorKind::Duplicate,
            54 | 30006 => ErrorKind::LockTimeout,
            60 | 8177 => ErrorKind::Deadlock,
            942 => ErrorKind::MissingTable,
            900..=999 | 1017 | 1031 | 1045 | 1950 | 28000 | 28001 => ErrorKind::Refused,
            28 | 1012 | 1033 | 1034 | 1089 | 1092 | 2396 | 3113 | 3114 | 3135 => ErrorKind::Connection,
            _ => ErrorKind::Other,
        },
        CallTimeoutExceeded => ErrorKind::Timeout,
        NoCredentials | ServerVersionNotSupported | TlsOperation | PemFileOperation => ErrorKind::Refused,
        WalletPasswordMissingOrInvalid(..) | WalletPrivateKeyInvalid(_) | WalletUnreadable(_) => ErrorKind::Refused,
        _ => ErrorKind::Connection,
    };
    Error::new(kind, error.to_string().trim())
}
