use parking_lot::Mutex;
use tokio::sync::Notify;

/// A value that tasks wait on. Tokio's `watch` wakes them in a random order, which a simulated run could not repeat.
#[derive(Default)]
pub struct Watched<T> {
    value: Mutex<T>,
    changed: Notify,
}

impl<T: Clone> Watched<T> {
    pub fn get(&self) -> T {
        self.value.lock().clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.value.lock());
        self.changed.notify_waiters();
    }

    pub async fn when(&self, holds: impl Fn(&T) -> bool) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(value) = Some(self.get()).filter(&holds) {
                return value;
            }
            changed.await;
        }
    }
}
