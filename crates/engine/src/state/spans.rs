//! Where a stream's steps become spans.

use super::StreamState;
use super::couriers::Flight;
use crate::{Span, Step};
use tmc_lifecycle::{Attempt, Decider, LaneId, Outcome, Time, Transaction, Verdict};

fn name_of(outcome: Outcome) -> &'static str {
    if outcome == Outcome::Commit { "commit" } else { "rollback" }
}

pub fn of_prepare(Transaction { record, .. }: &Transaction) -> Option<Span> {
    Span::of(record, None, || Step::Prepare, record.prepared_at)
}

pub fn of_decision(Transaction { record, status }: &Transaction) -> Option<Span> {
    let decision = status.decision.as_ref()?;
    let by = match decision.by {
        Decider::Producer => "producer",
        Decider::CheckBack => "check_back",
        Decider::Operator(_) => "operator",
    };
    Span::of(record, None, || Step::Decide { outcome: name_of(decision.outcome), by }, record.prepared_at)
}

impl StreamState {
    pub(super) fn trace_check(&self, seq: u64, sent_at: Time, verdict: &Verdict, now: Time) -> Option<()> {
        let tracer = self.shared.tracer.as_ref()?;
        let (verdict, error) = match verdict {
            Verdict::Decided { outcome, .. } => (name_of(*outcome), None),
            Verdict::CommitByKey(_) => ("commit_by_key", None),
            Verdict::Unknown(cause) => ("unknown", Some(cause)),
        };
        let span = Span::of(&self.cache.get(seq)?.record, None, || Step::Check { verdict }, sent_at)?;
        tracer.record(&self.shared.name, Span { until: now, error: error.cloned(), ..span });
        Some(())
    }

    pub(super) fn trace_flight(
        &self,
        lane: LaneId,
        (seq, message): (u64, u16),
        flight: &Flight,
        attempt: &Attempt,
        now: Time,
    ) -> Option<()> {
        let tracer = self.shared.tracer.as_ref()?;
        let step = || Step::Deliver { route: self.rules.lanes[lane].name.clone() };
        let span = Span::of(&self.cache.get(seq)?.record, Some(message), step, flight.sent_at)?;
        let error = match attempt {
            Attempt::Confirmed | Attempt::Skipped => None,
            Attempt::Refused { error, .. }
            | Attempt::Unavailable { error }
            | Attempt::Unclear { error, .. }
            | Attempt::GivenUp { error } => Some(error.clone()),
        };
        tracer.record(&self.shared.name, Span { until: now, error, ..span });
        Some(())
    }

    /// Ends the spans of a batch that has become durable.
    pub(super) fn end_spans(&self, spans: Vec<Span>) {
        let Some(tracer) = self.shared.tracer.as_ref().filter(|_| !spans.is_empty()) else { return };
        let until = self.shared.clock.now();
        spans.into_iter().for_each(|span| tracer.record(&self.shared.name, Span { until, ..span }));
    }
}
