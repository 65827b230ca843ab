//! What is different about the transactions of RocketMQ's clients, which know neither their ids nor their fate.

use crate::{Applied, Conflict, Content, Decider, Happening, Message, Outcome, Rules, Time, Transaction, Verdict};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The header with the id that the client gave a message.
pub const UNIQ_KEY: &str = "UNIQ_KEY";
/// The header with the application's keys, between spaces.
pub const KEYS: &str = "KEYS";
/// How the ids that TMC makes for Remoting and for gRPC clients start.
pub const ID_STARTS: [&str; 2] = ["rmq4-", "rmq5-"];
const ID_BYTES: usize = 30;
const ALIASES: usize = 4096;

/// What a producer says without waiting for a reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Word {
    /// How its own transaction ended.
    Own(Outcome),
    /// Its answer to a check-back that was sent this long after the prepare.
    Answer { outcome: Outcome, asked_after: Duration },
}

impl Message {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(it, _)| it == name).map(|(_, value)| value.as_str())
    }
}

impl Content {
    /// Only RocketMQ producers are asked about such a transaction. Any other checker could only guess (G6).
    pub fn is_from_rocketmq(&self) -> bool {
        self.id.len() == ID_BYTES && ID_STARTS.iter().any(|start| self.id.starts_with(start))
    }

    /// What else a search by business key finds it by. One may come twice.
    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        let messages = if self.is_from_rocketmq() { &self.messages[..] } else { &[] };
        let headers = messages.iter().flat_map(|it| &it.headers).filter(|(name, _)| name == UNIQ_KEY || name == KEYS);
        let keys = headers.flat_map(|(_, keys)| keys.split(' '));
        keys.filter(|key| !key.is_empty() && self.business_key.as_deref() != Some(key)).take(ALIASES)
    }
}

impl Rules {
    pub(crate) fn hear(&mut self, transaction: &mut Transaction, word: Word, now: Time) -> Applied {
        match word {
            Word::Answer { outcome, asked_after } => {
                let sent_at = transaction.record.prepared_at + asked_after;
                self.checked(transaction, sent_at, Verdict::Decided { outcome, fenced: false }, now)
            }
            Word::Own(outcome) => {
                let (applied, status) =
                    (self.decide(transaction, outcome, Decider::Producer, now), &mut transaction.status);
                // Nobody reads this refusal, so it opens a conflict even if the producer contradicts itself.
                if applied.reply.is_ok() || status.conflict.is_some() {
                    return applied;
                }
                status.conflict = Some(Conflict::Open);
                status.note(now, Happening::ConflictOpened(outcome));
                Applied { changed: true, ..applied }
            }
        }
    }
}
