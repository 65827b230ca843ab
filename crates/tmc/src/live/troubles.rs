use parking_lot::Mutex;
use std::collections::BTreeMap;

/// What needs a person, by the kind of alert.
#[derive(Default)]
pub struct Troubles(Mutex<BTreeMap<&'static str, String>>);

impl Troubles {
    pub fn all(&self) -> BTreeMap<&'static str, String> {
        self.0.lock().clone()
    }

    /// `None` ends the trouble. Only a change goes to the log.
    pub(super) fn report(&self, kind: &'static str, trouble: Option<String>) {
        let mut troubles = self.0.lock();
        match trouble {
            Some(detail) if troubles.insert(kind, detail.clone()).as_ref() != Some(&detail) => {
                tracing::warn!(kind, detail, "something needs a person")
            }
            None if troubles.remove(kind).is_some() => tracing::info!(kind, "it needs a person no more"),
            _ => {}
        }
    }
}
