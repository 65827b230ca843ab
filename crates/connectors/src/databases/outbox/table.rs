//! Reading and deleting an outbox table's rows.

use super::OutboxSettings;
use super::columns::{Column, Columns};
use crate::databases::{Access, delete_by_id, refusal, refuse_replica};
use tmc_lifecycle::Message;
use tmc_sql::{Database, Error, Row, Statement, Value};

const PAGE_ROWS: usize = 256;
const PAGE_BYTES: usize = 16 << 20;
/// A larger payload is read by itself, so that no reply is larger than a page may be.
const INLINE_BYTES: usize = PAGE_BYTES / PAGE_ROWS;
/// Past every limit on a key, so that what is cut off here is refused anyway.
const LABEL_BYTES: usize = 4096;

pub struct Table<'a> {
    database: &'a Database,
    /// Quoted.
    name: String,
    topic: Option<&'a str>,
    id: Column,
    payload: Column,
    first_page: String,
    /// Takes the id of the row to go on from, once for each of `cursors`.
    next_page: String,
    cursors: usize,
}

pub struct Page {
    pub rows: Vec<OutboxRow>,
    pub is_last: bool,
}

pub struct OutboxRow {
    /// As the database has it.
    pub id: Value,
    pub id_text: String,
    pub key: Option<String>,
    pub message: Result<Message, String>,
}

impl<'a> Table<'a> {
    pub async fn open(database: &'a Database, settings: &'a OutboxSettings) -> Result<Table<'a>, Error> {
        let (columns, named) = (Columns::of(database, settings.table()).await?, &settings.columns);
        let column = |setting, name: &Option<String>, usual| columns.require(setting, name.as_deref().unwrap_or(usual));
        let optional = |setting, name: &Option<String>, usual, is_needed: bool| match is_needed || name.is_some() {
            true => column(setting, name, usual).map(Some),
            false => Ok(columns.find(usual)),
        };
        let (id, payload) = (column("id", &named.id, "id")?, column("payload", &named.payload, "payload")?);
        if !id.never_repeats() {
            return Err(refusal(format!(
                "the column {:?} needs a unique index, since rows are deleted by it",
                id.name
            )));
        }
        let topic = optional("topic", &named.topic, "aggregatetype", settings.topic.is_none())?;
        let key = optional("key", &named.key, "aggregateid", !settings.unordered)?;
        let tag = optional("tag", &named.tag, "type", false)?;
        let order = match (!settings.unordered).then(|| columns.order(named.order.as_deref())).transpose()? {
            Some(order) if order.is_counter() || order.name == id.name => vec![order],
            order => order.into_iter().chain([id.clone()]).collect(),
        };

        let (name, body) = (columns.table.clone(), payload.bytes_of("r"));
        let label = |column: &Option<Column>| match column {
            Some(column) => format!("substr({}, 1, {LABEL_BYTES})", column.bytes_of("r")),
            None => "NULL".into(),
        };
        let select = format!(
            "SELECT {}, {}, {}, {}, coalesce(octet_length({body}), 0), \
             CASE WHEN octet_length({body}) <= {INLINE_BYTES} THEN {body} END FROM {name} r",
            id.value_of("r"),
            label(&topic),
            label(&key),
            label(&tag),
        );
        let place = |row| Vec::from_iter(order.iter().map(|column| column.of(row))).join(", ");
        let cursor = format!("(SELECT {} FROM {name} c WHERE {} = ?)", place("c"), id.of("c"));
        let mut conditions = vec![format!("({}) > {cursor}", place("r"))];
        // Whatever is still behind the cursor, whether refused or committed late, comes first for its key.
        conditions.extend(key.filter(|_| !settings.unordered).map(|key| {
            let (own, earlier) = (key.bytes_of("r"), key.bytes_of("e"));
            let behind = format!("{earlier} IS NOT NULL AND ({}) <= {cursor}", place("e"));
            format!("({own} IS NULL OR {own} NOT IN (SELECT {earlier} FROM {name} e WHERE {behind}))")
        }));
        let end = format!("ORDER BY {} LIMIT {PAGE_ROWS}", place("r"));
        let (first_page, next_page) =
            (format!("{select} {end}"), format!("{select} WHERE {} {end}", conditions.join(" AND ")));
        let (topic, cursors) = (settings.topic.as_deref(), conditions.len());
        Ok(Table { database, name, topic, id, payload, first_page, next_page, cursors })
    }

    /// One statement picks the rows, so none is seen without those that committed before it.
    pub async fn page(&self, after: Option<&Value>, max_body_bytes: usize) -> Result<Page, Error> {
        let select = match after {
            Some(id) => Statement::new(&self.next_page).bind_all(vec![id.clone(); self.cursors]),
            None => Statement::new(&self.first_page),
        };
        let mut transaction = self.database.begin();
        refuse_replica(&mut transaction, self.database.dialect(), Access::Writes).await?;
        let found = transaction.query(select).await?;
        transaction.commit().await?;

        let (mut page, mut bytes) = (Page { rows: Vec::new(), is_last: found.len() < PAGE_ROWS }, 0);
        for row in found {
            if bytes >= PAGE_BYTES {
                return Ok(Page { is_last: false, ..page });
            }
            let (id, size) = (row.0[0].clone(), row.int(4)? as usize);
            let body = if size > max_body_bytes {
                Err(format!("the payload has {size} bytes, and the limit is {max_body_bytes}"))
            } else if size > INLINE_BYTES {
                // Another relay may have been quicker.
                let Some(large) = self.database.query(self.payload_of(&id)).await?.pop() else { continue };
                Ok(large.bytes(0)?)
            } else {
                Ok(row.bytes(5)?)
            };
            bytes += body.as_ref().map_or(0, |body| body.len());
            page.rows.push(self.row(id, &row, body));
        }
        Ok(page)
    }

    fn payload_of(&self, id: &Value) -> Statement {
        let sql = format!("SELECT {} FROM {} r WHERE {} = ?", self.payload.bytes_of("r"), self.name, self.id.of("r"));
        Statement::new(sql).bind(id.clone())
    }

    fn row(&self, id: Value, row: &Row, body: Result<bytes::Bytes, String>) -> OutboxRow {
        let [id_text, topic, key, tag] = [0, 1, 2, 3].map(|column| label(row, column));
        let body = if id_text.is_some() { body } else { Err("it has no id".into()) };
        let message = body.map(|body| Message {
            topic: self.topic.map(String::from).or(topic).unwrap_or_default(),
            body,
            key: key.clone(),
            tag,
            content_type: self.payload.is_json().then(|| "application/json".into()),
            // Debezium's consumers find the row's id there.
            headers: Vec::from_iter(id_text.clone().map(|id| ("id".into(), id))),
            ..Message::default()
        });
        OutboxRow { id, id_text: id_text.unwrap_or_default(), key, message }
    }

    pub async fn delete(&self, ids: Vec<Value>) -> Result<(), Error> {
        let delete = |list: &str| format!("DELETE FROM {} WHERE {} IN ({list})", self.name, self.id.quoted()).into();
        if delete_by_id(self.database, ids.clone(), delete).await? == ids.len() as u64 {
            return Ok(());
        }
        // Either another relay was quicker, or the database passed over them in silence.
        let find = format!("SELECT 1 FROM {} r WHERE {} = ?", self.name, self.id.of("r"));
        let found =
            self.database.run(&Vec::from_iter(ids.into_iter().map(|id| Statement::new(&find).bind(id)))).await?;
        if found.iter().any(|reply| !reply.rows.is_empty()) {
            return Err(refusal(
                "DELETE leaves rows that were relayed; look for a row-level policy, a rule or a trigger",
            ));
        }
        Ok(())
    }
}

/// Bytes that are not plain text, such as those of a UUID, are written in hexadecimal.
fn label(row: &Row, column: usize) -> Option<String> {
    let text = row.text(column).ok().filter(|text| !text.contains(|letter: char| letter.is_ascii_control()));
    let hexadecimal = || row.bytes(column).ok().map(const_hex::encode_prefixed);
    text.or_else(hexadecimal).filter(|_| !row.is_null(column))
}
