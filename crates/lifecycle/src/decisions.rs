//! Repeats, commits, rollbacks and conflicts (G4, G5).

use crate::{
    Applied, Code, Conflict, Decider, Decision, Error, Happening, Outcome, Prepare, Rules, Status, Time, Transaction,
};

impl Rules {
    pub(crate) fn repeat(&mut self, transaction: &mut Transaction, prepare: &Prepare, now: Time) -> Applied {
        let stored = &transaction.record.content;
        if !stored.messages.is_empty() && !stored.repeats(&prepare.content) {
            let error = Error::new(Code::IdInUse, "this id was prepared with other messages or keys");
            return Applied::refused(error.in_state(transaction.status.state()));
        }
        match &transaction.status.decision {
            _ if prepare.commit => self.decide(transaction, Outcome::Commit, Decider::Producer, now),
            None => Applied::UNCHANGED,
            Some(decision) => Applied::refused(already(decision, &transaction.status)),
        }
    }

    pub(crate) fn decide(
        &mut self,
        transaction: &mut Transaction,
        outcome: Outcome,
        by: Decider,
        now: Time,
    ) -> Applied {
        let status = &mut transaction.status;
        let Some(decision) = &status.decision else {
            (status.in_doubt, status.check_at) = (false, Time::ZERO);
            status.decision = Some(Decision { outcome, by, at: now });
            if outcome == Outcome::Commit {
                for message in 0..transaction.record.content.messages.len() as u16 {
                    self.bind(transaction, message, now);
                }
            }
            return Applied::CHANGED;
        };
        if decision.outcome == outcome {
            return Applied::UNCHANGED;
        }
        let opens_conflict = by == Decider::Producer && decision.by != Decider::Producer && status.conflict.is_none();
        let mut error = already(decision, status);
        if opens_conflict {
            status.conflict = Some(Conflict::Open);
            status.note(now, Happening::ConflictOpened(outcome));
        }
        if status.has_open_conflict() {
            error.detail.push_str("; a conflict is open for an operator to settle");
        }
        Applied { changed: opens_conflict, ..Applied::refused(error) }
    }
}

fn already(decision: &Decision, status: &Status) -> Error {
    let (code, done) = match decision.outcome {
        Outcome::Commit => (Code::AlreadyCommitted, "committed"),
        Outcome::Rollback => (Code::AlreadyRolledBack, "rolled back"),
    };
    let by = match decision.by {
        Decider::Producer => "its producer",
        Decider::CheckBack => "a check-back",
        Decider::Operator(_) => "an operator",
    };
    Error::new(code, format!("the transaction was already {done} by {by}")).in_state(status.state())
}
