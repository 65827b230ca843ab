//! The fence and the inbox, on sqlx. The features `postgres` and `mysql` turn this on.
//!
//! ```no_run
//! # #[cfg(feature = "postgres")]
//! # async fn run(pool: sqlx::PgPool) -> Result<(), tmc_client::BoxError> {
//! use tmc_client::{Client, Message};
//!
//! let shop = Client::new("127.0.0.1:7400")?.producer().fenced("shop", pool).connect().await?;
//!
//! let mut sql = shop.begin().await?;
//! sqlx::query("UPDATE orders SET paid = true WHERE id = 42").execute(&mut *sql).await?;
//! sql.send(Message::new("order-paid", r#"{"order": 42}"#)).await?;
//! sql.commit().await?;
//! # Ok(())
//! # }
//! ```

mod check;
mod cleaning;
mod dialect;
mod inbox;
mod producer;
mod transaction;

pub use dialect::Dialect;
pub use inbox::{Inbox, InboxTransaction};
pub use producer::{FencedBuilder, FencedProducer};
pub use transaction::{FenceError, FencedCommit, FencedTransaction};

use tokio::task::JoinSet;

/// Runs `work` until the result is dropped.
fn in_background(work: impl Future<Output = ()> + Send + 'static) -> JoinSet<()> {
    let mut task = JoinSet::new();
    task.spawn(work);
    task
}
