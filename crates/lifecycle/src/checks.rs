//! What a check-back's answer, or the lack of one, does (G6, G7).

use crate::policy::doubled;
use crate::timeline::shortened;
use crate::{Applied, Decider, Happening, Outcome, Rules, State, Status, Time, Transaction, Verdict};
use std::collections::{HashMap, HashSet};
use std::time::Duration;

const SHORTEST_GAP: Duration = Duration::from_millis(50);
const LONGEST_GAP: Duration = Duration::from_secs(60);

/// A checker's reply to one batch of transactions.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Answer {
    pub commit: HashSet<String>,
    pub rollback: HashSet<String>,
    /// The checker ran the fence for those transactions that named one.
    pub fenced: bool,
    /// The checker looked for each transaction's business key, and not for its id.
    pub by_key: bool,
    /// Why it has no verdict on some, by id.
    pub causes: HashMap<String, String>,
}

impl Answer {
    /// Such a commit counts only as a [`Verdict::CommitByKey`].
    pub fn commits_by_key(&self, id: &str) -> bool {
        self.by_key && self.commit.contains(id) && !self.rollback.contains(id)
    }

    pub fn verdict_on(&self, id: &str) -> Verdict {
        match (self.commit.contains(id), self.rollback.contains(id)) {
            (true, false) if self.by_key => Verdict::Unknown("the checker said commit only by business key".into()),
            (true, false) => Verdict::Decided { outcome: Outcome::Commit, fenced: self.fenced },
            (false, true) => Verdict::Decided { outcome: Outcome::Rollback, fenced: self.fenced },
            (false, false) => {
                Verdict::Unknown(self.causes.get(id).map_or("the checker gave no verdict", |it| it).into())
            }
            (true, true) => Verdict::Unknown("the checker said both commit and rollback".into()),
        }
    }
}

impl Rules {
    pub(crate) fn checked(
        &mut self,
        transaction: &mut Transaction,
        sent_at: Time,
        verdict: Verdict,
        now: Time,
    ) -> Applied {
        let Transaction { record, status } = transaction;
        if status.decision.is_some() {
            let outcome = match verdict {
                Verdict::Decided { outcome, .. } => outcome,
                Verdict::CommitByKey(_) => Outcome::Commit,
                Verdict::Unknown(_) => return Applied::UNCHANGED,
            };
            status.note(now, Happening::CheckedTooLate(outcome));
            return Applied::CHANGED;
        }
        status.checks = status.checks.saturating_add(1);
        match verdict {
            Verdict::Unknown(cause) => {
                self.ask_again(status, Happening::Checked(Verdict::Unknown(shortened(cause))), now);
            }
            Verdict::CommitByKey(siblings) => self.committed_by_key(transaction, &siblings, now),
            Verdict::Decided { outcome, fenced } => {
                let fenced = fenced && record.content.fence.is_some();
                let surely_over_at = record.prepared_at + self.policy.max_transaction_time;
                if outcome == Outcome::Rollback && !fenced && sent_at < surely_over_at {
                    status.check_at = surely_over_at;
                    status.note(now, Happening::CheckedTooEarly);
                } else {
                    status.note(now, Happening::Checked(Verdict::Decided { outcome, fenced }));
                    self.decide(transaction, outcome, Decider::CheckBack, now);
                }
            }
        }
        Applied::CHANGED
    }

    pub(crate) fn ask_again(&self, status: &mut Status, because: Happening, now: Time) {
        status.check_at = now + doubled(self.policy.check_after, status.checks).clamp(SHORTEST_GAP, LONGEST_GAP);
        status.note(now, because);
    }

    pub(crate) fn doubt(&self, Transaction { record, status }: &mut Transaction, now: Time) -> bool {
        let overdue = status.state() == State::Prepared && record.prepared_at + self.policy.in_doubt_after <= now;
        if overdue {
            status.in_doubt = true;
            status.note(now, Happening::InDoubt);
        }
        overdue
    }
}
