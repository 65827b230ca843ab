mod backlog;
mod builder;
mod call;
mod checker;
mod closure;
mod session;

pub use builder::ProducerBuilder;
pub use checker::{Check, Verdict};
pub use closure::{Committed, Failure, OrRollBack, TransactionError};

use crate::client::LONGEST_WAIT;
use crate::{Error, Transaction};
use call::Call;
use session::Session;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};
use tmc_proto::call::Call as Request;
use tmc_proto::{MessageAck, NewTransaction};
use tokio::time::Instant;

/// A session on one stream. Clones share it, and calls from many tasks travel together, so make one and clone it.
#[derive(Clone)]
pub struct Producer {
    handle: Arc<Handle>,
    timeout: Duration,
}

/// Closes the session when the last clone of a producer goes.
struct Handle {
    session: Arc<Session>,
    origin: Option<String>,
    fence: Option<String>,
    decides_in_background: bool,
    inject: Option<Injector>,
}

type Injector = Box<dyn Fn(&mut HashMap<String, String>) + Send + Sync>;

/// Anything else that a propagator writes would make a repeated prepare differ.
fn join_trace(messages: &mut [tmc_proto::Message], inject: &Injector) {
    let mut context = HashMap::new();
    inject(&mut context);
    context.retain(|name, value| matches!(&**name, "traceparent" | "tracestate") && !value.is_empty());
    for message in messages {
        if !message.headers.keys().any(|name| context.keys().any(|own| name.eq_ignore_ascii_case(own))) {
            message.headers.extend(context.clone());
        }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.session.close();
    }
}

fn new_id() -> String {
    uuid::Uuid::new_v4().simple().encode_lower(&mut uuid::Uuid::encode_buffer()).to_owned()
}

/// The time in milliseconds and 70 random bits. Short ids that ascend cost the fence table's index the least.
fn new_fence_id() -> String {
    let (time, (high, low)) = (UNIX_EPOCH.elapsed().unwrap_or_default(), uuid::Uuid::new_v4().as_u64_pair());
    // A UUID's other bits hold its version.
    let number = time.as_millis() << 70 | u128::from(high >> 56) << 62 | u128::from(low << 2 >> 2);
    (0..23).rev().filter_map(|digit| char::from_digit((number >> (5 * digit)) as u32 & 31, 32)).collect()
}

impl Producer {
    /// With the stream and a transaction's id, this is the key of a fence row.
    pub fn app(&self) -> &str {
        self.handle.session.opened.get().map_or("", |opened| &opened.app)
    }

    pub fn stream(&self) -> &str {
        self.handle.session.opened.get().map_or("", |opened| &opened.stream)
    }

    /// The same session, with another limit on how long each call may take.
    pub fn with_timeout(&self, timeout: Duration) -> Producer {
        Producer { handle: self.handle.clone(), timeout: timeout.min(LONGEST_WAIT) }
    }

    /// Stores messages that cannot be delivered yet. If this fails, do not run the business transaction.
    pub fn prepare<T: Into<Transaction>>(
        &self,
        transaction: T,
    ) -> impl Future<Output = Result<Prepared, Error>> + use<'_, T> {
        // Encoded here, so that the future stays small: thousands of them are polled in turn.
        let (id, call) = self.encode_prepare(transaction.into(), false);
        async move {
            self.handle.session.call(call).await.map_err(|error| error.about(&id))?;
            Ok(Prepared { producer: self.clone(), id })
        }
    }

    /// Stores and commits in one step, and gives the transaction's id.
    pub async fn send(&self, transaction: impl Into<Transaction>) -> Result<String, Error> {
        let (id, call) = self.encode_prepare(transaction.into(), true);
        self.make(call, &id).await?;
        Ok(id)
    }

    /// Commits a transaction that any producer prepared on this stream.
    pub async fn commit(&self, id: &str) -> Result<(), Error> {
        self.make(self.encode(&Request::Commit(id.into())), id).await
    }

    /// Call this only when the business transaction surely did not commit, and never will.
    pub async fn rollback(&self, id: &str) -> Result<(), Error> {
        self.make(self.encode(&Request::Rollback(id.into())), id).await
    }

    /// The consumer's own ack, for a route of this stream with `confirm = "consumer"`. The id is in the header
    /// `tmc-id`. `route` is needed when several routes wait for an ack of the message.
    pub async fn ack_message(&self, id: &str, route: Option<&str>) -> Result<(), Error> {
        let call = self.encode(&Request::Ack(MessageAck { id: id.into(), route: route.map(Into::into) }));
        self.handle.session.call(call).await
    }

    /// Turns new calls away on every clone, and returns when the others are answered or out of time. Call it before
    /// the program ends, so that background commits are not left to a check-back.
    pub async fn close(&self) {
        self.handle.session.close();
        self.handle.session.link.ended().await;
    }

    fn encode(&self, request: &Request) -> Call {
        Call::new(request, Instant::now() + self.timeout)
    }

    fn encode_prepare(&self, Transaction(mut given): Transaction, commit: bool) -> (String, Call) {
        self.handle.inject.iter().for_each(|inject| join_trace(&mut given.messages, inject));
        let origin = given.origin.or_else(|| self.handle.origin.clone());
        let fence = given.fence.or_else(|| self.handle.fence.clone());
        let make_id = if fence.is_some() { new_fence_id } else { new_id };
        let id = if given.id.is_empty() { make_id() } else { given.id };
        let request = Request::Prepare(NewTransaction { id: id.clone(), origin, fence, commit, ..given });
        (id, self.encode(&request))
    }

    async fn make(&self, call: Call, id: &str) -> Result<(), Error> {
        self.handle.session.call(call).await.map_err(|error| error.about(id))
    }

    pub(crate) fn make_in_background(&self, request: Request) {
        self.handle.session.call_in_background(self.encode(&request));
    }
}

impl fmt::Debug for Producer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Producer").field("app", &self.app()).field("stream", &self.stream()).finish_non_exhaustive()
    }
}

/// A transaction that is stored and undecided. Dropping it decides nothing: a check-back will.
#[derive(Debug)]
#[must_use = "an undecided transaction waits for a check-back"]
pub struct Prepared {
    producer: Producer,
    id: String,
}

impl Prepared {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Returns when the commit is on disk. An error does not undo the business transaction: a check-back settles it.
    pub async fn commit(self) -> Result<(), Error> {
        self.producer.commit(&self.id).await
    }

    /// Returns at once. The SDK repeats the call until its deadline, and logs a failure.
    pub fn commit_in_background(self) {
        self.producer.make_in_background(Request::Commit(self.id));
    }

    /// Call this only when the business transaction surely did not commit, and never will.
    pub async fn rollback(self) -> Result<(), Error> {
        self.producer.rollback(&self.id).await
    }
}
