//! Storing a page of rows in the stream, each key's in their order.

use super::table::OutboxRow;
use std::collections::HashSet;
use tmc_engine::{Call, Stream};
use tmc_lifecycle::{Code, Content, Error, Kind, Prepare};
use tmc_sql::Value;

#[derive(Default)]
pub struct Stored {
    /// The ids of the rows that the stream has on disk.
    pub done: Vec<Value>,
    /// The id of the last row that was refused, or is behind one that was.
    pub last_left: Option<Value>,
    pub refusals: Vec<String>,
    /// The stream failed in a way that is no row's fault.
    pub interruption: Option<Error>,
}

/// Calls succeed or fail one by one, so a key's next row is sent only once the one before it is stored.
pub async fn store_in_order(stream: &Stream, outbox: &str, is_ordered: bool, rows: Vec<OutboxRow>) -> Stored {
    let order_key = |at: usize| rows[at].key.as_ref().filter(|_| is_ordered);
    let (mut stored, mut waiting) = (Stored::default(), Vec::from_iter(0..rows.len()));
    let (mut is_done, mut held_keys) = (vec![false; rows.len()], HashSet::new());
    while !waiting.is_empty() && stored.interruption.is_none() {
        let mut keys = HashSet::new();
        let wave = Vec::from_iter(waiting.extract_if(.., |at| order_key(*at).is_none_or(|key| keys.insert(key))));
        let calls = wave.iter().map(|&at| send(outbox, &rows[at], order_key(at))).collect();
        for (reply, at) in stream.submit(calls).await.into_iter().zip(wave) {
            match reply {
                Ok(_) => is_done[at] = true,
                Err(error) if matches!(error.code.kind(), Kind::Overloaded | Kind::Full | Kind::Unavailable) => {
                    stored.interruption = Some(error);
                }
                Err(error) => {
                    stored.refusals.push(format!("id {:?}: {}", rows[at].id_text, error.detail));
                    held_keys.extend(order_key(at));
                }
            }
        }
        waiting.retain(|&at| order_key(at).is_none_or(|key| !held_keys.contains(key)));
    }
    for (OutboxRow { id, .. }, is_done) in rows.into_iter().zip(is_done) {
        if is_done {
            stored.done.push(id);
        } else {
            stored.last_left = Some(id);
        }
    }
    stored
}

fn send(outbox: &str, row: &OutboxRow, order_key: Option<&String>) -> Result<Call, Error> {
    let content = Content {
        id: format!("{outbox}:{}", row.id_text),
        order_key: order_key.cloned(),
        messages: vec![row.message.clone().map_err(|why| Error::new(Code::InvalidField, why))?],
        ..Content::default()
    };
    Ok(Call::Prepare(Prepare { content, commit: true, ..Prepare::default() }))
}
