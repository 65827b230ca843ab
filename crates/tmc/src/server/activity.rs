//! Whether a connection is doing anything. It is busy only while the server owes it something, so a request that is
//! still trickling in, or a reply that nobody reads, counts as idle.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

pub struct Activity {
    accepted_at: Instant,
    /// Microseconds from then to when a request last began or ended. Zero before the first.
    active_after: AtomicU64,
    busy_requests: AtomicU32,
}

impl Activity {
    pub fn new() -> Arc<Activity> {
        Arc::new(Activity { accepted_at: Instant::now(), active_after: 0.into(), busy_requests: 0.into() })
    }

    /// `None` while the connection is busy.
    pub fn idle_since(&self) -> Option<Instant> {
        let idle = self.busy_requests.load(Relaxed) == 0;
        idle.then(|| self.accepted_at + Duration::from_micros(self.active_after.load(Relaxed)))
    }

    pub fn has_had_a_request(&self) -> bool {
        self.active_after.load(Relaxed) > 0
    }

    pub fn begin_request(self: &Arc<Self>) -> Arc<Ticket> {
        self.touch();
        Arc::new(Ticket { activity: self.clone(), busy: false.into() })
    }

    fn touch(&self) {
        self.active_after.store(self.accepted_at.elapsed().as_micros() as u64 + 1, Relaxed);
    }
}

/// One request. Its body and its handler share this, and the request ends when both are gone.
pub struct Ticket {
    activity: Arc<Activity>,
    busy: AtomicBool,
}

impl Ticket {
    /// The request, or a stream's first frame, is here in full.
    pub fn arrived(&self) {
        if !self.busy.swap(true, Relaxed) {
            self.activity.busy_requests.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.activity.touch();
        if *self.busy.get_mut() {
            self.activity.busy_requests.fetch_sub(1, Relaxed);
        }
    }
}
