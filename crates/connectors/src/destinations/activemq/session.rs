//! One route's STOMP connection.

use super::body::{TextEncoding, as_text};
use super::stomp::{Frame, parse_frame, write_frame};
use super::{Address, Broker};
use crate::destinations::labels::labels;
use crate::destinations::pipeline::{Break, Link};
use bytes::{Buf, BytesMut};
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;
use tmc_engine::{Parcel, Report};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval};
use tokio_util::either::Either;
use tokio_util::io::poll_write_buf;

/// What a buffer may keep once a burst has passed.
const IDLE_BUFFER_BYTES: usize = 1 << 20;

pub struct Session {
    wire: Wire<Either<TcpStream, tokio_rustls::client::TlsStream<TcpStream>>>,
    destination: String,
    encoding: TextEncoding,
    beats: Interval,
    /// After how much silence the broker counts as gone, if it promised heart-beats.
    patience: Option<Duration>,
}

struct Wire<S> {
    socket: S,
    outgoing: BytesMut,
    incoming: BytesMut,
    heard_at: Instant,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Wire<S> {
    /// Writes what it can while it waits for a frame.
    async fn next_frame(&mut self) -> io::Result<Frame> {
        std::future::poll_fn(|context| {
            // A broker that hangs up says why first, so a failed write waits for what there is to read.
            let written = self.poll_write(context);
            match (self.poll_frame(context), written) {
                (Poll::Pending, Poll::Ready(Err(error))) => Poll::Ready(Err(error)),
                (frame, _) => frame,
            }
        })
        .await
    }

    fn poll_write(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            if ready!(poll_write_buf(Pin::new(&mut self.socket), context, &mut self.outgoing))? == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            if self.outgoing.is_empty() && self.outgoing.try_reclaim(IDLE_BUFFER_BYTES) {
                self.outgoing = BytesMut::new();
            }
        }
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_frame(&mut self, context: &mut Context) -> Poll<io::Result<Frame>> {
        loop {
            let (used, frame) = parse_frame(&self.incoming).map_err(io::Error::other)?;
            self.incoming.advance(used);
            if let Some(frame) = frame {
                return Poll::Ready(Ok(frame));
            }
            self.incoming.reserve(8192);
            if ready!(pin!(self.socket.read_buf(&mut self.incoming)).poll(context))? == 0 {
                return Poll::Ready(Err(io::Error::other("the broker closed the connection")));
            }
            self.heard_at = Instant::now();
        }
    }
}

impl Session {
    async fn connect(broker: &Broker, destination: &str, timeout: Duration) -> io::Result<Session> {
        let socket = TcpStream::connect((broker.host.as_str(), broker.port)).await?;
        socket.set_nodelay(true)?;
        let socket = match &broker.tls {
            Some((connector, name)) => Either::Right(connector.connect(name.clone(), socket).await?),
            None => Either::Left(socket),
        };
        let mut wire = Wire { socket, outgoing: BytesMut::new(), incoming: BytesMut::new(), heard_at: Instant::now() };
        let beat = timeout.clamp(Duration::from_secs(2), Duration::from_secs(30));
        let beats = format!("{0},{0}", beat.as_millis());
        let mut headers = vec![("accept-version", "1.2"), ("host", &broker.host), ("heart-beat", &beats)];
        headers.extend(broker.login.iter().flat_map(|(user, pass)| [("login", &**user), ("passcode", pass.expose())]));
        write_frame(&mut wire.outgoing, "CONNECT", headers, b"");

        let reply = wire.next_frame().await?;
        if reply.command != "CONNECTED" || reply.header("version") != Some("1.2") {
            return Err(io::Error::other(reply.header("message").unwrap_or("the broker does not speak STOMP 1.2")));
        }
        let promised = reply.header("heart-beat").and_then(|it| it.split(',').next()?.trim().parse::<u32>().ok());
        let promised = promised.filter(|&millis| millis > 0).map(|millis| Duration::from_millis(millis.into()));
        // ActiveMQ allows no lateness at all.
        let mut beats = interval(beat / 4);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (destination, encoding) = (destination.into(), TextEncoding::of_server(reply.header("server")));
        Ok(Session { wire, destination, encoding, beats, patience: promised.map(|gap| 3 * gap.max(beat)) })
    }
}

impl Link for Session {
    type Address = Address;

    async fn open(address: &Address, timeout: Duration) -> Result<Session, String> {
        let session = Session::connect(&address.broker, &address.destination, timeout).await;
        session.map_err(|error| format!("cannot connect: {error}"))
    }

    fn start(&mut self, ticket: u64, parcel: &Parcel) -> Result<(), Report> {
        let message = parcel.message();
        let (kind, body) = match as_text(message) {
            Some(text) => ("text", self.encoding.encode(text).map_err(Report::Refused)?),
            None => ("bytes", message.body.as_ref().into()),
        };
        let (id, receipt, length) = (parcel.id().to_text(), ticket.to_string(), body.len().to_string());
        // Text has a length too. Without one, 5.17 reads the rest of an oversized body as further frames.
        let own = [
            ("destination", self.destination.as_str()),
            ("persistent", "true"),
            ("receipt", &receipt),
            ("content-length", &length),
            ("amq-msg-type", kind),
        ];
        let headers = own.into_iter().chain(labels(&id, parcel.content(), message));
        write_frame(&mut self.wire.outgoing, "SEND", headers, &body);
        Ok(())
    }

    async fn listen(&mut self, answers: &mut Vec<(u64, Report)>) -> Result<(), Break> {
        let frame = loop {
            tokio::select! {
                biased;
                frame = self.wire.next_frame() => break frame,
                _ = self.beats.tick() => {
                    if self.patience.is_some_and(|patience| self.wire.heard_at.elapsed() > patience) {
                        return Err(Break::Outage("the broker's heart-beats have stopped".into()));
                    }
                    if self.wire.outgoing.is_empty() {
                        self.wire.outgoing.extend_from_slice(b"\n");
                    }
                }
            }
        };
        // A broker that hangs up on a frame with bytes still unread resets the connection, and its ERROR may be lost.
        let frame =
            frame.map_err(|error| Break::Provoked(Report::Unclear(format!("the connection broke: {error}"))))?;
        match (frame.command.as_str(), frame.header("receipt-id").and_then(|ticket| ticket.parse().ok())) {
            ("RECEIPT", Some(ticket)) => answers.push((ticket, Report::Confirmed)),
            ("ERROR", _) => return Err(classify(frame.header("message").unwrap_or("no reason"))),
            _ => return Err(Break::Outage("the broker sent a frame that answers nothing".into())),
        }
        Ok(())
    }
}

/// STOMP has no error codes, so this goes by ActiveMQ's words.
fn classify(reason: &str) -> Break {
    let (text, lower) = (format!("ActiveMQ answered: {reason}"), reason.to_lowercase());
    let of_the_route = ["not authorized", "not authenticated", "is full", "usage manager", "shutting down", "stopped"];
    if lower.starts_with("the maximum") {
        Break::Provoked(Report::Refused(text))
    } else if of_the_route.iter().any(|words| lower.contains(words)) {
        Break::Outage(text)
    } else {
        Break::Provoked(Report::Unclear(text))
    }
}
