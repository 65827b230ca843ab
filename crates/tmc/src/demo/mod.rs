//! `tmc demo`: money moves between two banks through a real server while producers fail, and none of it is lost.

mod bank;
mod partners;
mod shop;
mod tellers;

use crate::cli::local_server::{LocalServer, until_interrupted};
use crate::cli::output::{self, print};
use crate::cli::remote::reply;
use anyhow::{Context, ensure};
use bank::{ALL_MONEY, ReceivingBank, SendingBank};
use futures_util::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tellers::Fate;
use tmc_client::{Client, Consumer};
use tmc_proto as pb;
use tmc_proto::operations_client::OperationsClient;

const TOPIC: &str = "transfers";
const FENCE: &str = "sending-bank";
const TELLERS: usize = 8;
const TRANSFERS_EACH: usize = 125;
/// For each wait, on a slow machine. A usual one takes under a second.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(clap::Args)]
pub struct DemoArgs {
    /// Run a shop on live traffic until Ctrl-C instead, and print the address of its console
    #[arg(long)]
    console: bool,
}

pub async fn run(args: DemoArgs) -> anyhow::Result<()> {
    output::finish(until_interrupted(async { if args.console { shop::run().await } else { show().await } }).await)
}

async fn show() -> anyhow::Result<()> {
    let server = LocalServer::start("").await?;
    print(format!("A TMC server runs at {}, with its data in {}.", server.address, server.folder.path().display()))?;
    let client = Client::new(&server.address)?;
    let consumer = client.consumer(TOPIC, "receiving-bank").connect().await?;
    let demo = Demo { client, sending: Arc::new(Mutex::new(SendingBank::new())), receiving: Mutex::default() };
    let story = async {
        demo.transfer().await?;
        demo.check_back().await?;
        demo.prove()
    };
    tokio::select! {
        result = story => result,
        Err(error) = demo.receive(consumer) => Err(error),
    }
}

struct Demo {
    client: Client,
    sending: Arc<Mutex<SendingBank>>,
    receiving: Mutex<ReceivingBank>,
}

impl Demo {
    async fn receive(&self, consumer: Consumer) -> anyhow::Result<Infallible> {
        loop {
            for delivery in consumer.receive_batch(100, PATIENCE).await? {
                self.receiving.lock().credit(delivery.transaction_id(), serde_json::from_slice(delivery.body())?);
                consumer.ack(delivery);
            }
        }
    }

    async fn transfer(&self) -> anyhow::Result<()> {
        let count = TELLERS * TRANSFERS_EACH;
        print(format!("\n1. A bank with ${ALL_MONEY} makes {count} transfers to another bank."))?;
        print("   Each prepares a message at TMC, debits an account, then tells TMC how that went.\n")?;
        let tellers = (0..TELLERS).map(|_| tellers::work(self.client.clone(), self.sending.clone(), TRANSFERS_EACH));
        let fates = try_join_all(tellers).await?.into_iter().flatten().counts();
        for (fate, what) in [
            (Fate::Committed, "committed"),
            (Fate::RolledBack, "rolled back for lack of funds"),
            (Fate::VanishedBeforeCommit, "lost their producer before the debit"),
            (Fate::VanishedAfterCommit, "lost their producer after the debit, so TMC never heard of it"),
        ] {
            print(format!("   {:>6} {what}", fates.get(&fate).unwrap_or(&0)))?;
        }
        let (counts, _) = self.wait_until(|counts| counts.committed == 0).await?;
        let missing = ALL_MONEY.saturating_sub(self.sending.lock().money() + self.receiving.lock().money());
        print(format!("\n2. ${missing} has left one bank and not reached the other."))?;
        print(format!("   TMC holds {} undecided transactions, and does not guess.", counts.prepared))
    }

    async fn check_back(&self) -> anyhow::Result<()> {
        print("\n3. A new producer connects as a checker, and TMC asks it what became of each.\n")?;
        let (_, before) = self.wait_until(|_| true).await?;
        let bank = self.sending.clone();
        let check = move |check: tmc_client::Check| std::future::ready(Ok(bank.lock().check(check.id())));
        let checker = self.client.producer().fenced_checker(FENCE, check).connect().await?;
        let (_, after) = self.wait_until(|counts| *counts == pb::Counts::default()).await?;
        checker.close().await;
        print(format!("   {:>6} had been debited, and were delivered", after.commits - before.commits))?;
        print(format!("   {:>6} had not, and were rolled back", after.rollbacks - before.rollbacks))
    }

    fn prove(&self) -> anyhow::Result<()> {
        let (sending, receiving) = (self.sending.lock(), self.receiving.lock());
        let (debits, total) = (sending.debits(), sending.money() + receiving.money());
        print("\n4. The books:\n")?;
        print(format!("   ${:>6} in the sending bank, after {} debits", sending.money(), debits.len()))?;
        print(format!(
            "   ${:>6} in the receiving bank, after {} credits",
            receiving.money(),
            receiving.credits.len()
        ))?;
        print(format!("   ${total:>6} in all\n"))?;
        ensure!(total == ALL_MONEY, "the money does not add up: there was ${ALL_MONEY}, and there is ${total}");
        ensure!(debits == receiving.credits, "the debits and the credits are not the same transfers");
        print("The money adds up: every debit has its credit, and nothing else was paid.")
    }

    async fn wait_until(&self, holds: impl Fn(&pb::Counts) -> bool) -> anyhow::Result<(pb::Counts, pb::Totals)> {
        let mut operations = OperationsClient::new(self.client.channel().await?);
        let polling = async {
            loop {
                let stream = reply(operations.get_status(pb::StreamsRequest::default())).await?.streams.pop();
                match stream.and_then(|stream| stream.counts.zip(stream.totals)) {
                    Some((counts, totals)) if holds(&counts) => return Ok((counts, totals)),
                    _ => tokio::time::sleep(Duration::from_millis(20)).await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, polling).await.context("the transfers did not settle")?
    }
}
