//! The destinations that the engine delivers to, and the checkers that it asks. Start at [`settings`].

mod checkers;
mod databases;
mod destinations;
mod http;
mod input;
pub mod inventory;
mod outlet;
pub mod settings;
mod tls;

pub use checkers::{DubboChecker, HttpChecker, Providers};
pub use databases::{
    AppDatabase, FenceChecker, FenceCleaner, OutboxColumns, OutboxRelay, OutboxSettings, QueryChecker,
};
pub use destinations::{Connection, Place, stomp};
pub use outlet::Outlet;
pub use settings::*;
