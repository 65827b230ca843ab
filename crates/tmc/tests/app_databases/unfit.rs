//! Databases whose answers could be wrong, or undone.

use crate::sdk::{Sql, answering};
use crate::shop::*;
use crate::support::*;
use serde_json::json;
use tmc_testbed::{Http, Postgres};
use tokio::task::block_in_place;

on!([mysql, mariadb]: a_read_only_or_unsynced_server_gives_no_verdict);

const EVERY_USE: [&str; 2] = [
    "check = { after = '20ms', database = 'shop', query = 'SELECT 1 FROM payments WHERE order_id = ?' }",
    "outboxes = [{ database = 'shop', table = 'payments', topic = 't', ordered = false, \
     columns = { id = 'order_id', payload = 'order_id' } }]",
];

async fn assert_every_use_is_refused<DB: Sql>(tmc: &Http, url: &str) {
    let (_server, asks_sdk, _producer) = answering::<DB>(url).await;
    asks_sdk.prepare(in_fence("fenced")).await;
    assert_eq!(hears(&asks_sdk, "fenced", "a replica or read-only").await, "prepared");

    tmc.prepare(in_fence("fenced")).await;
    tmc.prepare(with(one("queried"), json!({"business_key": "7"}))).await;
    for id in ["fenced", "queried"] {
        assert_eq!(hears(tmc, id, "a replica or read-only").await, "prepared");
    }
    for kind in ["fence", "outbox"] {
        alert(tmc, kind, "a replica or read-only").await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_standby_gives_no_verdict_until_it_is_promoted() {
    let primary = block_in_place(Postgres::start);
    let shop = Shop::on_postgres(&primary).await;
    let standby = block_in_place(|| primary.add_standby());
    shop.commit("fenced").await;
    let url = shop.url_at(standby.port());
    let (_server, tmc) = start(&fenced(&url, "", &EVERY_USE)).await;
    assert_every_use_is_refused::<sqlx::Postgres>(&tmc, &url).await;
    block_in_place(|| standby.promote());
    tmc.reaches("fenced", "committed").await;
}

/// TMC connects as root here, whose writes a read-only server would take.
async fn a_read_only_or_unsynced_server_gives_no_verdict(mut shop: Shop) {
    let _alone = shop.alone().await;
    shop.run("SET GLOBAL read_only = ON").await;
    let (mut server, tmc) = start(&fenced(&shop.url, "", &EVERY_USE)).await;
    assert_every_use_is_refused::<sqlx::MySql>(&tmc, &shop.url).await;

    shop.run("SET GLOBAL innodb_flush_log_at_trx_commit = 2; SET GLOBAL read_only = OFF").await;
    assert_eq!(hears(&tmc, "fenced", "innodb_flush_log_at_trx_commit is not 1").await, "prepared");
    shop.run("ALTER TABLE tmc_fence MODIFY app VARBINARY(50) NOT NULL, ENGINE=MyISAM").await;
    shop.run("SET GLOBAL innodb_flush_log_at_trx_commit = 1").await;
    assert_eq!(hears(&tmc, "fenced", "tmc_fence is not InnoDB").await, "prepared");
    assert_eq!(shop.column("SELECT count(*) FROM tmc_fence").await, ["0"]);

    shop.run("SET GLOBAL innodb_flush_log_at_trx_commit = 2; ALTER TABLE tmc_fence ENGINE=InnoDB").await;
    server.configure(&fenced(&shop.url, "allow_unsynced = true", &[]));
    server.crash_and_restart().await;
    tmc.reaches("fenced", "rolled_back").await;
    shop.run("SET GLOBAL innodb_flush_log_at_trx_commit = 1").await;
}

/// Such a server keeps commits in memory, where a kill loses them.
#[tokio::test(flavor = "multi_thread")]
async fn a_verdict_outlasts_a_crash_of_a_database_that_commits_without_waiting() {
    let settings = "synchronous_commit = off\nwal_writer_delay = 10s\nbgwriter_lru_maxpages = 0\nautovacuum = off";
    let postgres = block_in_place(|| Postgres::with_settings(settings));
    let shop = Shop::on_postgres(&postgres).await;
    let (_server, tmc) = shop.with_fence("", &[QUICK_CHECK]).await;
    let (_other, asks_sdk, _producer) = answering::<sqlx::Postgres>(&shop.url).await;
    shop.run("CHECKPOINT").await;
    for (tmc, id, state) in [
        (&tmc, "1", "committed"),
        (&tmc, "2", "rolled_back"),
        (&asks_sdk, "3", "committed"),
        (&asks_sdk, "4", "rolled_back"),
    ] {
        if state == "committed" {
            shop.commit(id).await;
        }
        tmc.prepare(in_fence(id)).await;
        tmc.reaches(id, state).await;
        block_in_place(|| postgres.service.restart());
        assert_eq!(shop.column("SELECT max(id) FROM tmc_fence").await, [id]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_fence_works_through_pgbouncer() {
    let postgres = block_in_place(Postgres::start);
    let (shop, pooler) = (Shop::on_postgres(&postgres).await, block_in_place(|| postgres.add_pgbouncer()));
    let url = pooler.url(shop.url.rsplit('/').next().unwrap());
    let (_server, tmc) = start(&fenced(&url, "", &[QUICK_CHECK])).await;
    let open = shop.begin("open").await.unwrap();
    prepare_all(&tmc, ["open", "crashed"].map(in_fence)).await;
    tmc.reaches("crashed", "rolled_back").await;
    open.commit().await.unwrap();
    tmc.reaches("open", "committed").await;
}
