//! Finding a transaction by a key other than its business key.

use crate::marks::List;
use crate::store::{Direction, Mark, Scan, Search, StoreError, Tenure};
use tmc_lifecycle::Record;

fn mark(alias: &str, seq: u64) -> Mark {
    Mark { list: List::Aliases.id(), position: xxhash_rust::xxh3::xxh3_64(alias.as_bytes()) >> 1, seq, item: 0 }
}

/// Appends each mark once.
pub fn collect(record: &Record, marks: &mut Vec<Mark>) {
    let start = marks.len();
    marks.extend(record.content.aliases().map(|alias| mark(alias, record.seq)));
    if marks.len() > start + 1 {
        let mut added = marks.split_off(start);
        added.sort_unstable();
        added.dedup();
        marks.extend(added);
    }
}

/// The store's search, with the transactions that may have the business key as an alias.
pub async fn search(tenure: &dyn Tenure, search: Search<'_>) -> Result<Vec<u64>, StoreError> {
    let Search { business_key, seqs, direction, limit } = search.clone();
    let mut found = tenure.search(search).await?;
    if let Some(key) = business_key.filter(|_| !seqs.is_empty()) {
        let range = mark(key, seqs.start)..=mark(key, seqs.end - 1);
        found.extend(tenure.scan(&[Scan { range, direction, limit }]).await?.iter().flatten().map(|mark| mark.seq));
        found.sort_unstable();
        found.dedup();
        if direction == Direction::Descending {
            found.reverse();
        }
        found.truncate(limit);
    }
    Ok(found)
}
