//! The check-back by business key.

use crate::shop::*;
use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Http, Server};

on!([postgres, mysql]:
    a_row_commits_at_once_and_its_absence_rolls_back_only_in_time,
    only_a_count_or_a_boolean_is_a_verdict,
    a_shared_key_settles_neither_transaction,
);
on!([postgres]: a_sibling_that_is_prepared_while_the_check_is_out_counts);

const LOOK: &str = "SELECT 1 FROM payments WHERE order_id = ?; ";
const SHARED: &str = "by business key, which the transaction";

async fn asking(shop: &Shop, query: &str, max_transaction_time: &str) -> (Server, Http) {
    let database =
        format!("[apps.default.databases.shop]\nurl = '{}'\n", shop.grant_as_in("choosing.md", "payments").await);
    let check = format!("check = {{ after = '20ms', database = 'shop', query = {query:?} }}");
    start(&(database + &stream(&[TO_QUEUE, &check, &format!("max_transaction_time = '{max_transaction_time}'")], &[])))
        .await
}

fn keyed(id: &str, key: &str) -> Value {
    with(one(id), json!({"business_key": key}))
}

async fn a_row_commits_at_once_and_its_absence_rolls_back_only_in_time(shop: Shop) {
    let (_server, tmc) = asking(&shop, LOOK, "2s").await;
    shop.run("INSERT INTO payments VALUES ('7')").await;
    prepare_all(&tmc, [keyed("paid", "7"), keyed("unpaid", "8' OR '1' = '1"), one("keyless")]).await;
    assert_eq!(tmc.reaches("paid", "committed").await["checks"], 1);
    tmc.prepare(with(keyed("fenced", "7"), json!({"fence": "elsewhere"}))).await;
    assert_eq!(hears(&tmc, "fenced", "names the fence").await, "prepared");
    let unpaid = tmc.reaches("unpaid", "rolled_back").await;
    assert!(time(&unpaid["decision"]["at"]).duration_since(time(&unpaid["prepared_at"])).as_secs() >= 2);
    assert_eq!(hears(&tmc, "keyless", "no business key").await, "prepared");
}

async fn only_a_count_or_a_boolean_is_a_verdict(shop: Shop) {
    shop.run("INSERT INTO payments VALUES ('7')").await;
    for query in [
        "SELECT count(*) FROM payments WHERE order_id = ? -- one row either way",
        "SELECT EXISTS (SELECT 1 FROM payments WHERE order_id = ?)",
    ] {
        let (_server, tmc) = asking(&shop, query, "0s").await;
        prepare_all(&tmc, [keyed("paid", "7"), keyed("unpaid", "8")]).await;
        tmc.reaches("paid", "committed").await;
        tmc.reaches("unpaid", "rolled_back").await;
    }
    let (_server, tmc) = asking(&shop, "SELECT 'failed' AS status FROM payments WHERE order_id = ?", "0s").await;
    tmc.prepare(keyed("odd", "7")).await;
    assert_eq!(hears(&tmc, "odd", "one count or boolean").await, "prepared");
}

async fn a_shared_key_settles_neither_transaction(shop: Shop) {
    let (_server, tmc) = asking(&shop, LOOK, "3m").await;
    shop.run("INSERT INTO payments VALUES ('7'), ('8')").await;
    prepare_all(&tmc, [keyed("first", "7"), keyed("retry", "7")]).await;
    assert_eq!([hears(&tmc, "first", SHARED).await, hears(&tmc, "retry", SHARED).await], ["in_doubt"; 2]);
    tmc.act("retry", "rollback").await.ok();
    tmc.reaches("first", "committed").await;

    // The row is that of a transaction which has finished, and is then forgotten.
    tmc.publish(keyed("finished", "8")).await;
    tmc.prepare(keyed("crashed", "8")).await;
    assert_eq!(hears(&tmc, "crashed", SHARED).await, "in_doubt");
    tmc.delete(&format!("{TRANSACTIONS}/finished?force=true")).await.ok();
    let checks = tmc.look("crashed").await["checks"].as_u64().unwrap();
    let later = tmc
        .until(&format!("{TRANSACTIONS}/crashed"), |it| {
            it["checks"].as_u64() > Some(checks + 1) || it["state"] != "in_doubt"
        })
        .await;
    assert_eq!(later["state"], "in_doubt");
}

async fn a_sibling_that_is_prepared_while_the_check_is_out_counts(shop: Shop) {
    let (_server, tmc) = asking(&shop, LOOK, "3m").await;
    let mut retry = shop.sql.begin();
    retry.execute("LOCK TABLE payments").await.unwrap();
    tmc.prepare(keyed("crashed", "7")).await;
    let waiting = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'payments'::regclass";
    tmc_testbed::eventually("the check waits", async || !shop.column(waiting).await.is_empty()).await;
    tmc.prepare(with(keyed("retry", "7"), json!({"check_after": "1h"}))).await;
    retry.commit_after(&["INSERT INTO payments VALUES ('7')".into()]).await.unwrap();
    assert_eq!(hears(&tmc, "crashed", SHARED).await, "in_doubt");
}
