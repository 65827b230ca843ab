use super::{MYSQL, POSTGRES, Source};
use crate::Subject;
use crate::cases::{acquire, change_something, compare, load, name, until_forgotten, whole_list};
use crate::model::{Kept, Model};
use futures_util::FutureExt;
use std::time::Duration;
use tmc_engine::Store;
use tmc_engine::store::{Batch, Key, Loaded, Mark, StoreError};
use tmc_lifecycle::Time;
use tmc_sql::ErrorKind;
use tmc_stores::sql::{SqlOptions, SqlStore};
use tmc_testbed::{Proxy, eventually};
use tokio::time::{sleep, timeout};

fn lock_epoch(task: u8) -> String {
    format!("SELECT epoch FROM tmc_epochs WHERE stream = {} AND task = {task} FOR UPDATE", name("shop", "orders").key())
}

/// Checkpoints begin 400 ms after a write and cover its first 200, so the crashes come before, in and after them, and
/// with versions in the tables that are ahead of what has left the journal.
pub async fn a_crash_at_any_moment_loses_nothing(mut source: Source) {
    let (mut model, mut random) = (Model::default(), fastrand::Rng::with_seed(2));
    for lifetime in [0, 390, 400, 405, 410, 420, 500, 0] {
        let store = source.open().await;
        assert_eq!(store.rows(&name("shop", "orders")).await.unwrap(), Vec::from_iter(model.rows.clone()));
        let tenure = acquire(&store).await;
        for _ in 0..5 {
            compare(&model, &tenure, &mut random).await;
        }
        let mut lifetime = std::pin::pin!(sleep(Duration::from_millis(lifetime)));
        loop {
            (0..5).for_each(|_| change_something(&mut model, &mut random));
            tenure.write(model.take_batch()).await.unwrap();
            if timeout(Duration::from_millis(10), &mut lifetime).await.is_ok() {
                break;
            }
        }
    }
    let tenure = acquire(&source.open().await).await;
    source.settle().await;
    for list in (0..3).map(whole_list) {
        assert_eq!(tenure.scan(std::slice::from_ref(&list)).await.unwrap(), [model.scan(&list)]);
    }
    let keys = Vec::from_iter(model.transactions.keys().copied().map(Key::Seq));
    assert!(
        tenure.load(&keys, usize::MAX).await.unwrap() == Vec::from_iter(model.transactions.values().map(Kept::loaded))
    );
}

pub async fn a_purge_leaves_nothing_behind(mut source: Source) {
    let (tenure, mut model) = (acquire(&source.open().await).await, Model::default());
    let finished = |seq: u64, at| {
        let marks = [Mark { list: 6, position: seq, ..Mark::default() }].into();
        Kept { marks, expires_from: Some(Time(at)), ..Kept::new(&seq.to_string()) }
    };
    (1..=200).for_each(|seq| _ = model.put(seq, finished(seq, 100 + seq / 50)));
    model.put(201, Kept { record: vec![1; 3 << 19], status: vec![2; 50_000], ..finished(201, 200) });
    tenure.write(model.take_batch()).await.unwrap();
    tenure.purge(Time(1000)).await.unwrap();
    until_forgotten(&tenure, 201).await;
    // One that expires before all that has been purged, and a late version of one that is gone.
    tenure.write(model.put(202, finished(202, 5)).put(1, finished(7, 5)).take_batch()).await.unwrap();
    tenure.purge(Time(1000)).await.unwrap();
    until_forgotten(&tenure, 202).await;
    for table in ["transactions", "marks", "parts", "journal"] {
        eventually(table, async || source.count(table).await == 0).await;
    }
}

/// A write that is no longer polled stops, perhaps halfway through a statement, as it would in a frozen process.
pub async fn a_frozen_owner_is_pushed_out(mut source: Source) {
    let frozen = acquire(&source.open().await).await;
    let mut write =
        frozen.write(Model::default().put(1, Kept { record: vec![1; 48 << 20], ..Kept::new("late") }).take_batch());
    loop {
        assert!((&mut write).now_or_never().is_none(), "the write ended before it was seen to hold its lock");
        match source.database.query(format!("{} NOWAIT", lock_epoch(0))).await {
            Ok(_) => sleep(Duration::from_millis(5)).await,
            Err(error) => break assert_eq!(error.kind, ErrorKind::LockTimeout),
        }
    }
    let current = acquire(&source.open().await).await;
    assert!(matches!(write.await, Err(StoreError::Failed(_))));
    assert_eq!(load(&current, Key::Id("late")).await, Loaded::Absent);
    assert_eq!(source.count("journal").await, 0);
}

pub async fn writes_wait_for_a_checkpoint_that_is_held_up(mut source: Source) {
    let (tenure, mut model) = (acquire(&source.open().await).await, Model::default());
    let mut obstacle = source.database.begin();
    obstacle.query(lock_epoch(1)).await.unwrap();
    tenure.write(model.put(1, Kept { record: vec![1; 17 << 20], ..Kept::new("large") }).take_batch()).await.unwrap();
    let mut write = tenure.write(model.put(2, Kept::new("waits")).take_batch());
    assert!(timeout(Duration::from_millis(300), &mut write).await.is_err());
    obstacle.rollback().await;
    write.await.unwrap();
    assert_eq!(load(&tenure, Key::Id("waits")).await, model.transactions[&2].loaded());
}

#[tokio::test]
async fn a_store_outlasts_a_broken_link() {
    for (source, port) in [(Source::postgres(), POSTGRES.port()), (Source::mysql(), MYSQL.port())] {
        let (proxy, mut model) = (Proxy::to(port), Model::default());
        let url = source.url.replace(&format!(":{port}/"), &format!(":{}/", proxy.port()));
        let store: std::sync::Arc<dyn Store> = SqlStore::new(&url, SqlOptions::default()).unwrap();
        proxy.cut().await;
        assert!(matches!(store.check().await, Err(StoreError::Failed(_))));
        proxy.heal().await;
        let tenure = acquire(&store).await;

        // Every idle connection is now dead.
        proxy.cut().await;
        proxy.heal().await;
        tenure.write(model.put(1, Kept::new("kept")).take_batch()).await.unwrap();

        // The checkpoint fails, and the tenure with it.
        proxy.cut().await;
        eventually("the tenure has broken", async || {
            tenure.load(&[], 0).await.is_err() || source.count("journal").await == 0
        })
        .await;
        assert!(matches!(tenure.write(Batch::default()).await, Err(StoreError::Failed(_))));
        proxy.heal().await;
        assert!(matches!(tenure.write(Batch::default()).await, Err(StoreError::Failed(_))));
        assert_eq!(load(&acquire(&store).await, Key::Id("kept")).await, model.transactions[&1].loaded());
    }
}

#[tokio::test]
async fn a_url_with_two_hosts_follows_a_promotion() {
    let primary = tmc_testbed::Postgres::start();
    let standby = primary.add_standby();
    let url = standby.url("postgres").replace("/postgres@", &format!("/postgres@127.0.0.1:{},", primary.port()));
    let mut source = Source::made_by(|_| url);
    let (store, mut model) = (source.open().await, Model::default());
    acquire(&store).await.write(model.put(1, Kept::new("kept")).take_batch()).await.unwrap();
    primary.service.stop();
    assert!(matches!(store.check().await, Err(StoreError::Failed(_))));
    standby.promote();
    assert_eq!(load(&acquire(&store).await, Key::Id("kept")).await, model.transactions[&1].loaded());
}

#[tokio::test]
async fn a_journal_with_a_gap_is_refused() {
    let mut source = Source::postgres();
    let (store, mut model) = (source.open().await, Model::default());
    let tenure = acquire(&store).await;
    let mut obstacle = source.database.begin();
    obstacle.query(lock_epoch(1)).await.unwrap();
    for seq in 1..=3 {
        tenure.write(model.put(seq, Kept::new(&seq.to_string())).take_batch()).await.unwrap();
    }
    drop(tenure);
    obstacle.execute("DELETE FROM tmc_shop_orders_journal WHERE part = 1").await.unwrap();
    obstacle.commit().await.unwrap();
    let refusal = store.acquire(&name("shop", "orders")).await.err();
    assert!(
        matches!(refusal, Some(StoreError::Unusable(why)) if why.contains("rows of tmc_shop_orders_journal are missing"))
    );
}

/// The epoch stays as it was, as after a restore or the promotion of a replica that lagged.
pub async fn an_owner_does_not_write_on_in_a_database_that_has_gone_back(mut source: Source) {
    let (store, mut model) = (source.open().await, Model::default());
    let tenure = acquire(&store).await;
    tenure.write(model.put(1, Kept::new("kept")).take_batch()).await.unwrap();
    source.settle().await;
    tenure.write(model.put(2, Kept::new("lost")).take_batch()).await.unwrap();
    source.settle().await;
    source.database.execute("DELETE FROM tmc_shop_orders_transactions WHERE seq = 2").await.unwrap();
    source.database.execute("UPDATE tmc_epochs SET checkpointed = 1 WHERE task = 1").await.unwrap();
    let refusal = tenure.write(model.put(3, Kept::new("built on it")).take_batch()).await.unwrap_err();
    assert!(refusal.to_string().contains("has lost writes"), "{refusal}");

    let tenure = acquire(&store).await;
    assert_eq!(load(&tenure, Key::Id("kept")).await, model.transactions[&1].loaded());
    assert_eq!(load(&tenure, Key::Id("built on it")).await, tmc_engine::store::Loaded::Absent);
    tenure.write(Model::default().put(2, Kept::new("afresh")).take_batch()).await.unwrap();
}
