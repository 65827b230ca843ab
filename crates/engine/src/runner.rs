//! A stream's task: the I/O around [`StreamState`].

use crate::cluster::OWNERLESS;
use crate::state::{Inquired, StreamState};
use crate::store::{Batch, Key, Loaded, StoreError, Tenure};
use crate::stream::Shared;
use crate::{Store, step_aside_after};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tmc_lifecycle::Time;
use tokio::task::JoinSet;
use tokio::time::Instant;

const LOAD_BYTES: usize = 8 << 20;
/// Reads for deliveries and checks before calls get their turn again.
const READ_ROUNDS: usize = 6;
const STOP_GRACE: Duration = Duration::from_secs(5);
/// Deliveries stand still meanwhile, so this is shorter.
const HANDOVER_GRACE: Duration = Duration::from_secs(2);
const REACQUIRE_GAPS: (Duration, Duration) = (Duration::from_millis(10), Duration::from_millis(500));
/// Keeps the store from forgetting a transaction in the moment that a call revives it.
const PURGE_MARGIN: Duration = Duration::from_secs(1);

pub struct Runner {
    shared: Arc<Shared>,
    store: Arc<dyn Store>,
    tenure: Arc<dyn Tenure>,
    state: StreamState,
    write: Write,
    inquiries: JoinSet<Inquired>,
    purge_at: Time,
}

/// The wait before a stream is acquired again. It doubles while failures follow each other closely.
#[derive(Default)]
pub struct Backoff(Option<(Duration, Instant)>);

impl Backoff {
    pub async fn wait(&mut self) {
        let (least, most) = REACQUIRE_GAPS;
        let recent = self.0.filter(|(_, ended_at)| ended_at.elapsed() < 4 * most);
        let gap = recent.map_or(least, |(gap, _)| (2 * gap).min(most));
        tokio::time::sleep(gap).await;
        self.0 = Some((gap, Instant::now()));
    }
}

/// The batch that is on its way to the store.
enum Write {
    None,
    Going(Pin<Box<dyn Future<Output = Result<(), StoreError>> + Send>>),
    Ended(Result<(), StoreError>),
}

impl Write {
    fn poll(&mut self, context: &mut Context) -> Poll<()> {
        if let Write::Going(write) = self {
            *self = Write::Ended(ready!(write.as_mut().poll(context)));
        }
        Poll::Ready(())
    }

    /// Keeps the write going while a read is awaited.
    async fn alongside<T>(&mut self, read: impl Future<Output = T>) -> T {
        let mut read = pin!(read);
        poll_fn(|context| {
            let _ = self.poll(context);
            read.as_mut().poll(context)
        })
        .await
    }
}

/// A stale owner must not act on what its successor wrote, so the epoch is checked after a read that found anything.
async fn load(tenure: &dyn Tenure, keys: &[Key<'_>]) -> Result<Vec<Loaded>, StoreError> {
    let loaded = tenure.load(keys, LOAD_BYTES).await?;
    if loaded.iter().any(|loaded| *loaded != Loaded::Absent) {
        tenure.write(Batch::default()).await?;
    }
    Ok(loaded)
}

impl Runner {
    pub async fn acquire(shared: Arc<Shared>, store: Arc<dyn Store>) -> Result<Runner, StoreError> {
        let acquired = store.acquire(&shared.name).await?;
        let state = StreamState::new(shared.clone(), acquired.rows).map_err(|it| StoreError::Unusable(it.detail))?;
        *shared.tenure.write() = Some(acquired.tenure.clone());
        Ok(Runner {
            shared,
            store,
            tenure: acquired.tenure,
            state,
            write: Write::None,
            inquiries: JoinSet::new(),
            purge_at: Time::ZERO,
        })
    }

    /// After a store error, memory may be ahead of the store. It is thrown away, with the replies that it held.
    pub async fn run(mut self) {
        let mut backoff = Backoff::default();
        while let Err(error) = self.serve().await {
            let (shared, store) = (self.shared.clone(), self.store.clone());
            tracing::error!(stream = %shared.name, %error, "the store failed; calls are refused until it works again");
            shared.mailbox.close(format!("the store failed: {error}"));
            drop(self);
            self = loop {
                if shared.mailbox.is_stopping() {
                    return;
                }
                backoff.wait().await;
                if let Ok(runner) = Runner::recover(shared.clone(), store.clone()).await {
                    break runner;
                }
            };
            tracing::info!(stream = %shared.name, "the stream takes calls again");
        }
        self.release().await;
    }

    pub async fn release(self) {
        *self.shared.tenure.write() = None;
        self.tenure.release().await;
    }

    /// A store that can be read but not written would have the same messages sent again and again.
    pub async fn recover(shared: Arc<Shared>, store: Arc<dyn Store>) -> Result<Runner, StoreError> {
        let runner = Runner::acquire(shared, store).await?;
        runner.tenure.write(runner.state.header_batch()).await?;
        runner.shared.mailbox.open();
        runner.shared.job_bell.notify_one();
        Ok(runner)
    }

    /// Returns `Ok` once the stream has stopped or wound down, with all stored.
    pub async fn serve(&mut self) -> Result<(), StoreError> {
        let mut stop_at = None;
        loop {
            self.keep_writing().await?;
            self.apply_calls().await?;
            self.keep_writing().await?;
            let is_stopping = self.shared.mailbox.is_stopping();
            if stop_at.is_none() && (is_stopping || self.shared.mailbox.is_winding_down()) {
                stop_at = Some(self.now() + if is_stopping { STOP_GRACE } else { HANDOVER_GRACE });
                self.state.begin_stopping(!is_stopping);
            }
            self.dispatch().await?;
            self.state.trim();
            let now = self.now();
            if stop_at.is_some_and(|at| at <= now || !self.state.is_sending()) {
                self.shared.mailbox.shut(OWNERLESS);
                if self.state.is_drained() {
                    return self.flush().await;
                }
            }
            if self.purge_at <= now {
                self.purge(now).await?;
            }
            self.rest(self.state.wake_at().min(self.purge_at).min(stop_at.unwrap_or(Time::MAX)).since(now)).await;
        }
    }

    fn now(&self) -> Time {
        self.shared.clock.now()
    }

    async fn apply_calls(&mut self) -> Result<(), StoreError> {
        while let Some(inquired) = self.inquiries.try_join_next() {
            inquired.into_iter().for_each(|inquired| self.state.inquired(inquired, self.shared.clock.now()));
        }
        if !self.state.has_room() {
            return Ok(());
        }
        let (keys, plan) = self.state.take_mail();
        let loaded =
            if keys.is_empty() { Vec::new() } else { self.write.alongside(load(&*self.tenure, &keys)).await? };
        self.state.apply(plan, loaded, self.tenure.has_room(), self.now());
        Ok(())
    }

    /// Takes the result of a write that has ended, and starts the next if it is due, without waiting for either.
    async fn keep_writing(&mut self) -> Result<(), StoreError> {
        self.take_written().await?;
        if self.state.must_write(self.now()) {
            self.start_write();
            self.take_written().await?;
        }
        Ok(())
    }

    fn start_write(&mut self) {
        let (tenure, batch) = (self.tenure.clone(), self.state.take_batch());
        self.write = Write::Going(Box::pin(async move { tenure.write(batch).await }));
    }

    async fn take_written(&mut self) -> Result<(), StoreError> {
        self.write.alongside(async {}).await;
        match std::mem::replace(&mut self.write, Write::None) {
            Write::Ended(result) => step_aside_after(result.map(|()| self.state.written())?).await,
            other => self.write = other,
        }
        Ok(())
    }

    async fn finish_write(&mut self) -> Result<(), StoreError> {
        poll_fn(|context| self.write.poll(context)).await;
        self.take_written().await
    }

    /// Brings the store level with memory.
    async fn flush(&mut self) -> Result<(), StoreError> {
        self.finish_write().await?;
        self.start_write();
        self.finish_write().await
    }

    async fn dispatch(&mut self) -> Result<(), StoreError> {
        for round in 0.. {
            let reads = self.state.dispatch(self.now());
            for inquiry in self.state.take_inquiries() {
                self.inquiries.spawn(inquiry.ask(self.shared.clone()));
            }
            if reads.is_empty() || round == READ_ROUNDS {
                break;
            }
            if !reads.scans.is_empty() {
                // A scan is only right if the store has every change.
                self.flush().await?;
                let pages = self.tenure.scan(&reads.scans).await?;
                self.tenure.write(Batch::default()).await?;
                self.state.scanned(&reads, pages);
            }
            if !reads.seqs.is_empty() {
                let keys: Vec<Key> = reads.seqs.iter().map(|&seq| Key::Seq(seq)).collect();
                let loaded = self.write.alongside(load(&*self.tenure, &keys)).await?;
                self.state.loaded(&reads.seqs, loaded, self.now());
            }
        }
        Ok(())
    }

    async fn purge(&mut self, now: Time) -> Result<(), StoreError> {
        let retention = self.state.rules.policy.retention;
        self.purge_at = now + (retention / 4).clamp(Duration::from_millis(250), Duration::from_secs(30));
        self.flush().await?;
        self.state.shrink_if_idle();
        self.tenure.purge(now - retention - PURGE_MARGIN).await
    }

    async fn rest(&mut self, longest: Duration) {
        if longest.is_zero() {
            return tokio::task::yield_now().await;
        }
        let (mailbox, has_room) = (&self.shared.mailbox, self.state.has_room());
        let is_writing = !matches!(self.write, Write::None);
        if !is_writing && !mailbox.is_empty() {
            return tokio::task::coop::consume_budget().await;
        }
        tokio::select! {
            biased;
            () = poll_fn(|context| self.write.poll(context)), if is_writing => {}
            () = mailbox.crowded(), if is_writing && has_room => {}
            () = mailbox.rung(), if !is_writing => {}
            Some(Ok(inquired)) = self.inquiries.join_next() => self.state.inquired(inquired, self.shared.clock.now()),
            () = tokio::time::sleep(longest) => {}
        }
    }
}
