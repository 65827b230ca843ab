//! A producer's side of the gRPC session.

use super::backlog::Backlog;
use super::call::{Answer, Call};
use super::checker::Checker;
use crate::link::{Conversation, Link, Outlet, Sweep, hung_up};
use crate::{Client, Error};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;
use tmc_proto::session_reply::Frame;
use tmc_proto::{CheckAnswer, OpenSession, Results, SessionOpened, SessionReply, SessionRequest, session_request};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, interval_at, timeout_at};

/// A connection that answers pings but no calls for this long, as a proxy's can, is given up.
const STALL: Duration = Duration::from_secs(30);
/// The server asks again about what is ignored past this.
const OPEN_CHECK_BACKS: usize = 64;

pub struct Session {
    pub link: Link,
    /// What the first connection said.
    pub opened: OnceLock<Arc<SessionOpened>>,
    open: OpenSession,
    checker: Option<Arc<Checker>>,
    state: Mutex<State>,
    /// Rung when calls have left the backlog.
    room: Notify,
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    answers: VecDeque<Vec<u8>>,
    outlet: Outlet,
    /// Whether the last results woke several callers.
    crowded: bool,
    has_yielded: bool,
    closed: bool,
}

fn encode(frame: session_request::Frame) -> Vec<u8> {
    SessionRequest { frame: Some(frame) }.encode_to_vec()
}

impl Session {
    pub fn new(client: Client, open: OpenSession, checker: Option<Arc<Checker>>) -> Session {
        let (opened, state, room) = Default::default();
        Session { link: Link::new(client), opened, open, checker, state, room }
    }

    /// Once queued, a call goes on even if this future is dropped.
    pub async fn call(&self, mut call: Call) -> Answer {
        let answer = call.listen();
        if let Err(call) = self.queue(call) {
            Box::pin(self.queue_when_room(call)).await;
        }
        answer.await.unwrap_or_else(|_| Err(Error::closed().unknown_if(true)))
    }

    pub fn call_in_background(&self, call: Call) {
        if let Err(mut call) = self.queue(call) {
            call.fail(Error::new("overloaded", "too many calls are waiting in this producer"));
        }
    }

    /// Gives the call back if there is no room.
    fn queue(&self, mut call: Call) -> Result<(), Call> {
        let mut state = self.state.lock();
        if state.closed {
            call.fail(Error::closed());
            return Ok(());
        }
        if !state.backlog.has_room_for(&call) {
            return Err(call);
        }
        let sweep_sooner = state.backlog.add(call);
        let sender = if state.backlog.can_send() { state.outlet.take_waker() } else { None };
        drop(state);
        if sweep_sooner {
            self.link.ring();
        }
        if let Some(sender) = sender {
            sender.wake();
        }
        Ok(())
    }

    async fn queue_when_room(&self, mut call: Call) {
        loop {
            let room = self.room.notified();
            let Err(unqueued) = self.queue(call) else { return };
            call = unqueued;
            if timeout_at(call.deadline, room).await.is_err() {
                let trouble = self.state.lock().backlog.trouble.clone();
                return call.fail(Error::deadline(trouble.as_ref()));
            }
        }
    }

    /// Turns new calls away. The task ends when the others are answered.
    pub fn close(&self) {
        self.state.lock().closed = true;
        self.link.ring();
    }

    fn poll_frame(&self, epoch: u64, context: &Context) -> Poll<Option<Vec<u8>>> {
        let state = &mut *self.state.lock();
        if state.outlet.epoch != epoch {
            return Poll::Ready(None);
        }
        if let Some(answer) = state.answers.pop_front() {
            return Poll::Ready(Some(answer));
        }
        if !state.outlet.is_open || !state.backlog.can_send() {
            return state.outlet.park(context);
        }
        // The runtime runs a task right after the one that woke it, which would give the first of many callers a frame
        // to itself. One trip to the back of the run queue lets the others join. A lone caller is spared it.
        state.has_yielded = !state.has_yielded && (state.crowded || state.backlog.oldest_flight().is_some());
        if state.has_yielded {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Some(state.backlog.next_frame()))
    }

    fn take_opened(&self, reply: SessionReply) -> Result<Arc<SessionOpened>, Error> {
        let opened = match reply.frame {
            Some(Frame::Opened(opened)) if opened.max_frame_bytes > 0 && opened.max_frame_calls > 0 => Arc::new(opened),
            _ => return Err(Error::bad_reply("the server did not open the session")),
        };
        self.opened.get_or_init(|| opened.clone());
        let mut state = self.state.lock();
        state.backlog.connected(&opened);
        state.outlet.is_open = true;
        state.outlet.wake();
        self.link.note_opened();
        Ok(opened)
    }

    fn take_results(&self, Results { number, results }: Results) -> Result<(), Error> {
        let calls = self.state.lock().backlog.land(number, results.len())?;
        let answer = |(mut call, result): (Call, _)| call.take_result(result).map(|why| (call, why));
        let refused: Vec<_> = calls.into_iter().zip(&results).filter_map(answer).collect();
        let mut state = self.state.lock();
        if state.closed || !refused.is_empty() {
            self.link.ring();
        }
        // This node may be cut off where another is not.
        let unavailable = refused.iter().map(|(_, why)| why).find(|why| why.code() == "unavailable");
        let reason_to_move = unavailable.filter(|_| self.link.has_other_servers()).cloned();
        for (call, why) in refused {
            state.backlog.rest(call, why, Instant::now());
        }
        state.crowded = results.len() > 1;
        if state.backlog.can_send() {
            state.outlet.wake();
        }
        drop(state);
        self.room.notify_waiters();
        reason_to_move.map_or(Ok(()), Err)
    }

    fn send_answer(&self, answer: CheckAnswer) {
        let frame = encode(session_request::Frame::Answer(answer));
        let mut state = self.state.lock();
        if state.answers.len() < OPEN_CHECK_BACKS {
            state.answers.push_back(frame);
            state.outlet.wake();
        }
    }
}

impl Conversation for Session {
    fn link(&self) -> &Link {
        &self.link
    }

    async fn converse(self: &Arc<Self>) -> Result<(), Error> {
        let (session, epoch) = (self.clone(), self.state.lock().outlet.epoch);
        let frames = stream::iter([encode(session_request::Frame::Open(self.open.clone()))])
            .chain(stream::poll_fn(move |context| session.poll_frame(epoch, context)));
        let (first, mut replies) = self.link.open("/tmc.v1.Transactions/Session", frames).await?;
        let opened = self.take_opened(first)?;
        let (mut check_backs, mut watch) = (JoinSet::new(), interval_at(Instant::now() + STALL, STALL));
        watch.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut watched = None;
        loop {
            tokio::select! {
                biased;
                Some(answer) = check_backs.join_next() => self.send_answer(answer.unwrap_or_default()),
                reply = replies.message() => match (reply?.ok_or_else(hung_up)?.frame, &self.checker) {
                    (Some(Frame::Results(results)), _) => self.take_results(results)?,
                    (Some(Frame::Check(check)), Some(checker)) if check_backs.len() < OPEN_CHECK_BACKS => {
                        check_backs.spawn(checker.clone().answer(check, opened.clone()));
                    }
                    _ => {}
                },
                _ = watch.tick() => {
                    let oldest = self.state.lock().backlog.oldest_flight();
                    if std::mem::replace(&mut watched, oldest).is_some_and(|number| Some(number) == oldest) {
                        return Err(Error::unavailable("the server stopped answering"));
                    }
                }
            }
        }
    }

    fn disconnected(&self, why: &Error) {
        let mut state = self.state.lock();
        state.outlet.shut();
        state.answers.clear();
        state.backlog.disconnected(why);
        if !why.is_passing() {
            state.backlog.fail_where(|_| true, why);
        }
    }

    fn sweep(&self, now: Instant) -> Sweep {
        let mut state = self.state.lock();
        let next = state.backlog.sweep(now);
        self.room.notify_waiters();
        if state.closed && state.backlog.is_empty() {
            return Sweep::Finished;
        }
        if state.backlog.can_send() {
            state.outlet.wake();
        }
        next.map_or(Sweep::WhenRung, Sweep::At)
    }

    fn abandon(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.outlet.shut();
        state.backlog.fail_where(|_| true, &Error::closed());
        self.room.notify_waiters();
    }
}
