//! A connection's sends and commits. What arrives together goes to its stream as one submission.

use super::outbox::{Asker, Outbox, ok};
use crate::api::Caller;
use crate::rocketmq::intake::{self, Draft};
use crate::rocketmq::producers::Line;
use crate::rocketmq::ticket::{Protocol, Ticket};
use crate::rocketmq::{Gateway, qualified};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use std::sync::Arc;
use tmc_engine::{Call, Reply, Stream};
use tmc_lifecycle::rocketmq::Word;
use tmc_lifecycle::{Code, Error, Outcome, limits};
use tmc_remoting::code::request;
use tmc_remoting::properties::{self, FLAG, PRODUCER_GROUP};
use tmc_remoting::{Compression, Frame, Sent, message_id};

/// No more is read from a connection while its unanswered calls weigh this much.
const UNANSWERED_BYTES: usize = 8 << 20;
const CALL_BYTES: usize = 400;
pub const TOPIC_BYTES: usize = 127;
/// Leaves room for those that TMC adds for a check or a consumer.
const PROPERTY_BYTES: usize = properties::MAX_BYTES - 1000;

/// A send, whose fields have long or one-letter names.
pub struct Letter<'a> {
    pub frame: &'a Frame<'a>,
    pub topic: &'a str,
    pub properties: &'a str,
}

impl<'a> Letter<'a> {
    pub fn of(frame: &'a Frame<'a>) -> Result<Letter<'a>, Error> {
        let letter = Letter { frame, topic: "", properties: "" };
        let topic = frame.text(letter.name("topic", "b"))?;
        Ok(Letter { topic, properties: frame.field(letter.name("properties", "i")).unwrap_or_default(), ..letter })
    }

    fn name(&self, long: &'static str, short: &'static str) -> &'static str {
        if self.frame.code == request::SEND { long } else { short }
    }

    pub fn number(&self, long: &'static str, short: &'static str) -> Result<Option<i32>, Error> {
        let name = self.name(long, short);
        self.frame.field(name).map(|_| self.frame.number(name)).transpose()
    }

    fn drafts(&self, topic: &str, body_bytes: usize) -> Result<Vec<Draft>, Error> {
        let draft = |Sent { flag, body, properties }: Sent, compression: Compression| {
            limits::at_most("bytes of properties", properties.len(), PROPERTY_BYTES)?;
            let mut draft = Draft::new(topic.into(), compression.inflate(body, body_bytes)?);
            properties::split(properties).try_for_each(|(name, value)| draft.take_property(name, value))?;
            if flag != 0 {
                draft.set_header(FLAG, &flag.to_string())?;
            }
            Ok(draft)
        };
        if self.frame.code == request::SEND_BATCH || self.frame.field(self.name("batch", "m")) == Some("true") {
            return Sent::batch(self.frame.body)?.into_iter().map(|member| draft(member, Compression::None)).collect();
        }
        let (flag, system_flag) = (self.number("flag", "h")?, self.number("sysFlag", "f")?);
        let sent = Sent { flag: flag.unwrap_or_default(), body: self.frame.body, properties: self.properties };
        Ok(vec![draft(sent, Compression::of(system_flag.unwrap_or_default())?)?])
    }
}

enum Slip {
    Send { asker: Asker, ticket: Ticket, queue: i32 },
    End { asker: Asker },
}

struct Batch {
    stream: Stream,
    calls: Vec<Result<Call, Error>>,
    slips: Vec<Slip>,
    bytes: usize,
}

pub struct Done {
    slips: Vec<Slip>,
    replies: Vec<Reply>,
    bytes: usize,
}

pub struct Sending {
    gateway: Arc<Gateway>,
    pub line: Line,
    forming: Vec<Batch>,
    is_awaited: bool,
    pub running: FuturesUnordered<BoxFuture<'static, Done>>,
    unanswered_bytes: usize,
}

impl Sending {
    pub(super) fn new(gateway: Arc<Gateway>, line: Line) -> Sending {
        let (forming, is_awaited, running, unanswered_bytes) = Default::default();
        Sending { gateway, line, forming, is_awaited, running, unanswered_bytes }
    }

    pub fn has_room(&self) -> bool {
        self.unanswered_bytes < UNANSWERED_BYTES
    }

    pub fn has_calls(&self) -> bool {
        !self.forming.is_empty()
    }

    /// Whether there is a send among the calls that are not yet submitted.
    pub fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    pub fn send(&mut self, caller: &Caller, letter: &Letter, out: &Outbox) -> Result<(), Error> {
        limits::at_most("bytes of the topic", letter.topic.len(), TOPIC_BYTES)?;
        let topic = qualified(&out.namespace, letter.topic);
        let stream = caller.stream_of_topic(&topic)?;
        let mut drafts = letter.drafts(&topic, stream.policy().max_body_bytes)?;
        if let Some(half) = drafts.first_mut().filter(|draft| draft.is_half) {
            let group = qualified(&out.namespace, letter.frame.text(letter.name("producerGroup", "a"))?);
            // A client may send for some time before its first heartbeat.
            self.line.join(caller, &group)?;
            if half.message.header(PRODUCER_GROUP) != Some(&group) {
                half.set_header(PRODUCER_GROUP, &group)?;
            }
        }
        let ticket = self.gateway.tickets.issue(Protocol::Remoting, caller, stream)?;
        let prepare = intake::prepare(ticket, out.peer, drafts)?;
        let (asker, queue) = (Asker::of(letter.frame), letter.number("queueId", "e")?.unwrap_or_default().max(0));
        let bytes = prepare.content.weight();
        self.add(stream, Call::Prepare(prepare), Slip::Send { asker, ticket, queue }, bytes);
        self.is_awaited = true;
        Ok(())
    }

    pub fn end_transaction(&mut self, caller: &Caller, frame: &Frame, out: &mut Outbox) -> Result<(), Error> {
        let (number, rest) = (frame.number("commitLogOffset")?, frame.number("tranStateTableOffset")?);
        let ticket = Ticket { protocol: Protocol::Remoting, number, rest };
        let (stream, asker) = (ticket.stream(caller)?, Asker::of(frame));
        let said = match frame.number("commitOrRollback")? {
            8 => Ok(Outcome::Commit),
            12 => Ok(Outcome::Rollback),
            0 if frame.remark.is_empty() => Err("the producer does not know yet".into()),
            0 => Err(format!("the producer failed: {:.300}", frame.remark)),
            other => return Err(Error::new(Code::InvalidField, format!("there is no outcome {other}"))),
        };
        let call = if ticket.age_of_check().is_some() || frame.field("fromTransactionCheck") == Some("true") {
            self.gateway.producers.answered(stream, ticket, said)
        } else {
            said.ok().map(|outcome| Call::Hear { id: ticket.id(), word: Word::Own(outcome) })
        };
        match call {
            Some(call) => self.add(stream, call, Slip::End { asker }, 0),
            None => out.reply(asker, ok()),
        }
        Ok(())
    }

    fn add(&mut self, stream: &Stream, call: Call, slip: Slip, bytes: usize) {
        let at = self.forming.iter().position(|batch| batch.stream.key() == stream.key()).unwrap_or_else(|| {
            self.forming.push(Batch { stream: stream.clone(), calls: Vec::new(), slips: Vec::new(), bytes: 0 });
            self.forming.len() - 1
        });
        let batch = &mut self.forming[at];
        batch.calls.push(Ok(call));
        batch.slips.push(slip);
        batch.bytes += bytes + CALL_BYTES;
        self.unanswered_bytes += bytes + CALL_BYTES;
    }

    pub fn submit(&mut self) {
        self.is_awaited = false;
        for Batch { stream, calls, slips, bytes } in self.forming.drain(..) {
            self.running.push(stream.submit(calls).map(move |replies| Done { slips, replies, bytes }).boxed());
        }
    }

    pub fn finish(&mut self, Done { slips, replies, bytes }: Done, out: &mut Outbox) {
        self.unanswered_bytes -= bytes;
        for (slip, reply) in slips.into_iter().zip(replies) {
            match (slip, reply) {
                (Slip::Send { asker, ticket, queue }, Ok(summary)) => {
                    let ids = vec![message_id(out.host, ticket.number); summary.message_ids().count()];
                    let sent = ok()
                        .with("msgId", ids.join(","))
                        .with("queueId", queue.to_string())
                        .with("queueOffset", ticket.rest.to_string())
                        .with("transactionId", summary.id())
                        .with("TRACE_ON", "false");
                    out.reply(asker, sent);
                }
                (Slip::End { asker }, Ok(_)) => out.reply(asker, ok()),
                (Slip::Send { asker, .. } | Slip::End { asker }, Err(error)) => out.refuse(asker, &error),
            }
        }
    }
}
