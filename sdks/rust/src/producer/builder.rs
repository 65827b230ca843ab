use super::checker::{CheckFn, Checker, boxed};
use super::session::Session;
use super::{Handle, Injector, Producer};
use crate::{BoxError, Check, Client, Error, Verdict, link};
use std::collections::HashMap;
use std::sync::Arc;
use tmc_proto::OpenSession;
use tokio::sync::Semaphore;

/// Made by [`Client::producer`].
#[must_use]
pub struct ProducerBuilder {
    pub(crate) client: Client,
    open: OpenSession,
    origin: Option<String>,
    fence: Option<String>,
    /// With the fence that it runs.
    check: Option<(CheckFn, Option<String>)>,
    check_concurrency: usize,
    decides_in_background: bool,
    inject: Option<Injector>,
}

impl ProducerBuilder {
    pub(crate) fn new(client: Client) -> ProducerBuilder {
        let (open, origin, fence, check, decides_in_background, inject) = Default::default();
        ProducerBuilder { client, open, origin, fence, check, check_concurrency: 16, decides_in_background, inject }
    }

    /// By default, the application's only stream.
    pub fn stream(mut self, stream: impl Into<String>) -> Self {
        self.open.stream = stream.into();
        self
    }

    /// Names this host in each transaction, for operators and checkers.
    pub fn origin(self, origin: impl Into<String>) -> Self {
        Self { origin: Some(origin.into()), ..self }
    }

    /// Promises that every business transaction of this producer writes its row to the fence database of this name.
    pub fn fence(self, fence: impl Into<String>) -> Self {
        Self { fence: Some(fence.into()), ..self }
    }

    /// Answers check-backs from the moment the producer connects. An error, a panic or a check that hangs is
    /// [`Verdict::Unknown`]. An error's text can go on the transaction's timeline.
    ///
    /// A commit acts at once. A rollback counts only after the stream's `max_transaction_time`, since the business
    /// transaction may just be slow.
    pub fn checker<F, Checking>(self, check: F) -> Self
    where
        F: Fn(Check) -> Checking + Send + Sync + 'static,
        Checking: Future<Output = Result<Verdict, BoxError>> + Send + 'static,
    {
        Self { check: Some((boxed(check), None)), ..self }
    }

    /// Sets [`fence`](Self::fence) and a [`checker`](Self::checker) whose rollback acts at once. `check` must insert
    /// the rollback marker and read the row back. It is called only for transactions that name this fence.
    pub fn fenced_checker<F, Checking>(self, fence: impl Into<String>, check: F) -> Self
    where
        F: Fn(Check) -> Checking + Send + Sync + 'static,
        Checking: Future<Output = Result<Verdict, BoxError>> + Send + 'static,
    {
        let fence = Some(fence.into());
        Self { check: Some((boxed(check), fence.clone())), fence, ..self }
    }

    /// How many checks may run at once. 16 by default.
    pub fn check_concurrency(self, checks: usize) -> Self {
        Self { check_concurrency: checks.clamp(1, Semaphore::MAX_PERMITS), ..self }
    }

    /// Gives the checker each transaction's messages.
    pub fn check_with_messages(mut self) -> Self {
        self.open.check_messages = true;
        self
    }

    /// Makes [`Producer::transaction`] return without waiting for TMC to store the commit or the rollback.
    pub fn decide_in_background(self) -> Self {
        Self { decides_in_background: true, ..self }
    }

    /// `inject` runs in the caller's task at each prepare, and writes the current `traceparent` and `tracestate`. They go
    /// on each message that has no `traceparent` of its own.
    pub fn trace_context(self, inject: impl Fn(&mut HashMap<String, String>) + Send + Sync + 'static) -> Self {
        Self { inject: Some(Box::new(inject)), ..self }
    }

    /// Keeps trying until the client's timeout. A refusal, such as a wrong key, ends it at once.
    pub async fn connect(self) -> Result<Producer, Error> {
        let ProducerBuilder { client, open, origin, fence, check, check_concurrency, decides_in_background, inject } =
            self;
        let permits = Arc::new(Semaphore::new(check_concurrency));
        let checker = check.map(|(check, fence)| Arc::new(Checker { check, fence, permits }));
        let timeout = client.timeout;
        let session = Arc::new(Session::new(client, OpenSession { checker: checker.is_some(), ..open }, checker));
        link::start(session.clone());
        let handle = Arc::new(Handle { session, origin, fence, decides_in_background, inject });
        handle.session.link.first_opened().await?;
        Ok(Producer { handle, timeout })
    }
}
