//! The Rust SDK of TMC, the transactional message center: messages go out exactly when your database commits.
//!
//! A [`Producer`] prepares messages, runs your business transaction, and commits or rolls back. Its checker tells TMC
//! what happened when that last call never comes. A [`Consumer`] reads the built-in queue. Both need a Tokio runtime.
//!
//! ```no_run
//! use std::time::Duration;
//! use tmc_client::{BoxError, Client, Message, OrRollBack, Verdict};
//! # struct Sql;
//! # impl Sql {
//! #     async fn begin() -> Result<Sql, BoxError> { Ok(Sql) }
//! #     async fn pay_order(&self, _: &str) -> Result<(), BoxError> { Ok(()) }
//! #     async fn commit(self) -> Result<(), BoxError> { Ok(()) }
//! # }
//! # async fn has_payment(_: &str) -> Result<bool, BoxError> { Ok(true) }
//!
//! # async fn run() -> Result<(), BoxError> {
//! let client = Client::new("127.0.0.1:7400")?;
//! let producer = client
//!     .producer()
//!     .checker(async |check| Ok(if has_payment(check.id()).await? { Verdict::Commit } else { Verdict::Rollback }))
//!     .connect()
//!     .await?;
//!
//! producer
//!     .transaction(Message::new("order-paid", r#"{"order": 42}"#), async |id| {
//!         let sql = Sql::begin().await.or_roll_back()?;
//!         sql.pay_order(&id).await.or_roll_back()?;
//!         sql.commit().await?; // A failed COMMIT may have worked, so the checker decides.
//!         Ok(())
//!     })
//!     .await?;
//!
//! let consumer = client.consumer("order-paid", "shipping").connect().await?;
//! while let Some(delivery) = consumer.receive(Duration::from_secs(5)).await? {
//!     println!("{:?}", delivery.body());
//!     consumer.ack(delivery);
//! }
//! consumer.close().await?;
//! # Ok(())
//! # }
//! ```

mod client;
mod consumer;
mod error;
mod link;
mod message;
mod producer;
pub mod schema;
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub mod sql;
mod tls;

pub use client::{Channel, Client, Credentials};
pub use consumer::{Consumer, ConsumerBuilder, Delivery, Settling};
pub use error::{BoxError, Error, Outcome};
pub use message::{Message, Transaction};
pub use producer::{
    Check, Committed, Failure, OrRollBack, Prepared, Producer, ProducerBuilder, TransactionError, Verdict,
};
/// The gRPC contract, for the calls that the SDK does not wrap. See [`Client::channel`].
pub use tmc_proto as proto;
