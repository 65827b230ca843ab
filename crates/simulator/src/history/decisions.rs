//! G1, G4 to G7 and G11: what was acknowledged, decided and kept.

use super::{Ending, Judge, Op, outcome_of};
use std::time::Duration;
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{Code, State};

/// For a reading that takes a moment to be recorded.
const SLACK: Duration = Duration::from_secs(1);

impl Judge<'_> {
    pub(super) fn decisions(&mut self) {
        self.replies_last();
        self.repeats();
        self.finality();
        self.causes();
        self.keeping();
    }

    fn replies_last(&mut self) {
        let story = self.story;
        let decided = story.told(Commit).into_iter().chain(story.told(Rollback)).min();
        for call in &story.calls {
            let after = |moment| Some(call.began) > moment && moment.is_some();
            let forgotten = call.ending() == Ending::Refused(Code::UnknownTransaction);
            self.forbid(forgotten && after(story.prepare_acknowledged()), 1, "an acknowledged prepare was forgotten");
            let undecided = matches!(call.ending(), Ending::Answered(state) if outcome_of(state).is_none());
            self.forbid((undecided || forgotten) && after(decided), 1, "an acknowledged decision was forgotten");
        }
        let Some(reading) = story.reading() else { return };
        self.forbid(
            decided.is_some() && outcome_of(reading.state).is_none(),
            1,
            "an acknowledged decision was forgotten",
        );
        let first_asked = story.verdicts.iter().map(|verdict| verdict.asked).min();
        let decided_twice = reading.decided_by_check && decided.is_some() && decided < first_asked;
        self.forbid(decided_twice, 1, "an acknowledged decision was forgotten, and a check-back made it again");
        let could_exist = story.prepare_began().is_some() || story.first_cause(Rollback).is_some();
        self.forbid(!could_exist, 1, "it exists, although every call was said not to have happened");
    }

    fn repeats(&mut self) {
        for call in &self.story.calls {
            let (wrong, what) = match (call.op, call.ending()) {
                (Op::Prepare, Ending::Answered(state)) => {
                    (outcome_of(state).is_some(), "a settled id was prepared again")
                }
                (Op::PrepareOther, Ending::Answered(_)) => (true, "the id was accepted with other messages"),
                (Op::Prepare | Op::Send, Ending::Refused(Code::IdInUse)) => {
                    (true, "a repeated prepare was taken for another")
                }
                (_, Ending::Refused(Code::AlreadyCommitted)) => {
                    (call.asks_for(Commit), "a repeated commit was refused")
                }
                (_, Ending::Refused(Code::AlreadyRolledBack)) => {
                    (call.asks_for(Rollback), "a repeated rollback was refused")
                }
                _ => continue,
            };
            self.forbid(wrong, 4, what);
        }
    }

    fn finality(&mut self) {
        let story = self.story;
        self.forbid(story.has_shown(Commit) && story.has_shown(Rollback), 5, "it was both committed and rolled back");
        for call in &story.calls {
            let Ending::Answered(state) = call.ending() else { continue };
            let contradicted =
                [Commit, Rollback].into_iter().any(|it| call.asks_for(it) && outcome_of(state) != Some(it));
            self.forbid(contradicted, 5, "a call succeeded without its outcome");
        }
        let contradicted =
            story.calls.iter().any(|call| call.op != Op::Prepare && call.told().is_some() && !call.may_have_happened());
        match story.reading() {
            Some(reading) if reading.decided_by_check => {
                self.forbid(
                    contradicted && !reading.conflict,
                    5,
                    "the producer contradicted a check-back, and no conflict is open",
                );
            }
            Some(reading) => self.forbid(reading.conflict, 5, "a conflict is open on the producer's own decision"),
            None => {}
        }
    }

    /// Whether the producer, or a verdict that counts, may have rolled it back.
    pub(super) fn may_be_rolled_back(&self) -> bool {
        let story = self.story;
        let surely_over = story
            .prepare_began()
            .map(|began| began.time + self.promises.max_transaction_time - self.promises.clock_error);
        let mut verdicts = story.verdicts.iter().filter(|verdict| verdict.outcome == Rollback);
        story.calls.iter().any(|call| call.asks_for(Rollback) && call.may_have_happened())
            || verdicts.any(|it| {
                (it.fenced && story.content.fence.is_some()) || surely_over.is_some_and(|over| it.asked.time >= over)
            })
    }

    fn causes(&mut self) {
        let story = self.story;
        for outcome in [Commit, Rollback].into_iter().filter(|outcome| story.has_shown(*outcome)) {
            let has_cause = story.first_cause(outcome).is_some();
            self.forbid(!has_cause, 6, "it was decided with no call and no verdict to say so");
            self.forbid(
                has_cause && outcome == Rollback && !self.may_be_rolled_back(),
                7,
                "a rollback without a fence counted too early",
            );
        }
        let undecided =
            story.reading().is_some_and(|reading| matches!(reading.state, State::Prepared | State::InDoubt));
        self.forbid(undecided, 6, "it is still undecided, although its checker answers");
    }

    fn keeping(&mut self) {
        let (story, retention) = (self.story, self.promises.retention);
        let Some((read, reading)) = &story.end else { return self.forbid(true, 1, "it was never read back") };
        if let Some(reading) = reading {
            let overdue = reading.finished_at.is_some_and(|at| at + retention + SLACK < read.time);
            return self.forbid(overdue, 11, "it is still there after its retention");
        }
        if story.prepare_acknowledged().is_none() && story.told(Rollback).is_none() {
            return;
        }
        let finished = if story.arrivals.is_empty() && !story.has_shown(Commit) && self.may_be_rolled_back() {
            story.first_cause(Rollback)
        } else {
            self.last_first_arrival()
        };
        match finished {
            None => self.forbid(true, 1, "it was acknowledged, never finished, and is gone"),
            Some(finished) => {
                self.forbid(finished.time + retention > read.time, 11, "it is gone before its retention ran out")
            }
        }
    }
}
