//! The Rust SDK's inbox.

use crate::sdk::{Sql, abort, connect, message};
use crate::shop::*;
use crate::support::*;
use futures_util::future::join_all;
use serde_json::json;
use std::time::Duration;
use tmc_client::Client;
use tmc_client::sql::Inbox;
use tmc_testbed::{Kafka, RabbitMq, eventually};
use tokio::task::block_in_place;

with_sqlx!(
    of_many_consumers_with_one_message_only_one_does_the_work,
    work_that_does_not_commit_leaves_the_message_new,
    old_rows_are_pruned,
    a_consumer_can_send_in_the_same_transaction,
);

const CREDIT: &str = "UPDATE account SET balance = balance + 1";

async fn with_account<DB: Sql>(shop: &Shop, consumer: &str) -> Inbox<DB> {
    shop.run("CREATE TABLE IF NOT EXISTS account AS SELECT 0 AS balance").await;
    Inbox::new(connect(&shop.url).await, consumer)
}

/// Returns whether the message was new.
async fn credit<DB: Sql>(inbox: &Inbox<DB>, id: &str) -> sqlx::Result<bool> {
    let Some(mut sql) = inbox.begin(id).await? else { return Ok(false) };
    DB::run(&mut sql, CREDIT).await?;
    sql.commit().await.map(|()| true)
}

async fn balance(shop: &Shop) -> String {
    shop.column("SELECT balance FROM account").await.concat()
}

async fn of_many_consumers_with_one_message_only_one_does_the_work<DB: Sql>(shop: Shop) {
    let inbox = with_account::<DB>(&shop, "bank").await;
    let task = |_| {
        let inbox = inbox.clone();
        tokio::spawn(async move { credit(&inbox, "a").await.unwrap() })
    };
    assert_eq!(join_all((0..8).map(task)).await.into_iter().filter(|was_new| *was_new.as_ref().unwrap()).count(), 1);
    assert!(credit(&inbox, "A").await.unwrap() && credit(&inbox, "a ").await.unwrap());
    assert!(credit(&with_account::<DB>(&shop, "audit").await, "a").await.unwrap());
    for id in ["", &"a".repeat(256)] {
        assert!(credit(&inbox, id).await.unwrap_err().to_string().contains("1 to 255 bytes"));
    }
    assert_eq!(balance(&shop).await, "4");
}

async fn work_that_does_not_commit_leaves_the_message_new<DB: Sql>(shop: Shop) {
    let inbox = with_account::<DB>(&shop, "bank").await;
    let mut dropped = inbox.begin("a").await.unwrap().unwrap();
    DB::run(&mut dropped, CREDIT).await.unwrap();
    drop(dropped);
    let mut aborted = inbox.begin("a").await.unwrap().unwrap();
    DB::run(&mut aborted, "INSERT INTO payments VALUES ('7')").await.unwrap();
    abort::<DB>(&shop, &mut aborted).await;
    aborted.commit().await.unwrap_err();
    assert!(credit(&inbox, "a").await.unwrap());
    assert_eq!(balance(&shop).await, "1");
}

async fn old_rows_are_pruned<DB: Sql>(shop: Shop) {
    let row = |(consumer, id, hours)| format!("('{consumer}', '{id}', now() - INTERVAL '{hours}' HOUR)");
    let mut rows = vec![("bank", "kept".to_owned(), 7 * 24 - 1), ("audit", "another".into(), 9000)];
    rows.extend((0..600).map(|number| ("bank", number.to_string(), 7 * 24 + 1)));
    shop.run(&format!("INSERT INTO tmc_inbox VALUES {}", Vec::from_iter(rows.into_iter().map(row)).join(", "))).await;
    let _inbox = Inbox::<DB>::new(connect(&shop.url).await, "bank");
    let left = async || shop.column("SELECT id FROM tmc_inbox").await;
    eventually("the old rows are gone", async || left().await.len() <= 2).await;
    assert_eq!(left().await, ["another", "kept"]);

    let brief = Inbox::<DB>::keeping(connect(&shop.url).await, "brief", Duration::from_secs(1));
    brief.begin("soon gone").await.unwrap().unwrap().commit().await.unwrap();
    eventually("a later round prunes", async || left().await.len() == 2).await;
}

async fn a_consumer_can_send_in_the_same_transaction<DB: Sql>(shop: Shop) {
    let ((server, tmc), inbox) = (shop.with_fence("", &[]).await, with_account::<DB>(&shop, "bank").await);
    let producer = Client::new(&server.address()).unwrap().producer().fenced("shop", connect::<DB>(&shop.url).await);
    let producer = producer.connect().await.unwrap();
    for _ in 0..2 {
        let mut sql = producer.begin().await.unwrap();
        if inbox.record(&mut sql, "a").await.unwrap() {
            sql.send(message("answer")).await.unwrap();
        }
        sql.commit().await.unwrap();
    }
    assert_eq!(tmc.listed("").await.len(), 1);
    assert_eq!(tmc.consume("g", 1).await, ["answer"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_message_has_one_effect_however_often_kafka_rabbitmq_and_the_queue_bring_it() {
    const MESSAGES: usize = 20;
    let (postgres, mysql) = (Shop::postgres().await, Shop::mysql().await);
    let (kafka, rabbitmq) = block_in_place(|| (Kafka::start(), RabbitMq::start()));
    kafka.create_topic("t", 1, &[]).await;
    rabbitmq.create_queue("t", &[]).await;
    let (server, tmc) = start(&format!(
        "destinations.kafka = {{ kind = 'kafka', brokers = ['{}'] }}
        destinations.rabbitmq = {{ kind = 'rabbitmq', url = '{}' }}
        apps.default.streams.default.routes = [{}]",
        kafka.address(),
        rabbitmq.url(),
        ["kafka", "rabbitmq", "queue"].map(|to| format!("{{ topic = 't', destination = '{to}' }}")).join(", "),
    ))
    .await;
    let consumer = Client::new(&server.address()).unwrap().consumer("t", "g").connect().await.unwrap();
    let (ids, mut from_queue) = (Vec::from_iter((0..MESSAGES).map(|number| number.to_string())), Vec::new());
    tmc.publish_all(ids.iter().map(|id| one(id))).await;
    for round in 0..2 {
        for _ in &ids {
            let delivery = consumer.receive(tmc_testbed::PATIENCE).await.unwrap().unwrap();
            from_queue.push(delivery.id().to_owned());
            consumer.ack(delivery).await.unwrap();
        }
        for id in ids.iter().filter(|_| round == 0) {
            tmc.reaches(id, "delivered").await;
            tmc.act_with(id, "resend", json!({"by": "on-call"})).await.ok();
        }
    }
    let mut sources = vec![("queue", from_queue)];
    for (name, reader) in [("kafka", kafka.read("t")), ("rabbitmq", rabbitmq.read("t"))] {
        reader.until(|seen| seen.len() >= 2 * MESSAGES).await;
        sources.push((name, reader.all().iter().map(|arrival| arrival.id().into()).collect()));
    }
    credit_each::<sqlx::Postgres>(&postgres, &sources).await;
    credit_each::<sqlx::MySql>(&mysql, &sources).await;
    assert_eq!([balance(&postgres).await, balance(&mysql).await], [(); 2].map(|()| (4 * MESSAGES).to_string()));
}

/// Each source feeds a consumer of its own, and one more that hears all three.
async fn credit_each<DB: Sql>(shop: &Shop, sources: &[(&str, Vec<String>)]) {
    let hears_all = with_account::<DB>(shop, "all").await;
    for (name, ids) in sources {
        let inbox = with_account::<DB>(shop, name).await;
        for id in ids {
            credit(&inbox, id).await.unwrap();
            credit(&hears_all, id).await.unwrap();
        }
    }
}
