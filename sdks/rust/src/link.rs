//! The one task behind a producer or a consumer. It keeps a two-way stream open, and keeps time for all their calls.

use crate::{Client, Error};
use futures_util::Stream;
use prost::bytes::BufMut;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tonic::codec::{BufferSettings, Codec, EncodeBuf, Encoder};
use tonic::codegen::http::uri::PathAndQuery;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstDecoder;

const LARGEST_REPLY: usize = 256 << 20;
/// A connection that lasted this long starts the back-off afresh.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// Deadlines this close together share one sweep, so a call can end this much early.
pub const SWEEP_GRAIN: Duration = Duration::from_millis(5);

/// The wait before the next try: 10 ms doubling up to 640 ms, less a random part so that clients spread out.
pub fn backoff(failures: u32) -> Duration {
    Duration::from_millis(10 << failures.min(6)).mul_f64(1.0 - fastrand::f64() / 2.0)
}

pub trait Conversation: Send + Sync + Sized + 'static {
    fn link(&self) -> &Link;

    /// Runs one connection until it ends.
    fn converse(self: &Arc<Self>) -> impl Future<Output = Result<(), Error>> + Send;

    /// The connection has ended, or could not be made.
    fn disconnected(&self, why: &Error);

    /// Ends the calls that are out of time.
    fn sweep(&self, now: Instant) -> Sweep;

    /// The task is ending, perhaps with its runtime, so nothing that waits will be answered.
    fn abandon(&self);
}

pub enum Sweep {
    At(Instant),
    WhenRung,
    /// It was closed, and has nothing left to do.
    Finished,
}

#[derive(Clone)]
enum Phase {
    /// With why the last try failed.
    Starting(Option<Error>),
    Opened,
    Refused(Error),
    Ended,
}

pub struct Link {
    client: Client,
    /// Counts connections from a random start, so that clients spread over the servers.
    turn: AtomicUsize,
    /// Asks for a sweep.
    bell: Notify,
    phase: watch::Sender<Phase>,
}

impl Link {
    pub fn new(client: Client) -> Link {
        let turn = fastrand::usize(..client.servers()).into();
        Link { client, turn, bell: Notify::new(), phase: watch::Sender::new(Phase::Starting(None)) }
    }

    pub fn timeout(&self) -> Duration {
        self.client.timeout
    }

    pub fn has_other_servers(&self) -> bool {
        self.client.servers() > 1
    }

    pub fn ring(&self) {
        self.bell.notify_one();
    }

    pub fn note_opened(&self) {
        self.phase.send_replace(Phase::Opened);
    }

    fn note_failure(&self, error: &Error) {
        self.phase.send_modify(|phase| match phase {
            Phase::Starting(cause) if error.is_passing() => *cause = Some(error.clone()),
            Phase::Starting(_) => *phase = Phase::Refused(error.clone()),
            _ => {}
        });
    }

    /// Waits for the first connection, through failures that may pass.
    pub async fn first_opened(&self) -> Result<(), Error> {
        let mut phase = self.phase.subscribe();
        let _ = timeout(self.timeout(), phase.wait_for(|phase| !matches!(phase, Phase::Starting(_)))).await;
        match phase.borrow().clone() {
            Phase::Opened => Ok(()),
            Phase::Starting(cause) => Err(Error::deadline(cause.as_ref())),
            Phase::Refused(error) => Err(error),
            Phase::Ended => Err(Error::closed()),
        }
    }

    pub async fn ended(&self) {
        let _ = self.phase.subscribe().wait_for(|phase| matches!(phase, Phase::Ended)).await;
    }

    /// Starts a call whose requests are encoded already, and gives its first reply and the rest.
    pub async fn open<Reply: prost::Message + Default + 'static>(
        &self,
        path: &'static str,
        frames: impl Stream<Item = Vec<u8>> + Send + 'static,
    ) -> Result<(Reply, Streaming<Reply>), Error> {
        let opening = async {
            let channel = self.client.channel_for_streaming(self.turn.fetch_add(1, Ordering::Relaxed)).await?;
            let mut grpc = tonic::client::Grpc::new(channel).max_decoding_message_size(LARGEST_REPLY);
            grpc.ready().await.map_err(|error| Status::from_error(error.into()))?;
            let path = PathAndQuery::from_static(path);
            let mut replies = grpc.streaming(Request::new(frames), path, Encoded(PhantomData)).await?.into_inner();
            Ok((replies.message().await?.ok_or_else(hung_up)?, replies))
        };
        let silent = |_| Err(Error::unavailable(format!("{} does not answer", self.client.address())));
        timeout(self.client.patience().opening, opening).await.unwrap_or_else(silent)
    }
}

pub fn hung_up() -> Error {
    Error::unavailable("the server ended the stream")
}

pub fn start<C: Conversation>(conversation: Arc<C>) {
    let running = Running(conversation);
    tokio::spawn(async move {
        tokio::select! {
            biased;
            () = keep_connected(&running.0) => {}
            () = keep_time(&*running.0) => {}
        }
    });
}

struct Running<C: Conversation>(Arc<C>);

impl<C: Conversation> Drop for Running<C> {
    fn drop(&mut self) {
        self.0.abandon();
        self.0.link().phase.send_replace(Phase::Ended);
    }
}

async fn keep_connected<C: Conversation>(conversation: &Arc<C>) {
    let (link, mut failures) = (conversation.link(), 0u32);
    loop {
        let began = Instant::now();
        let ending = conversation.converse().await;
        if began.elapsed() >= STEADY_AFTER {
            failures = 0;
        }
        if let (Err(error), 0) = (&ending, failures) {
            tracing::warn!(
                server = link.client.address(),
                cause = error.detail(),
                "not connected to TMC; trying again"
            );
        }
        let why = ending.err().unwrap_or_else(hung_up);
        conversation.disconnected(&why);
        link.note_failure(&why);
        link.ring();
        sleep(backoff(failures / link.client.servers() as u32)).await;
        failures = failures.saturating_add(1);
    }
}

async fn keep_time(conversation: &impl Conversation) {
    let bell = &conversation.link().bell;
    loop {
        match conversation.sweep(Instant::now()) {
            Sweep::Finished => return,
            Sweep::WhenRung => bell.notified().await,
            Sweep::At(time) => tokio::select! {
                () = sleep_until(time) => {}
                () = bell.notified() => {}
            },
        }
    }
}

/// The sending half of the current connection. The transport pulls frames itself, so no task stands between it and
/// the callers, and a frame holds all that is waiting at the last moment.
#[derive(Default)]
pub struct Outlet {
    /// Counts connections, so that the transport of an earlier one takes nothing more.
    pub epoch: u64,
    pub is_open: bool,
    waker: Option<Waker>,
}

impl Outlet {
    pub fn park<T>(&mut self, context: &Context) -> Poll<T> {
        self.waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// Wake it after unlocking.
    pub fn take_waker(&mut self) -> Option<Waker> {
        self.waker.take()
    }

    pub fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn shut(&mut self) {
        (self.epoch, self.is_open) = (self.epoch + 1, false);
        self.wake();
    }
}

/// Sends bytes as they are, so that a call is encoded once however often it is repeated.
struct Encoded<Reply>(PhantomData<fn() -> Reply>);

impl<Reply: prost::Message + Default + 'static> Codec for Encoded<Reply> {
    type Encode = Vec<u8>;
    type Decode = Reply;
    type Encoder = Self;
    type Decoder = ProstDecoder<Reply>;

    fn encoder(&mut self) -> Self {
        Encoded(PhantomData)
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::default())
    }
}

impl<Reply> Encoder for Encoded<Reply> {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, frame: Vec<u8>, out: &mut EncodeBuf) -> Result<(), Status> {
        out.put_slice(&frame);
        Ok(())
    }
}
