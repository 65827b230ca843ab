//! A client's telemetry stream. While that is open the client gets its checks, and a push consumer keeps its messages.

use super::forms::{message_of, name_of, namespace_of, status_of};
use super::{Caller, pb};
use crate::rocketmq::producers::{Check, Line};
use crate::rocketmq::ticket::Protocol;
use crate::rocketmq::{LEASE, RENEW_EVERY};
use itertools::Itertools;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Settlement, Wish};
use tmc_lifecycle::{Error, Policy, Retry, limits};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval};
use tonic::Streaming;

/// A message whose receive never reached the consumer must come back some time.
const RENEWED_FOR: Duration = Duration::from_secs(30 * 60);
const LONG_POLL: Duration = Duration::from_secs(20);
const RECEIVE_BATCH: i32 = 32;
const SEND_RETRY: Retry =
    Retry { attempts: 3, backoff: Duration::from_millis(10), max_backoff: Duration::from_secs(1) };
/// The client repeats the last.
const LISTED_GAPS: u32 = 32;
const WISHES: usize = 1024;
/// A consumer that has not asked for this long no longer has messages left to it.
const WISHED_FOR: Duration = Duration::from_secs(60);

/// A topic and a group.
type Names = Arc<(String, String)>;

/// By application and id.
pub type Clients = Mutex<HashMap<(Arc<str>, String), Arc<Mutex<Client>>>>;

pub struct Client {
    line: Line,
    namespace: String,
    /// By receipt, and since when.
    pub held: HashMap<String, (Names, Instant)>,
    /// Of its last receives, so that they count between two of them.
    wishes: HashMap<Names, (Arc<Wish>, Instant)>,
}

impl Client {
    pub fn keep(&mut self, names: Names, wish: Arc<Wish>) {
        if self.wishes.len() < WISHES || self.wishes.contains_key(&names) {
            self.wishes.insert(names, (wish, Instant::now()));
        }
    }
}

impl Caller {
    pub fn client(&self) -> Option<Arc<Mutex<Client>>> {
        self.clients.lock().get(&(self.pass.app.clone(), self.id.clone())).cloned()
    }

    pub fn take_checks_of(&self, client: &mut Client, topic: &Option<pb::Resource>) -> Result<(), Error> {
        namespace_of(topic).clone_into(&mut client.namespace);
        client.line.join(&self.admitted()?, &name_of(topic))
    }

    pub async fn telemetry(self, mut heard: Streaming<pb::TelemetryCommand>, said: mpsc::Sender<pb::TelemetryCommand>) {
        let ((line, mut checks), key) =
            (Line::new(&self.gateway.producers, Protocol::Grpc), (self.pass.app.clone(), self.id.clone()));
        let (namespace, held, wishes) = Default::default();
        let client = Arc::new(Mutex::new(Client { line, namespace, held, wishes }));
        // A client that has opened its stream again still has its messages.
        if let Some(before) = self.clients.lock().insert(key.clone(), client.clone()) {
            client.lock().held = std::mem::take(&mut before.lock().held);
        }
        let conversation = async {
            let mut renewals = interval(RENEW_EVERY);
            loop {
                let command = tokio::select! {
                    command = heard.message() => match command {
                        Ok(Some(pb::TelemetryCommand { settings: Some(asked), .. })) => {
                            let (settings, result) = match self.settings(&client, asked) {
                                Ok(settings) => (Some(settings), Ok(())),
                                Err(error) => (None, Err(error)),
                            };
                            pb::TelemetryCommand { status: status_of(result), settings, ..Default::default() }
                        }
                        Ok(Some(_)) => continue,
                        Ok(None) | Err(_) => return,
                    },
                    Some(check) = checks.recv() => command_of(&check, &client.lock().namespace),
                    _ = renewals.tick() => {
                        if !self.pass.holds(&self.gateway.api) {
                            return;
                        }
                        client.lock().held.retain(|_, (_, since)| since.elapsed() < RENEWED_FOR);
                        client.lock().wishes.retain(|_, (_, since)| since.elapsed() < WISHED_FOR);
                        self.settle_held(&client.lock(), &Settlement::Renew { visibility: LEASE });
                        continue;
                    }
                };
                if !self.pass.holds(&self.gateway.api) || said.send(command).await.is_err() {
                    return;
                }
            }
        };
        self.gateway.api.stopping.run_until_cancelled(conversation).await;
        let mut clients = self.clients.lock();
        if clients.get(&key).is_some_and(|current| Arc::ptr_eq(current, &client)) {
            clients.remove(&key);
        }
        self.settle_held(&client.lock(), &Settlement::Release);
    }

    fn settle_held(&self, client: &Client, settlement: &Settlement) {
        let Ok(caller) = self.admitted() else { return };
        let groups = client.held.iter().map(|(receipt, (names, _))| (&**names, receipt.clone())).into_group_map();
        for ((topic, group), receipts) in groups {
            let Ok(stream) = caller.stream_of_queue(topic) else { continue };
            for receipts in receipts.chunks(limits::BATCH) {
                drop(stream.settle(topic, group, receipts.into(), settlement.clone(), true));
            }
        }
    }

    fn settings(&self, client: &Mutex<Client>, asked: pb::Settings) -> Result<pb::Settings, Error> {
        let caller = self.admitted()?;
        let mut settings = pb::Settings { metric: Some(pb::Nothing {}), ..asked };
        if let Some(publishing) = &mut settings.publishing {
            for topic in &publishing.topics {
                self.take_checks_of(&mut client.lock(), &Some(topic.clone()))?;
            }
            let largest = caller.streams_to_read("")?.iter().map(|stream| stream.policy().max_body_bytes).max();
            publishing.max_body_size = largest.unwrap_or(limits::DEFAULT_BODY_BYTES) as i32;
            let Retry { attempts, backoff, max_backoff } = SEND_RETRY;
            let doubling = pb::retry_policy::Exponential {
                initial: Some(backoff.into()),
                max: Some(max_backoff.into()),
                multiplier: 2.0,
            };
            let policy = pb::RetryPolicy {
                max_attempts: attempts as i32,
                exponential_backoff: Some(doubling),
                customized_backoff: None,
            };
            settings.backoff_policy = Some(policy);
        }
        if let Some(subscription) = &mut settings.subscription {
            let stream =
                subscription.subscriptions.iter().find_map(|it| caller.stream_of_queue(&name_of(&it.topic)).ok());
            let retry = stream.map_or(Policy::default().retry, |stream| stream.policy().retry);
            let gaps = pb::retry_policy::Customized {
                next: (1..=LISTED_GAPS).map(|attempt| retry.gap(attempt).into()).collect(),
            };
            let max_attempts = retry.attempts.try_into().unwrap_or(i32::MAX);
            settings.backoff_policy =
                Some(pb::RetryPolicy { max_attempts, exponential_backoff: None, customized_backoff: Some(gaps) });
            // TMC leases one message of a key at a time, so the client need keep no order.
            (subscription.fifo, subscription.receive_batch_size) = (Some(false), Some(RECEIVE_BATCH));
            subscription.long_polling_timeout = Some(LONG_POLL.into());
        }
        Ok(settings)
    }
}

fn command_of(Check { record, ticket }: &Check, namespace: &str) -> pb::TelemetryCommand {
    let check = pb::Check { message: Some(message_of(record, 0, namespace, None)), transaction_id: ticket.text() };
    pb::TelemetryCommand { recover_orphaned_transaction_command: Some(check), ..Default::default() }
}
