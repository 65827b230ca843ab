//! The destinations that the engine delivers to, and the checkers that it asks. Start at [`settings`].

mod checkers;
mod databases;
mod destinations;
mod http;
mod input;
pub mod settings;
mod tls;

pub use checkers::HttpChecker;
pub use databases::{
    AppDatabase, FenceChecker, FenceCleaner, OutboxColumns, OutboxRelay, OutboxSettings, QueryChecker,
};
pub use destinations::{Connection, stomp};
pub use settings::*;
