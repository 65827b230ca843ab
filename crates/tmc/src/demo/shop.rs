//! `tmc demo --console`: a shop that keeps taking orders, and has a little of every kind of trouble to look into.

use super::partners;
use crate::cli::local_server::LocalServer;
use crate::cli::output::{note, print};
use crate::cli::remote::reply;
use futures_util::future::select_all;
use serde_json::json;
use std::convert::Infallible;
use std::time::Duration;
use tmc_client::{Channel, Client};
use tmc_proto as pb;
use tmc_proto::operations_client::OperationsClient;
use tmc_proto::transactions_client::TransactionsClient;
use tokio::time::sleep;

const CONFIG: &str = include_str!("shop.toml");
pub const STUCK_ORDER: u64 = 8812;
const TICK: Duration = Duration::from_millis(100);

pub async fn run() -> anyhow::Result<()> {
    let (partners, serving) = partners::listen().await?;
    let server = LocalServer::start(&CONFIG.replace("PARTNERS", &partners)).await?;
    let client = |app| Client::new(&server.address)?.app(app);
    let (shop, payments) = (client("shop")?, client("payments")?);
    let till = Till { shop: shop.channel().await?, payments: payments.channel().await? };
    let trading = async {
        till.make_trouble().await?;
        print(format!(
            "A shop is taking orders through a TMC server, with its data in {}.",
            server.folder.path().display()
        ))?;
        print(format!("\n   The console: http://{}/\n", server.address))?;
        print(format!(
            "Order {STUCK_ORDER} was paid but never shipped. Search for it to see why. Ctrl-C ends the demo."
        ))?;
        till.trade().await
    };
    let groups = [
        (&shop, "order-paid", "invoices", 0),
        (&shop, "order-paid", "loyalty", 900),
        (&payments, "captured", "ledger", 0),
    ];
    let consuming =
        groups.map(|(client, topic, group, rest)| consume(client, topic, group, Duration::from_millis(rest)));
    tokio::select! {
        Err(error) = trading => Err(error),
        (never, ..) = select_all(consuming.map(Box::pin)) => match never {},
        served = serving => Ok(served?),
    }
}

/// A change in the console can get the shop's calls refused, and the console should stay open all the same.
async fn carry_on(error: anyhow::Error) {
    note(&format!("The shop will try again: {error:#}"));
    sleep(Duration::from_secs(10)).await;
}

async fn consume(client: &Client, topic: &str, group: &str, rest: Duration) -> Infallible {
    let consuming = async || -> anyhow::Result<Infallible> {
        let consumer = client.consumer(topic, group).connect().await?;
        loop {
            for delivery in consumer.receive_batch(100, Duration::from_secs(5)).await? {
                consumer.ack(delivery);
            }
            sleep(rest).await;
        }
    };
    loop {
        let Err(error) = consuming().await;
        carry_on(error).await;
    }
}

struct Till {
    shop: Channel,
    payments: Channel,
}

fn event(topic: &str, order: u64) -> pb::NewTransaction {
    let item = json!({"sku": format!("TEA-{}", 100 + order % 37), "quantity": 1 + order % 3});
    let body = json!({"order": order, "cents": 990 + order % 71 * 150, "currency": "EUR", "items": [item]});
    let message = pb::Message {
        topic: topic.into(),
        body: body.to_string().into(),
        content_type: Some("application/json".into()),
        headers: [("region".into(), "eu".into())].into(),
        ..Default::default()
    };
    pb::NewTransaction {
        id: format!("{topic}-{order}"),
        business_key: Some(order.to_string()),
        origin: Some(format!("web-{}", 1 + order % 3)),
        messages: vec![message],
        ..Default::default()
    }
}

fn decision(topic: &str, order: u64, by: Option<&str>) -> pb::DecideRequest {
    let reason = by.map(|_| "no payment was found".into());
    pb::DecideRequest { stream: "orders".into(), id: format!("{topic}-{order}"), by: by.map(String::from), reason }
}

/// Prepares them all and, a moment later, commits those that `commits` picks.
async fn send(
    channel: &Channel,
    stream: &str,
    all: Vec<pb::NewTransaction>,
    commits: fn() -> bool,
) -> anyhow::Result<()> {
    use pb::call::Call::{Commit, Prepare};
    let decided = Vec::from_iter(all.iter().filter(|_| commits()).map(|it| Commit(it.id.clone())));
    for calls in [all.into_iter().map(Prepare).collect(), decided] {
        let calls = calls.into_iter().map(|call| pb::Call { call: Some(call) }).collect();
        let request = pb::BatchRequest { stream: stream.into(), calls, ..Default::default() };
        reply(TransactionsClient::new(channel.clone()).batch(request)).await?;
    }
    Ok(())
}

impl Till {
    async fn make_trouble(&self) -> anyhow::Result<()> {
        let mut transactions = TransactionsClient::new(self.shop.clone());
        // The second order of the same customer waits behind the first.
        let of_customer =
            |order| pb::NewTransaction { order_key: Some("customer-311".into()), ..event("order-paid", order) };
        let refused = (0..40).map(|nth| event("order-paid", STUCK_ORDER - partners::REFUSES_EVERY * (40 - nth)));
        send(&self.shop, "orders", refused.chain([STUCK_ORDER, STUCK_ORDER + 1].map(of_customer)).collect(), || true)
            .await?;
        send(&self.shop, "orders", partners::FORGOTTEN.map(|order| event("order-paid", order)).collect(), || false)
            .await?;
        send(&self.shop, "orders", vec![event("order-paid", 7001)], || false).await?;
        reply(transactions.rollback(decision("order-paid", 7001, Some("oncall")))).await?;
        // Refused, which opens a conflict.
        let _ = transactions.commit(decision("order-paid", 7001, None)).await;
        let (stream, route) = ("returns".into(), "refunded/mailer".into());
        let pause = pb::RouteRequest { stream, route, by: Some("oncall".into()), reason: None };
        reply(OperationsClient::new(self.shop.clone()).pause_route(pause)).await?;
        Ok(())
    }

    async fn trade(&self) -> anyhow::Result<Infallible> {
        let (mut next, mut ticks) = (STUCK_ORDER + 2, 0.0_f64);
        loop {
            ticks += 1.0;
            let count = 5.0 + 2.0 * (ticks / 130.0).sin() + (ticks / 37.0).sin() + 2.0 * fastrand::f64();
            let orders = next..next + count as u64;
            let events =
                |topic, every| orders.clone().filter(move |it| it % every == 0).map(move |it| event(topic, it));
            // Now and then a producer vanishes before its commit, and a check-back settles it.
            let usually = || fastrand::u8(..) > 1;
            let sent = tokio::try_join!(
                send(
                    &self.shop,
                    "orders",
                    events("order-paid", 1).chain(events("order-shipped", 2)).collect(),
                    usually
                ),
                send(&self.shop, "returns", events("refunded", 40).collect(), || true),
                send(&self.payments, "cards", events("captured", 1).collect(), usually),
            );
            if let Err(error) = sent {
                carry_on(error).await;
            }
            next = orders.end;
            sleep(TICK).await;
        }
    }
}
