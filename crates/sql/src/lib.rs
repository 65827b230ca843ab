//! One small interface to the PostgreSQL, MySQL and Oracle drivers.
//!
//! A [`Database`] is a bounded pool. Every call has a time-out, and a connection whose call or transaction is dropped
//! halfway is closed. Nothing is left in a PostgreSQL session, so PgBouncer's transaction mode is safe.

mod address;
mod database;
mod dialect;
mod drivers;
mod error;
mod pool;
mod statement;
pub mod tls;
mod value;

pub use database::{Database, Mode, Options, Transaction};
pub use dialect::Dialect;
pub use error::{Error, ErrorKind};
pub use statement::{Reply, Statement};
pub use value::{Row, Value};
