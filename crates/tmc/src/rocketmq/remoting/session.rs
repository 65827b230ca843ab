//! Admitting a connection's requests, and passing each to the part that answers it.

use super::bodies::{Group, Heartbeat, body_of};
use super::consuming::{Consuming, RETRY};
use super::outbox::{Asker, Outbox, ok};
use super::queue::QUEUES;
use super::sending::{Letter, Sending};
use crate::api::Caller;
use crate::rocketmq::accounts::Pass;
use crate::rocketmq::producers::{Check, Line};
use crate::rocketmq::ticket::Protocol;
use crate::rocketmq::{Gateway, qualified, unqualified};
use bytes::BytesMut;
use futures_util::StreamExt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV4};
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};
use tmc_remoting::code::request;
use tmc_remoting::properties::{self, UNIQ_KEY};
use tmc_remoting::{Broker, Frame, Key, Route, Sent, Stored, message_id};
use tokio::sync::mpsc;

pub struct Session {
    gateway: Arc<Gateway>,
    /// Where the client reaches this node.
    address: String,
    /// Set by the first request that is admitted.
    pass: Option<Pass>,
    pub sending: Sending,
    pub consuming: Consuming,
    pub out: Outbox,
}

impl Session {
    pub(super) fn new(gateway: Arc<Gateway>, local: SocketAddr, peer: IpAddr) -> (Session, mpsc::Receiver<Check>) {
        let local = SocketAddr::new(local.ip().to_canonical(), local.port());
        let address = gateway.producers.address.clone().unwrap_or_else(|| local.to_string());
        let host = address.parse().unwrap_or(SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, 0));
        let (line, checks) = Line::new(&gateway.producers, Protocol::Remoting);
        let (sending, consuming) = (Sending::new(gateway.clone(), line), Consuming::default());
        let out = Outbox { bytes: BytesMut::new(), host, namespace: String::new(), peer, has_warned: false };
        (Session { gateway, address, pass: None, sending, consuming, out }, checks)
    }

    /// Whether another request may be read.
    pub fn has_room(&self) -> bool {
        self.out.has_room() && self.sending.has_room() && self.consuming.has_room()
    }

    pub fn is_revoked(&self) -> bool {
        self.pass.as_ref().is_some_and(|pass| !pass.holds(&self.gateway.api))
    }

    /// Whether the client is owed anything that it could take.
    pub fn is_busy(&self) -> bool {
        let Session { sending, consuming, out, .. } = self;
        sending.has_calls() || !sending.running.is_empty() || (!consuming.running.is_empty() && out.has_room())
    }

    /// Returns whether the frame was taken without a refusal.
    pub fn take(&mut self, frame: &Frame) -> bool {
        frame.is_response() || self.answer(frame).inspect_err(|error| self.out.refuse(Asker::of(frame), error)).is_ok()
    }

    fn answer(&mut self, frame: &Frame) -> Result<(), Error> {
        // Not every client signs for the name server, and every topic has the same route.
        if frame.code == request::ROUTE {
            return self.route(frame);
        }
        let (caller, Session { sending, consuming, out, .. }) = (&self.admit(frame)?, &mut *self);
        match frame.code {
            request::SEND | request::SEND_SHORT | request::SEND_BATCH => match Letter::of(frame)? {
                letter if letter.topic.starts_with(RETRY) => consuming.take_back_as_message(caller, &letter, out),
                letter => sending.send(caller, &letter, out),
            },
            request::END_TRANSACTION => sending.end_transaction(caller, frame, out),
            request::HEARTBEAT => self.heartbeat(caller, frame),
            request::UNREGISTER => {
                frame.field("producerGroup").inspect(|group| sending.line.leave(&qualified(&out.namespace, group)));
                frame.field("consumerGroup").inspect(|group| consuming.leave(group));
                out.reply(Asker::of(frame), ok());
                Ok(())
            }
            _ => consuming.answer(caller, frame, out),
        }
    }

    fn admit(&mut self, frame: &Frame) -> Result<Caller, Error> {
        let (api, access_key, has_signed) =
            (&self.gateway.api, frame.field("AccessKey"), |key: &Key| key.has_signed(frame));
        let app = &api.app_of_account(access_key, has_signed)?;
        let pass = match &mut self.pass {
            Some(pass) => pass,
            none => none.insert(Pass::new(api, access_key, has_signed)?),
        };
        if pass.app != *app {
            return Err(Error::new(Code::Forbidden, "one connection serves one application"));
        }
        if let Some(namespace) = frame.field("ns").filter(|namespace| *namespace != self.out.namespace) {
            tmc_lifecycle::limits::name("namespace", namespace)?;
            self.out.namespace = namespace.into();
        }
        Caller::admit_as(api, app)
    }

    /// Each node of a cluster is a broker, so that a client that loses one goes on with the others.
    fn route(&mut self, frame: &Frame) -> Result<(), Error> {
        let topic = frame.text("topic")?;
        if topic.starts_with("%DLQ%") {
            return Err(Error::new(
                Code::UnknownTopic,
                "dead letters are in no topic: see `tmc txn list --state dead`",
            ));
        }
        let mut addresses = self.gateway.other_nodes.addresses();
        addresses.push(self.address.clone());
        addresses.sort();
        addresses.dedup();
        let queues = if topic.starts_with(RETRY) { 1 } else { QUEUES as u16 };
        let broker = |address: String| Broker { name: format!("tmc-{}", address.replace(':', "-")), address, queues };
        let route = Route(addresses.into_iter().map(broker).collect()).to_json();
        self.out.reply(Asker::of(frame), Frame { body: route.as_bytes(), ..ok() });
        Ok(())
    }

    fn heartbeat(&mut self, caller: &Caller, frame: &Frame) -> Result<(), Error> {
        let Heartbeat { client_id, producer_data_set, consumer_data_set } = body_of(frame)?;
        for Group { group_name, .. } in producer_data_set.unwrap_or_default() {
            self.sending.line.join(caller, &qualified(&self.out.namespace, &group_name))?;
        }
        self.consuming.subscribe(client_id, consumer_data_set.unwrap_or_default(), &mut self.out)?;
        self.out.reply(Asker::of(frame), ok());
        Ok(())
    }

    pub fn send_check(&mut self, Check { record, ticket }: &Check) {
        let (content, out) = (&record.content, &mut self.out);
        let Some(message) = content.messages.first() else { return };
        let more = [("TRAN_MSG", "true"), ("__transactionId__", &content.id)];
        let Ok(properties) = out.properties_of(&content.id, content, message, &more) else { return };
        let (topic, mut body) = (unqualified(&out.namespace, &message.topic), Vec::new());
        let stored = Stored {
            topic,
            message: Sent { flag: properties::flag_of(message), body: &message.body, properties: &properties },
            queue: 0,
            queue_offset: ticket.rest,
            log_offset: ticket.number,
            stored_at: record.prepared_at,
            host: out.host,
            retries: 0,
        };
        stored.write(&mut body);
        let check = Frame { body: &body, ..Frame::one_way(request::CHECK_TRANSACTION) }
            .with("commitLogOffset", ticket.number.to_string())
            .with("tranStateTableOffset", ticket.rest.to_string())
            .with("msgId", message.header(UNIQ_KEY).unwrap_or(&content.id))
            .with("transactionId", &content.id)
            .with("offsetMsgId", message_id(out.host, ticket.number))
            .with("topic", topic);
        check.write(&mut out.bytes);
    }

    /// Gives the last replies. Calls are seen through, since dropping them would cancel those on their way to an owner.
    pub async fn close(self) -> BytesMut {
        let Session { mut sending, consuming, mut out, .. } = self;
        consuming.close(&mut out);
        sending.submit();
        while let Some(done) = sending.running.next().await {
            sending.finish(done, &mut out);
        }
        out.bytes
    }
}
