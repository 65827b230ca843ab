use crate::cluster::{OWNERLESS, Seat, Source};
use crate::mailbox::{Mailbox, Work};
use crate::state::{Budget, StreamState};
use crate::store::{StoreError, Tenure};
use crate::watched::Watched;
use crate::wiring::Wiring;
use crate::{Checker, Clock, Options, StreamName};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::future::Future;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error, Lane, LaneId, Time};
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio_util::sync::CancellationToken;

const DIRECT_SENDS: usize = 4096;

/// The way into one stream. Cheap to clone.
#[derive(Clone)]
pub struct Stream {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub name: StreamName,
    key: u64,
    data_source: String,
    pub wiring: RwLock<Arc<Wiring>>,
    /// It has left the configuration, or another has taken its place.
    pub retired: CancellationToken,
    pub clock: Arc<dyn Clock>,
    pub window: usize,
    pub cache_budget: Arc<Budget>,
    pub random: Mutex<fastrand::Rng>,
    pub mailbox: Arc<Mailbox>,
    pub checkers: Mutex<Vec<Arc<dyn Checker>>>,
    /// Those among the checkers that are connected to this node.
    pub producers: Watched<Vec<Arc<dyn Checker>>>,
    pub switchboard: Option<Arc<dyn crate::Switchboard>>,
    pub tracer: Option<Arc<dyn crate::Tracer>>,
    /// For a stream on a shared store.
    pub seat: Option<Seat>,
    pub troubles: Mutex<BTreeMap<String, crate::Trouble>>,
    /// For reads, which go to the store without passing through the stream's task.
    pub tenure: RwLock<Option<Arc<dyn Tenure>>>,
    /// The lanes' names, kinds and pauses, for those reads. Counts and cursors are not kept current.
    pub directory: RwLock<Vec<Lane>>,
    /// Of the consumers on this node that bring their own filter.
    pub wishes: Mutex<Vec<std::sync::Weak<crate::Wish>>>,
    pub job_bell: Notify,
    pub direct_sends: Semaphore,
}

impl Stream {
    pub(crate) fn new(
        (name, data_source, wiring): (StreamName, String, Wiring),
        source: Option<Arc<Source>>,
        options: &Options,
        cache_budget: Arc<Budget>,
        random: fastrand::Rng,
    ) -> Stream {
        let (mailbox, mut clock) = (Arc::<Mailbox>::default(), options.clock.clone());
        if let Some(source) = &source {
            mailbox.shut(OWNERLESS);
            clock = source.clock.clone();
        }
        let shared = Shared {
            seat: source.map(|source| Seat::new(source, &name)),
            key: name.key(),
            name,
            data_source,
            clock,
            window: options.window,
            cache_budget,
            random: Mutex::new(random),
            mailbox,
            producers: Watched::default(),
            checkers: Mutex::new(wiring.checker.iter().cloned().collect()),
            wiring: RwLock::new(Arc::new(wiring)),
            switchboard: options.switchboard.clone(),
            tracer: options.tracer.clone(),
            retired: CancellationToken::new(),
            troubles: Mutex::default(),
            tenure: RwLock::default(),
            directory: RwLock::default(),
            wishes: Mutex::default(),
            job_bell: Notify::new(),
            direct_sends: Semaphore::new(DIRECT_SENDS),
        };
        Stream { shared: Arc::new(shared) }
    }

    pub fn name(&self) -> &StreamName {
        &self.shared.name
    }

    /// [`StreamName::key`], worked out once.
    pub fn key(&self) -> u64 {
        self.shared.key
    }

    pub fn data_source(&self) -> &str {
        &self.shared.data_source
    }

    /// Resolves when the configuration no longer has this stream. One of the same name may have replaced it.
    pub fn retired(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shared.retired.clone().cancelled_owned()
    }

    /// Whether this node is running the stream at the moment. Any call works either way.
    pub fn is_served_here(&self) -> bool {
        self.shared.mailbox.term().is_ok()
    }

    /// Whether the roster gives the stream to another node.
    pub fn is_owned_elsewhere(&self) -> bool {
        self.shared.seat.as_ref().is_some_and(|seat| matches!(seat.duty(), crate::cluster::Duty::Follow(_)))
    }

    /// The name of the route or group that a delivery or event refers to.
    pub fn lane_name(&self, lane: LaneId) -> String {
        self.find_in_lanes(|lanes| Some(lanes.get(lane.index())?.name.clone())).unwrap_or_default()
    }

    /// Looks first in the lanes of whichever node runs the stream.
    pub(crate) fn find_in_lanes<T>(&self, find: impl Fn(&[Lane]) -> Option<T>) -> Option<T> {
        let (own, told) = (|| find(&self.shared.directory.read()), || find(&self.shared.seat.as_ref()?.lanes.read()));
        if self.is_served_here() { own().or_else(told) } else { told().or_else(own) }
    }

    /// Posts work now, and waits for its answer later.
    pub(crate) fn request<T: Send>(
        &self,
        work: Work,
        bytes: usize,
        answer: oneshot::Receiver<T>,
    ) -> impl Future<Output = Result<T, Error>> + Send + use<T> {
        let mailbox = self.shared.mailbox.clone();
        answer_of(mailbox.post(work, bytes), answer, mailbox)
    }

    /// Runs `act` in the stream's task, and answers once what it changed is durable.
    pub(crate) async fn control<T: Send + 'static>(
        &self,
        act: impl FnOnce(&mut StreamState, Time) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let control = Box::new(move |state: &mut StreamState, now| {
            let result = act(state, now);
            state.reply_when_durable(reply, result);
        });
        self.request(Work::Control(control), 0, answer).await?
    }

    pub(crate) fn tenure(&self) -> Result<Arc<dyn Tenure>, Error> {
        self.shared.tenure.read().clone().ok_or_else(|| Error::new(Code::Unavailable, "the stream is not running"))
    }
}

/// The stream's task drops an answer only when it gave up on a write.
pub(crate) async fn answer_of<T>(
    posted: Result<(), Error>,
    answer: oneshot::Receiver<T>,
    mailbox: Arc<Mailbox>,
) -> Result<T, Error> {
    posted?;
    let cause = || mailbox.term().err().unwrap_or_else(|| "the store failed during a write".into());
    answer.await.map_err(|_| Error::new(Code::OutcomeUnknown, cause()))
}

pub(crate) fn read_failed(error: StoreError) -> Error {
    Error::new(Code::Unavailable, error.to_string())
}
