//! What the two streams share. Each runs inside its response, with no channel of its own, so a client that
//! stops reading is no longer read either.

use super::status::{named, status_of};
use crate::api::Caller;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, FuturesOrdered};
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tmc_engine::Stream;
use tmc_lifecycle::{Code, Error};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Status, Streaming};

/// About the bytes that one stream's unanswered frames may hold. It is well below where the engine starts to shed, so
/// that one busy client is slowed and not refused.
const UNANSWERED_WEIGHT: usize = 8 << 20;
const UNANSWERED_FRAMES: usize = 1024;

pub type Replies<T> = BoxStream<'static, Result<T, Status>>;

pub trait Conversation: Send + Sized + 'static {
    type Request: Send;
    type Reply: Send;

    fn stream_for<'a>(caller: &'a Caller, first: &Self::Request) -> Result<&'a Stream, Error>;

    /// Takes the client's first frame, and gives the reply to it.
    fn open(
        caller: Caller,
        stream: Stream,
        first: Self::Request,
        line: Line<Self::Request, Self::Reply>,
    ) -> impl Future<Output = Result<(Self::Reply, Self), Error>> + Send;

    /// `None` ends the stream with OK.
    fn next_reply(&mut self) -> impl Future<Output = Result<Option<Self::Reply>, Status>> + Send;

    fn replies(caller: Caller, mut frames: Streaming<Self::Request>) -> Replies<Self::Reply> {
        let opening = async move {
            let first = frames.message().await.map_err(named)?.ok_or_else(|| status_of(misplaced_open()))?;
            let stream = Self::stream_for(&caller, &first).map_err(status_of)?.clone();
            let line = Line {
                frames,
                cut: cut_off(&caller, &stream),
                unanswered: FuturesOrdered::new(),
                weight: 0,
                ending: None,
            };
            Self::open(caller, stream, first, line).await.map_err(status_of)
        };
        let replies = |(opened, conversation): (Self::Reply, Self)| {
            let rest = stream::try_unfold(Box::new(conversation), |mut conversation| async move {
                Ok(conversation.next_reply().await?.map(|reply| (reply, conversation)))
            });
            stream::iter([Ok(opened)]).chain(rest)
        };
        stream::once(opening).map_ok(replies).try_flatten().boxed()
    }
}

/// Gives why a stream must end. It waits in a task of its own, so that the stream has only one thing to poll.
fn cut_off(caller: &Caller, stream: &Stream) -> AbortOnDropHandle<Error> {
    let (stopping, dismissed, retired) = (caller.api.stopping.clone(), caller.dismissed(), stream.retired());
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::select! {
            () = stopping.cancelled() => stopping_error(),
            refusal = dismissed => refusal,
            () = retired => Error::new(Code::Unavailable, "the stream's configuration has changed, so connect again"),
        }
    }))
}

fn stopping_error() -> Error {
    Error::new(Code::Unavailable, "the server is stopping")
}

pub fn misplaced_open() -> Error {
    Error::new(Code::InvalidField, "the first frame, and no other, must have `open`")
}

/// A client's frames, and the answers that it is owed. Whatever ends the stream, those are sent first.
pub struct Line<Request, Reply> {
    frames: Streaming<Request>,
    cut: AbortOnDropHandle<Error>,
    unanswered: FuturesOrdered<BoxFuture<'static, (Reply, usize)>>,
    weight: usize,
    ending: Option<Result<(), Status>>,
}

pub enum Turn<Request, Reply> {
    Frame(Request),
    Answer(Reply),
    /// No more frames will be read. Answers may follow.
    Ending,
    End(Result<(), Status>),
}

impl<Request, Reply> Line<Request, Reply> {
    /// Safe to cancel.
    pub async fn turn(&mut self) -> Turn<Request, Reply> {
        let open = self.ending.is_none();
        let has_room = self.weight < UNANSWERED_WEIGHT && self.unanswered.len() < UNANSWERED_FRAMES;
        let ending = tokio::select! {
            biased;
            Some((reply, weight)) = self.unanswered.next() => {
                self.weight -= weight;
                return Turn::Answer(reply);
            }
            why = &mut self.cut, if open => Err(status_of(why.unwrap_or_else(|_| stopping_error()))),
            frame = self.frames.message(), if open && has_room => match frame {
                Ok(Some(frame)) => return Turn::Frame(frame),
                Ok(None) => Ok(()),
                Err(status) => Err(named(status)),
            },
            else => return Turn::End(self.ending.replace(Ok(())).unwrap_or(Ok(()))),
        };
        self.ending = Some(ending);
        Turn::Ending
    }

    /// Queues an answer behind the earlier ones. `weight` is about the bytes that its frame holds meanwhile.
    pub fn owe(&mut self, weight: usize, answer: impl Future<Output = Reply> + Send + 'static) {
        self.weight += weight;
        self.unanswered.push_back(answer.map(move |reply| (reply, weight)).boxed());
    }

    pub fn fail(&mut self, error: Error) {
        self.ending.get_or_insert(Err(status_of(error)));
    }

    pub fn is_ending(&self) -> bool {
        self.ending.is_some()
    }
}
