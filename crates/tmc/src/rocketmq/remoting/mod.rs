//! The Remoting protocol, with one port as both name server and broker. One task serves each connection.

mod bodies;
mod consuming;
mod outbox;
mod queue;
mod sending;
mod session;
mod subscription;

use super::Gateway;
use super::producers::Check;
use crate::server::{Activity, Close, Socket};
use bytes::{Buf, BytesMut};
use futures_util::{FutureExt, StreamExt};
use session::Session;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tmc_lifecycle::{Code, Error};
use tmc_remoting::Frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep, timeout};

const TICK: Duration = Duration::from_secs(1);
/// A commit that nobody waits for is held this long for a send to share its sync with. With a sync of its own, it would
/// delay a lone producer's next send.
const HOLD: Duration = Duration::from_millis(1);
/// How long a connection that is closing waits for its calls, and for the client to read the replies.
const LAST_REPLIES: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 16 << 10;
/// A buffer up to this size draws on no budget, and is kept while it is empty.
const SMALL_BYTES: usize = 128 << 10;

pub struct Door {
    gateway: Arc<Gateway>,
    /// Of large frames that are still arriving, on all connections.
    reading_bytes: AtomicUsize,
}

impl Door {
    pub(super) fn new(gateway: Arc<Gateway>) -> Arc<Door> {
        Arc::new(Door { gateway, reading_bytes: 0.into() })
    }

    pub async fn serve(self: Arc<Self>, mut socket: Socket, activity: Arc<Activity>, close: Close) {
        let (local, peer) = (socket.local, socket.peer);
        let (mut session, checks) = Session::new(self.gateway.clone(), local, peer.ip());
        let ended = self.converse(&mut socket, &mut session, checks, &activity, close).await;
        let last_replies = async {
            let mut replies = session.close().await;
            if ended.is_ok() {
                let _ = socket.write_all_buf(&mut replies).await;
            }
        };
        let _ = timeout(LAST_REPLIES, last_replies).await;
        if let Err(why) = ended {
            tracing::debug!(%peer, %why, "a RocketMQ client's connection is closed");
        }
    }

    async fn converse(
        &self,
        socket: &mut Socket,
        session: &mut Session,
        mut checks: mpsc::Receiver<Check>,
        activity: &Arc<Activity>,
        mut close: Close,
    ) -> anyhow::Result<()> {
        let ((mut reading, mut writing), mut inbox) = (tokio::io::split(socket), Inbox::new(self));
        let (mut hold, mut busy) = (pin!(sleep(HOLD)), None);
        let (mut ticks, mut is_holding) = (interval_at(Instant::now() + TICK, TICK), false);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            if inbox.hand_to(session).await? && busy.is_none() {
                busy.insert(activity.begin_request()).arrived();
            }
            busy.take_if(|_| !session.is_busy());
            if session.sending.is_awaited() {
                is_holding = false;
                session.sending.submit();
            } else if session.sending.has_calls() && !is_holding {
                is_holding = true;
                hold.as_mut().reset(Instant::now() + HOLD);
            }
            let (can_read, can_reply) = (session.has_room(), session.out.has_room());
            tokio::select! {
                biased;
                Some(done) = session.sending.running.next() => {
                    session.sending.finish(done, &mut session.out);
                    while let Some(Some(done)) = session.sending.running.next().now_or_never() {
                        session.sending.finish(done, &mut session.out);
                    }
                }
                Some(done) = session.consuming.running.next(), if can_reply => {
                    session.consuming.finish(done, &mut session.out);
                }
                written = writing.write_buf(&mut session.out.bytes), if !session.out.bytes.is_empty() => {
                    anyhow::ensure!(written? > 0, "the client reads no more");
                    shrink(&mut session.out.bytes);
                }
                _ = ticks.tick() => {
                    // A frame may be waiting for the server, and not the other way round.
                    if session.sending.has_room() {
                        inbox.tick()?;
                    }
                    anyhow::ensure!(!session.is_revoked(), "its account has changed or gone");
                    session.consuming.tick(TICK);
                }
                () = &mut hold, if is_holding => {
                    is_holding = false;
                    session.sending.submit();
                }
                Some(check) = checks.recv(), if can_reply => session.send_check(&check),
                _ = &mut close => return Ok(()),
                read = reading.read_buf(&mut inbox.bytes), if can_read => {
                    if read? == 0 {
                        return Ok(());
                    }
                }
            }
        }
    }
}

fn shrink(buffer: &mut BytesMut) {
    if buffer.is_empty() && buffer.try_reclaim(2 * SMALL_BYTES) {
        *buffer = BytesMut::new();
    }
}

/// What has been read, within limits of memory and time.
struct Inbox<'a> {
    door: &'a Door,
    bytes: BytesMut,
    /// What the door's budget knows of.
    charged: usize,
    /// Since the last whole frame.
    unfinished_for: Duration,
}

impl<'a> Inbox<'a> {
    fn new(door: &'a Door) -> Inbox<'a> {
        Inbox { door, bytes: BytesMut::new(), charged: 0, unfinished_for: Duration::ZERO }
    }

    /// Returns whether there was a frame.
    async fn hand_to(&mut self, session: &mut Session) -> Result<bool, Error> {
        let before = self.bytes.len();
        let Gateway { api, limits, .. } = &*self.door.gateway;
        while session.has_room()
            && let Some((frame, length)) = Frame::parse(&self.bytes, api.max_frame_bytes())?
        {
            let is_taken = session.take(&frame);
            self.bytes.advance(length);
            // A refusal takes no room, so a row of small decompression bombs would hold the thread.
            if !is_taken {
                tokio::task::yield_now().await;
            }
            self.unfinished_for = Duration::ZERO;
        }
        shrink(&mut self.bytes);
        self.bytes.reserve(READ_BYTES);
        let large = Some(self.bytes.len()).filter(|&length| length > SMALL_BYTES).unwrap_or_default();
        if large != self.charged
            && self.charge(large) > limits.max_reading_bytes.max(api.max_frame_bytes())
            && large > 0
        {
            return Err(Error::new(Code::Overloaded, "too many bytes of other frames are still arriving"));
        }
        Ok(self.bytes.len() < before)
    }

    /// Returns what all connections hold.
    fn charge(&mut self, bytes: usize) -> usize {
        let growth = bytes.wrapping_sub(std::mem::replace(&mut self.charged, bytes));
        self.door.reading_bytes.fetch_add(growth, Ordering::Relaxed).wrapping_add(growth)
    }

    fn tick(&mut self) -> anyhow::Result<()> {
        let limits = &self.door.gateway.limits;
        if !self.bytes.is_empty() {
            self.unfinished_for += TICK;
        }
        anyhow::ensure!(self.unfinished_for <= limits.request_timeout, "a frame did not arrive in full in time");
        Ok(())
    }
}

impl Drop for Inbox<'_> {
    fn drop(&mut self) {
        self.charge(0);
    }
}
