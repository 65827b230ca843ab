//! Producers, a checker and a consumer on one stream of the real binary, whose every step goes to the history checker.

use futures_util::{StreamExt, stream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tmc_client::{Client, Consumer, Producer, Verdict};
use tmc_engine::{Clock, SystemClock};
use tmc_lifecycle::{Code, Content, Message, Outcome};
use tmc_proto::call::Call;
use tmc_proto::transactions_client::TransactionsClient;
use tmc_proto::{BatchRequest, BatchResult, GetRequest, NewTransaction};
use tmc_simulator::history::{Arrival, Ending, Findings, History, Op, Promises, Reading};
use tmc_testbed::{Http, eventually};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

const ROUTE: &str = "workers";

type Node = TransactionsClient<Channel>;

/// A stream for a load, with a topic of the same name.
pub fn stream_config(name: &str) -> String {
    format!(
        r#"
[apps.default.streams.{name}]
check = {{ after = "300ms" }}
max_transaction_time = "1s"
retry = {{ attempts = 1000 }}
routes = [{{ topic = "{name}", destination = "queue" }}]
"#
    )
}

struct Witness {
    stream: String,
    history: History,
    prepared: AtomicUsize,
}

pub struct Load {
    witness: Arc<Witness>,
    addresses: Vec<String>,
    producers: JoinSet<()>,
    stop: CancellationToken,
    _helpers: (Producer, JoinSet<()>),
}

fn node_at(address: &str, timeout: Duration) -> Node {
    TransactionsClient::new(Channel::from_shared(format!("http://{address}")).unwrap().timeout(timeout).connect_lazy())
}

impl Load {
    /// Each call goes to any one of the addresses.
    pub async fn start(addresses: Vec<String>, stream: &str, producers: u64) -> Load {
        let promises = Promises {
            max_transaction_time: Duration::from_secs(1),
            retention: Duration::from_secs(3 * 24 * 3600),
            routes_of: |_| vec![ROUTE],
            without_faults: false,
            clock_error: Duration::from_millis(if addresses.len() > 1 { 20 } else { 0 }),
        };
        let history = History::new(promises, || SystemClock.now());
        let witness = Arc::new(Witness { stream: stream.into(), history, prepared: 0.into() });
        let (sdk, seen, stop) = (Client::new(&addresses.join(",")).unwrap(), witness.clone(), CancellationToken::new());
        let checker = sdk.producer().stream(stream).checker(move |check| {
            let outcome = outcome_of(check.id());
            seen.history.verdict(check.id(), outcome, false);
            async move { Ok(if outcome == Outcome::Commit { Verdict::Commit } else { Verdict::Rollback }) }
        });
        let consumer = sdk.consumer(stream, ROUTE).visibility(Duration::from_secs(4)).connect().await.unwrap();
        let _helpers = (checker.connect().await.unwrap(), JoinSet::from_iter([consume(consumer, witness.clone())]));
        let nodes = Vec::from_iter(addresses.iter().map(|address| node_at(address, Duration::from_secs(2))));
        let producers = (0..producers).map(|it| produce(nodes.clone(), witness.clone(), it, stop.clone())).collect();
        Load { witness, addresses, producers, stop, _helpers }
    }

    /// Returns once more transactions have been prepared.
    pub async fn goes_on(&self) {
        let enough = self.witness.prepared.load(Relaxed) + 60;
        eventually("the stream takes transactions", async || self.witness.prepared.load(Relaxed) >= enough).await;
    }

    /// Waits until all has drained, and panics if a guarantee was broken.
    pub async fn conclude(self) -> Findings {
        let Load { witness, addresses, producers, stop, _helpers } = self;
        stop.cancel();
        producers.join_all().await;
        let (http, history) = (Http::new(format!("http://{}", addresses[0])), &witness.history);
        eventually("all is decided and delivered", async || {
            let status = http.get(&format!("/v1/streams/{}/status", witness.stream)).await.ok();
            ["prepared", "in_doubt", "committed"].iter().all(|state| status["streams"][0]["counts"][state] == 0)
        })
        .await;
        let node = node_at(&addresses[0], tmc_testbed::PATIENCE);
        stream::iter(history.ids()).for_each_concurrent(16, |id| read_back(node.clone(), &witness, id)).await;

        let findings = history.check();
        if let Some(first) = findings.violations.first() {
            panic!("{}\n{first}, and {} more", history.story_of(&first.transaction), findings.violations.len() - 1);
        }
        findings
    }
}

/// The business outcome is in the id, so the checker needs no database.
fn outcome_of(id: &str) -> Outcome {
    if id.ends_with("yes") { Outcome::Commit } else { Outcome::Rollback }
}

fn invent(topic: &str, id: String, random: &mut fastrand::Rng) -> Content {
    let size = if random.u8(..100) == 0 { 20_000 } else { 256 };
    let body = id.bytes().chain(std::iter::repeat_with(|| random.u8(..))).take(size).collect();
    let messages = vec![Message { topic: topic.into(), body, ..Message::default() }];
    Content {
        id,
        order_key: (random.u8(..4) == 0).then(|| random.u16(..500).to_string()),
        messages,
        ..Content::default()
    }
}

fn call_of(content: &Content, op: Op) -> tmc_proto::Call {
    let message = tmc_proto::Message {
        topic: content.messages[0].topic.clone(),
        body: content.messages[0].body.to_vec(),
        ..Default::default()
    };
    let (id, order_key) = (content.id.clone(), content.order_key.clone());
    let call = match op {
        Op::Decide(Outcome::Commit) => Call::Commit(id),
        Op::Decide(Outcome::Rollback) => Call::Rollback(id),
        _ => Call::Prepare(NewTransaction { id, order_key, messages: vec![message], ..Default::default() }),
    };
    tmc_proto::Call { call: Some(call) }
}

fn ending_of(result: BatchResult) -> Ending {
    match (result.transaction, result.error) {
        (Some(summary), None) => Ending::Answered(summary.state.parse().unwrap()),
        (_, error) => {
            Ending::of_error(*Code::ALL.iter().find(|code| code.name() == error.as_ref().unwrap().code).unwrap())
        }
    }
}

/// With no retries, so that nothing covers up a loss.
async fn call_once(
    node: &mut Node,
    Witness { stream, history, .. }: &Witness,
    calls: &[(&Content, Op)],
) -> Vec<Ending> {
    let begun: Vec<_> = calls.iter().map(|(content, op)| history.begin(&content.id, *op)).collect();
    let request = BatchRequest {
        calls: calls.iter().map(|(content, op)| call_of(content, *op)).collect(),
        stream: stream.clone(),
        ..Default::default()
    };
    let endings = match node.batch(request).await {
        Ok(reply) => reply.into_inner().results.into_iter().map(ending_of).collect(),
        Err(_) => vec![Ending::Unknown; calls.len()],
    };
    begun.into_iter().zip(&endings).for_each(|(begun, ending)| history.end(begun, *ending));
    endings
}

async fn produce(mut nodes: Vec<Node>, witness: Arc<Witness>, producer: u64, stop: CancellationToken) {
    let mut random = fastrand::Rng::with_seed(producer);
    for round in (0..).take_while(|_| !stop.is_cancelled()) {
        // Neighbours differ only in what a careless database would ignore (G10).
        let id = |nth: usize| {
            let (likeness, outcome) =
                (["é😀a", "é😁a", "É😀A", "e😀a"][nth % 4], ["yes", "no"][usize::from(round % 5 == nth / 4)]);
            format!("{producer}-{round}-{}{likeness}-{outcome}", nth / 4)
        };
        let contents: Vec<Content> =
            (0..random.usize(1..30)).map(|nth| invent(&witness.stream, id(nth), &mut random)).collect();
        contents.iter().for_each(|content| witness.history.intend(content));
        random.shuffle(&mut nodes);
        let prepares = Vec::from_iter(contents.iter().map(|content| (content, Op::Prepare)));
        let endings = call_once(&mut nodes[0], &witness, &prepares).await;
        let prepared = contents.iter().zip(&endings).filter(|(_, ending)| matches!(ending, Ending::Answered(_)));
        let decisions: Vec<_> =
            prepared.filter(|_| random.u8(..50) > 0).map(|(it, _)| (it, Op::Decide(outcome_of(&it.id)))).collect();
        witness.prepared.fetch_add(decisions.len(), Relaxed);
        random.shuffle(&mut nodes);
        call_once(&mut nodes[0], &witness, &decisions).await;
        sleep(Duration::from_millis(if decisions.is_empty() { 50 } else { 5 }) * nodes.len().pow(2) as u32).await;
    }
}

async fn consume(consumer: Consumer, witness: Arc<Witness>) {
    loop {
        for delivery in consumer.receive_batch(1000, Duration::from_secs(1)).await.unwrap_or_default() {
            let (transaction, message_id, body) =
                (delivery.transaction_id().into(), delivery.id().into(), delivery.body().to_vec());
            witness.history.arrival(Arrival {
                route: ROUTE.into(),
                transaction,
                message_id,
                body,
                headers: Vec::new(),
            });
            consumer.ack(delivery);
        }
    }
}

async fn read_back(mut node: Node, Witness { stream, history, .. }: &Witness, id: String) {
    let found = match node.get(GetRequest { id: id.clone(), stream: stream.clone() }).await {
        Err(status) if status.code() == tonic::Code::NotFound => return history.conclude(&id, None),
        found => found.unwrap().into_inner(),
    };
    let decided_by_check = found.decision.is_some_and(|decision| decision.decider == "check_back");
    let (state, conflict) = (found.state.parse().unwrap(), found.conflict);
    history.conclude(&id, Some(Reading { state, decided_by_check, conflict, dead: Vec::new(), finished_at: None }));
}
