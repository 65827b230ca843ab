use super::{Connection, Driver, End, KEEPALIVE, Round, no_arrays, unreadable};
use crate::address::{Address, Security};
use crate::tls::Check;
use crate::{Error, ErrorKind, Mode, Options, Reply, Row, Statement, Value};
use async_trait::async_trait;
use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Column, Conn, DriverError, OptsBuilder, SslOpts};

const BINARY_CHARSET: u16 = 63;
/// For each connection. The server allows about 16,000 in all.
const PREPARED_STATEMENTS: usize = 96;

pub struct Mysql {
    plain: OptsBuilder,
    tls: Option<SslOpts>,
    needs_tls: bool,
}

impl Mysql {
    pub fn new(address: &Address) -> Result<Mysql, String> {
        let (host, port) = &address.hosts[0];
        let plain = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(*port)
            .user(address.parameter("user"))
            .pass(address.parameter("password"))
            .db_name(Some(&address.database))
            .prefer_socket(false)
            .client_found_rows(true)
            .tcp_keepalive(Some(KEEPALIVE))
            .stmt_cache_size(PREPARED_STATEMENTS);
        let tls = match address.security {
            Security::Plain => None,
            Security::Preferred => Some(SslOpts::default().with_danger_accept_invalid_certs(true)),
            Security::Required(check) => Some(checked_tls(address, check)?),
        };
        Ok(Mysql { plain, tls, needs_tls: matches!(address.security, Security::Required(_)) })
    }
}

/// The driver takes the files' contents, and no ready configuration. Building one still finds their faults early.
fn checked_tls(address: &Address, check: Check) -> Result<SslOpts, String> {
    let files = address.files();
    files.client_config(check)?;
    let mut tls = SslOpts::default();
    if check == Check::Authority {
        // The driver knows a wrong name by this word in the error's text, which rustls now has only as the name.
        tls = tls.with_danger_skip_domain_validation(true).with_danger_tls_hostname_override(Some("NotValidForName"));
    }
    if files.authorities.path.is_some() {
        tls = tls.with_root_certs(vec![files.authorities.read()?.into()]).with_disable_built_in_roots(true);
    }
    if files.identity()?.is_some() {
        tls = tls.with_client_identity(Some(ClientIdentity::new(files.chain.read()?.into(), files.key.read()?.into())));
    }
    Ok(tls)
}

#[async_trait]
impl Driver for Mysql {
    async fn connect(&self, options: &Options) -> Result<Box<dyn Connection>, Error> {
        let plain = self.plain.clone().init(settings(options));
        let connection = match Conn::new(plain.clone().ssl_opts(self.tls.clone())).await {
            Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)) if !self.needs_tls => {
                Conn::new(plain).await
            }
            connection => connection,
        };
        Ok(Box::new(connection.map_err(classify)?))
    }
}

fn settings(options: &Options) -> Vec<String> {
    let mut variables = format!(
        "SET autocommit = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = {}, \
         innodb_lock_wait_timeout = {}, lock_wait_timeout = {}",
        i64::MAX,
        options.lock_timeout.as_secs(),
        options.call_timeout.as_secs().max(1),
    );
    if let Some(seconds) = options.abandon_after.map(|after| after.as_secs().max(1)) {
        variables +=
            &format!(", wait_timeout = {seconds}, net_read_timeout = {seconds}, net_write_timeout = {seconds}");
    }
    if options.indexes_only {
        variables += ", sql_safe_updates = 1";
    }
    let names = format!("SET NAMES {}", if options.ascii_only { "latin1" } else { "utf8mb4" });
    vec![variables, names, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED".into()]
}

#[async_trait]
impl Connection for Conn {
    async fn run(&mut self, round: Round<'_>) -> Result<Vec<Reply>, Error> {
        let begin: &[&str] = match round.begin {
            None => &[],
            Some(Mode::ReadCommitted) => &["BEGIN"],
            Some(Mode::ReadUncommitted) => &["SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED", "BEGIN"],
            Some(Mode::ReadOnly) => &["START TRANSACTION READ ONLY"],
        };
        for sql in begin {
            self.query_drop(*sql).await.map_err(classify)?;
        }
        let mut replies = Vec::with_capacity(round.statements.len());
        for statement in round.statements {
            replies.push(query(self, statement).await?);
        }
        if let Some(end) = round.end {
            self.query_drop(if end == End::Commit { "COMMIT" } else { "ROLLBACK" }).await.map_err(classify)?;
        }
        Ok(replies)
    }
}

async fn query(connection: &mut Conn, Statement { sql, parameters, .. }: &Statement) -> Result<Reply, Error> {
    let rows: Result<Vec<mysql_async::Row>, _> = if parameters.is_empty() {
        connection.query(sql.as_str()).await
    } else {
        let parameters = parameters.iter().map(write).collect::<Result<Vec<_>, _>>()?;
        connection.exec(sql.as_str(), parameters).await
    };
    let row = |row: mysql_async::Row| {
        let columns = row.columns();
        row.unwrap().into_iter().zip(columns.iter()).map(read).collect::<Result<_, _>>().map(Row)
    };
    let rows = rows.map_err(classify)?.into_iter().map(row).collect::<Result<_, _>>()?;
    Ok(Reply { rows, affected: connection.affected_rows(), is_repeat: false })
}

fn write(value: &Value) -> Result<mysql_async::Value, Error> {
    Ok(match value {
        Value::Int(Some(number)) => mysql_async::Value::Int(*number),
        Value::Bytes(Some(bytes)) => mysql_async::Value::Bytes(bytes.to_vec()),
        Value::Text(Some(text)) => mysql_async::Value::Bytes(text.clone().into()),
        Value::Array(_) => return Err(no_arrays()),
        _ => mysql_async::Value::NULL,
    })
}

fn read((value, column): (mysql_async::Value, &Column)) -> Result<Value, Error> {
    use ColumnType::*;
    let kind = column.column_type();
    let is_int =
        matches!(kind, MYSQL_TYPE_TINY | MYSQL_TYPE_SHORT | MYSQL_TYPE_INT24 | MYSQL_TYPE_LONG | MYSQL_TYPE_LONGLONG);
    let is_text = column.character_set() != BINARY_CHARSET || matches!(kind, MYSQL_TYPE_NEWDECIMAL | MYSQL_TYPE_JSON);
    let read = match value {
        mysql_async::Value::UInt(number) if number > i64::MAX as u64 => Ok(number.to_string().into()),
        value if is_int => mysql_async::from_value_opt(value).map(Value::Int),
        value if is_text => mysql_async::from_value_opt(value).map(Value::Text),
        value => mysql_async::from_value_opt::<Option<Vec<u8>>>(value).map(Value::from),
    };
    read.map_err(|_| unreadable(&column.name_str(), format_args!("{kind:?}")))
}

fn classify(error: mysql_async::Error) -> Error {
    let refusal = match error {
        mysql_async::Error::Server(refusal) => refusal,
        mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer) => return Error::no_tls(),
        mysql_async::Error::Driver(
            fault @ (DriverError::UnknownAuthPlugin { .. }
            | DriverError::StmtParamsMismatch { .. }
            | DriverError::PacketTooLarge),
        ) => return Error::new(ErrorKind::Refused, fault.to_string()),
        error => return Error::of_link(&error),
    };
    let kind = match refusal.code {
        1062 | 1050 | 1061 => ErrorKind::Duplicate,
        1205 | 3572 => ErrorKind::LockTimeout,
        1213 => ErrorKind::Deadlock,
        1146 => ErrorKind::MissingTable,
        // The host is barred, the packet too large, the binary log unfit, the password expired or TLS demanded.
        1130 | 1153 | 1665 | 1820 | 1862 | 3118 | 3159 => ErrorKind::Refused,
        // Limits on connections and statements, which pass.
        1203 | 1226 | 1461 => ErrorKind::Other,
        // Read-only, killed or idle for too long.
        1290 | 1836 | 1927 | 4031 => ErrorKind::Connection,
        _ if refusal.state.starts_with("08") => ErrorKind::Connection,
        _ if refusal.state.starts_with("28") || refusal.state.starts_with("42") => ErrorKind::Refused,
        _ => ErrorKind::Other,
    };
    Error::new(kind, format!("{} (error {})", refusal.message, refusal.code))
}
