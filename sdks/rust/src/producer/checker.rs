//! Answering check-backs.

use crate::BoxError;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tmc_proto::{CheckAnswer, CheckBack, SessionOpened, Undecided};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// The server waits 10 seconds, and a late answer would lose the verdicts that are in.
const ANSWER_WITHIN: Duration = Duration::from_secs(8);

/// What became of a business transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Commit,
    /// It did not commit, and never will.
    Rollback,
    /// TMC asks again later.
    Unknown,
}

/// A transaction that TMC asks about. It may be any producer's on the stream.
#[derive(Clone, Debug)]
pub struct Check {
    session: Arc<SessionOpened>,
    transaction: Undecided,
}

impl Check {
    pub fn app(&self) -> &str {
        &self.session.app
    }

    pub fn stream(&self) -> &str {
        &self.session.stream
    }

    pub fn id(&self) -> &str {
        &self.transaction.id
    }

    pub fn business_key(&self) -> Option<&str> {
        self.transaction.business_key.as_deref()
    }

    pub fn origin(&self) -> Option<&str> {
        self.transaction.origin.as_deref()
    }

    /// By the server's clock.
    pub fn prepared_at(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(&self.transaction.prepared_at).ok()
    }

    pub fn topics(&self) -> &[String] {
        &self.transaction.topics
    }

    /// Empty without [`ProducerBuilder::check_with_messages`](crate::ProducerBuilder::check_with_messages).
    pub fn messages(&self) -> &[tmc_proto::Message] {
        &self.transaction.messages
    }
}

pub(crate) type CheckFn = Box<dyn Fn(Check) -> BoxFuture<'static, Result<Verdict, BoxError>> + Send + Sync>;

pub(crate) fn boxed<F, Checking>(check: F) -> CheckFn
where
    F: Fn(Check) -> Checking + Send + Sync + 'static,
    Checking: Future<Output = Result<Verdict, BoxError>> + Send + 'static,
{
    Box::new(move |transaction| check(transaction).boxed())
}

pub(crate) struct Checker {
    pub check: CheckFn,
    /// The fence that `check` runs.
    pub fence: Option<String>,
    pub permits: Arc<Semaphore>,
}

/// One check-back's answer, as far as it has got.
#[derive(Default)]
struct Verdicts {
    answer: CheckAnswer,
    any_worked: bool,
    failure: Option<String>,
}

type Checked = Result<(String, Result<Verdict, BoxError>), tokio::task::JoinError>;

impl Verdicts {
    fn add(&mut self, checked: Checked) {
        match checked {
            Ok((id, Ok(verdict))) => {
                self.any_worked = true;
                match verdict {
                    Verdict::Commit => self.answer.commit.push(id),
                    Verdict::Rollback => self.answer.rollback.push(id),
                    Verdict::Unknown => {}
                }
            }
            Ok((_, Err(error))) => self.failure = Some(format!("the checker failed: {:.500}", error.to_string())),
            Err(_) => self.failure = Some("the checker panicked".into()),
        }
    }
}

impl Checker {
    pub async fn answer(self: Arc<Self>, check_back: CheckBack, session: Arc<SessionOpened>) -> CheckAnswer {
        let CheckBack { number, mut transactions } = check_back;
        // A fence says nothing of a transaction that does not write to it.
        transactions.retain(|transaction| self.fence.is_none() || transaction.fence == self.fence);
        // Checks that hang must not be in front of the same others every time.
        fastrand::shuffle(&mut transactions);
        let (mut running, mut verdicts) = (JoinSet::new(), Verdicts::default());
        let all = async {
            for transaction in transactions {
                let Ok(permit) = self.permits.clone().acquire_owned().await else { break };
                let (checker, check) = (self.clone(), Check { session: session.clone(), transaction });
                running.spawn(async move {
                    let _permit = permit;
                    (check.id().to_owned(), (checker.check)(check).await)
                });
            }
            while let Some(checked) = running.join_next().await {
                verdicts.add(checked);
            }
        };
        if tokio::time::timeout(ANSWER_WITHIN, all).await.is_err() {
            verdicts.failure = Some(format!("the checker did not finish within {ANSWER_WITHIN:?}"));
        }
        while let Some(checked) = running.try_join_next() {
            verdicts.add(checked);
        }
        if let Some(failure) = &verdicts.failure {
            tracing::warn!(failure, "a check-back has no verdict on some transactions");
        }
        // An error voids the whole answer.
        let error = verdicts.failure.filter(|_| !verdicts.any_worked);
        CheckAnswer { number, fenced: self.fence.is_some(), error, ..verdicts.answer }
    }
}
