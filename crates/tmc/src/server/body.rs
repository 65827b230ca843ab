//! Limits on the size of a request's body, the time that it may take, and the memory that all unfinished ones hold.
//! Time and memory count only once a body keeps the server waiting, so one that arrives whole pays for neither.

use super::activity::Ticket;
use crate::{grpc, text};
use axum::BoxError;
use bytes::Bytes;
use hyper::Request;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::header::EXPECT;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::Duration;
use tmc_lifecycle::{Code, Error};
use tokio::time::Sleep;

/// Bodies up to this size have a second budget to draw on, so that large uploads cannot starve commits and acks.
const SMALL_BYTES: usize = 64 << 10;

pub struct Budget {
    held: AtomicUsize,
    bytes: usize,
    time: Duration,
}

impl Budget {
    pub fn new(bytes: usize, time: Duration) -> Budget {
        Budget { held: 0.into(), bytes, time }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Json,
    /// The request of a unary gRPC call.
    OneFrame,
    /// A gRPC stream. The limits apply to each frame, and it may rest between frames for as long as it likes.
    Frames,
}

pub struct GuardedBody {
    /// `None` once it has ended.
    incoming: Option<Incoming>,
    framing: Framing,
    frames: Frames,
    max_bytes: usize,
    budget: Arc<Budget>,
    ticket: Arc<Ticket>,
    /// The bytes of the request or frame so far, and how many of them the budget knows of.
    read: usize,
    charged: usize,
    resting: bool,
    deadline: Option<Pin<Box<Sleep>>>,
    /// Whether the client goes on sending after a refusal.
    keeps_coming: bool,
}

impl GuardedBody {
    pub fn guard(
        request: Request<Incoming>,
        framing: Framing,
        max_bytes: usize,
        budget: &Arc<Budget>,
        ticket: Arc<Ticket>,
    ) -> Request<GuardedBody> {
        let keeps_coming = framing == Framing::Json && !request.headers().contains_key(EXPECT);
        if request.body().is_end_stream() {
            ticket.arrived();
        }
        request.map(|incoming| GuardedBody {
            incoming: Some(incoming),
            framing,
            frames: Frames::default(),
            max_bytes,
            budget: budget.clone(),
            ticket,
            read: 0,
            charged: 0,
            resting: false,
            deadline: None,
            keeps_coming,
        })
    }

    fn poll_guarded(&mut self, context: &mut Context) -> Result<Poll<Option<hyper::Result<Frame<Bytes>>>>, Error> {
        self.within_size(self.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let Some(incoming) = &mut self.incoming else { return Ok(Poll::Ready(None)) };
        let polled = Pin::new(incoming).poll_frame(context);
        match &polled {
            Poll::Pending if self.resting => {}
            Poll::Pending => self.wait(context)?,
            Poll::Ready(Some(Ok(frame))) => self.count(frame.data_ref().map_or(&[], |data| data))?,
            Poll::Ready(Some(Err(_)) | None) => {
                self.incoming = None;
                self.completed();
            }
        }
        Ok(polled)
    }

    fn count(&mut self, data: &[u8]) -> Result<(), Error> {
        self.read += data.len();
        self.resting &= data.is_empty();
        if self.framing == Framing::Frames
            && let Some(of_next) = self.frames.pass(data)
        {
            self.completed();
            (self.read, self.resting) = (of_next, of_next == 0);
        }
        self.within_size(0)
    }

    fn within_size(&self, announced: usize) -> Result<(), Error> {
        let announced = if self.framing == Framing::Frames { 0 } else { announced };
        if self.read.saturating_add(announced) > self.max_bytes {
            return Err(Error::new(
                Code::TooLarge,
                format!("the request is past the limit of {} bytes", self.max_bytes),
            ));
        }
        Ok(())
    }

    fn wait(&mut self, context: &mut Context) -> Result<(), Error> {
        let Budget { held, bytes, time } = &*self.budget;
        let more = self.read - std::mem::replace(&mut self.charged, self.read);
        let allowed = if self.read <= SMALL_BYTES { bytes.saturating_mul(2) } else { self.max_bytes.max(*bytes) };
        if more > 0 && held.fetch_add(more, Relaxed) + more > allowed {
            return Err(Error::new(Code::Overloaded, "too many bytes of other requests are still arriving"));
        }
        if self.deadline.get_or_insert_with(|| Box::pin(tokio::time::sleep(*time))).as_mut().poll(context).is_ready() {
            self.keeps_coming = false;
            let detail = format!("the request did not arrive in full within {}", text::of_duration(*time));
            return Err(Error::new(Code::Malformed, detail));
        }
        Ok(())
    }

    fn completed(&mut self) {
        self.ticket.arrived();
        self.deadline = None;
        self.refund();
    }

    fn refund(&mut self) {
        if self.charged > 0 {
            self.budget.held.fetch_sub(std::mem::take(&mut self.charged), Relaxed);
        }
    }
}

impl Body for GuardedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.poll_guarded(context) {
            Ok(polled) => polled.map_err(BoxError::from),
            Err(refusal) if self.framing == Framing::Json => Poll::Ready(Some(Err(refusal.into()))),
            Err(refusal) => Poll::Ready(Some(Err(grpc::status_of(refusal).into()))),
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for GuardedBody {
    /// Leaving bytes unread resets the socket or stream, and a client that is still writing would lose the refusal.
    fn drop(&mut self) {
        self.refund();
        if let Some(mut rest) = self.incoming.take().filter(|rest| self.keeps_coming && !rest.is_end_stream()) {
            let discard = async move {
                while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut rest).poll_frame(context)).await {}
            };
            tokio::spawn(tokio::time::timeout(self.budget.time, discard));
        }
    }
}

/// Follows where gRPC frames end. Each is a flag byte, a length of four bytes, and that many bytes.
#[derive(Default)]
struct Frames {
    header_bytes: usize,
    length: u32,
    left: usize,
}

impl Frames {
    /// If a frame ends in `data`, returns how many bytes come after the last such end.
    fn pass(&mut self, mut data: &[u8]) -> Option<usize> {
        let mut after_end = None;
        while let Some((&first, rest)) = data.split_first() {
            if self.header_bytes < 5 {
                (self.header_bytes, self.length) = (self.header_bytes + 1, self.length << 8 | u32::from(first));
                (self.left, data) = (self.length as usize, rest);
            } else {
                let taken = self.left.min(data.len());
                (self.left, data) = (self.left - taken, &data[taken..]);
            }
            if self.header_bytes == 5 && self.left == 0 {
                (*self, after_end) = (Frames::default(), Some(data.len()));
            }
        }
        after_end
    }
}

#[cfg(test)]
mod tests {
    use super::Frames;

    #[test]
    fn frame_ends_are_found_however_the_bytes_are_cut() {
        let (mut bytes, mut ends) = (Vec::new(), Vec::new());
        for length in [3_u32, 0, 300, 1] {
            bytes.push(1);
            bytes.extend(length.to_be_bytes());
            bytes.extend(vec![0xff; length as usize]);
            ends.push(bytes.len());
        }
        for size in 1..=bytes.len() {
            let mut frames = Frames::default();
            for (nth, chunk) in bytes.chunks(size).enumerate() {
                let (from, to) = (nth * size, nth * size + chunk.len());
                let last_end = ends.iter().rfind(|&&end| from < end && end <= to);
                assert_eq!(frames.pass(chunk), last_end.map(|end| to - end), "chunks of {size}");
            }
        }
    }
}
