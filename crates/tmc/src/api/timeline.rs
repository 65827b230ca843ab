//! A transaction's timeline in words.

use super::views::outcome_name;
use crate::text;
use tmc_engine::Stream;
use tmc_lifecycle::{Actor, Decider, Event, Happening, LaneId, Outcome, Transaction, Verdict};
use tmc_proto as pb;

pub fn of(stream: &Stream, transaction: &Transaction) -> Vec<pb::Event> {
    let view = |Event { at, what, times, last_at }| {
        let ((event, detail), (message, lane), actor) = (words(&what), subject(&what), actor(&what));
        pb::Event {
            at: text::of_time(at),
            event: event.into(),
            detail,
            times: (times > 1).then_some(times),
            last_at: (times > 1).then(|| text::of_time(last_at)),
            message: message.map(|index| transaction.record.message_id(index).to_text()),
            route: lane.map(|lane| stream.lane_name(lane)),
            by: actor.map(|actor| actor.name.clone()),
            reason: actor.and_then(|actor| actor.reason.clone()),
            verdict: verdict(&what),
            related: match &what {
                Happening::ReleasedFrom { id } | Happening::KeyShared { with: id } => Some(id.clone()),
                _ => None,
            },
            error: match what {
                Happening::Checked(Verdict::Unknown(error)) | Happening::Failed { error, .. } => Some(error),
                _ => None,
            },
        }
    };
    transaction.timeline().into_iter().map(view).collect()
}

fn words(what: &Happening) -> (&'static str, String) {
    match what {
        Happening::Prepared => ("prepared", "stored".into()),
        Happening::Checked(Verdict::Unknown(cause)) => ("checked", format!("unknown: {cause}")),
        Happening::Checked(Verdict::Decided { outcome, fenced }) => {
            let fence = if *fenced { ", by the fence" } else { "" };
            ("checked", format!("the checker said {}{fence}", outcome_name(*outcome)))
        }
        Happening::Checked(Verdict::CommitByKey(_)) => ("checked", "the checker said commit by business key".into()),
        Happening::KeyShared { with } => {
            ("in_doubt", format!("the checker said commit by business key, which the transaction {with:?} shares"))
        }
        Happening::CheckedTooEarly => {
            ("checked", "the checker said rollback with no fence, which counts only after max_transaction_time".into())
        }
        Happening::CheckedTooLate(outcome) => {
            ("checked", format!("the checker said {}, after the decision", outcome_name(*outcome)))
        }
        Happening::InDoubt => ("in_doubt", "still undecided after in_doubt_after".into()),
        Happening::Decided { outcome, by } => {
            let by = match by {
                Decider::Producer => "the producer",
                Decider::CheckBack => "a check-back",
                Decider::Operator(_) => "an operator",
            };
            (if *outcome == Outcome::Commit { "committed" } else { "rolled_back" }, format!("decided by {by}"))
        }
        Happening::ConflictOpened(outcome) => {
            ("conflict", format!("the producer asked for a {}, against the decision", outcome_name(*outcome)))
        }
        Happening::ReleasedFrom { id } => ("released_from", format!("carries the messages of {id:?}")),
        Happening::Failed { error, spent_attempt: true, .. } => ("failed", error.clone()),
        Happening::Failed { error, .. } => ("failed", format!("{error} (no attempt spent)")),
        Happening::Sent { .. } => ("sent", "the destination confirmed, and the consumer's ack is awaited".into()),
        Happening::Delivered { .. } => ("delivered", "confirmed".into()),
        Happening::Dead { .. } => ("dead", "out of attempts".into()),
        Happening::Operated { action, .. } => (action.name(), "an operator's action".into()),
        Happening::Unmatched { .. } => {
            ("skipped", "no route's filter takes this message, so it is sent nowhere".into())
        }
        Happening::Omitted => ("omitted", "events left out to keep the timeline short".into()),
    }
}

fn verdict(what: &Happening) -> Option<String> {
    Some(match what {
        Happening::Checked(Verdict::Decided { outcome, fenced: true }) => format!("fenced_{}", outcome_name(*outcome)),
        Happening::Checked(Verdict::Decided { outcome, .. }) => outcome_name(*outcome).into(),
        Happening::Checked(Verdict::CommitByKey(_)) => "commit_by_key".into(),
        Happening::Checked(Verdict::Unknown(_)) => "unknown".into(),
        Happening::KeyShared { .. } => "shared_key".into(),
        Happening::CheckedTooEarly => "early_rollback".into(),
        Happening::CheckedTooLate(outcome) => format!("late_{}", outcome_name(*outcome)),
        _ => return None,
    })
}

fn subject(what: &Happening) -> (Option<u16>, Option<LaneId>) {
    match what {
        Happening::Failed { message, lane, .. }
        | Happening::Sent { message, lane }
        | Happening::Delivered { message, lane }
        | Happening::Dead { message, lane } => (Some(*message), Some(*lane)),
        Happening::Unmatched { message } => (Some(*message), None),
        Happening::Operated { scope, .. } => (scope.message, scope.lane),
        _ => (None, None),
    }
}

fn actor(what: &Happening) -> Option<&Actor> {
    match what {
        Happening::Decided { by: Decider::Operator(actor), .. } | Happening::Operated { actor, .. } => Some(actor),
        _ => None,
    }
}
