//! A job that takes one of the operators' actions on every transaction that a filter finds.

use crate::JobRequest;
use serde::{Deserialize, Serialize};
use tmc_lifecycle::{Action, Code, DeliveryState, Error, Happening, Outcome, State, Time, Transaction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deed {
    Decide(Outcome),
    Operate(Action),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sweep {
    pub deed: Deed,
    /// `None` stands for the transactions with an open conflict.
    pub state: Option<State>,
    /// Only the messages that died of this.
    pub cause: Option<String>,
    /// When the operator looked. What has come into the state since is left alone.
    pub as_of: Option<Time>,
}

impl Deed {
    pub const ALL: [Deed; 9] = [
        Deed::Operate(Action::ResendDead),
        Deed::Operate(Action::Discard),
        Deed::Operate(Action::MarkDead),
        Deed::Decide(Outcome::Commit),
        Deed::Decide(Outcome::Rollback),
        Deed::Operate(Action::Check),
        Deed::Operate(Action::Release),
        Deed::Operate(Action::Dismiss),
        Deed::Operate(Action::Delete { force: false }),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Deed::Decide(Outcome::Commit) => "commit",
            Deed::Decide(Outcome::Rollback) => "rollback",
            Deed::Operate(action) => action.name(),
        }
    }

    /// The states that a job may take it on. A transaction that is only prepared still belongs to its producer.
    pub fn states(self) -> &'static [State] {
        match self {
            Deed::Decide(_) => &[State::InDoubt],
            Deed::Operate(Action::Check) => &[State::InDoubt, State::Prepared],
            Deed::Operate(Action::MarkDead) => &[State::Committed],
            Deed::Operate(Action::Release | Action::Dismiss) => &[],
            Deed::Operate(Action::Delete { .. }) => &[State::Discarded, State::RolledBack, State::Delivered],
            Deed::Operate(_) => &[State::Dead],
        }
    }
}

impl Sweep {
    /// `state` can be left out where the deed applies to only one.
    pub fn new(deed: Deed, state: Option<State>, cause: Option<String>, as_of: Option<Time>) -> Result<Sweep, Error> {
        let state = match (deed.states(), state) {
            ([], None) => None,
            (&[only], None) => Some(only),
            (states, Some(state)) if states.contains(&state) => Some(state),
            ([], Some(_)) => {
                return Err(invalid(format!("`{}` works on open conflicts, so drop `state`", deed.name())));
            }
            (states, _) => {
                let states = Vec::from_iter(states.iter().map(|state| state.name())).join(" or ");
                return Err(invalid(format!("`{}` needs the `state` {states}", deed.name())));
            }
        };
        Ok(Sweep { deed, state, cause, as_of })
    }

    pub(crate) fn is_too_new(&self, transaction: &Transaction) -> bool {
        let Some(as_of) = self.as_of else { return false };
        let mut events =
            transaction.timeline().into_iter().filter(|event| event.last_at > as_of).map(|event| event.what);
        let mut deliveries = transaction.status.deliveries.iter().filter(|delivery| delivery.at > as_of);
        match self.state {
            None => events.any(|it| matches!(it, Happening::ConflictOpened(_))),
            Some(State::Prepared) => events.any(|it| matches!(it, Happening::Prepared)),
            Some(State::InDoubt) => events.any(|it| matches!(it, Happening::InDoubt)),
            Some(State::Committed | State::RolledBack) => events.any(|it| matches!(it, Happening::Decided { .. })),
            Some(State::Dead) => deliveries.any(|it| it.state == DeliveryState::Dead),
            Some(State::Delivered | State::Discarded) => deliveries.any(|it| it.state.is_finished()),
        }
    }

    pub(crate) fn validate(&self, request: &JobRequest) -> Result<(), Error> {
        let Some(cause) = &self.cause else { return Ok(()) };
        if self.state != Some(State::Dead) || request.route.is_none() {
            return Err(invalid("`cause` goes with `resend` or `discard`, and with a `route`".into()));
        }
        tmc_lifecycle::limits::at_most("bytes of `cause`", cause.len(), tmc_lifecycle::limits::KEY_BYTES)
    }
}

fn invalid(detail: String) -> Error {
    Error::new(Code::InvalidField, detail)
}
