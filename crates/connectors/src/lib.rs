//! The destinations that the engine delivers to, and the checkers that it asks. Start at [`settings`].

mod checkers;
mod destinations;
pub mod settings;

pub use checkers::HttpChecker;
pub use destinations::Connection;
pub use settings::*;
