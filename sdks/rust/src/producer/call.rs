//! One call, from when it is made until its caller has the answer.

use crate::{Error, Outcome};
use prost::Message;
use tmc_proto::{CallResult, State, call};
use tokio::sync::oneshot;
use tokio::time::Instant;

/// Protobuf's key for field 2 with a length, which is both `SessionRequest.calls` and `Calls.calls`.
const CALLS_KEY: u8 = 2 << 3 | 2;
/// What a call costs in memory, apart from its encoding.
const OVERHEAD_BYTES: usize = 200;

pub type Answer = Result<(), Error>;

/// What a success must say.
#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Prepared,
    Committed,
    RolledBack,
}

enum Caller {
    Waiting(oneshot::Sender<Answer>),
    /// It did not wait, so a failure goes to the log.
    Gone,
    Answered,
}

pub struct Call {
    /// As an element of `Calls.calls`, with its key and length.
    pub encoded: Vec<u8>,
    pub deadline: Instant,
    /// Some try was sent and has no sure answer.
    pub may_have_happened: bool,
    pub refusals: u32,
    pub is_prepare: bool,
    goal: Goal,
    caller: Caller,
}

impl Call {
    pub fn new(request: &call::Call, deadline: Instant) -> Call {
        let length = request.encoded_len();
        let mut encoded = Vec::with_capacity(1 + prost::length_delimiter_len(length) + length);
        push_header(length, &mut encoded);
        request.encode(&mut encoded);
        let goal = match request {
            call::Call::Prepare(transaction) if !transaction.commit => Goal::Prepared,
            call::Call::Rollback(_) => Goal::RolledBack,
            _ => Goal::Committed,
        };
        let is_prepare = matches!(request, call::Call::Prepare(_));
        Call { encoded, deadline, may_have_happened: false, refusals: 0, is_prepare, goal, caller: Caller::Gone }
    }

    pub fn listen(&mut self) -> oneshot::Receiver<Answer> {
        let (sender, receiver) = oneshot::channel();
        self.caller = Caller::Waiting(sender);
        receiver
    }

    /// A call that ran out of time in flight keeps its place in its frame.
    pub fn is_answered(&self) -> bool {
        matches!(self.caller, Caller::Answered)
    }

    pub fn weight(&self) -> usize {
        if self.is_answered() { 0 } else { self.encoded.len() + OVERHEAD_BYTES }
    }

    /// Answers the caller, or else gives the reason to try again.
    pub fn take_result(&mut self, result: &CallResult) -> Option<Error> {
        match result.checked().map_err(Error::from) {
            Ok(state) if self.is_met_by(state) => self.answer(Ok(())),
            Ok(state) => self.fail(Error::bad_reply(format!("the reply has the wrong state: {state:?}"))),
            Err(error) if error.is_passing() && !self.is_answered() => {
                self.may_have_happened |= error.outcome() == Outcome::Unknown;
                return Some(error);
            }
            Err(error) => self.fail(error),
        }
        None
    }

    fn is_met_by(&self, state: State) -> bool {
        match state {
            State::Prepared | State::InDoubt => self.goal == Goal::Prepared,
            State::Committed | State::Dead | State::Delivered | State::Discarded => self.goal == Goal::Committed,
            State::RolledBack => self.goal == Goal::RolledBack,
            State::Unspecified => false,
        }
    }

    pub fn fail(&mut self, error: Error) {
        self.answer(Err(error.unknown_if(self.may_have_happened)));
    }

    fn answer(&mut self, answer: Answer) {
        let unheard = match std::mem::replace(&mut self.caller, Caller::Answered) {
            Caller::Waiting(caller) => caller.send(answer).err(),
            Caller::Gone => Some(answer),
            Caller::Answered => None,
        };
        let encoded = std::mem::take(&mut self.encoded);
        if let (Some(Err(error)), false) = (unheard, self.is_prepare) {
            let call = tmc_proto::Call::decode_length_delimited(&encoded[1..]).ok().and_then(|call| call.call);
            tracing::warn!(?call, %error, "a call that nobody waits for failed");
        }
    }
}

/// Starts a field 2 of this length.
pub fn push_header(length: usize, out: &mut Vec<u8>) {
    out.push(CALLS_KEY);
    // A vector grows, so there is always room.
    let _ = prost::encode_length_delimiter(length, out);
}
