//! A stream on a shared data source: running it while this node owns it, and giving it up in good order.

use super::link::Link;
use super::lobby::Lobby;
use super::questions::GetBySeq;
use super::{NodeId, RETRY_GAP, Source};
use crate::runner::{Backoff, Runner};
use crate::store::StoreError;
use crate::watched::Watched;
use crate::{Stream, StreamName};
use parking_lot::{Mutex, RwLock};
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::Lane;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

pub const OWNERLESS: &str = "the stream is between owners";

/// What the keeper has found this node's part in a stream to be.
#[derive(Clone, Default)]
pub enum Duty {
    Serve,
    HandOver(NodeId),
    Follow(Arc<Link>),
    /// Some node is about to take it.
    #[default]
    Wait,
    /// No node can, for this reason.
    Refuse(String),
}

impl Duty {
    pub fn is_owning(&self) -> bool {
        matches!(self, Duty::Serve | Duty::HandOver(_))
    }

    fn equals(&self, other: &Duty) -> bool {
        match (self, other) {
            (Duty::Serve, Duty::Serve) | (Duty::Wait, Duty::Wait) => true,
            (Duty::HandOver(one), Duty::HandOver(other)) => one == other,
            (Duty::Follow(one), Duty::Follow(other)) => Arc::ptr_eq(one, other),
            (Duty::Refuse(one), Duty::Refuse(other)) => one == other,
            _ => false,
        }
    }
}

pub struct Seat {
    pub source: Arc<Source>,
    pub key: u64,
    pub lobby: Lobby,
    /// With the node, or because the stream has left the configuration.
    pub stopping: CancellationToken,
    /// As the owner last told them.
    pub lanes: RwLock<Vec<Lane>>,
    duty: Watched<Duty>,
    /// Why the stream cannot start until a person acts.
    fault: Mutex<Option<String>>,
}

pub fn seats<'a>(streams: impl IntoIterator<Item = &'a Stream>) -> impl Iterator<Item = (&'a Stream, &'a Seat)> {
    streams.into_iter().filter_map(|stream| Some((stream, stream.shared.seat.as_ref()?)))
}

impl Seat {
    pub fn new(source: Arc<Source>, name: &StreamName) -> Seat {
        let (lobby, lanes, duty, fault) = Default::default();
        Seat { stopping: source.me.stopping.child_token(), source, key: name.key(), lobby, lanes, duty, fault }
    }

    pub fn duty(&self) -> Duty {
        self.duty.get()
    }

    pub fn set_duty(&self, duty: Duty) {
        if !self.duty().equals(&duty) {
            self.duty.change(|before| *before = duty);
        }
    }

    pub async fn duty_when(&self, holds: impl Fn(&Duty) -> bool) -> Duty {
        self.duty.when(holds).await
    }

    pub async fn stops_following(&self, link: &Arc<Link>) {
        let following = Duty::Follow(link.clone());
        self.duty_when(|duty| !duty.equals(&following)).await;
    }

    pub fn fault(&self) -> Option<String> {
        self.fault.lock().clone().filter(|_| self.duty().is_owning())
    }

    /// Why a call that found no owner should not wait for one.
    pub fn why_hopeless(&self) -> Option<String> {
        match self.duty() {
            Duty::Refuse(why) => Some(why),
            _ if self.stopping.is_cancelled() => Some(crate::mailbox::STOPPING.into()),
            _ => self.fault(),
        }
    }

    /// Has the roster read again, and gives it a moment. Returns how long that was.
    pub async fn look_again(&self) -> Duration {
        let (began, before) = (Instant::now(), self.duty());
        self.source.ring();
        let _ = timeout(RETRY_GAP, self.duty.when(|duty| !duty.equals(&before))).await;
        began.elapsed()
    }

    /// Answers can overtake each other, and a lane is never forgotten.
    pub fn learn(&self, mut lanes: Vec<Lane>) {
        if !lanes.is_empty() {
            let mut known = self.lanes.write();
            lanes.extend(known.get(lanes.len()..).unwrap_or_default().iter().cloned());
            *known = lanes;
        }
    }
}

impl Stream {
    /// Runs until the seat stops.
    pub(crate) async fn keep_seat(&self, seat: &Seat) {
        let (me, mut backoff, mut last_failure) = (&seat.source.me, Backoff::default(), None);
        while let Some(duty) = seat.stopping.run_until_cancelled(seat.duty_when(Duty::is_owning)).await {
            let held = match duty {
                Duty::HandOver(heir) => Ok(Some(heir)),
                _ => self.hold(seat).await,
            };
            let passed = match held {
                Ok(heir) => seat.source.assign(self.name(), Some(me.id), heir).await.map(drop),
                Err(error) => Err(error),
            };
            let failure = passed.err().filter(|error| *error != StoreError::Fenced);
            if let Some(error) = failure.as_ref().filter(|_| failure != last_failure) {
                tracing::error!(stream = %self.name(), %error, "the store failed; calls wait until it works again");
            }
            *seat.fault.lock() = if let Some(StoreError::Unusable(why)) = &failure { Some(why.clone()) } else { None };
            last_failure = failure;
            seat.source.ring();
            seat.stopping.run_until_cancelled(backoff.wait()).await;
        }
    }

    /// Runs the stream for one tenure, and gives the node that it should go to.
    async fn hold(&self, seat: &Seat) -> Result<Option<NodeId>, StoreError> {
        let (shared, mut heir) = (&self.shared, None);
        // Outside the race below, so that the mailbox closes before the replies that it holds are dropped.
        let mut runner = None;
        let tenure = async {
            let Some(acquired) = seat.stopping.run_until_cancelled(self.acquire(seat)).await else { return Ok(()) };
            let runner = runner.insert(acquired?);
            tracing::info!(stream = %shared.name, "this node owns the stream");
            *seat.fault.lock() = None;
            let winding_down = async {
                if let Duty::HandOver(to) = seat.duty_when(|duty| matches!(duty, Duty::HandOver(_))).await {
                    heir = Some(to);
                    shared.mailbox.wind_down();
                }
                std::future::pending().await
            };
            tokio::select! { biased; never = winding_down => never, served = runner.serve() => served }
        };
        let ended = tokio::select! {
            biased;
            _ = seat.duty_when(|duty| !duty.is_owning()) => Err(StoreError::Fenced),
            ended = tenure => ended,
        };
        shared.mailbox.close(match &ended {
            Ok(()) | Err(StoreError::Fenced) => seat.why_hopeless().unwrap_or(OWNERLESS.into()),
            Err(error) => format!("the store failed: {error}"),
        });
        *shared.tenure.write() = None;
        if let Some(runner) = runner {
            match &ended {
                Ok(()) => runner.release().await,
                Err(StoreError::Fenced) => tracing::warn!(stream = %shared.name, "this node has lost the stream"),
                Err(_) => {}
            }
        }
        ended.map(|()| heir)
    }

    /// Raises the epoch only if the roster still names this node.
    async fn acquire(&self, seat: &Seat) -> Result<Runner, StoreError> {
        let me = Some(seat.source.me.id);
        if !seat.source.assign(self.name(), me, me).await? {
            return Err(StoreError::Fenced);
        }
        Runner::recover(self.shared.clone(), seat.source.store.clone()).await
    }

    /// A topic whose route was removed is known only by the lanes, which come with any read.
    pub(crate) async fn learn_lanes(&self, seat: &Seat) {
        while let Duty::Follow(link) = seat.duty_when(|duty| matches!(duty, Duty::Follow(_))).await {
            let _ = self.ask(GetBySeq { seq: 0 }).await;
            seat.stops_following(&link).await;
        }
    }
}
