//! A transaction's row, and what goes with it in the other tables.

use super::fault::Outcome;
use super::format::{Marks, hash, mark_key, pack_status, unpack_status};
use super::overlay::{Birth, Entry};
use super::parts::{self, Kind, PART_BYTES};
use super::tables::{Tables, int};
use bytes::Bytes;
use hashbrown::HashSet;
use tmc_engine::store::Mark;
use tmc_sql::{Statement, Transaction, Value};

/// A larger status is kept in parts, and its column is empty.
const STATUS_BYTES: usize = 32 << 10;

pub const COLUMNS: [&str; 17] = [
    "stream",
    "seq",
    "prepared_at",
    "expires_from",
    "id_hash",
    "key_hash",
    "record_bytes",
    "topic_start",
    "topic_bytes",
    "body_start",
    "body_bytes",
    "messages",
    "state",
    "id",
    "business_key",
    "status",
    "record",
];
pub const UPDATED_COLUMNS: [&str; 4] = ["expires_from", "state", "status", "seq"];

/// What follows, in the other tables, from changing or deleting transactions' rows.
#[derive(Default)]
pub struct Changes {
    new_marks: Vec<Mark>,
    pub old_marks: Vec<Mark>,
    new_records: Vec<(u64, Bytes)>,
    pub old_records: Vec<u64>,
    new_statuses: Vec<(u64, Bytes)>,
    old_statuses: Vec<u64>,
}

impl Changes {
    pub fn new_row(&mut self, tables: &Tables, seq: u64, birth: &Birth, entry: &Entry) -> [Value; COLUMNS.len()] {
        let Birth { id, business_key, record, legend } = birth;
        self.new_marks.extend(&entry.marks);
        if record.len() > PART_BYTES {
            self.new_records.push((seq, record.slice(PART_BYTES..)));
        }
        let number = |number: u32| Value::from(i64::from(number));
        [
            tables.stream(),
            int(seq).into(),
            int(legend.prepared_at.0).into(),
            entry.expires_from.map(|from| int(from.0)).into(),
            hash(id).into(),
            // MySQL is quicker with an index that cannot hold NULL. The others leave NULL out of it.
            business_key.as_deref().map(hash).or(tables.dialect.pick(None, Some(0), None)).into(),
            number(record.len() as u32),
            number(legend.topic.start),
            number(legend.topic.bytes),
            number(legend.body.start),
            number(legend.body.bytes),
            number(legend.messages.into()),
            number(entry.state as u32),
            id.clone().into(),
            business_key.clone().into(),
            self.new_status(seq, entry),
            record.slice(..record.len().min(PART_BYTES)).into(),
        ]
    }

    pub fn changed_row(&mut self, seq: u64, entry: &Entry, had: &Marks) -> [Value; UPDATED_COLUMNS.len()] {
        let [had, has] = [had, &entry.marks].map(HashSet::<&Mark>::from_iter);
        self.new_marks.extend(has.difference(&had).copied());
        self.old_marks.extend(had.difference(&has).copied());
        let expires_from = entry.expires_from.map(|from| int(from.0));
        [expires_from.into(), (entry.state as i64).into(), self.new_status(seq, entry), int(seq).into()]
    }

    fn new_status(&mut self, seq: u64, entry: &Entry) -> Value {
        let packed = pack_status(&entry.marks, &entry.status);
        if packed.len() <= STATUS_BYTES {
            return packed.into();
        }
        self.new_statuses.push((seq, packed));
        Bytes::new().into()
    }

    /// Takes the column `status` of a locked row, and returns the marks that are stored for it.
    pub async fn drop_status(
        &mut self,
        transaction: &mut Transaction,
        tables: &Tables,
        seq: u64,
        mut packed: Bytes,
    ) -> Outcome<Marks> {
        if packed.is_empty() {
            packed = parts::join(&transaction.query(parts::select(tables, Kind::Status, seq)).await?)?;
            self.old_statuses.push(seq);
        }
        // One damaged row must not stop the stream. Its marks are left behind.
        Ok(unpack_status(seq, &packed).unwrap_or_default().0)
    }

    pub fn statements(mut self, tables: &Tables) -> Vec<Statement> {
        let Tables { dialect, marks, scope, .. } = tables;
        self.new_marks.sort_unstable();
        let old_marks = self.old_marks.iter().map(|mark| mark_key(mark).into());
        let new_marks = self.new_marks.iter().map(|mark| [tables.stream(), mark_key(mark).into()]);
        let statements = [
            dialect.any_of("mark", old_marks, |any| format!("DELETE FROM {marks} WHERE {scope} AND {any}").into()),
            dialect.insert(marks, ["stream", "mark"], new_marks),
            parts::delete(tables, Kind::Record, self.old_records),
            parts::insert(tables, Kind::Record, self.new_records),
            parts::delete(tables, Kind::Status, self.old_statuses),
            parts::insert(tables, Kind::Status, self.new_statuses),
        ];
        statements.into_iter().flatten().collect()
    }
}
