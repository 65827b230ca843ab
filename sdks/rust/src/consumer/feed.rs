//! A consumer's side of the streaming call: credit, prefetched messages and their leases.

use super::Delivery;
use super::settles::{Settles, Settling, how};
use crate::link::{Conversation, Link, Outlet, Sweep, hung_up};
use crate::{Client, Error};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use prost::Message;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use tmc_proto::consume_reply::Frame;
use tmc_proto::{ConsumeReply, ConsumeRequest, OpenConsume, ReceivedMessage, Settle, Settlement};
use tokio::sync::Notify;
use tokio::time::Instant;

pub struct Feed {
    pub link: Link,
    /// Rung when a receive may have something to return.
    pub news: Notify,
    open: OpenConsume,
    prefetch: usize,
    visibility: Duration,
    state: Mutex<State>,
}

struct Prefetched {
    messages: std::vec::IntoIter<ReceivedMessage>,
    /// The leases began no earlier than this.
    leased_at: Instant,
}

struct State {
    prefetched: VecDeque<Prefetched>,
    /// The messages in `prefetched`.
    held: usize,
    /// What the server may still push, with `unsent_credit`.
    credit: usize,
    unsent_credit: usize,
    settles: Settles,
    outlet: Outlet,
    /// The last two times that the task was seen running. A frame that is read now cannot have arrived before the
    /// earlier one, but it can have lain in the socket ever since, if the process was stopped or its runtime blocked.
    heartbeats: [Instant; 2],
    /// When the connection was lost, and the latest reason.
    outage: Option<(Instant, Error)>,
    /// For the next receive.
    refusal: Option<Error>,
    closed_at: Option<Instant>,
}

impl Feed {
    pub fn new(client: Client, open: OpenConsume, prefetch: usize, visibility: Duration) -> Feed {
        let (prefetched, settles, outlet, outage, refusal, closed_at) = Default::default();
        let (held, credit, unsent_credit, heartbeats) = (0, prefetch, prefetch, [Instant::now(); 2]);
        let state =
            State { prefetched, held, credit, unsent_credit, settles, outlet, heartbeats, outage, refusal, closed_at };
        Feed { link: Link::new(client), news: Notify::new(), open, prefetch, visibility, state: Mutex::new(state) }
    }

    /// Hands out up to `max` prefetched messages, and asks for more when half of the prefetch is used up.
    pub fn take(&self, max: usize, out: &mut Vec<Delivery>) -> Result<(), Error> {
        let state = &mut *self.state.lock();
        if state.closed_at.is_some() {
            return Err(Error::closed());
        }
        if let Some(refusal) = state.refusal.take() {
            return Err(refusal);
        }
        self.release_old(state, Some(Instant::now()));
        let mut taken = 0;
        while let Some(Prefetched { messages, leased_at }) = state.prefetched.front_mut().filter(|_| taken < max) {
            let (count, expires_at) = (messages.len().min(max - taken), (*leased_at + self.visibility).into_std());
            out.extend(messages.by_ref().take(count).map(|message| Delivery { message, expires_at }));
            taken += count;
            state.prefetched.pop_front_if(|front| front.messages.len() == 0);
        }
        state.held -= taken;
        let wanted = self.prefetch - state.held - state.credit;
        if 2 * wanted >= self.prefetch {
            (state.credit, state.unsent_credit) = (state.credit + wanted, state.unsent_credit + wanted);
            state.outlet.wake();
        }
        Ok(())
    }

    /// Gives back what has used half of its visibility time, or everything if there is no `now`. That spends no
    /// attempt, and leaves each handler the other half. Only a receive asks for more, so an idle consumer holds nothing.
    fn release_old(&self, state: &mut State, now: Option<Instant>) {
        let is_old = |front: &mut Prefetched| now.is_none_or(|now| front.leased_at + self.visibility / 2 <= now);
        while let Some(old) = state.prefetched.pop_front_if(is_old) {
            state.held -= old.messages.len();
            for message in old.messages {
                self.add_settle(state, &how(Settlement::Release), message.receipt);
            }
        }
    }

    pub fn settle(&self, how: &Settle, receipt: String) -> Settling {
        let state = &mut *self.state.lock();
        if state.closed_at.is_some() {
            return Settling::failed(Error::closed());
        }
        self.add_settle(state, how, receipt)
    }

    fn add_settle(&self, state: &mut State, how: &Settle, receipt: String) -> Settling {
        let settling = state.settles.add(how, receipt, || Instant::now() + self.link.timeout());
        if state.settles.can_send() {
            state.outlet.wake();
        }
        settling
    }

    /// An error once the server has been out of reach for as long as a call may take.
    pub fn check_reach(&self) -> Result<(), Error> {
        match &self.state.lock().outage {
            Some((since, why)) if since.elapsed() >= self.link.timeout() => Err(Error::unavailable(why.detail())),
            _ => Ok(()),
        }
    }

    pub fn close(&self) {
        let state = &mut *self.state.lock();
        state.closed_at.get_or_insert_with(Instant::now);
        state.unsent_credit = 0;
        self.release_old(state, None);
        state.outlet.wake();
        self.link.ring();
        self.news.notify_waiters();
    }

    pub fn take_failure(&self) -> Option<Error> {
        self.state.lock().settles.failure.take()
    }

    fn poll_frame(&self, epoch: u64, context: &Context) -> Poll<Option<Vec<u8>>> {
        let state = &mut *self.state.lock();
        if state.outlet.epoch != epoch || (state.closed_at.is_some() && state.settles.all_sent()) {
            return Poll::Ready(None);
        }
        if !state.outlet.is_open || (state.unsent_credit == 0 && !state.settles.can_send()) {
            return state.outlet.park(context);
        }
        Poll::Ready(Some(state.settles.next_frame(std::mem::take(&mut state.unsent_credit) as u32)))
    }

    fn take_messages(&self, messages: Vec<ReceivedMessage>) -> Result<(), Error> {
        if messages.iter().any(|message| message.id.is_empty() || message.receipt.is_empty()) {
            return Err(Error::bad_reply("the server sent a message without an id or a receipt"));
        }
        let mut state = self.state.lock();
        let credit = state.credit.checked_sub(messages.len());
        state.credit = credit.ok_or_else(|| Error::bad_reply("the server sent more messages than were asked for"))?;
        if !messages.is_empty() {
            state.held += messages.len();
            let leased_at = state.heartbeats[0];
            state.prefetched.push_back(Prefetched { messages: messages.into_iter(), leased_at });
        }
        if state.closed_at.is_some() {
            self.release_old(&mut state, None);
        }
        drop(state);
        self.news.notify_waiters();
        Ok(())
    }

    fn take_settled(&self, settled: tmc_proto::Settled) -> Result<(), Error> {
        if settled.error.is_some() {
            self.link.ring();
        }
        let mut state = self.state.lock();
        state.settles.take_reply(settled)?;
        if state.settles.can_send() {
            state.outlet.wake();
        }
        Ok(())
    }

    /// No longer than a call may take, so that a sweep sees each deadline before it is due.
    fn heartbeat_gap(&self) -> Duration {
        (self.visibility / 20).min(self.link.timeout()).clamp(Duration::from_millis(1), Duration::from_secs(1))
    }
}

impl Conversation for Feed {
    fn link(&self) -> &Link {
        &self.link
    }

    async fn converse(self: &Arc<Self>) -> Result<(), Error> {
        let (feed, epoch) = (self.clone(), self.state.lock().outlet.epoch);
        // With credit in the first frame, the server joins the group or finds the fault before it answers.
        let credit = std::mem::take(&mut self.state.lock().unsent_credit) as u32;
        let open = ConsumeRequest { open: Some(self.open.clone()), credit, settles: Vec::new() };
        let frames =
            stream::iter([open.encode_to_vec()]).chain(stream::poll_fn(move |context| feed.poll_frame(epoch, context)));
        let (first, mut replies) = self.link.open::<ConsumeReply>("/tmc.v1.Queue/Consume", frames).await?;
        if !matches!(first.frame, Some(Frame::Opened(_))) {
            return Err(Error::bad_reply("the server did not open the stream"));
        }
        {
            let state = &mut *self.state.lock();
            (state.outlet.is_open, state.outage, state.refusal) = (true, None, None);
            state.outlet.wake();
        }
        self.link.note_opened();
        while let Some(reply) = replies.message().await? {
            match reply.frame {
                Some(Frame::Messages(reply)) => self.take_messages(reply.messages)?,
                Some(Frame::Settled(settled)) => self.take_settled(settled)?,
                _ => {}
            }
        }
        // Messages that crossed a close on the wire are released over the next connection.
        self.state.lock().closed_at.map(drop).ok_or_else(hung_up)
    }

    fn disconnected(&self, why: &Error) {
        let state = &mut *self.state.lock();
        state.outlet.shut();
        state.settles.disconnected();
        // If the server has restarted, their leases are gone and it sends them again.
        self.release_old(state, None);
        state.unsent_credit = if state.closed_at.is_some() { 0 } else { state.credit };
        state.outage = Some((state.outage.take().map_or_else(Instant::now, |(since, _)| since), why.clone()));
        if !why.is_passing() {
            state.settles.fail_due_by(None, || why.clone());
            state.refusal = Some(why.clone());
        }
        self.news.notify_waiters();
    }

    fn sweep(&self, now: Instant) -> Sweep {
        let state = &mut *self.state.lock();
        if state.heartbeats[1] + self.heartbeat_gap() <= now {
            state.heartbeats = [state.heartbeats[1], now];
        }
        self.release_old(state, Some(now));
        let due = state.settles.sweep(now, state.outage.as_ref().map(|(_, why)| why));
        let give_up_at = state.closed_at.map(|closed_at| closed_at + self.link.timeout());
        if give_up_at.is_some_and(|at| at <= now || (!state.outlet.is_open && state.settles.is_empty())) {
            state.settles.fail_due_by(None, || Error::deadline(None));
            return Sweep::Finished;
        }
        state.outlet.wake();
        Sweep::At([due, give_up_at].into_iter().flatten().fold(state.heartbeats[1] + self.heartbeat_gap(), Ord::min))
    }

    fn abandon(&self) {
        self.close();
        let state = &mut *self.state.lock();
        state.outlet.shut();
        state.settles.fail_due_by(None, Error::closed);
    }
}
