//! Prepare, run the business transaction, then decide.

use super::{Producer, Request};
use crate::{BoxError, Error, Outcome, Transaction};

/// Why the closure of [`Producer::transaction`] failed.
///
/// A bare `?` makes a failure of unknown outcome, which is always safe: a check-back finds out what happened. Only
/// [`Failure::rolled_back`] and [`OrRollBack::or_roll_back`] make the SDK roll the messages back.
#[derive(Debug)]
pub struct Failure {
    cause: BoxError,
    rolled_back: bool,
}

impl Failure {
    /// The business transaction did not commit, and never will.
    pub fn rolled_back(cause: impl Into<BoxError>) -> Failure {
        Failure { cause: cause.into(), rolled_back: true }
    }
}

impl<E: Into<BoxError>> From<E> for Failure {
    fn from(cause: E) -> Failure {
        Failure { cause: cause.into(), rolled_back: false }
    }
}

pub trait OrRollBack<T> {
    /// For the steps before COMMIT. Never use it on COMMIT itself, whose error may hide a success.
    fn or_roll_back(self) -> Result<T, Failure>;
}

impl<T, E: Into<BoxError>> OrRollBack<T> for Result<T, E> {
    fn or_roll_back(self) -> Result<T, Failure> {
        self.map_err(Failure::rolled_back)
    }
}

/// The business transaction committed.
#[derive(Debug)]
pub struct Committed<T> {
    pub id: String,
    /// What the closure returned.
    pub value: T,
    /// Why TMC did not confirm the commit, if the SDK waited for that in vain. The business transaction stands, so do
    /// not run it again. A check-back sends the messages or, after `already_rolled_back`, an operator does.
    pub commit_error: Option<Error>,
}

#[derive(Debug, thiserror::Error)]
pub enum TransactionError {
    /// The closure never ran, so trying again is safe.
    #[error("the transaction was not started")]
    NotStarted(#[source] Error),
    /// The closure said that the business transaction did not commit.
    #[error("the transaction {id} was rolled back")]
    RolledBack {
        id: String,
        #[source]
        cause: BoxError,
    },
    /// The business transaction may have committed. If it did, a check-back sends the messages.
    #[error("the transaction {id} may or may not have committed")]
    Unknown {
        id: String,
        #[source]
        cause: BoxError,
    },
}

/// Rolls back a prepare whose closure never started, so that it does not hold back its order key until a check-back.
struct Unstarted<'a> {
    producer: &'a Producer,
    id: Option<&'a str>,
}

impl Drop for Unstarted<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.producer.make_in_background(Request::Rollback(id.into()));
        }
    }
}

impl Producer {
    /// Prepares the messages, runs `business` with the transaction's id, and tells TMC how it ended.
    ///
    /// | `business` | TMC is told | result |
    /// |---|---|---|
    /// | returns `Ok` | commit | `Ok`, even if that call is lost |
    /// | fails with [`Failure::rolled_back`] or [`or_roll_back`](OrRollBack::or_roll_back) | rollback | [`TransactionError::RolledBack`] |
    /// | fails with a bare `?` | nothing | [`TransactionError::Unknown`] |
    /// | panics, or is dropped | nothing | |
    ///
    /// Return `Ok` only after the database has committed. A transaction with an id of your own is refused, because two
    /// runs under one id could roll back each other's messages.
    pub async fn transaction<T, Business>(
        &self,
        transaction: impl Into<Transaction>,
        business: impl FnOnce(String) -> Business,
    ) -> Result<Committed<T>, TransactionError>
    where
        Business: Future<Output = Result<T, Failure>>,
    {
        let id = self.start(transaction.into()).await.map_err(TransactionError::NotStarted)?;
        match business(id.clone()).await {
            Ok(value) => Ok(Committed { commit_error: self.decide(Request::Commit(id.clone()), &id).await, id, value }),
            Err(Failure { cause, rolled_back: true }) => {
                self.decide(Request::Rollback(id.clone()), &id).await;
                Err(TransactionError::RolledBack { id, cause })
            }
            Err(Failure { cause, rolled_back: false }) => Err(TransactionError::Unknown { id, cause }),
        }
    }

    pub(crate) async fn start(&self, transaction: Transaction) -> Result<String, Error> {
        if !transaction.0.id.is_empty() {
            return Err(Error::invalid("this call makes the id itself; give your own as the business key"));
        }
        let (id, call) = self.encode_prepare(transaction, false);
        let mut unstarted = Unstarted { producer: self, id: Some(&id) };
        let prepared = self.make(call, &id).await;
        if !prepared.as_ref().is_err_and(|error| error.outcome() == Outcome::Unknown) {
            unstarted.id = None;
        }
        drop(unstarted);
        prepared.map(|()| id)
    }

    pub(crate) async fn decide(&self, decision: Request, id: &str) -> Option<Error> {
        if self.handle.decides_in_background {
            self.make_in_background(decision);
            return None;
        }
        let error = self.make(self.encode(&decision), id).await.err()?;
        tracing::warn!(call = ?decision, %error, "TMC did not confirm a decision");
        Some(error)
    }
}
