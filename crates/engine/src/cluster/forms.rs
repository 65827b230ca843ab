//! Answers as they travel, without the bodies that the asker does not need.

use crate::{Received, Summary};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::sync::Arc;
use tmc_lifecycle::{Content, Message, Record, limits};

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Summary { record, state, conflict, created, changed } = self;
        let Record { seq, nonce, prepared_at, content } = &**record;
        (seq, nonce, prepared_at, &content.id, content.messages.len(), state, conflict, created, changed).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Summary {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Summary, D::Error> {
        let (seq, nonce, prepared_at, id, messages, state, conflict, created, changed) =
            Deserialize::deserialize(input)?;
        let messages = vec![Message::default(); limits::MESSAGES.min(messages)];
        let record =
            Arc::new(Record { seq, nonce, prepared_at, content: Content { id, messages, ..Content::default() } });
        Ok(Summary { record, state, conflict, created, changed })
    }
}

/// Received messages. Those of one transaction share its record, in which the others are left empty.
#[derive(Default)]
pub struct Leases(pub Vec<Received>);

/// A record with the index, attempt and token of each message.
type Leased = (Arc<Record>, Vec<(u16, u32, u64)>);

fn narrowed(leases: &[Received]) -> Arc<Record> {
    let record = &leases[0].record;
    if leases.len() == record.content.messages.len() {
        return record.clone();
    }
    let mut narrow = Record::clone(record);
    narrow.content.messages.fill(Message::default());
    leases.iter().for_each(|lease| narrow.content.messages[usize::from(lease.index)] = lease.message().clone());
    Arc::new(narrow)
}

impl Serialize for Leases {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let leased = |leases: &[Received]| -> Leased {
            (narrowed(leases), leases.iter().map(|it| (it.index, it.attempt, it.token)).collect())
        };
        Vec::from_iter(self.0.chunk_by(|one, next| one.record.seq == next.record.seq).map(leased)).serialize(out)
    }
}

impl<'de> Deserialize<'de> for Leases {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Leases, D::Error> {
        let mut all = Vec::new();
        for (record, leases) in Vec::<Leased>::deserialize(input)? {
            for (index, attempt, token) in leases {
                if !record.holds(record.message_id(index)) {
                    return Err(de::Error::custom("a lease names no message"));
                }
                all.push(Received { record: record.clone(), index, attempt, token });
            }
        }
        Ok(Leases(all))
    }
}
