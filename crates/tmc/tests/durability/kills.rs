//! Kills the server again and again under load, and gives all that was seen to the history checker.

use futures_util::{StreamExt, stream};
use std::sync::Arc;
use std::time::Duration;
use tmc_client::{Client, Verdict};
use tmc_engine::{Clock, SystemClock};
use tmc_lifecycle::{Code, Content, Message, Outcome};
use tmc_proto::call::Call;
use tmc_proto::transactions_client::TransactionsClient;
use tmc_proto::{BatchRequest, BatchResult, GetRequest, NewTransaction};
use tmc_simulator::history::{Arrival, Ending, History, Op, Promises, Reading};
use tmc_testbed::{Server, eventually};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::transport::Channel;

const CONFIG: &str = r#"
[apps.default.streams.default]
check = { after = "300ms" }
max_transaction_time = "1s"
routes = [{ topic = "orders", destination = "queue" }]
"#;
const ROUTE: &str = "orders/queue/workers";

/// The business outcome is in the id, so the checker needs no database.
fn outcome_of(id: &str) -> Outcome {
    if id.ends_with("yes") { Outcome::Commit } else { Outcome::Rollback }
}

fn invent(id: String, random: &mut fastrand::Rng) -> Content {
    let size = if random.u8(..100) == 0 { 20_000 } else { 256 };
    let body = id.bytes().chain(std::iter::repeat_with(|| random.u8(..))).take(size).collect();
    let messages = vec![Message { topic: "orders".into(), body, ..Message::default() }];
    Content {
        id,
        order_key: (random.u8(..4) == 0).then(|| random.u16(..500).to_string()),
        messages,
        ..Content::default()
    }
}

fn call_of(content: &Content, op: Op) -> tmc_proto::Call {
    let message =
        tmc_proto::Message { topic: "orders".into(), body: content.messages[0].body.to_vec(), ..Default::default() };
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
    client: &mut TransactionsClient<Channel>,
    history: &History,
    calls: &[(&Content, Op)],
) -> Vec<Ending> {
    let begun: Vec<_> = calls.iter().map(|(content, op)| history.begin(&content.id, *op)).collect();
    let request =
        BatchRequest { calls: calls.iter().map(|(content, op)| call_of(content, *op)).collect(), ..Default::default() };
    let endings = match client.batch(request).await {
        Ok(reply) => reply.into_inner().results.into_iter().map(ending_of).collect(),
        Err(_) => vec![Ending::Unknown; calls.len()],
    };
    begun.into_iter().zip(&endings).for_each(|(begun, ending)| history.end(begun, *ending));
    endings
}

async fn produce(
    mut client: TransactionsClient<Channel>,
    history: Arc<History>,
    producer: u64,
    stop: CancellationToken,
) {
    let mut random = fastrand::Rng::with_seed(producer);
    for round in (0..).take_while(|_| !stop.is_cancelled()) {
        let ids: Vec<_> = (0..random.u8(1..30))
            .map(|nth| format!("{producer}-{round}-{nth}-{}", if random.u8(..5) > 0 { "yes" } else { "no" }))
            .collect();
        let contents: Vec<Content> = ids.into_iter().map(|id| invent(id, &mut random)).collect();
        contents.iter().for_each(|content| history.intend(content));
        let endings =
            call_once(&mut client, &history, &Vec::from_iter(contents.iter().map(|content| (content, Op::Prepare))))
                .await;
        let prepared = contents.iter().zip(&endings).filter(|(_, ending)| matches!(ending, Ending::Answered(_)));
        let decisions: Vec<_> =
            prepared.filter(|_| random.u8(..50) > 0).map(|(it, _)| (it, Op::Decide(outcome_of(&it.id)))).collect();
        call_once(&mut client, &history, &decisions).await;
        sleep(Duration::from_millis(if decisions.is_empty() { 50 } else { 5 })).await;
    }
}

async fn consume(client: Client, history: Arc<History>) {
    let consumer = client.consumer("orders", "workers").connect().await.unwrap();
    loop {
        for delivery in consumer.receive_batch(1000, Duration::from_secs(1)).await.unwrap_or_default() {
            let (transaction, message_id, body) =
                (delivery.transaction_id().into(), delivery.id().into(), delivery.body().to_vec());
            history.arrival(Arrival { route: ROUTE.into(), transaction, message_id, body, headers: Vec::new() });
            consumer.ack(delivery);
        }
    }
}

async fn read_back(mut client: TransactionsClient<Channel>, history: &History, id: String) {
    let found = match client.get(GetRequest { id: id.clone(), ..Default::default() }).await {
        Err(status) if status.code() == tonic::Code::NotFound => return history.conclude(&id, None),
        found => found.unwrap().into_inner(),
    };
    let decided_by_check = found.decision.is_some_and(|decision| decision.decider == "check_back");
    let (state, conflict) = (found.state.parse().unwrap(), found.conflict);
    history.conclude(&id, Some(Reading { state, decided_by_check, conflict, dead: Vec::new(), finished_at: None }));
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_under_load_lose_nothing_that_was_acknowledged() {
    let rounds = std::env::var("TMC_KILL_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    let (max_transaction_time, retention) = (Duration::from_secs(1), Duration::from_secs(3 * 24 * 3600));
    let promises = Promises {
        max_transaction_time,
        retention,
        routes_of: |_| vec![ROUTE],
        without_faults: false,
        clock_error: Duration::ZERO,
    };
    let history = Arc::new(History::new(promises, || SystemClock.now()));
    let mut server = Server::start(std::env::var("TMC").unwrap_or(crate::TMC.into()), CONFIG).await;
    let (sdk, stop) = (Client::new(&server.address()).unwrap(), CancellationToken::new());
    let client = TransactionsClient::new(Channel::from_shared(server.url()).unwrap().connect_lazy());
    let seen = history.clone();
    let checker = sdk.producer().checker(move |check| {
        let outcome = outcome_of(check.id());
        seen.verdict(check.id(), outcome, false);
        async move { Ok(if outcome == Outcome::Commit { Verdict::Commit } else { Verdict::Rollback }) }
    });
    let _checker = checker.connect().await.unwrap();
    let _consumer = JoinSet::from_iter([consume(sdk, history.clone())]);
    let producers =
        JoinSet::from_iter((0..4).map(|producer| produce(client.clone(), history.clone(), producer, stop.clone())));

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..rounds {
        sleep(Duration::from_millis(random.u64(50..600))).await;
        server.crash_and_restart().await;
    }
    stop.cancel();
    producers.join_all().await;
    eventually("all is decided and delivered", async || {
        let counts = &server.http.get("/v1/status").await.ok()["streams"][0]["counts"];
        ["prepared", "in_doubt", "committed"].iter().all(|state| counts[state] == 0)
    })
    .await;
    stream::iter(history.ids()).for_each_concurrent(64, |id| read_back(client.clone(), &history, id)).await;

    let findings = history.check();
    if let Some(first) = findings.violations.first() {
        panic!("{}\n{first}, and {} more", history.story_of(&first.transaction), findings.violations.len() - 1);
    }
    println!("{rounds} kills: {findings:?}");
    assert!(findings.arrivals > rounds, "there was no load: {findings:?}");
}
