mod mysql;
mod oracle;
mod postgres;
mod postgres_values;

use crate::address::Address;
use crate::{Dialect, Error, ErrorKind, Mode, Options, Reply, Statement};
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;

const KEEPALIVE: Duration = Duration::from_secs(15);

#[async_trait]
pub trait Driver: Send + Sync {
    async fn connect(&self, options: &Options) -> Result<Box<dyn Connection>, Error>;
}

#[async_trait]
pub trait Connection: Send {
    /// Returns a reply for each statement. After an error, nothing more of the round takes effect.
    async fn run(&mut self, round: Round<'_>) -> Result<Vec<Reply>, Error>;

    /// False if it is known to be closed. This does not wait for the server.
    fn is_open(&mut self) -> bool {
        true
    }
}

/// What can be sent without looking at any reply.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub begin: Option<Mode>,
    pub statements: &'a [Statement],
    pub end: Option<End>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Commit,
    Rollback,
}

pub fn for_address(address: &Address) -> Result<Arc<dyn Driver>, String> {
    // Two of the drivers build their TLS settings from the process's default.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Ok(match address.dialect {
        Dialect::Postgres => Arc::new(postgres::Postgres::new(address)?),
        Dialect::Mysql => Arc::new(mysql::Mysql::new(address)?),
        Dialect::Oracle => Arc::new(oracle::Oracle::new(address)?),
    })
}

fn unreadable(column: &str, kind: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Refused, format!("the column {column:?} has the type {kind}; cast it to text"))
}

fn no_arrays() -> Error {
    Error::new(ErrorKind::Refused, "only PostgreSQL takes an array as a parameter")
}
