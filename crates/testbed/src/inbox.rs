use crate::PATIENCE;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use tokio::sync::watch;

/// A message as an independent reader saw it.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub struct Arrival {
    #[serde(deserialize_with = "from_base64")]
    pub body: Vec<u8>,
    pub headers: BTreeMap<String, String>,
    /// What the protocol has besides headers. Each reader lists its own.
    pub fields: BTreeMap<String, String>,
}

fn from_base64<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Vec<u8>, D::Error> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    BASE64_STANDARD.decode(<String as serde::Deserialize>::deserialize(json)?).map_err(serde::de::Error::custom)
}

impl Arrival {
    pub fn id(&self) -> &str {
        self.header("tmc-id").expect("every message has an id")
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).expect("the body is text")
    }

    pub(crate) fn with_field(mut self, name: &str, value: Option<impl ToString>) -> Arrival {
        self.fields.extend(value.map(|value| (name.into(), value.to_string())));
        self
    }
}

/// What a reader has seen so far, in order. The reader carries on through outages, until the last clone is dropped.
#[derive(Clone)]
pub struct Inbox {
    seen: watch::Receiver<Vec<Arrival>>,
    _reader: Arc<dyn Send + Sync>,
}

pub(crate) struct Slot(watch::Sender<Vec<Arrival>>);

impl Slot {
    pub fn put(&self, arrival: Arrival) {
        self.0.send_modify(|seen| seen.push(arrival));
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }
}

impl Inbox {
    /// `start` begins reading, and returns whatever must live as long as the inbox.
    pub(crate) fn filled_by<R: Send + Sync + 'static>(start: impl FnOnce(Slot) -> R) -> Inbox {
        let (slot, seen) = watch::channel(Vec::new());
        Inbox { seen, _reader: Arc::new(start(Slot(slot))) }
    }

    /// Duplicates included.
    pub fn all(&self) -> Vec<Arrival> {
        self.seen.borrow().clone()
    }

    /// Waits for `count` different message ids, and returns the first arrival of each id seen.
    pub async fn first_arrivals(&self, count: usize) -> Vec<Arrival> {
        let (mut ids, mut firsts, mut looked_at) = (HashSet::new(), Vec::new(), 0);
        self.until(|seen| {
            firsts.extend(seen[looked_at..].iter().filter(|it| ids.insert(it.id().to_owned())).cloned());
            looked_at = seen.len();
            firsts.len() >= count
        })
        .await;
        firsts
    }

    /// Waits until the arrivals satisfy `is_enough`, and panics after [`PATIENCE`] without a new one.
    pub async fn until(&self, mut is_enough: impl FnMut(&[Arrival]) -> bool) {
        let mut seen = self.seen.clone();
        while !is_enough(&seen.borrow_and_update()) {
            let changed = tokio::time::timeout(PATIENCE, seen.changed()).await;
            assert!(matches!(changed, Ok(Ok(()))), "nothing more came after {} messages", seen.borrow().len());
        }
    }
}
