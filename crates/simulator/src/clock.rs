use tmc_engine::Clock;
use tmc_lifecycle::Time;
use tokio::time::Instant;

const START: Time = Time(1_800_000_000_000);

/// Follows the runtime's clock. In a paused runtime that jumps to the next timer whenever every task waits.
#[derive(Clone, Copy)]
pub struct FakeClock(Instant);

impl FakeClock {
    pub fn start() -> FakeClock {
        FakeClock(Instant::now())
    }
}

impl Clock for FakeClock {
    fn now(&self) -> Time {
        START + self.0.elapsed()
    }
}

/// Runs a future on one thread, with time that passes only when everything waits.
pub fn run_on_fake_time<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime without I/O always builds").block_on(future)
}
