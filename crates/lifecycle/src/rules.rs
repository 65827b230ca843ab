use crate::{
    Command, Content, Decider, Error, Lane, Lanes, Outcome, Policy, Prepare, Record, Status, Time, Transaction,
};
use std::sync::Arc;

/// A stream's policy and lanes, and the only way to change a transaction.
#[derive(Debug)]
pub struct Rules {
    pub policy: Arc<Policy>,
    pub lanes: Lanes,
}

/// What a command led to. A refusal can still change the transaction, by opening a conflict.
#[derive(Debug)]
pub struct Applied {
    pub changed: bool,
    pub reply: Result<(), Error>,
}

impl Applied {
    pub(crate) const CHANGED: Applied = Applied::changed_if(true);
    pub(crate) const UNCHANGED: Applied = Applied::changed_if(false);

    pub(crate) const fn changed_if(changed: bool) -> Applied {
        Applied { changed, reply: Ok(()) }
    }

    pub(crate) fn refused(error: Error) -> Applied {
        Applied { changed: false, reply: Err(error) }
    }
}

impl Rules {
    pub fn new(policy: Arc<Policy>, stored_lanes: Vec<Lane>) -> Result<Rules, Error> {
        Ok(Rules { lanes: Lanes::new(&policy, stored_lanes)?, policy })
    }

    /// As a restart with the new policy would, but the lanes that are not stored yet still will be.
    pub fn reconfigure(&mut self, policy: Arc<Policy>) -> Result<(), Error> {
        let mut next = Rules::new(policy, self.lanes.iter().map(|(_, lane)| lane.clone()).collect())?;
        self.lanes.take_changed().into_iter().for_each(|id| _ = next.lanes.change(id));
        *self = next;
        Ok(())
    }

    /// Starts a transaction whose id is new. `place` gives the content its sequence number and time.
    pub fn admit(&mut self, prepare: Prepare, place: impl FnOnce(Content) -> Record) -> Result<Transaction, Error> {
        for message in &prepare.content.messages {
            self.lanes.open_topic(&message.topic)?;
        }
        let mut transaction = self.begin(place(prepare.content));
        let now = transaction.record.prepared_at;
        if let Some(after) = prepare.check_after {
            transaction.status.check_at = now + after;
        }
        if prepare.commit {
            self.apply(&mut transaction, Command::Decide { outcome: Outcome::Commit, by: Decider::Producer }, now);
        }
        if prepare.only_to_queue {
            let in_queue = |lane| self.lanes.feeds(lane).is_some() || self.lanes.group(lane).is_some();
            transaction.status.deliveries.retain(|delivery| in_queue(delivery.lane));
            transaction.status.note_if_finished(now);
        }
        Ok(transaction)
    }

    /// Remembers a producer's rollback that overtook its prepare (G4). An operator's is a mistyped id.
    pub fn admit_rollback(&mut self, id: String, place: impl FnOnce(Content) -> Record) -> Transaction {
        let mut transaction = self.begin(place(Content { id, ..Content::default() }));
        let now = transaction.record.prepared_at;
        self.apply(&mut transaction, Command::Decide { outcome: Outcome::Rollback, by: Decider::Producer }, now);
        transaction
    }

    pub(crate) fn begin(&self, record: Record) -> Transaction {
        let status = Status { check_at: record.prepared_at + self.policy.check_after, ..Status::default() };
        Transaction { record: Arc::new(record), status }
    }

    pub fn apply(&mut self, transaction: &mut Transaction, command: Command, now: Time) -> Applied {
        let state_before = transaction.status.state();
        let applied = match command {
            Command::Repeat(prepare) => self.repeat(transaction, &prepare, now),
            Command::Decide { outcome, by } => self.decide(transaction, outcome, by, now),
            Command::Checked { sent_at, verdict } => self.checked(transaction, sent_at, verdict, now),
            Command::Hear(word) => self.hear(transaction, word, now),
            Command::Review => self.review(transaction, now),
            Command::Append { message, lane } => Applied::changed_if(self.append_from(transaction, message, lane, now)),
            Command::Enroll { message, group, offset } => {
                Applied::changed_if(self.enroll(transaction, message, group, offset, now))
            }
            Command::Attempted { message, lane, attempt } => self.attempted(transaction, message, lane, attempt, now),
            Command::Acknowledge { message, lane } => self.acknowledge(transaction, message, lane, now),
            Command::Operate { action, actor, scope } => self.operate(transaction, action, actor, scope, now),
        };
        if applied.changed {
            // The job that forgets a deleted group goes state by state, and could miss one that moves meanwhile.
            if self.lanes.has_deleted_groups() && transaction.status.state() != state_before {
                self.withdraw_groups(&mut transaction.status, now);
            }
            transaction.status.note_if_finished(now);
        }
        applied
    }

    fn review(&mut self, transaction: &mut Transaction, now: Time) -> Applied {
        let doubted = self.doubt(transaction, now);
        let gave_up = self.give_up_on_acks(&mut transaction.status, now);
        let withdrew = self.withdraw_groups(&mut transaction.status, now);
        Applied::changed_if(doubted | gave_up | withdrew)
    }
}
