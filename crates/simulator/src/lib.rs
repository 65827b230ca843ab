//! The real engine and the real log on a fake clock, disk and network. A run follows from its seed alone.

mod clock;
mod disk;
pub mod history;
mod sim;

pub use clock::{FakeClock, run_on_fake_time};
pub use disk::FakeDisk;
pub use sim::{Bug, Run, Setup, Tally, simulate, small_tuning};
