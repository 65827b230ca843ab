//! The rules of the Rust SDK's fenced transaction.

use crate::shop::*;
use crate::support::*;
use futures_util::future::BoxFuture;
use sqlx::Pool;
use std::time::Duration;
use tmc_client::sql::{Dialect, FenceError, FencedBuilder, FencedProducer, FencedTransaction};
use tmc_client::{Client, Message};
use tmc_testbed::{Http, Server};

with_sqlx!(
    a_message_shares_the_fate_of_its_savepoint,
    a_transaction_that_the_database_aborted_sends_nothing,
    nothing_commits_after_a_failed_send_or_long_after_its_prepare,
    the_sdk_deletes_only_spent_rows,
);

/// What tests need of either database.
pub trait Sql: Dialect {
    fn run<'a>(on: &'a mut Self::Connection, sql: &'static str) -> BoxFuture<'a, sqlx::Result<()>>;
}

macro_rules! sql {
    ($($database:ty),*) => {$(
        impl Sql for $database {
            fn run<'a>(on: &'a mut Self::Connection, sql: &'static str) -> BoxFuture<'a, sqlx::Result<()>> {
                Box::pin(async move { sqlx::Executor::execute(on, sql).await.map(drop) })
            }
        }
    )*};
}

sql!(sqlx::Postgres, sqlx::MySql);

pub async fn connect<DB: Sql>(url: &str) -> Pool<DB> {
    Pool::connect(url).await.unwrap()
}

pub fn message(body: &str) -> Message {
    Message::new("t", body)
}

async fn builder<DB: Sql>(shop: &Shop, server: &Server) -> FencedBuilder<DB> {
    Client::new(&server.address()).unwrap().producer().fenced("shop", connect(&shop.url).await)
}

async fn open<DB: Sql>(shop: &Shop) -> (Server, Http, FencedProducer<DB>) {
    let (server, tmc) = shop.with_fence("", &["check.after = '1h'"]).await;
    let producer = builder(shop, &server).await.connect().await.unwrap();
    (server, tmc, producer)
}

async fn paying<DB: Sql>(producer: &FencedProducer<DB>) -> FencedTransaction<DB> {
    let mut sql = producer.begin().await.unwrap();
    DB::run(&mut sql, "INSERT INTO payments VALUES ('7')").await.unwrap();
    sql
}

async fn a_message_shares_the_fate_of_its_savepoint<DB: Sql>(shop: Shop) {
    let (_server, tmc, producer) = open::<DB>(&shop).await;
    let mut sql = paying(&producer).await;
    let dropped = sql.send(message("dropped")).await.unwrap();
    drop(sql);
    tmc.reaches(&dropped, "rolled_back").await;

    // In a task, to show that the futures can move between threads.
    let work = tokio::spawn(async move {
        let mut sql = paying(&producer).await;
        let before = sql.send(message("before")).await.unwrap();
        DB::run(&mut sql, "SAVEPOINT mine").await.unwrap();
        let undone = sql.send(message("undone")).await.unwrap();
        DB::run(&mut sql, "ROLLBACK TO SAVEPOINT mine").await.unwrap();
        let after = sql.send(message("after")).await.unwrap();
        assert_eq!(sql.commit().await.unwrap().ids, [before, after]);
        undone
    });
    tmc.reaches(&work.await.unwrap(), "rolled_back").await;
    assert_eq!(tmc.consume("g", 2).await, ["before", "after"]);
    assert_eq!(shop.column("SELECT * FROM payments").await, ["7"]);
}

/// Makes the database abort a transaction that has paid order 7, and swallows the error.
pub async fn abort<DB: Sql>(shop: &Shop, sql: &mut DB::Connection) {
    if shop.pick(true, false) {
        return assert!(DB::run(sql, "SELECT 1 / 0").await.is_err());
    }
    // MySQL ends the lighter of two transactions in a deadlock.
    let mut heavy = shop.sql.begin();
    for order in 10..40 {
        heavy.execute(format!("INSERT INTO payments VALUES ('{order}')")).await.unwrap();
    }
    let waits = heavy.execute("INSERT INTO payments VALUES ('7')");
    let (waited, lost) = tokio::join!(waits, DB::run(sql, "INSERT INTO payments VALUES ('10')"));
    assert!(waited.is_ok() && lost.unwrap_err().to_string().contains("Deadlock"));
    heavy.rollback().await;
}

async fn a_transaction_that_the_database_aborted_sends_nothing<DB: Sql>(shop: Shop) {
    let (_server, tmc, producer) = open::<DB>(&shop).await;
    for sends in [[true, false], [false, true], [true, true], [false, false]] {
        let mut sql = paying(&producer).await;
        if sends[0] {
            sql.send(message("before")).await.unwrap();
        }
        abort::<DB>(&shop, &mut sql).await;
        if sends[1] {
            sql.send(message("after")).await.unwrap_err();
        }
        let is_sure = matches!(sql.commit().await.unwrap_err(), FenceError::RolledBack(_));
        assert_eq!(is_sure, shop.pick(true, false));
    }
    for id in tmc.listed("").await {
        tmc.act(&id, "check").await;
        tmc.reaches(&id, "rolled_back").await;
    }
    assert_eq!(tmc.listed("").await.len(), shop.pick(4, 2));
    assert!(shop.column("SELECT * FROM payments").await.is_empty());
}

async fn nothing_commits_after_a_failed_send_or_long_after_its_prepare<DB: Sql>(shop: Shop) {
    let (server, tmc, producer) = open::<DB>(&shop).await;
    let mut sql = paying(&producer).await;
    sql.send(Message::new("nowhere", "")).await.unwrap_err();
    let after_failure = sql.send(message("paid")).await.unwrap();
    assert!(matches!(sql.commit().await, Err(FenceError::RolledBack(_))));

    let limit = Duration::from_millis(50);
    let producer = builder::<DB>(&shop, &server).await.commit_within(limit).connect().await.unwrap();
    let mut sql = paying(&producer).await;
    let too_old = sql.send(message("paid")).await.unwrap();
    tokio::time::sleep(2 * limit).await;
    assert!(sql.commit().await.unwrap_err().to_string().ends_with("its messages were prepared over 50ms ago"));
    for id in [after_failure, too_old] {
        assert_eq!(tmc.look(&id).await["state"], "rolled_back");
    }
    assert!(shop.column("SELECT * FROM payments").await.is_empty());
}

async fn the_sdk_deletes_only_spent_rows<DB: Sql>(shop: Shop) {
    let (server, tmc) = start(&stream(&[TO_QUEUE, "check.after = '1h'"], &[])).await;
    prepare_all(&tmc, ["decided", "undecided"].map(in_fence)).await;
    let mut rows = Vec::from_iter((0..600).map(|number| (format!("old rollback {number}"), "rollback", 31)));
    let others = [("decided", 40), ("undecided", 40), ("unknown", 29), ("unknown for long", 31)];
    rows.extend(others.map(|(id, days)| (id.into(), "commit", days)));
    rows.push(("young rollback".into(), "rollback", 29));
    shop.add_fence_rows("default", rows).await;
    let keep = (Duration::from_secs(1), Duration::from_secs(30 * 24 * 3600));
    let producer = builder::<DB>(&shop, &server).await.answer_check_backs().keep_rows(keep.0, keep.1);
    let _producer = producer.connect().await.unwrap();
    shop.fence_shrinks_to(&["decided", "undecided", "unknown", "young rollback"]).await;
    tmc.act("decided", "commit").await.ok();
    shop.fence_shrinks_to(&["undecided", "unknown", "young rollback"]).await;
    assert_is_a_second_old(&tmc.look("decided").await);
}

/// Connects a producer that answers check-backs, for tests of databases that it must not trust.
pub async fn answering<DB: Sql>(url: &str) -> (Server, Http, FencedProducer<DB>) {
    let (server, tmc) = start(&stream(&[TO_QUEUE, QUICK_CHECK], &[])).await;
    let producer = Client::new(&server.address()).unwrap().producer().fenced("shop", connect(url).await);
    let producer = producer.answer_check_backs().connect().await.unwrap();
    (server, tmc, producer)
}
