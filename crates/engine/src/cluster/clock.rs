use crate::Clock;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use tmc_lifecycle::Time;

/// This node's clock, set to the data source's. One owner stamps a prepare and the next measures from that stamp (G7),
/// so they need the same time.
pub struct SourceClock {
    own: Arc<dyn Clock>,
    offset: AtomicI64,
}

impl SourceClock {
    pub fn new(own: Arc<dyn Clock>) -> SourceClock {
        SourceClock { own, offset: AtomicI64::new(0) }
    }

    pub fn own_time(&self) -> Time {
        self.own.now()
    }

    /// `theirs` was read between `asked_at` on the own clock and now. The clock moves only as far as that proves it wrong.
    pub fn set(&self, theirs: Time, asked_at: Time) {
        let ahead_of = |own: Time| theirs.0.wrapping_sub(own.0) as i64;
        let (least, most) = (ahead_of(self.own.now()).saturating_sub(1), ahead_of(asked_at).saturating_add(1));
        self.offset.store(self.offset.load(Relaxed).min(most).max(least), Relaxed);
    }
}

impl Clock for SourceClock {
    fn now(&self) -> Time {
        Time(self.own.now().0.saturating_add_signed(self.offset.load(Relaxed)))
    }
}
