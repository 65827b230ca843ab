//! The transfer example keeps its books while the producer, TMC and the broker are each killed.
//!
//! It has no test harness, so that it can run itself as the example: the processes that it kills are then always built
//! from the present source.

#[path = "../examples/transfer/program/mod.rs"]
mod program;

use clap::Parser;
use program::TOPIC;
use std::collections::BTreeMap;
use std::process::Command;
use tmc_testbed::{Kafka, Postgres, RabbitMq, Sandbox, Server, Service, eventually, output_of};
use tokio::task::block_in_place;

const AS_EXAMPLE: &str = "TMC_TEST_RUNS_THE_EXAMPLE";
/// Between one blow and the next.
const TRANSFERS_APART: i64 = 100;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    if std::env::var_os(AS_EXAMPLE).is_some() {
        return program::Command::parse().run().await;
    }
    let postgres = Postgres::start();

    let kafka = Kafka::start();
    kafka.create_topic(TOPIC, 3, &[]).await;
    let destination = format!("kind = 'kafka'\nbrokers = ['{}']", kafka.address());
    Banks::open(&postgres, "kafka", &destination).await.survive(&kafka.service, &kafka.address()).await;
    drop(kafka);

    let rabbitmq = RabbitMq::start();
    rabbitmq.create_queue(TOPIC, &[("x-queue-type", "quorum")]).await;
    let destination = format!("kind = 'rabbitmq'\nurl = '{}'", rabbitmq.url());
    Banks::open(&postgres, "rabbitmq", &destination).await.survive(&rabbitmq.service, &rabbitmq.url()).await;
    Ok(())
}

fn example(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(AS_EXAMPLE, "1").args(arguments);
    command
}

struct Bank {
    url: String,
    database: sqlx::PgPool,
}

impl Bank {
    async fn open(url: String) -> Bank {
        Bank { database: sqlx::PgPool::connect(&url).await.unwrap(), url }
    }

    async fn number(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&self.database).await.unwrap()
    }

    async fn money(&self) -> i64 {
        self.number("SELECT sum(balance)::bigint FROM accounts").await
    }

    async fn transfers(&self) -> BTreeMap<String, i64> {
        let rows = sqlx::query_as("SELECT id, amount FROM transfers").fetch_all(&self.database).await;
        rows.unwrap().into_iter().collect()
    }

    async fn makes_progress(&self) {
        let count = "SELECT count(*) FROM transfers";
        let goal = self.number(count).await + TRANSFERS_APART;
        eventually("more transfers are booked", async || self.number(count).await >= goal).await;
    }
}

struct Banks {
    broker: &'static str,
    from: Bank,
    to: Bank,
    tmc: Server,
    sender: Sandbox,
}

impl Banks {
    async fn open(postgres: &Postgres, broker: &'static str, destination: &str) -> Banks {
        let [from, to] = ["from", "to"].map(|side| postgres.create_database(&format!("{broker}_{side}")));
        output_of(&mut example(&["setup", &from, &to]));
        let config = format!(
            "[destinations.broker]\n{destination}
            [apps.default.streams.bank]
            check = {{ after = '500ms' }}
            routes = [{{ topic = '{TOPIC}', destination = 'broker' }}]"
        );
        let tmc = Server::start(env!("CARGO_BIN_EXE_tmc"), &config).await;
        Banks { broker, from: Bank::open(from).await, to: Bank::open(to).await, tmc, sender: Sandbox::new("sender") }
    }

    fn start_sender(&mut self, count: &str) {
        self.sender.spawn(&mut example(&["send", &self.from.url, "--tmc", &self.tmc.address(), "--count", count]));
    }

    async fn counts(&self) -> serde_json::Value {
        self.tmc.http.get("/v1/status").await.ok()["streams"][0]["counts"].take()
    }

    /// Transactions that TMC has as undecided, with a commit row and with none.
    async fn undecided(&self) -> (usize, usize) {
        let page = self.tmc.http.get("/v1/streams/bank/transactions?state=prepared&limit=1000").await.ok();
        let (debits, listed) = (self.from.transfers().await, page["transactions"].as_array().unwrap());
        let debited = listed.iter().filter(|it| debits.contains_key(it["business_key"].as_str().unwrap())).count();
        (debited, listed.len() - debited)
    }

    /// Until check-backs have had both kinds of transaction to settle.
    async fn kill_the_producer_mid_transfer(&mut self) {
        let (mut debited, mut not_debited) = (0, 0);
        for _ in 0..100 {
            self.start_sender("1000000000");
            self.from.makes_progress().await;
            self.sender.kill();
            let undecided = self.undecided().await;
            (debited, not_debited) = (debited + undecided.0, not_debited + undecided.1);
            if debited > 0 && not_debited > 0 {
                return;
            }
        }
        panic!("no kill left both kinds undecided: {debited} debited, {not_debited} not");
    }

    async fn survive(mut self, broker: &Service, broker_address: &str) {
        let opening = self.from.money().await + self.to.money().await;
        let mut receiver = Sandbox::new("receiver");
        receiver.spawn(&mut example(&["receive", &self.to.url, &format!("--{}", self.broker), broker_address]));
        self.kill_the_producer_mid_transfer().await;

        self.start_sender("1000000000");
        self.to.makes_progress().await;
        self.from.makes_progress().await;
        self.tmc.crash_and_restart().await;
        self.from.makes_progress().await;

        block_in_place(|| broker.kill());
        self.from.makes_progress().await;
        self.start_sender("0");
        block_in_place(|| broker.restart());

        let is_settled = |counts: serde_json::Value| counts.as_object().unwrap().values().all(|count| count == 0);
        let mut shown = String::new();
        eventually("TMC has nothing unfinished", async || {
            let outage =
                self.tmc.http.get("/v1/status").await.ok()["streams"][0]["routes"][0]["outage"]["error"].to_string();
            if std::mem::replace(&mut shown, outage) != shown {
                println!("the route's outage: {shown}");
            }
            is_settled(self.counts().await)
        })
        .await;
        let debits = self.from.transfers().await;
        eventually("every debit is credited", async || self.to.transfers().await.len() >= debits.len()).await;
        assert!(self.to.transfers().await == debits, "the credits are not the debits");
        assert_eq!(self.from.money().await + self.to.money().await, opening);
        assert!(self.from.number("SELECT count(*) FROM tmc_fence WHERE outcome = 'rollback'").await > 0);
        assert!(output_of(&mut example(&["audit", &self.from.url, &self.to.url])).contains("the money adds up"));
        println!("{} transfers through {} add up", debits.len(), self.broker);
    }
}
