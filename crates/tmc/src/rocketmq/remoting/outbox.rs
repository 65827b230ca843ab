//! What goes to the client.

use crate::rocketmq::unqualified;
use bytes::BytesMut;
use std::net::{IpAddr, SocketAddrV4};
use tmc_lifecycle::{Code, Content, Error, Kind, Message};
use tmc_remoting::code::response;
use tmc_remoting::properties::{self, FLAG, PRODUCER_GROUP};
use tmc_remoting::{Encoding, Frame};

const UNREAD_BYTES: usize = 1 << 20;
/// The Java client closes a connection on a frame of 16 MiB, and a message may follow 3 MiB of others.
const BODY_BYTES: usize = 12 << 20;

/// Where a response goes. A one-way request has no such place.
#[derive(Clone, Copy)]
pub struct Asker(Option<(i32, Encoding)>);

impl Asker {
    pub fn of(request: &Frame) -> Asker {
        Asker((!request.is_one_way()).then_some((request.opaque, request.encoding)))
    }
}

pub struct Outbox {
    pub bytes: BytesMut,
    /// This server, as messages name it.
    pub host: SocketAddrV4,
    /// The client's, if it leaves it out of its names.
    pub namespace: String,
    pub peer: IpAddr,
    pub has_warned: bool,
}

pub fn ok<'a>() -> Frame<'a> {
    Frame::response(response::OK, 0)
}

fn refusal(error: &Error) -> Frame<'static> {
    let code = match (error.code, error.code.kind()) {
        (Code::UnknownCall, _) => response::UNSUPPORTED,
        (Code::UnknownTopic, _) => response::NO_SUCH_TOPIC,
        (Code::InvalidFilter, _) => response::BAD_FILTER,
        (_, Kind::Invalid | Kind::TooLarge) => response::ILLEGAL_MESSAGE,
        (_, Kind::Unauthenticated | Kind::Forbidden) => response::NO_PERMISSION,
        (_, Kind::NotFound | Kind::Conflict | Kind::Internal) => response::SYSTEM_ERROR,
        // Older clients do not retry "busy".
        (_, Kind::Overloaded | Kind::Full | Kind::Unavailable) => response::UNAVAILABLE,
    };
    Frame { remark: error.to_string().into(), ..Frame::response(code, 0) }
}

impl Outbox {
    pub fn has_room(&self) -> bool {
        self.bytes.len() < UNREAD_BYTES
    }

    pub fn reply(&mut self, to: Asker, response: Frame) {
        if let Asker(Some((opaque, encoding))) = to {
            Frame { opaque, encoding, ..response }.write(&mut self.bytes);
        }
    }

    pub fn refuse(&mut self, to: Asker, error: &Error) {
        // A consumer starts without a word even if it is not let in.
        let goes_unnoticed = to.0.is_none() || error.code == Code::Unauthenticated;
        if goes_unnoticed && !std::mem::replace(&mut self.has_warned, true) {
            let (peer, code) = (self.peer, error.code.name());
            tracing::warn!(%peer, code, "a RocketMQ request failed; later ones on its connection are not logged");
        }
        self.reply(to, refusal(error));
    }

    /// A message's properties with `more`, or why the protocol cannot carry it.
    pub fn properties_of(
        &self,
        id: &str,
        content: &Content,
        message: &Message,
        more: &[(&str, &str)],
    ) -> Result<String, String> {
        if message.body.len() > BODY_BYTES {
            return Err(format!("a RocketMQ client takes no body past {BODY_BYTES} bytes"));
        }
        let given = message.headers.iter().filter(|(name, _)| name != FLAG).map(|(name, value)| match name.as_str() {
            PRODUCER_GROUP => (PRODUCER_GROUP, unqualified(&self.namespace, value)),
            name => (name, value.as_str()),
        });
        properties::join(given.chain(properties::standard(id, content, message)).chain(more.iter().copied()))
    }
}
