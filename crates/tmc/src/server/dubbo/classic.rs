//! One `dubbo://` connection. The calls that arrive together go to their stream together, and so do their replies.

use super::{Port, SILENCE};
use crate::dubbo::{Invocation, KEY_ATTACHMENT, Returns, Style, Work};
use crate::monitoring::trace_context;
use crate::server::Socket;
use crate::server::activity::Activity;
use crate::server::listener::Close;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use itertools::izip;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tmc_dubbo::classic::{self, HEADER_BYTES, Header};
use tmc_dubbo::hessian::Value;
use tmc_engine::{Call, Stream};
use tmc_lifecycle::{Code, Error, TRACEPARENT, TRACESTATE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;

/// A frame up to this size needs no share of the port's budget.
const SMALL_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 16 << 10;
/// Reading waits while the unanswered calls and the unsent replies weigh this much.
const MAX_WEIGHT: usize = 8 << 20;
const CALL_WEIGHT: usize = 1 << 10;
/// For a call whose reply may be large.
const READ_WEIGHT: usize = 1 << 20;

struct Asked {
    header: Header,
    style: Style,
    weight: usize,
}

type Answers = Vec<(Asked, Result<Value, Error>)>;

struct Batch {
    stream: Stream,
    calls: Vec<Result<Call, Error>>,
    askers: Vec<(Asked, Returns)>,
}

struct Conversation {
    port: Arc<Port>,
    peer: IpAddr,
    activity: Arc<Activity>,
    input: Vec<u8>,
    output: Vec<u8>,
    /// What is still to come of a frame that was refused by its header.
    skipping: usize,
    /// For the large frame that is arriving.
    share: Option<OwnedSemaphorePermit>,
    batches: Vec<Batch>,
    pending: FuturesUnordered<BoxFuture<'static, Answers>>,
    weight: usize,
    progress_at: Instant,
    is_reading: bool,
    has_warned: bool,
}

pub async fn converse(port: Arc<Port>, socket: Socket, peer: IpAddr, activity: Arc<Activity>, mut close: Close) {
    let (mut leaving, mut ticks) =
        (pin!(port.leaving.clone().cancelled_owned().fuse()), tokio::time::interval(Duration::from_secs(1)));
    let ((mut reader, mut writer), mut talk) = (tokio::io::split(socket), Conversation::new(port, peer, activity));
    loop {
        talk.take_frames();
        // A consumer may hang up right after a one-way commit, which must still happen.
        if !talk.is_reading && talk.pending.is_empty() && talk.output.is_empty() {
            return;
        }
        let (may_read, is_between_frames) = (talk.is_reading && talk.has_room(), talk.is_between_frames());
        tokio::select! {
            biased;
            Some(answers) = talk.pending.next() => talk.finish(answers),
            written = writer.write(&talk.output), if !talk.output.is_empty() => talk.wrote(written.ok()),
            _ = &mut close, if talk.is_reading => talk.is_reading = false,
            () = &mut leaving => classic::write_read_only_event(&mut talk.output),
            _ = ticks.tick() => if talk.has_stalled() { return },
            read = reader.read_buf(&mut talk.input), if may_read => {
                talk.is_reading = matches!(read, Ok(1..));
                if is_between_frames {
                    talk.progress_at = Instant::now();
                }
            }
        }
    }
}

impl Conversation {
    fn new(port: Arc<Port>, peer: IpAddr, activity: Arc<Activity>) -> Conversation {
        let (input, output, skipping, share, batches, pending, weight, has_warned) = Default::default();
        let (progress_at, is_reading) = (Instant::now(), true);
        Conversation {
            port,
            peer,
            activity,
            input,
            output,
            skipping,
            share,
            batches,
            pending,
            weight,
            progress_at,
            is_reading,
            has_warned,
        }
    }

    fn has_room(&self) -> bool {
        self.weight + self.output.len() < MAX_WEIGHT
    }

    fn is_between_frames(&self) -> bool {
        self.input.is_empty() && self.skipping == 0
    }

    fn has_stalled(&self) -> bool {
        let (limits, is_resting) = (&self.port.limits, self.is_between_frames() && self.output.is_empty());
        let limit = if is_resting { limits.idle_timeout.max(SILENCE) } else { limits.request_timeout };
        self.pending.is_empty() && self.progress_at.elapsed() > limit
    }

    fn take_frames(&mut self) {
        let mut input = std::mem::take(&mut self.input);
        let mut rest = &input[..];
        while self.has_room() && self.take_frame(&mut rest) {
            self.progress_at = Instant::now();
        }
        let taken = input.len() - rest.len();
        input.drain(..taken);
        if self.share.is_none() {
            input.shrink_to(2 * SMALL_BYTES);
        }
        input.reserve(READ_BYTES);
        self.input = input;
        for Batch { stream, calls, askers } in std::mem::take(&mut self.batches) {
            self.wait_for(stream.submit(calls).map(|replies| {
                izip!(askers, replies).map(|((asked, returns), reply)| (asked, reply.map(returns))).collect()
            }));
        }
    }

    /// Returns whether it did.
    fn take_frame(&mut self, input: &mut &[u8]) -> bool {
        let skipped = self.skipping.min(input.len());
        (self.skipping, *input) = (self.skipping - skipped, &input[skipped..]);
        let header = match Header::read(input) {
            Ok(Some(header)) => header,
            Ok(None) => return false,
            Err(_) => {
                (self.is_reading, *input) = (false, &[]);
                return false;
            }
        };
        let length = HEADER_BYTES + header.body_bytes;
        if let Err(error) = self.make_room_for(header.body_bytes) {
            self.skipping = length;
            self.answer(&header, Style::Typed, Err(error));
            return true;
        }
        let Some(frame) = input.split_off(..length) else { return false };
        self.share = None;
        if header.is_event() {
            header.answer_event(&frame[HEADER_BYTES..], &mut self.output);
        } else if header.is_request() {
            self.begin(header, &frame[HEADER_BYTES..]);
        }
        true
    }

    fn make_room_for(&mut self, bytes: usize) -> Result<(), Error> {
        let limit = self.port.service.api.max_frame_bytes();
        if bytes > limit {
            return Err(Error::new(Code::TooLarge, format!("the request is past the limit of {limit} bytes")));
        }
        if bytes > SMALL_BYTES && self.share.is_none() {
            let crowded = |_| Error::new(Code::Overloaded, "too many bytes of other requests are still arriving");
            let share = bytes.min(self.port.limits.max_reading_bytes) as u32;
            self.share = Some(self.port.arriving.clone().try_acquire_many_owned(share).map_err(crowded)?);
        }
        Ok(())
    }

    fn begin(&mut self, header: Header, body: &[u8]) {
        let (style, work) = match classic::Call::read(&header, body) {
            Ok(classic::Call { service, method, arguments, attachments, .. }) => {
                let attached = |name| attachments.field(name).and_then(Value::as_text);
                let (key, peer) = (attached(KEY_ATTACHMENT), self.peer);
                self.port.service.translate(Invocation {
                    service: &service,
                    method: &method,
                    arguments: &arguments,
                    key,
                    peer,
                    trace: trace_context(attached(TRACEPARENT), attached(TRACESTATE)),
                })
            }
            Err(why) => (Style::Typed, Err(Error::new(Code::Malformed, why.0))),
        };
        let weight = body.len() + if let Ok(Work::Other(_)) = work { READ_WEIGHT } else { CALL_WEIGHT };
        let asked = Asked { header, style, weight };
        match work {
            Err(error) => return self.answer(&header, style, Err(error)),
            Ok(Work::Other(work)) => self.wait_for(work.map(|result| vec![(asked, result)])),
            Ok(Work::Call(stream, call, returns)) => {
                let at = self.batches.iter().position(|it| it.stream.name() == stream.name()).unwrap_or_else(|| {
                    self.batches.push(Batch { stream, calls: Vec::new(), askers: Vec::new() });
                    self.batches.len() - 1
                });
                self.batches[at].calls.push(Ok(call));
                self.batches[at].askers.push((asked, returns));
            }
        }
        self.weight += weight;
    }

    /// The ticket keeps the listener from taking this connection for an idle one.
    fn wait_for(&mut self, answers: impl Future<Output = Answers> + Send + 'static) {
        let ticket = self.activity.begin_request();
        ticket.arrived();
        self.pending.push(answers.inspect(move |_| drop(ticket)).boxed());
    }

    fn finish(&mut self, answers: Answers) {
        self.progress_at = Instant::now();
        for (Asked { header, style, weight }, result) in answers {
            self.weight -= weight;
            self.answer(&header, style, result);
        }
    }

    fn answer(&mut self, header: &Header, style: Style, result: Result<Value, Error>) {
        if header.wants_reply() {
            style.reply(result).write(header.id, &mut self.output);
        } else if let Err(error) = result
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let (peer, code) = (self.peer, error.code.name());
            tracing::warn!(%peer, code, "a one-way Dubbo call failed; later ones on its connection are not logged");
        }
    }

    /// After a failure, the replies have nowhere to go.
    fn wrote(&mut self, count: Option<usize>) {
        self.output.drain(..count.unwrap_or(self.output.len()));
        self.progress_at = Instant::now();
        if self.output.is_empty() {
            self.output.shrink_to(SMALL_BYTES);
        }
    }
}
