//! The destinations that the engine delivers to, and the checkers that it asks. Start at [`settings`].

mod checkers;
mod destinations;
mod http;
mod input;
pub mod settings;
mod tls;

pub use checkers::HttpChecker;
pub use destinations::{Connection, stomp};
pub use settings::*;
