//! A "commit" by business key says that some transaction with the key committed, and not which (G6).

use crate::{Decider, Happening, Outcome, Rules, Time, Transaction, Verdict};
use serde::{Deserialize, Serialize};

/// Another transaction with the same business key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sibling {
    pub id: String,
    /// `None` while it is undecided.
    pub outcome: Option<Outcome>,
}

impl Sibling {
    pub fn of(Transaction { record, status }: &Transaction) -> Sibling {
        // A conflict on a rollback is the producer's word that the business transaction committed.
        let decided = status.decision.as_ref().map(|decision| decision.outcome);
        let outcome = if status.conflict.is_some() { Some(Outcome::Commit) } else { decided };
        Sibling { id: record.content.id.clone(), outcome }
    }
}

impl Rules {
    pub(crate) fn committed_by_key(&mut self, transaction: &mut Transaction, siblings: &[Sibling], now: Time) {
        if let Some(with) = rival_of(transaction, siblings) {
            transaction.status.in_doubt = true;
            self.ask_again(&mut transaction.status, Happening::KeyShared { with }, now);
        } else if transaction.record.prepared_at + self.policy.retention <= now {
            let cause = "the checker said commit by business key, but another with the key may have expired by now";
            self.ask_again(&mut transaction.status, Happening::Checked(Verdict::Unknown(cause.into())), now);
        } else {
            let outcome = Outcome::Commit;
            transaction.status.note(now, Happening::Checked(Verdict::Decided { outcome, fenced: false }));
            self.decide(transaction, outcome, Decider::CheckBack, now);
        }
    }
}

/// Whose business transaction the checker may have seen instead. A rival stays one until it is seen rolled back, so
/// that its expiry settles nothing.
fn rival_of(transaction: &Transaction, siblings: &[Sibling]) -> Option<String> {
    let ended = |outcome| siblings.iter().filter(move |sibling| sibling.outcome == outcome).map(|sibling| &sibling.id);
    let earlier = transaction.status.events.iter().filter_map(|event| match &event.what {
        Happening::KeyShared { with } => Some(with),
        _ => None,
    });
    let uncleared = earlier.filter(|rival| !ended(Some(Outcome::Rollback)).any(|id| id == *rival));
    ended(Some(Outcome::Commit)).chain(uncleared).chain(ended(None)).next().cloned()
}
