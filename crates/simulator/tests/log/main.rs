//! The engine and the log on a fake disk: damage, repair, full disks, failed syncs and the stored format.

mod damage;
mod format;
mod races;
mod space;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Call, Destination, Engine, Options, Receive, Reply, Settlement, Stream, StreamName, StreamSpec};
use tmc_lifecycle::{Content, Message, Outcome, Policy, Prepare, State};
use tmc_simulator::{FakeClock, FakeDisk, small_tuning};
use tmc_stores::log::{LogError, LogStore};
use tokio::time::sleep;

type Contents = BTreeMap<String, Vec<u8>>;

/// One stream. Unless it is given routes, every topic goes to the built-in queue.
struct Server {
    store: Arc<LogStore>,
    engine: Engine,
    stream: Stream,
}

fn body_of(id: &str) -> String {
    format!("<{id}>").repeat(40)
}

fn prepare(id: &str, topic: &str, commit: bool) -> Prepare {
    let messages = vec![Message { topic: topic.into(), body: body_of(id).into(), ..Message::default() }];
    Prepare { content: Content { id: id.into(), messages, ..Content::default() }, commit, ..Prepare::default() }
}

impl Server {
    async fn start(disk: &FakeDisk) -> Result<Server, LogError> {
        Server::start_with(disk, FakeClock::start(), Policy::default()).await
    }

    async fn start_with(disk: &FakeDisk, clock: FakeClock, policy: Policy) -> Result<Server, LogError> {
        Server::start_routed(disk, clock, Policy { any_topic: true, ..policy }, BTreeMap::new()).await
    }

    async fn start_routed(
        disk: &FakeDisk,
        clock: FakeClock,
        policy: Policy,
        destinations: BTreeMap<String, Arc<dyn Destination>>,
    ) -> Result<Server, LogError> {
        let store = LogStore::open_on(Arc::new(disk.clone()), small_tuning(), fastrand::u64(..))?;
        let name = StreamName { app: "default".into(), stream: "default".into() };
        let (quota, fingerprint, checker, fences, chores) = Default::default();
        let spec = StreamSpec {
            name,
            quota,
            fingerprint,
            policy,
            destinations,
            checker,
            fences,
            chores,
            data_source: "main".into(),
            store: store.clone(),
        };
        let engine = Engine::start(vec![spec], Options { clock: Arc::new(clock), ..Options::default() }).await.unwrap();
        Ok(Server { stream: engine.catalog().stream("default", "default").unwrap().clone(), store, engine })
    }

    async fn stop(self) {
        self.engine.stop().await;
        self.store.close().await;
    }

    async fn prepare(&self, id: &str) -> Reply {
        self.stream.call(Call::Prepare(prepare(id, "orders", false))).await
    }

    async fn decide(&self, id: &str, outcome: Outcome) -> Reply {
        self.stream.call(Call::Decide { id: id.into(), outcome, by: None }).await
    }

    async fn state(&self, id: &str) -> Result<State, tmc_lifecycle::Error> {
        let found = self.stream.get(id).await?;
        assert_eq!(found.record.content.messages[0].body, body_of(id));
        Ok(found.status.state())
    }

    /// Receives and acks all that waits in a topic, and returns the transactions' ids.
    async fn drain(&self, topic: &str) -> Vec<String> {
        let mut ids = Vec::new();
        loop {
            let received = self.stream.receive(Receive::new(topic.into(), "workers".into())).await.unwrap();
            if received.is_empty() {
                return ids;
            }
            ids.extend(received.iter().map(|message| message.record.content.id.clone()));
            let receipts = received.iter().map(|message| message.receipt()).collect();
            assert_eq!(self.stream.settle(topic, "workers", receipts, Settlement::Ack, false).await, Ok(Vec::new()));
        }
    }
}

async fn wait(seconds: u64) {
    sleep(Duration::from_secs(seconds)).await;
}
