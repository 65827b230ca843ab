use crate::mailbox::{Landing, Mailbox};
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Content, LaneId, Message, MessageId, Record};
use tokio::sync::oneshot;

/// One route's way to its target. It sends and classifies; the engine retries.
pub trait Destination: Send + Sync {
    /// Says why the route could never carry this message, so that its prepare is refused (G10).
    fn carries(&self, content: &Content, message: &Message) -> Result<(), String>;

    /// How many messages may be on their way at once.
    fn capacity(&self) -> usize;

    /// Starts sending, without waiting. Each parcel must be reported within the destination's own time-out.
    fn send(&self, parcels: Vec<Parcel>);
}

/// How a send ended. The texts are stored and shown, so they hold no secrets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    /// The destination itself said that it has the message.
    Confirmed,
    /// The fault is this message's. Spends an attempt.
    Refused(String),
    /// The fault is the route's. Pauses it and spends no attempt.
    Unavailable { error: String, retry_after: Option<Duration> },
    /// It could be either, as with a webhook's 500.
    Unclear(String),
}

impl Report {
    pub fn unavailable(error: impl ToString) -> Report {
        Report::Unavailable { error: error.to_string(), retry_after: None }
    }
}

/// One try at delivering one message. Dropping it without a report counts as unavailable.
pub struct Parcel {
    record: Arc<Record>,
    index: u16,
    return_to: Option<ReturnAddress>,
}

pub(crate) enum ReturnAddress {
    Stream { mailbox: Arc<Mailbox>, lane: LaneId, token: u64 },
    Caller(oneshot::Sender<Report>),
}

impl Parcel {
    /// A parcel outside any stream, with the receiver of its report. `index` picks one of the record's messages.
    pub fn direct(record: Arc<Record>, index: u16) -> (Parcel, oneshot::Receiver<Report>) {
        let (sender, report) = oneshot::channel();
        (Parcel::new(record, index, ReturnAddress::Caller(sender)), report)
    }

    pub(crate) fn new(record: Arc<Record>, index: u16, return_to: ReturnAddress) -> Parcel {
        Parcel { record, index, return_to: Some(return_to) }
    }

    pub fn id(&self) -> MessageId {
        self.record.message_id(self.index)
    }

    pub fn content(&self) -> &Content {
        &self.record.content
    }

    pub fn message(&self) -> &Message {
        &self.content().messages[usize::from(self.index)]
    }

    pub fn report(mut self, report: Report) {
        self.send_back(report);
    }

    fn send_back(&mut self, report: Report) {
        match self.return_to.take() {
            Some(ReturnAddress::Stream { mailbox, lane, token }) => {
                mailbox.land(Landing { lane, seq: self.record.seq, message: self.index, token, report });
            }
            Some(ReturnAddress::Caller(caller)) => drop(caller.send(report)),
            None => {}
        }
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if self.return_to.is_some() {
            self.send_back(Report::unavailable("the send was abandoned"));
        }
    }
}
