//! The producers that are connected to this node, as its streams' checker.

use super::ticket::{Protocol, Ticket};
use crate::api::Caller;
use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Call, Stream, Switchboard};
use tmc_lifecycle::rocketmq::Word;
use tmc_lifecycle::{Action, Actor, Answer, Error, Outcome, Record, limits};
use tmc_remoting::properties::PRODUCER_GROUP;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

/// The Java client drops checks past 2,000, and the engine has up to eight batches open.
const CHECKS_AT_ONCE: usize = 128;
/// Some clients say "unknown" by silence. An answer that comes later still counts.
const SILENCE: Duration = Duration::from_secs(2);
const BATCH_TIME: Duration = Duration::from_secs(7);
/// A group's plain producers ignore checks, so silence sends the check on to another.
const PRODUCERS_TRIED: usize = 3;
const UNSENT_CHECKS: usize = 1024;
const NAMES_OF_A_LINE: usize = 1024;
const MISSED: usize = 16_384;

/// Whom a check is for: a Remoting producer's group or, since gRPC producers have none, their topic.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Name {
    app: String,
    protocol: Protocol,
    name: String,
}

pub struct Check {
    pub record: Arc<Record>,
    pub ticket: Ticket,
}

/// An outcome, or why there is none.
pub type Said = Result<Outcome, String>;

pub struct Producers {
    /// Where Remoting clients reach this node, unless that depends on how they came.
    pub address: Option<String>,
    book: Mutex<Book>,
}

#[derive(Default)]
struct Book {
    lines: HashMap<Name, Vec<mpsc::Sender<Check>>>,
    /// What was due while nobody could be asked. It is asked about as soon as someone can.
    missed: HashMap<Name, HashSet<Ticket>>,
    missed_count: usize,
    /// By the stream's key.
    waiting: HashMap<(u64, Ticket), oneshot::Sender<Said>>,
}

/// One client's way to be asked. Dropping it withdraws all of its names.
pub struct Line {
    producers: Arc<Producers>,
    protocol: Protocol,
    checks: mpsc::Sender<Check>,
    /// Each with its application.
    names: HashMap<String, String>,
}

impl Line {
    pub fn new(producers: &Arc<Producers>, protocol: Protocol) -> (Line, mpsc::Receiver<Check>) {
        let (checks, unsent) = mpsc::channel(UNSENT_CHECKS);
        (Line { producers: producers.clone(), protocol, checks, names: HashMap::new() }, unsent)
    }

    pub fn join(&mut self, caller: &Caller, name: &str) -> Result<(), Error> {
        if self.names.contains_key(name) {
            return Ok(());
        }
        limits::at_most("bytes of a group or topic", name.len(), limits::KEY_BYTES)?;
        limits::at_most("producer groups and topics of one client", self.names.len() + 1, NAMES_OF_A_LINE)?;
        let app = caller.app()?;
        self.names.insert(name.into(), app.into());
        let (name, mut book) =
            (Name { app: app.into(), protocol: self.protocol, name: name.into() }, self.producers.book.lock());
        let missed = book.missed.remove(&name).unwrap_or_default();
        book.missed_count -= missed.len();
        book.lines.entry(name).or_default().push(self.checks.clone());
        drop(book);
        for ticket in missed {
            let actor = Box::new(Actor { name: "TMC".into(), reason: Some("a producer has connected".into()) });
            let check = Call::Operate { id: ticket.id(), action: Action::Check, actor, target: Box::default() };
            // Its stream may have been removed since.
            let _ = ticket.stream(caller).map(|stream| tokio::spawn(stream.submit(vec![Ok(check)])));
        }
        Ok(())
    }

    pub fn leave(&mut self, name: &str) {
        let Some((name, app)) = self.names.remove_entry(name) else { return };
        let (name, mut book) = (Name { app, protocol: self.protocol, name }, self.producers.book.lock());
        let Some(lines) = book.lines.get_mut(&name) else { return };
        lines.retain(|other| !other.same_channel(&self.checks));
        if lines.is_empty() {
            book.lines.remove(&name);
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        Vec::from_iter(self.names.keys().cloned()).iter().for_each(|name| self.leave(name));
    }
}

/// Forgets a check that is no longer waited for.
struct Waiting<'a>(&'a Producers, (u64, Ticket));

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.book.lock().waiting.remove(&self.1);
    }
}

impl Producers {
    pub fn new(address: Option<String>) -> Producers {
        Producers { address, book: Mutex::default() }
    }

    /// Takes the answer to a check. One that nobody waits for here gives the call that stores it.
    pub fn answered(&self, stream: &Stream, ticket: Ticket, said: Said) -> Option<Call> {
        let waiting = self.book.lock().waiting.remove(&(stream.key(), ticket));
        let unheard = match waiting {
            Some(waiting) => waiting.send(said).err()?,
            None => said,
        };
        let word = Word::Answer { outcome: unheard.ok()?, asked_after: ticket.age_of_check().unwrap_or_default() };
        Some(Call::Hear { id: ticket.id(), word })
    }

    async fn ask(&self, stream: &Stream, record: &Arc<Record>) -> Said {
        let known = Ticket::parse(&record.content.id).zip(record.content.messages.first());
        let (ticket, message) = known.ok_or("TMC did not make this id")?;
        let (sort, name) = match ticket.protocol {
            Protocol::Remoting => ("group", message.header(PRODUCER_GROUP).unwrap_or_default()),
            Protocol::Grpc => ("topic", message.topic.as_str()),
        };
        let lines = self
            .lines_of(Name { app: stream.name().app.clone(), protocol: ticket.protocol, name: name.into() }, ticket);
        if lines.is_empty() {
            return Err(format!("no producer of the {sort} {name:?} is connected"));
        }
        let (ticket, (sender, mut said)) =
            (ticket.for_check(stream.now().since(record.prepared_at)), oneshot::channel());
        let waiting = Waiting(self, (stream.key(), ticket));
        self.book.lock().waiting.insert(waiting.1, sender);
        for line in lines {
            if line.try_send(Check { record: record.clone(), ticket }).is_ok()
                && let Ok(said) = timeout(SILENCE, &mut said).await
            {
                return said.map_err(|_| "it was asked about twice at once")?;
            }
        }
        Err(format!("no producer of the {sort} {name:?} answered"))
    }

    fn lines_of(&self, name: Name, ticket: Ticket) -> Vec<mpsc::Sender<Check>> {
        let mut book = self.book.lock();
        if let Some(lines) = book.lines.get(&name) {
            let mut chosen = fastrand::choose_multiple(lines.iter().cloned(), PRODUCERS_TRIED);
            fastrand::shuffle(&mut chosen);
            return chosen;
        }
        // Those that are forgotten are still checked at their usual times.
        if book.missed_count == MISSED {
            (book.missed, book.missed_count) = Default::default();
        }
        let is_new = book.missed.entry(name).or_default().insert(ticket);
        book.missed_count += usize::from(is_new);
        Vec::new()
    }
}

#[async_trait]
impl Switchboard for Producers {
    fn address(&self) -> Option<String> {
        self.address.clone()
    }

    async fn check(&self, stream: &Stream, records: &[Arc<Record>]) -> Answer {
        let ask = |at: usize| async move { (records[at].content.id.clone(), self.ask(stream, &records[at]).await) };
        // In a fixed order, many that get no answer would use up the time before the same others in every round.
        let mut order = Vec::from_iter(0..records.len());
        fastrand::shuffle(&mut order);
        let asking = stream::iter(order).map(ask).buffer_unordered(CHECKS_AT_ONCE);
        let mut answer = Answer::default();
        for (id, said) in asking.take_until(sleep(BATCH_TIME)).collect::<Vec<_>>().await {
            match said {
                Ok(Outcome::Commit) => _ = answer.commit.insert(id),
                Ok(Outcome::Rollback) => _ = answer.rollback.insert(id),
                Err(cause) => drop(answer.causes.insert(id, cause)),
            }
        }
        answer
    }
}
