//! Applying the work that waits: first load what it needs, then run it in order.

use super::StreamState;
use crate::calls::{decider, unknown_message, unknown_transaction};
use crate::mailbox::Work;
use crate::store::{Key, Loaded};
use crate::{Call, Reply, Summary, Target, decode_transaction};
use tmc_lifecycle::{Action, Actor, Code, Command, Error, MessageId, Outcome, Prepare, Scope, Time};

/// The most steps in one pass, few enough to stay in the cache. A step is one call, receipt, report or verdict.
const STEPS: usize = 512;

/// How far the waiting work can go once its transactions are loaded.
#[derive(Default)]
pub struct Plan {
    steps: usize,
    /// For each key asked of the store: the step that needs it, and whether it is an id.
    loads: Vec<(usize, bool)>,
}

/// One pass over the waiting work.
struct Pass {
    step: usize,
    steps: usize,
    /// The steps whose transaction cannot be read, last first.
    damaged: Vec<(usize, Error)>,
    has_room: bool,
    now: Time,
}

impl Work {
    /// The transaction that each remaining step needs.
    fn keys(&self) -> Box<dyn Iterator<Item = Option<Key<'_>>> + '_> {
        let seq = |seq| Some(Key::Seq(seq));
        match self {
            Work::Calls { calls, .. } => Box::new(calls.as_slice().iter().map(|call| call.as_ref().ok().map(key_of))),
            Work::Settle { receipts, .. } => Box::new(receipts.as_slice().iter().map(move |receipt| seq(receipt.seq))),
            Work::Landings(landings) => Box::new(landings.as_slice().iter().map(move |landing| seq(landing.seq))),
            Work::Verdicts { verdicts, .. } => Box::new(verdicts.as_slice().iter().map(move |verdict| seq(verdict.0))),
            Work::Bulk { seqs, .. } => Box::new(seqs.as_slice().iter().copied().map(seq)),
            Work::Receive(..) | Work::Control(_) => Box::new(std::iter::empty()),
        }
    }
}

fn key_of(call: &Call) -> Key<'_> {
    match call {
        Call::Prepare(prepare) => Key::Id(&prepare.content.id),
        Call::Decide { id, .. } | Call::Operate { id, .. } | Call::Hear { id, .. } => Key::Id(id),
        Call::Acknowledge { message, .. } => Key::Seq(message.seq),
    }
}

impl StreamState {
    /// Returns the keys to load for [`StreamState::apply`].
    pub fn take_mail(&mut self) -> (Vec<Key<'_>>, Plan) {
        self.shared.mailbox.take(&mut self.queue);
        // Afterwards, so that no call was admitted by a newer configuration than the one that it meets.
        self.follow_wiring();
        let (mut keys, mut plan) = (Vec::new(), Plan::default());
        for key in self.queue.iter().flat_map(Work::keys).take(STEPS) {
            let missing = key.filter(|key| match key {
                Key::Id(id) => self.cache.seq_of(id).is_none(),
                Key::Seq(seq) => !self.cache.knows(*seq),
            });
            if let Some(key) = missing {
                keys.push(key);
                plan.loads.push((plan.steps, matches!(key, Key::Id(_))));
            }
            plan.steps += 1;
        }
        (keys, plan)
    }

    pub fn apply(&mut self, plan: Plan, loaded: Vec<Loaded>, has_room: bool, now: Time) {
        let steps = plan.loads.get(loaded.len()).map_or(plan.steps, |&(first_unloaded, _)| first_unloaded);
        let mut pass = Pass { step: 0, steps, damaged: Vec::new(), has_room, now };
        for (loaded, (step, by_id)) in loaded.into_iter().zip(plan.loads).rev() {
            if let Err(error) = self.admit_loaded(loaded, by_id, now) {
                pass.damaged.push((step, error));
            }
        }
        while let Some(work) = self.queue.pop_front() {
            if let Some(rest) = self.work_on(work, &mut pass) {
                self.queue.push_front(rest);
                break;
            }
        }
        self.index_changes(now);
    }

    /// Returns whether there is such a transaction.
    pub(super) fn admit_loaded(&mut self, loaded: Loaded, by_id: bool, now: Time) -> Result<bool, Error> {
        let found = decode_transaction(loaded).inspect_err(|error| {
            tracing::error!(stream = %self.shared.name, error = error.detail, "a transaction cannot be read");
        })?;
        let kept = found.filter(|found| !found.status.has_expired(self.rules.policy.retention, now));
        Ok(kept.map(|transaction| self.cache.insert(transaction, by_id)).is_some())
    }

    /// Takes the next step's item if the pass goes on, with the reason why its transaction cannot be read, if any.
    fn next_step<T>(&self, items: &mut impl Iterator<Item = T>, pass: &mut Pass) -> Option<(T, Option<Error>)> {
        if pass.step == pass.steps || self.unwritten.is_full() {
            return None;
        }
        let item = items.next()?;
        let damage = pass.damaged.pop_if(|(step, _)| *step == pass.step).map(|(_, error)| error);
        pass.step += 1;
        Some((item, damage))
    }

    /// Returns the work if some of it is left for the next pass.
    fn work_on(&mut self, mut work: Work, pass: &mut Pass) -> Option<Work> {
        let now = pass.now;
        match &mut work {
            Work::Calls { calls, replies, .. } => {
                while let Some((call, damage)) = self.next_step(calls, pass) {
                    replies.push(damage.map_or(call, Err).and_then(|call| self.answer(call, pass)));
                }
                self.unwritten.hurry();
            }
            Work::Settle { topic, group, receipts, settlement, stale, .. } => {
                let lane = self.rules.lanes.find_group(topic, group);
                while let Some((receipt, _)) = self.next_step(receipts, pass) {
                    if !lane.is_some_and(|lane| self.settle(lane, receipt, settlement, now)) {
                        stale.push(receipt.to_text());
                    }
                }
            }
            Work::Landings(landings) => {
                while let Some((landing, _)) = self.next_step(landings, pass) {
                    self.land(landing, now);
                }
            }
            Work::Verdicts { sent_at, verdicts } => {
                while let Some(((seq, verdict), _)) = self.next_step(verdicts, pass) {
                    self.take_verdict(seq, *sent_at, verdict, now);
                }
                self.unwritten.hurry();
            }
            Work::Bulk { seqs, command, changed, .. } => {
                while let Some((seq, _)) = self.next_step(seqs, pass) {
                    *changed += u64::from(self.run_for_job(seq, (**command).clone(), now));
                }
                self.unwritten.hurry();
            }
            Work::Receive(..) | Work::Control(_) => {}
        }
        if work.keys().next().is_some() {
            return Some(work);
        }
        self.finish(work, now);
        None
    }

    fn finish(&mut self, work: Work, now: Time) {
        match work {
            Work::Calls { replies, reply, came_at, .. } => {
                self.unwritten.time_calls(came_at, replies.len());
                self.reply_when_durable(reply, replies);
            }
            Work::Settle { stale, reply, patient: true, .. } => self.unwritten.hold(reply, stale),
            Work::Settle { stale, reply, .. } => self.reply_when_durable(reply, stale),
            Work::Bulk { changed, reply, .. } => self.reply_when_durable(reply, changed),
            Work::Receive(receive, waiter) => self.start_waiting(&receive, waiter, now),
            Work::Control(control) => {
                self.index_changes(now);
                control(self, now);
            }
            Work::Landings(_) | Work::Verdicts { .. } => {}
        }
    }

    fn answer(&mut self, call: Call, pass: &Pass) -> Reply {
        let now = pass.now;
        let seq = match key_of(&call) {
            Key::Id(id) => self.cache.seq_of(id),
            Key::Seq(seq) => Some(seq),
        };
        let seq = seq.filter(|&seq| self.cache.get(seq).is_some());
        match (call, seq) {
            (Call::Prepare(prepare), None) => self.prepare(prepare, pass),
            (Call::Prepare(prepare), Some(seq)) => self.run(seq, Command::Repeat(Box::new(prepare)), now),
            (Call::Decide { id, outcome: Outcome::Rollback, by: None }, None) => {
                let transaction = self.rules.admit_rollback(id, self.placer(now));
                Ok(self.create_and_sum_up(transaction))
            }
            (Call::Decide { outcome, by, .. }, Some(seq)) => {
                self.run(seq, Command::Decide { outcome, by: decider(by) }, now)
            }
            (Call::Hear { word, .. }, Some(seq)) => self.run(seq, Command::Hear(word), now),
            (Call::Decide { id, .. } | Call::Operate { id, .. } | Call::Hear { id, .. }, None) => {
                Err(unknown_transaction(&id))
            }
            (Call::Operate { action, actor, target, .. }, Some(seq)) => self.operate(seq, action, actor, *target, now),
            (Call::Acknowledge { message, .. }, None) => Err(unknown_message(message)),
            (Call::Acknowledge { message, route }, Some(seq)) => {
                let scope = self.scope_of(seq, Target { message: Some(message), route })?;
                self.run(seq, Command::Acknowledge { message: message.index, lane: scope.lane }, now)
            }
        }
    }

    fn prepare(&mut self, prepare: Prepare, pass: &Pass) -> Reply {
        if !pass.has_room {
            return Err(Error::new(
                Code::DiskFull,
                "the disk is nearly full, so no new transaction is taken until there is room",
            ));
        }
        self.wiring.allowance.as_ref().map_or(Ok(()), |allowance| allowance.admit(&self.shared.name))?;
        let transaction = self.rules.admit(prepare, self.placer(pass.now))?;
        Ok(self.create_and_sum_up(transaction))
    }

    fn run(&mut self, seq: u64, command: Command, now: Time) -> Reply {
        let gone = || Error::new(Code::UnknownTransaction, "the transaction is gone");
        let (applied, transaction) = self.execute(seq, command, now).ok_or_else(gone)?;
        applied.reply.map(|()| Summary::of(transaction, false, applied.changed))
    }

    fn operate(&mut self, seq: u64, action: Action, actor: Box<Actor>, target: Target, now: Time) -> Reply {
        let scope = self.scope_of(seq, target)?;
        self.act(seq, action, actor, scope, now)
    }

    /// Whether a job's command changed the transaction.
    fn run_for_job(&mut self, seq: u64, command: Command, now: Time) -> bool {
        match command {
            Command::Operate { action, actor, scope } => {
                self.act(seq, action, actor, scope, now).is_ok_and(|it| it.changed)
            }
            other => self.execute(seq, other, now).is_some_and(|(applied, _)| applied.changed),
        }
    }

    fn act(&mut self, seq: u64, action: Action, actor: Box<Actor>, scope: Scope, now: Time) -> Reply {
        let summary = self.run(seq, Command::Operate { action, actor: actor.clone(), scope }, now)?;
        match action {
            Action::Release if summary.changed => {
                let released = self.rules.admit_released(&summary.record, actor, self.placer(now));
                self.create(released);
            }
            // Its timeline goes with it, so the log is the only place for who and why.
            Action::Delete { .. } => {
                let (stream, id, by, reason) =
                    (&self.shared.name, &summary.record.content.id, actor.name, actor.reason);
                tracing::info!(%stream, action = "delete", id, by, reason, "an operator acted");
            }
            _ => {}
        }
        Ok(summary)
    }

    fn scope_of(&self, seq: u64, target: Target) -> Result<Scope, Error> {
        let is_foreign = |id: &MessageId| !self.cache.get(seq).is_some_and(|transaction| transaction.record.holds(*id));
        if let Some(id) = target.message.filter(is_foreign) {
            return Err(unknown_message(id));
        }
        let lane = target.route.map(|name| self.rules.lanes.find(&name)).transpose()?;
        Ok(Scope { message: target.message.map(|id| id.index), lane, topic: None })
    }

    fn create_and_sum_up(&mut self, transaction: tmc_lifecycle::Transaction) -> Summary {
        let summary = Summary::of(&transaction, true, true);
        self.create(transaction);
        summary
    }
}
