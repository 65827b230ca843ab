use foldhash::HashMap;
use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use tmc_lifecycle::{Event, Record, Transaction};

/// What a cached transaction costs apart from its content.
const ENTRY_BYTES: usize = 700;
/// A stream may keep this share of the budget however much the others use.
const FLOOR_SHARE: usize = 512;

/// The bytes that all streams' caches share.
pub struct Budget {
    limit: usize,
    used: AtomicUsize,
}

impl Budget {
    pub fn new(limit: usize) -> Budget {
        Budget { limit, used: AtomicUsize::new(0) }
    }
}

pub struct Slot {
    pub transaction: Transaction,
    /// Changed, and not yet in the batch.
    pub touched: bool,
    /// The batch that has its latest version. Until that is durable, it must stay in memory.
    pub unwritten_in: Option<u64>,
    /// The batch that has the latest call or verdict on it. Until that is durable, none of its messages may leave (G3).
    pub commanded_in: u64,
    used_at: u64,
    bytes: usize,
}

/// The transactions in memory: those being worked on, and unfinished ones while there is room.
pub struct Cache {
    slots: HashMap<u64, Box<Slot>>,
    ids: HashMap<ById, u64>,
    /// Whether the store was asked for these since the last trim, and had nothing to give.
    gone: foldhash::HashSet<u64>,
    /// Finished, so that they leave at the next trim.
    leaving: Vec<u64>,
    budget: Arc<Budget>,
    bytes: usize,
    bytes_reported: usize,
    uses: u64,
    uses_when_last_asked: u64,
}

struct ById(Arc<Record>);

impl Borrow<str> for ById {
    fn borrow(&self) -> &str {
        &self.0.content.id
    }
}

impl Hash for ById {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.content.id.as_str().hash(hasher);
    }
}

impl PartialEq for ById {
    fn eq(&self, other: &ById) -> bool {
        self.0.content.id == other.0.content.id
    }
}

impl Eq for ById {}

impl Cache {
    pub fn new(budget: Arc<Budget>) -> Cache {
        let (slots, ids, gone, leaving) = Default::default();
        Cache { slots, ids, gone, leaving, budget, bytes: 0, bytes_reported: 0, uses: 0, uses_when_last_asked: 0 }
    }

    pub fn seq_of(&self, id: &str) -> Option<u64> {
        self.ids.get(id).copied()
    }

    /// Whether the store has nothing to add about this transaction.
    pub fn knows(&self, seq: u64) -> bool {
        self.slots.contains_key(&seq) || self.gone.contains(&seq)
    }

    pub fn get(&self, seq: u64) -> Option<&Transaction> {
        self.peek(seq).map(|slot| &slot.transaction)
    }

    pub fn peek(&self, seq: u64) -> Option<&Slot> {
        self.slots.get(&seq).map(Box::as_ref).filter(|slot| !slot.transaction.status.deleted)
    }

    pub fn slot(&mut self, seq: u64) -> Option<&mut Slot> {
        let slot = self.slots.get_mut(&seq)?;
        self.uses += 1;
        slot.used_at = self.uses;
        Some(slot)
    }

    /// Keeps the version in memory if there is one. An id can be used again after it expires, so it only leads to a
    /// finished transaction that is known to be the `latest` with that id.
    pub fn insert(&mut self, transaction: Transaction, latest: bool) -> &mut Slot {
        let Transaction { record, status } = &transaction;
        let (seq, finished) = (record.seq, status.expires_from().is_some());
        if latest || !finished {
            self.ids.remove(record.content.id.as_str());
            self.ids.insert(ById(record.clone()), seq);
        }
        if finished {
            self.leaving.push(seq);
        }
        self.uses += 1;
        self.slots.entry(seq).or_insert_with(|| {
            let bytes = cost_of(&transaction);
            self.bytes += bytes;
            Box::new(Slot {
                transaction,
                touched: false,
                unwritten_in: None,
                commanded_in: 0,
                used_at: self.uses,
                bytes,
            })
        })
    }

    pub fn note_gone(&mut self, seq: u64) {
        self.gone.insert(seq);
    }

    pub fn written(&mut self, seq: u64, batch: u64) {
        let Some(slot) = self.slots.get_mut(&seq).filter(|slot| slot.unwritten_in == Some(batch)) else { return };
        slot.unwritten_in = None;
        if slot.transaction.status.expires_from().is_some() {
            self.remove(seq);
        } else if !slot.transaction.status.events.is_empty() {
            let bytes = cost_of(&slot.transaction);
            self.bytes = self.bytes + bytes - std::mem::replace(&mut slot.bytes, bytes);
        }
    }

    fn remove(&mut self, seq: u64) {
        let Some(slot) = self.slots.remove(&seq) else { return };
        self.bytes -= slot.bytes;
        if let Some((id, other)) = self.ids.remove_entry(slot.transaction.record.content.id.as_str())
            && other != seq
        {
            self.ids.insert(id, other);
        }
    }

    pub fn trim(&mut self) {
        self.gone.clear();
        while let Some(seq) = self.leaving.pop() {
            if self
                .slots
                .get(&seq)
                .is_some_and(|slot| slot.unwritten_in.is_none() && slot.transaction.status.expires_from().is_some())
            {
                self.remove(seq);
            }
        }
        if self.report() > self.budget.limit && self.bytes > self.budget.limit / FLOOR_SHARE {
            self.evict(self.slots.len().div_ceil(3));
        }
    }

    /// Empties the cache if nothing has used it since the last time this was asked.
    pub fn clear_if_unused(&mut self) -> bool {
        let unused = std::mem::replace(&mut self.uses_when_last_asked, self.uses) == self.uses;
        if unused {
            self.evict(usize::MAX);
            self.slots.shrink_to_fit();
            self.ids.shrink_to_fit();
        }
        unused
    }

    /// Drops those that were used longest ago.
    fn evict(&mut self, count: usize) {
        let mut ages: Vec<_> = self
            .slots
            .iter()
            .filter(|(_, slot)| slot.unwritten_in.is_none())
            .map(|(&seq, slot)| (slot.used_at, seq))
            .collect();
        if count < ages.len() {
            ages.select_nth_unstable(count);
            ages.truncate(count);
        }
        ages.into_iter().for_each(|(_, seq)| self.remove(seq));
        self.report();
    }

    /// Returns what all streams use.
    fn report(&mut self) -> usize {
        let growth = self.bytes.wrapping_sub(std::mem::replace(&mut self.bytes_reported, self.bytes));
        self.budget.used.fetch_add(growth, Ordering::Relaxed).wrapping_add(growth)
    }
}

fn cost_of(Transaction { record, status }: &Transaction) -> usize {
    let events = status.events.len() * (size_of::<Event>() + 100);
    ENTRY_BYTES + record.content.weight() + events
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.bytes = 0;
        self.report();
    }
}
