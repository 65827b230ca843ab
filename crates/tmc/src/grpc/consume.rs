//! A consumer's stream: credit and settlements go up, and messages come down.

use super::conversation::{Conversation, Line, Turn, misplaced_open};
use crate::api::{self, Caller};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use pb::consume_reply::Frame as Down;
use std::time::Duration;
use tmc_engine::{Receive, Received, Stream};
use tmc_lifecycle::{Error, limits};
use tmc_proto as pb;
use tonic::Status;

/// What one receipt costs in memory.
const RECEIPT_WEIGHT: usize = 64;

type Receiving = BoxFuture<'static, Result<Vec<Received>, Error>>;

pub struct Consume {
    line: Line<pb::ConsumeRequest, pb::ConsumeReply>,
    stream: Stream,
    receive: Receive,
    credit: usize,
    receiving: Option<Receiving>,
}

impl Conversation for Consume {
    type Request = pb::ConsumeRequest;
    type Reply = pb::ConsumeReply;

    fn stream_for<'a>(caller: &'a Caller, first: &Self::Request) -> Result<&'a Stream, Error> {
        caller.stream_of_queue(&first.open.as_ref().ok_or_else(misplaced_open)?.topic)
    }

    async fn open(
        _: Caller,
        stream: Stream,
        mut first: Self::Request,
        line: Line<Self::Request, Self::Reply>,
    ) -> Result<(Self::Reply, Consume), Error> {
        let pb::OpenConsume { topic, group, visibility, tags, filter } =
            first.open.take().ok_or_else(misplaced_open)?;
        let opened = pb::ConsumeOpened { stream: stream.name().stream.clone() };
        let receive =
            api::receive_of(pb::ReceiveRequest { topic, group, visibility, tags, filter, max: None, wait: None })?;
        let mut consume = Consume { line, stream, receive, credit: 0, receiving: None };
        consume.take(first)?;
        // A first receive that does not wait joins the group, or finds the fault, before `opened` is sent.
        if let Some(receiving) = consume.start_receiving(Duration::ZERO) {
            consume.receiving = Some(std::future::ready(Ok(receiving.await?)).boxed());
        }
        Ok((down(Down::Opened(opened)), consume))
    }

    async fn next_reply(&mut self) -> Result<Option<Self::Reply>, Status> {
        loop {
            if self.line.is_ending() {
                self.stop_receiving();
            } else if self.receiving.is_none() {
                self.receiving = self.start_receiving(limits::WAIT);
            }
            tokio::select! {
                biased;
                turn = self.line.turn() => match turn {
                    Turn::Frame(frame) => self.take(frame).unwrap_or_else(|error| self.line.fail(error)),
                    Turn::Answer(settled) => return Ok(Some(settled)),
                    Turn::Ending => {}
                    Turn::End(end) => return end.map(|()| None),
                },
                Some(received) = OptionFuture::from(self.receiving.as_mut()) => {
                    self.receiving = None;
                    match received {
                        Ok(messages) if messages.is_empty() => {}
                        Ok(messages) => {
                            self.credit -= messages.len();
                            return Ok(Some(down(Down::Messages(api::received(&messages)))));
                        }
                        Err(error) => self.line.fail(error),
                    }
                }
            }
        }
    }
}

impl Consume {
    fn take(&mut self, frame: pb::ConsumeRequest) -> Result<(), Error> {
        if frame.open.is_some() {
            return Err(misplaced_open());
        }
        limits::at_most("settlements in a frame", frame.settles.len(), limits::BATCH)?;
        self.credit = self.credit.saturating_add(frame.credit as usize);
        for settle in frame.settles {
            let (number, weight) = (settle.number, RECEIPT_WEIGHT * settle.receipts.len());
            let Receive { topic, group, .. } = &self.receive;
            let settling = api::settlement_of(settle.settlement(), settle.delay, settle.reason)
                .map(|settlement| self.stream.settle(topic, group, settle.receipts, settlement, true));
            self.line.owe(weight, async move {
                down(Down::Settled(match async { settling?.await }.await {
                    Ok(stale) => pb::Settled { number, stale, error: None },
                    Err(error) => pb::Settled { number, stale: Vec::new(), error: Some(api::failure(error)) },
                }))
            });
        }
        Ok(())
    }

    fn start_receiving(&self, wait: Duration) -> Option<Receiving> {
        let max = Some(self.credit.min(limits::BATCH)).filter(|&max| max > 0)?;
        let (stream, receive) = (self.stream.clone(), Receive { max, wait, ..self.receive.clone() });
        Some(async move { stream.receive(receive).await }.boxed())
    }

    /// Gives back what was leased and never sent, so that it spends no attempt.
    fn stop_receiving(&mut self) {
        if let Some(Ok(unsent)) = self.receiving.take().and_then(FutureExt::now_or_never) {
            self.stream.give_back(&self.receive, &unsent);
        }
    }
}

impl Drop for Consume {
    fn drop(&mut self) {
        self.stop_receiving();
    }
}

fn down(frame: Down) -> pb::ConsumeReply {
    pb::ConsumeReply { frame: Some(frame) }
}
