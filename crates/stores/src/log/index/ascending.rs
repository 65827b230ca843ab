//! A sorted map for keys that mostly arrive in order and are mostly revisited in order, as times and sequence numbers
//! are. Those cases take a step or two, where a tree alone took a tenth of the server's time.

use itertools::{Either, Itertools};
use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;
use tmc_engine::store::Direction;

pub struct AscendingMap<K, V> {
    /// The keys that were the highest when they came. `None` stands for one that was removed from the middle.
    in_order: VecDeque<(K, Option<V>)>,
    holes: usize,
    /// The position after the last one that was found.
    likely: usize,
    /// The others.
    strays: BTreeMap<K, V>,
}

impl<K, V> Default for AscendingMap<K, V> {
    fn default() -> Self {
        AscendingMap { in_order: VecDeque::new(), holes: 0, likely: 0, strays: BTreeMap::new() }
    }
}

impl<K: Ord + Copy, V: Copy> AscendingMap<K, V> {
    pub fn len(&self) -> usize {
        self.in_order.len() - self.holes + self.strays.len()
    }

    fn position(&self, key: &K) -> Option<usize> {
        let has_it = |at: &usize| self.in_order.get(*at).is_some_and(|(found, _)| found == key);
        [0, self.likely]
            .into_iter()
            .find(has_it)
            .or_else(|| self.in_order.binary_search_by_key(key, |entry| entry.0).ok())
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.position(key).map_or_else(|| self.strays.get(key).copied(), |at| self.in_order[at].1)
    }

    /// Replaces a key's value, or its absence, with what `change` makes of it.
    pub fn update(&mut self, key: K, change: impl FnOnce(Option<V>) -> Option<V>) {
        let is_above = |last: Option<&K>| last.is_none_or(|last| *last < key);
        if is_above(self.in_order.back().map(|last| &last.0)) && is_above(self.strays.keys().next_back()) {
            return self.in_order.extend(change(None).map(|value| (key, Some(value))));
        }
        let Some(at) = self.position(&key) else {
            match change(self.strays.get(&key).copied()) {
                Some(value) => self.strays.insert(key, value),
                None => self.strays.remove(&key),
            };
            return;
        };
        let value = &mut self.in_order[at].1;
        self.holes -= usize::from(value.is_none());
        *value = change(*value);
        self.holes += usize::from(value.is_none());
        self.likely = at + 1;
        while self.in_order.pop_front_if(|(_, value)| value.is_none()).is_some() {
            self.holes -= 1;
        }
        if self.holes > self.in_order.len() / 2 {
            self.in_order.retain(|(_, value)| value.is_some());
            self.holes = 0;
        }
    }

    pub fn range(&self, keys: RangeInclusive<K>, direction: Direction) -> impl Iterator<Item = (K, V)> {
        let start = self.in_order.partition_point(|(key, _)| key < keys.start());
        let end = self.in_order.partition_point(|(key, _)| key <= keys.end());
        let in_order = self.in_order.range(start..end).filter_map(|(key, value)| Some((*key, (*value)?)));
        let strays = self.strays.range(keys).map(|(key, value)| (*key, *value));
        match direction {
            Direction::Ascending => Either::Left(in_order.merge_by(strays, |one, other| one.0 < other.0)),
            Direction::Descending => Either::Right(in_order.rev().merge_by(strays.rev(), |one, other| one.0 > other.0)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_a_tree() {
        let mut random = fastrand::Rng::with_seed(1);
        for removals in [10, 50, 90] {
            let (mut map, mut tree) = (AscendingMap::default(), BTreeMap::new());
            for step in 0..5000u32 {
                let key = (step / 3).saturating_sub(random.u32(..12));
                let value = (random.u8(..100) >= removals).then_some(step);
                map.update(key, |old| {
                    assert_eq!(old, tree.remove(&key));
                    value
                });
                tree.extend(value.map(|value| (key, value)));
                let keys = key.saturating_sub(9)..=key + 5;
                let expected = || tree.range(keys.clone()).map(|(key, value)| (*key, *value));
                assert!(map.range(keys.clone(), Direction::Ascending).eq(expected()));
                assert!(map.range(keys.clone(), Direction::Descending).eq(expected().rev()));
                assert_eq!((map.len(), map.get(keys.start())), (tree.len(), tree.get(keys.start()).copied()));
            }
        }
    }
}
