//! A producer's session: frames of calls go up, and results and check-backs come down.

use super::checker::SessionChecker;
use super::conversation::{Conversation, Line, Turn, misplaced_open};
use crate::api::{self, Caller};
use pb::session_reply::Frame as Down;
use pb::session_request::Frame as Up;
use tmc_engine::{Call, Reply, Stream};
use tmc_lifecycle::{Actor, Conflict, Error, State, limits};
use tmc_proto as pb;
use tonic::Status;

/// What one call costs in memory, apart from its text and bodies.
const CALL_WEIGHT: usize = 400;

pub struct Session {
    line: Line<pb::SessionRequest, pb::SessionReply>,
    stream: Stream,
    /// The operator, if the key is one's.
    by: Option<Box<Actor>>,
    checker: Option<SessionChecker>,
}

impl Conversation for Session {
    type Request = pb::SessionRequest;
    type Reply = pb::SessionReply;

    fn stream_for<'a>(caller: &'a Caller, first: &Self::Request) -> Result<&'a Stream, Error> {
        let Some(Up::Open(open)) = &first.frame else { return Err(misplaced_open()) };
        caller.stream(&open.stream)
    }

    async fn open(
        caller: Caller,
        stream: Stream,
        first: Self::Request,
        line: Line<Self::Request, Self::Reply>,
    ) -> Result<(Self::Reply, Session), Error> {
        let Some(Up::Open(open)) = first.frame else { return Err(misplaced_open()) };
        let by = caller.decider(None, None)?;
        let opened = pb::SessionOpened {
            app: stream.name().app.clone(),
            stream: stream.name().stream.clone(),
            max_frame_bytes: caller.api.max_frame_bytes() as u64,
            max_frame_calls: limits::BATCH as u32,
            max_body_bytes: stream.policy().max_body_bytes as u64,
        };
        let checker = open.checker.then(|| SessionChecker::attach(&stream, open.check_messages));
        Ok((down(Down::Opened(opened)), Session { line, stream, by, checker }))
    }

    async fn next_reply(&mut self) -> Result<Option<Self::Reply>, Status> {
        loop {
            // A client that can no longer answer must not be asked.
            self.checker.take_if(|_| self.line.is_ending());
            let next_check = async { self.checker.as_mut()?.next_check().await };
            let turn = tokio::select! {
                biased;
                Some(check) = next_check => return Ok(Some(down(Down::Check(check)))),
                turn = self.line.turn() => turn,
            };
            match turn {
                Turn::Frame(frame) => {
                    let calls = if let Some(Up::Calls(frame)) = &frame.frame { frame.calls.len() } else { 0 };
                    self.take(frame).unwrap_or_else(|error| self.line.fail(error));
                    tmc_engine::step_aside_after(calls).await;
                }
                Turn::Answer(results) => return Ok(Some(results)),
                Turn::Ending => {}
                Turn::End(end) => return end.map(|()| None),
            }
        }
    }
}

impl Session {
    fn take(&mut self, request: pb::SessionRequest) -> Result<(), Error> {
        match (request.frame, &self.checker) {
            (Some(Up::Calls(calls)), _) => return self.submit(calls),
            (Some(Up::Open(_)), _) => return Err(misplaced_open()),
            (Some(Up::Answer(answer)), Some(checker)) => checker.answered(answer),
            (Some(Up::Answer(_)), None) | (None, _) => {}
        }
        Ok(())
    }

    fn submit(&mut self, pb::Calls { number, calls }: pb::Calls) -> Result<(), Error> {
        limits::at_most("calls in a frame", calls.len(), limits::BATCH)?;
        let (mut weight, mut unnamed) = (CALL_WEIGHT * calls.len(), Vec::new());
        let translate = |(at, call): (usize, pb::Call)| {
            if matches!(&call.call, Some(pb::call::Call::Prepare(transaction)) if transaction.id.is_empty()) {
                unnamed.push(at);
            }
            let call = api::call_of(call, &self.by);
            if let Ok(Call::Prepare(prepare)) = &call {
                weight += prepare.content.weight();
            }
            call
        };
        let replies = self.stream.submit(calls.into_iter().enumerate().map(translate).collect());
        self.line.owe(weight, async move {
            let replies = replies.await.into_iter().enumerate();
            let results = replies.map(|(at, reply)| result(reply, unnamed.binary_search(&at).is_ok())).collect();
            down(Down::Results(pb::Results { number, results }))
        });
        Ok(())
    }
}

fn down(frame: Down) -> pb::SessionReply {
    pb::SessionReply { frame: Some(frame) }
}

fn result(reply: Reply, with_id: bool) -> pb::CallResult {
    let summary = match reply {
        Ok(summary) => summary,
        Err(error) => return pb::CallResult { error: Some(Box::new(api::failure(error))), ..Default::default() },
    };
    let state = match summary.state {
        State::Prepared => pb::State::Prepared,
        State::InDoubt => pb::State::InDoubt,
        State::Committed => pb::State::Committed,
        State::Dead => pb::State::Dead,
        State::Delivered => pb::State::Delivered,
        State::RolledBack => pb::State::RolledBack,
        State::Discarded => pb::State::Discarded,
    };
    pb::CallResult {
        state: state.into(),
        created: summary.created,
        conflict: summary.conflict == Some(Conflict::Open),
        id: if with_id { summary.id().into() } else { String::new() },
        error: None,
    }
}
