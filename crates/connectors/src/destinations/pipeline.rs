//! Sending over a link that takes many messages at once, answers each, and can break.
//!
//! One task for each route opens the link, keeps the time-outs, and finds the one message that broke it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tmc_engine::{Parcel, Report};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{Instant, sleep_until, timeout_at};

/// A channel or connection that belongs to one route.
pub trait Link: Send + Sized + 'static {
    type Address: Send + Sync + 'static;

    fn open(address: &Self::Address, timeout: Duration) -> impl Future<Output = Result<Self, String>> + Send;

    /// Queues a message, or says why this link cannot take it.
    fn start(&mut self, ticket: u64, parcel: &Parcel) -> Result<(), Report>;

    /// Does the I/O until there is an answer or a break. Cancelling it loses nothing.
    fn listen(&mut self, answers: &mut Vec<(u64, Report)>) -> impl Future<Output = Result<(), Break>> + Send;

    /// Why answers may be late, if the broker has said so.
    fn excuse(&self) -> Option<String> {
        None
    }
}

/// The end of a link. What it had not answered may or may not have arrived.
pub enum Break {
    Outage(String),
    /// One of the messages may have caused it. The report is for the one that does so again when sent alone.
    Provoked(Report),
}

pub struct Pipeline<L: Link> {
    address: Arc<L::Address>,
    timeout: Duration,
    /// The route's concurrency bounds what can wait here.
    inbox: OnceLock<UnboundedSender<(Instant, Vec<Parcel>)>>,
}

impl<L: Link> Pipeline<L> {
    pub fn new(address: L::Address, timeout: Duration) -> Pipeline<L> {
        Pipeline { address: Arc::new(address), timeout, inbox: OnceLock::new() }
    }

    pub fn address(&self) -> &L::Address {
        &self.address
    }

    pub fn send(&self, parcels: Vec<Parcel>) {
        let inbox = self.inbox.get_or_init(|| {
            let (sender, inbox) = unbounded_channel();
            let (waiting, flights) = Default::default();
            let driver = Driver { inbox, timeout: self.timeout, waiting, flights, next_ticket: 0, window: usize::MAX };
            tokio::spawn(driver.run::<L>(self.address.clone()));
            sender
        });
        let _ = inbox.send((Instant::now() + self.timeout, parcels));
    }
}

struct Job {
    parcel: Parcel,
    deadline: Instant,
}

struct Driver {
    inbox: UnboundedReceiver<(Instant, Vec<Parcel>)>,
    timeout: Duration,
    waiting: VecDeque<Job>,
    flights: BTreeMap<u64, Job>,
    next_ticket: u64,
    /// How many may be in flight. It falls to one when a message breaks the link, and grows with each answer.
    window: usize,
}

impl Driver {
    async fn run<L: Link>(mut self, address: Arc<L::Address>) {
        loop {
            if self.waiting.is_empty() {
                self.window = usize::MAX;
                let Some(batch) = self.inbox.recv().await else { return };
                self.enqueue(batch);
            }
            let opened = timeout_at(self.next_deadline(), L::open(&address, self.timeout)).await;
            let end = match opened.unwrap_or_else(|_| Err(format!("no connection within {:?}", self.timeout))) {
                Ok(link) => self.serve(link).await,
                Err(error) => Break::Outage(error),
            };
            match end {
                Break::Outage(error) => self.fail_all(&error),
                Break::Provoked(report) => self.suspect_flights(report),
            }
        }
    }

    async fn serve(&mut self, mut link: impl Link) -> Break {
        let (mut answers, mut is_wanted) = (Vec::new(), true);
        let mut alarm = std::pin::pin!(sleep_until(self.next_deadline()));
        loop {
            self.launch(&mut link);
            if self.flights.is_empty() {
                self.window = usize::MAX;
                if !is_wanted {
                    return Break::Outage("the route was removed".into());
                }
            }
            tokio::select! {
                // The link comes first, so that one that broke while idle is found out before it gets a message.
                biased;
                heard = link.listen(&mut answers) => {
                    answers.drain(..).for_each(|(ticket, report)| self.land(ticket, report));
                    if let Err(end) = heard {
                        return end;
                    }
                }
                () = &mut alarm => {
                    let deadline = self.next_deadline();
                    if deadline <= Instant::now() {
                        let silence = || format!("no confirmation within {:?}", self.timeout);
                        return Break::Outage(link.excuse().unwrap_or_else(silence));
                    }
                    alarm.as_mut().reset(deadline);
                }
                batch = self.inbox.recv(), if is_wanted => match batch {
                    Some(batch) => self.enqueue(batch),
                    None => is_wanted = false,
                },
            }
        }
    }

    fn enqueue(&mut self, first: (Instant, Vec<Parcel>)) {
        for (deadline, parcels) in std::iter::once(first).chain(std::iter::from_fn(|| self.inbox.try_recv().ok())) {
            self.waiting.extend(parcels.into_iter().map(|parcel| Job { parcel, deadline }));
        }
    }

    fn launch(&mut self, link: &mut impl Link) {
        while self.flights.len() < self.window
            && let Some(job) = self.waiting.pop_front()
        {
            self.next_ticket += 1;
            match link.start(self.next_ticket, &job.parcel) {
                Ok(()) => drop(self.flights.insert(self.next_ticket, job)),
                Err(report) => job.parcel.report(report),
            }
        }
    }

    fn land(&mut self, ticket: u64, report: Report) {
        if let Some(job) = self.flights.remove(&ticket) {
            job.parcel.report(report);
            self.window = self.window.saturating_add(1);
        }
    }

    fn next_deadline(&self) -> Instant {
        let deadlines = self.flights.values().chain(&self.waiting).map(|job| job.deadline);
        deadlines.min().unwrap_or_else(|| Instant::now() + self.timeout)
    }

    fn fail_all(&mut self, error: &str) {
        for job in std::mem::take(&mut self.flights).into_values().chain(self.waiting.drain(..)) {
            job.parcel.report(Report::unavailable(error));
        }
    }

    fn suspect_flights(&mut self, report: Report) {
        let mut suspects: Vec<Job> = std::mem::take(&mut self.flights).into_values().collect();
        if self.window == 1 {
            return suspects.into_iter().for_each(|job| job.parcel.report(report.clone()));
        }
        // Size is the usual cause, so the largest go first and the others are seldom sent a third time.
        suspects.sort_by_key(|job| Reverse(job.parcel.message().size()));
        suspects.into_iter().rev().for_each(|job| self.waiting.push_front(job));
        self.window = 1;
    }
}
