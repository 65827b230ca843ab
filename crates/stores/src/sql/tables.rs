//! The names of a stream's tables, which follow from its name alone.

use tmc_engine::StreamName;
use tmc_sql::{Dialect, Value};

/// PostgreSQL's names have at most 63 bytes, which must also hold `tmc_`, one more `_` and `_transactions`.
const PLAIN_BYTES: usize = 45;

pub struct Tables {
    pub dialect: Dialect,
    pub name: StreamName,
    /// The value of the column `stream`.
    pub key: i64,
    /// The condition that every statement carries.
    pub scope: String,
    /// The other names start with this one.
    pub view: String,
    pub transactions: String,
    pub marks: String,
    pub journal: String,
    pub parts: String,
}

impl Tables {
    pub fn of(dialect: Dialect, name: &StreamName) -> Tables {
        let (StreamName { app, stream }, key) = (name, name.key() as i64);
        let is_plain = |text: &str| !text.is_empty() && text.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9'));
        let view = if is_plain(app) && is_plain(stream) && app.len() + stream.len() <= PLAIN_BYTES {
            format!("tmc_{app}_{stream}")
        } else {
            format!("tmc_{}_{}_{key:016x}", likeness(app, 11), likeness(stream, 17))
        };
        let [transactions, marks, journal, parts] =
            ["transactions", "marks", "journal", "parts"].map(|table| format!("{view}_{table}"));
        let (name, scope) = (name.clone(), format!("stream = {key}"));
        Tables { dialect, name, key, scope, view, transactions, marks, journal, parts }
    }

    pub fn stream(&self) -> Value {
        self.key.into()
    }

    /// The transactions table, to be read through one index.
    pub fn transactions_by(&self, index: &str) -> String {
        self.through(&self.transactions, index)
    }

    /// Left alone, MySQL may read all that has the same `stream`.
    pub fn through(&self, table: &str, index: &str) -> String {
        if self.dialect == Dialect::Mysql { format!("{table} FORCE INDEX ({index})") } else { table.into() }
    }
}

fn likeness(text: &str, most: usize) -> String {
    text.chars().take(most).map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_lowercase() } else { '_' }).collect()
}

/// A sequence number, size or time as SQL has it. `i64::MAX` is kept for "never".
pub fn int(number: u64) -> i64 {
    number.min(i64::MAX as u64 - 1) as i64
}
