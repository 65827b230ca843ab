use super::items::Item;
use crate::log::error::Result;
use itertools::Itertools;
use tmc_engine::store::Direction;

pub type Source<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

/// Merges sorted sources, given oldest first, combining the items that share a key. An error comes out at once.
pub fn merge<'a, T: Item>(sources: Vec<Source<'a, T>>, direction: Direction) -> impl Iterator<Item = Result<T>> + 'a {
    let aged =
        sources.into_iter().enumerate().map(|(age, source)| source.map(move |item| (item.map_err(Box::new), age)));
    let sorted = aged.kmerge_by(move |(left, left_age), (right, right_age)| match (left, right) {
        (Ok(left), Ok(right)) => match direction {
            Direction::Ascending => (left.key(), left_age) < (right.key(), right_age),
            Direction::Descending => (right.key(), left_age) < (left.key(), right_age),
        },
        (left, _) => left.is_err(),
    });
    let mut sorted = sorted.map(|(item, _)| item).peekable();
    std::iter::from_fn(move || {
        loop {
            let first = match sorted.next()? {
                Ok(first) => first,
                Err(error) => return Some(Err(*error)),
            };
            let mut combined = Some(first);
            // A source that fails may have been hiding a newer item for this very key.
            while let Some(newer) = sorted.next_if(|next| next.as_ref().map_or(true, |next| next.key() == first.key()))
            {
                match newer {
                    Ok(newer) => combined = combined.map_or(Some(newer), |older| T::combine(older, newer)),
                    Err(error) => return Some(Err(*error)),
                }
            }
            if let Some(combined) = combined {
                return Some(Ok(combined));
            }
        }
    })
}
