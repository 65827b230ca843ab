//! Every call but a producer's: answered here if this node runs the stream, and otherwise by the node that does.

use super::link::{self, Link};
use super::wire::{self, Answered, Miss, Request};
use super::{Duty, Leases, PATIENCE, Seat};
use crate::marks::Line;
use crate::store::Batch;
use crate::stream::read_failed;
use crate::{DirectSent, Job, JobRequest, JobState, Overview, Page, Query, Settlement, Stream};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Actor, Code, Error, Lane, Message, MessageId, Time, Transaction};

#[derive(PartialEq)]
pub enum Kind {
    /// It bypasses the stream's task, so the epoch is checked after it. It can be repeated.
    Read,
    Repeatable,
    /// Once its outcome is unknown, only the caller may ask again.
    Once,
}

pub trait Question: Clone + Send + Sync + Into<Asked> {
    type Answer: Serialize + DeserializeOwned + Send;
    const KIND: Kind;

    fn answer(self, stream: &Stream) -> impl Future<Output = Result<Self::Answer, Error>> + Send;
}

/// An answer as it travels. A read's comes with the lanes that it may name.
type WithLanes<T> = (Result<T, Error>, Vec<Lane>);

/// A line reads: the kind, the question with its fields and answer, and the owner's method. Add new ones at the end.
macro_rules! questions {
    ($($kind:ident $name:ident { $($field:ident: $type:ty),* } -> $answer:ty = $method:ident;)*) => {
        #[derive(Serialize, Deserialize)]
        pub enum Asked {
            $($name(Box<$name>),)*
        }

        impl Asked {
            pub(super) async fn answer_peer(self, stream: &Stream, number: u64) -> Bytes {
                match self {
                    $(Asked::$name(question) => Box::pin(stream.answer_peer(*question, number)).await,)*
                }
            }
        }

        $(
            #[derive(Clone, Serialize, Deserialize)]
            pub struct $name {
                $(pub $field: $type,)*
            }

            impl From<$name> for Asked {
                fn from(question: $name) -> Asked {
                    Asked::$name(Box::new(question))
                }
            }

            impl Question for $name {
                type Answer = $answer;
                const KIND: Kind = Kind::$kind;

                async fn answer(self, stream: &Stream) -> Result<$answer, Error> {
                    stream.$method($(self.$field),*).await
                }
            }
        )*
    };
}

questions! {
    Read Get { id: String } -> Option<Transaction> = get_here;
    Read GetBySeq { seq: u64 } -> Option<Transaction> = get_by_seq_here;
    Read List { query: Query } -> Page = list_here;
    Read AheadOf { line: Line, seq: u64 } -> Option<String> = ahead_of_here;
    Repeatable Receive { receive: crate::Receive, until: Time } -> Leases = receive_here;
    Repeatable Settle { group: (String, String), receipts: Vec<MessageId>, settlement: Settlement, patient: bool }
        -> Vec<String> = settle_here;
    Repeatable Survey {} -> Overview = overview_here;
    Repeatable SetPaused { route: String, paused: bool } -> () = set_paused_here;
    Once Rewind { topic: String, group: String, from: Time } -> () = rewind_here;
    Once DeleteGroup { topic: String, group: String, actor: Actor } -> Job = delete_group_here;
    Once StartJob { request: JobRequest } -> Job = start_job_here;
    Repeatable GetJob { id: u32 } -> Job = job_here;
    Repeatable SteerJob { id: u32, to: JobState } -> Job = steer_job_here;
    Once SendDirect { message: Message } -> DirectSent = send_direct_here;
    Read Named { term: String, query: Query } -> Vec<Transaction> = named_here;
    Read Causes {} -> Vec<crate::DeadOnRoute> = causes_here;
    Repeatable Recent {} -> crate::Activity = activity_here;
}

impl Stream {
    /// Waits out a change of owner.
    pub(crate) async fn ask<Q: Question>(&self, question: Q) -> Result<Q::Answer, Error> {
        match &self.shared.seat {
            None => question.answer(self).await,
            Some(seat) => Box::pin(self.ask_owner(seat, question)).await,
        }
    }

    async fn ask_owner<Q: Question>(&self, seat: &Seat, question: Q) -> Result<Q::Answer, Error> {
        let _permit = seat.source.admit_question()?;
        let (mut waited, mut code) = (Duration::ZERO, Code::Unavailable);
        loop {
            let answered = match seat.duty() {
                Duty::Follow(link) => self.ask_peer(seat, &link, question.clone()).await,
                _ => self.answer_as_owner(question.clone()).await,
            };
            let why = match answered {
                Ok(answer) => return answer,
                Err(Miss::NotHere(why)) => why,
                Err(Miss::Lost(why)) if Q::KIND == Kind::Once => return Err(Error::new(Code::OutcomeUnknown, why)),
                Err(Miss::Lost(why)) => {
                    code = if Q::KIND == Kind::Read { code } else { Code::OutcomeUnknown };
                    why
                }
            };
            if let Some(why) = seat.why_hopeless().or((waited >= PATIENCE).then_some(why)) {
                return Err(Error::new(code, why));
            }
            waited += seat.look_again().await;
        }
    }

    async fn ask_peer<Q: Question>(
        &self,
        seat: &Seat,
        link: &Arc<Link>,
        question: Q,
    ) -> Answered<Result<Q::Answer, Error>> {
        let request = Request::Ask { stream: seat.key, question: question.into() };
        let mut pending = link.send(&request)?;
        if let Request::Ask { question: Asked::Receive(asked), .. } = request {
            let stream = self.clone();
            pending.if_unclaimed(move |answer| {
                if let Ok((Ok(Leases(unclaimed)), _)) = link::decode::<WithLanes<Leases>>(answer) {
                    stream.give_back(&asked.receive, &unclaimed);
                }
            });
        }
        let (answer, lanes): WithLanes<Q::Answer> = pending.answer().await?;
        seat.learn(lanes);
        Ok(answer)
    }

    async fn answer_as_owner<Q: Question>(&self, question: Q) -> Answered<Result<Q::Answer, Error>> {
        let term = self.shared.mailbox.term().map_err(Miss::NotHere)?;
        let answer = async {
            let tenure = self.tenure()?;
            let answer = question.answer(self).await;
            if Q::KIND == Kind::Read {
                tenure.write(Batch::default()).await.map_err(read_failed)?;
            }
            answer
        };
        let has_ended = || Q::KIND == Kind::Read || self.shared.mailbox.term() != Ok(term);
        match answer.await {
            Err(Error { code: Code::Unavailable, detail, .. }) if has_ended() => Err(Miss::NotHere(detail)),
            Err(Error { code: Code::OutcomeUnknown, detail, .. }) => Err(Miss::Lost(detail)),
            answer => Ok(answer),
        }
    }

    async fn answer_peer<Q: Question>(&self, question: Q, number: u64) -> Bytes {
        let lanes = || if Q::KIND == Kind::Read { self.shared.directory.read().clone() } else { Vec::new() };
        let answered: Answered<WithLanes<Q::Answer>> = self.answer_as_owner(question).await.map(|it| (it, lanes()));
        wire::frame(number, &answered)
    }
}
