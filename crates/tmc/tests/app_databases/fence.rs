//! TMC runs the fence.

use crate::shop::*;
use crate::support::*;
use itertools::sorted;
use serde_json::json;
use std::time::Duration;
use tmc_sql::ErrorKind;
use tmc_testbed::{Endpoint, Proxy, Reaction, eventually};

on!([postgres, mysql, mariadb]:
    one_batch_settles_all_but_the_transactions_that_are_open,
    producers_that_race_the_fence_all_get_the_right_verdict,
    a_row_goes_only_once_it_is_of_no_more_use,
);
on!([postgres]: a_fence_and_the_other_checkers_do_not_wait_for_each_other, a_missing_table_is_named);

const NO_VERDICT: &str = "the checker gave no verdict";

async fn one_batch_settles_all_but_the_transactions_that_are_open(shop: Shop) {
    let (_server, tmc) = shop.with_fence("", &[QUICK_CHECK]).await;
    // Ids that a collation, or text pasted into SQL, would take for one another.
    let committed = ["a", "b ", "{\"c\",d}", "e'); DROP TABLE tmc_fence; --", "é😀\\"].map(String::from);
    let mut crashed = Vec::from(["A", "a ", "b", "NULL", "$$"].map(String::from));
    crashed.extend((0..100).map(|number| format!("crashed-{number}")));
    for id in &committed {
        shop.commit(id).await;
    }
    let (commits, aborts) = (shop.begin("commits").await.unwrap(), shop.begin("aborts").await.unwrap());
    let ids = ["commits", "aborts"].into_iter().chain(committed.iter().chain(&crashed).map(String::as_str));
    prepare_all(&tmc, ids.map(in_fence)).await;

    eventually("only the open ones are left", async || tmc.listed("state=prepared").await.len() == 2).await;
    assert!(sorted(tmc.listed("state=committed").await).eq(sorted(committed)));
    assert!(sorted(tmc.listed("state=rolled_back&limit=1000").await).eq(sorted(crashed)));
    assert_eq!(hears(&tmc, "crashed-0", "by the fence").await, "rolled_back");
    assert_eq!(tmc.look("crashed-0").await["checks"], 1);
    assert_eq!(shop.begin("crashed-0").await.err().unwrap().kind, ErrorKind::Duplicate);

    assert_eq!([hears(&tmc, "commits", NO_VERDICT).await, hears(&tmc, "aborts", NO_VERDICT).await], ["prepared"; 2]);
    commits.commit().await.unwrap();
    aborts.rollback().await;
    tmc.reaches("commits", "committed").await;
    tmc.reaches("aborts", "rolled_back").await;
    assert_eq!(shop.column("SELECT count(*) FROM tmc_fence").await, ["112"]);
}

async fn producers_that_race_the_fence_all_get_the_right_verdict(shop: Shop) {
    let (_server, tmc) = shop.with_fence("", &["check.after = '5ms'"]).await;
    let produce = async |producer: usize| {
        let mut committed = Vec::new();
        for id in (0..25).map(|number| format!("{producer}-{number}")) {
            tmc.prepare(in_fence(&id)).await;
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..15))).await;
            match shop.begin(&id).await {
                Ok(business) if fastrand::u8(..4) == 0 => business.rollback().await,
                Ok(business) => committed.extend(business.commit().await.is_ok().then_some(id)),
                Err(error) => assert!(matches!(error.kind, ErrorKind::Duplicate | ErrorKind::Deadlock), "{error}"),
            }
        }
        committed
    };
    let committed = futures_util::future::join_all((0..8).map(produce)).await.concat();
    eventually("all are decided", async || tmc.listed("state=prepared").await.is_empty()).await;
    assert!(sorted(tmc.listed("state=committed&limit=1000").await).eq(sorted(committed)));
}

async fn a_row_goes_only_once_it_is_of_no_more_use(shop: Shop) {
    let (_server, tmc) = shop.with_fence("keep_commits = '1s'", &["check.after = '1h'"]).await;
    for id in ["decided", "undecided", "conflict"] {
        tmc.prepare(in_fence(id)).await;
    }
    tmc.act_with("conflict", "rollback", json!({"by": "on-call"})).await.ok();
    tmc.act("conflict", "commit").await.refused(409, "already_rolled_back");
    let mut rows = Vec::from_iter((0..1500).map(|number| (format!("expired {number}"), "commit", 4)));
    let commits = [("undecided", 400), ("decided", 400), ("conflict", 400), ("too young to have expired", 2)];
    rows.extend(commits.map(|(id, days)| (id.into(), "commit", days)));
    rows.extend([("young rollback".into(), "rollback", 29), ("zz old rollback".into(), "rollback", 31)]);
    let _open = shop.begin("open").await.unwrap();
    shop.add_fence_rows("other", vec![("of another stream".into(), "rollback", 400)]).await;
    shop.add_fence_rows("default", rows).await;

    let mut kept =
        vec!["conflict", "decided", "of another stream", "too young to have expired", "undecided", "young rollback"];
    shop.fence_shrinks_to(&kept).await;
    tmc.act("decided", "commit").await.ok();
    kept.remove(1);
    shop.fence_shrinks_to(&kept).await;
    assert_is_a_second_old(&tmc.look("decided").await);
}

async fn a_fence_and_the_other_checkers_do_not_wait_for_each_other(shop: Shop) {
    let proxy = Proxy::to(shop.port);
    let url = shop.url_at(proxy.port());
    let (mut server, tmc) = start(&fenced(&url, "", &[QUICK_CHECK])).await;
    // More than the stream keeps in memory of its due checks, and nobody to ask about them.
    prepare_all(&tmc, (0..5000).map(|number| one(&format!("plain-{number}")))).await;
    tmc.prepare(in_fence("behind")).await;
    assert_eq!(tmc.reaches("behind", "rolled_back").await["checks"], 1);
    assert_eq!(tmc.look("plain-0").await["checks"], 0);

    let endpoint = Endpoint::start();
    endpoint.react(|question| {
        let question: serde_json::Value = serde_json::from_slice(&question.body).unwrap();
        Reaction::ok(json!({"commit": each(&question["transactions"], "id")}).to_string())
    });
    server.configure(&fenced(&url, "", &[QUICK_CHECK, &format!("check.url = '{}'", endpoint.url())]));
    proxy.stall();
    server.crash_and_restart().await;
    prepare_all(&tmc, (0..5000).map(|number| in_fence(&format!("fenced-{number}")))).await;
    tmc.prepare(with(one("elsewhere"), json!({"fence": "not configured"}))).await;
    tmc.reaches("elsewhere", "committed").await;
    tmc.reaches("plain-4999", "committed").await;

    proxy.heal().await;
    eventually("all are decided", async || tmc.listed("state=prepared").await.is_empty()).await;
    assert_eq!(shop.column("SELECT count(*) FROM tmc_fence").await, ["5001"]);
    assert_eq!(tmc.get("/v1/status").await.ok()["streams"][0]["counts"]["committed"], 5001);
}

async fn a_missing_table_is_named(shop: Shop) {
    let url = shop.grant_as_in("fence.md", "tmc_fence").await;
    shop.run("ALTER TABLE tmc_fence RENAME TO hidden").await;
    let (server, tmc) = start(&fenced(&url, "keep_commits = '1s'", &[QUICK_CHECK])).await;
    tmc.prepare(in_fence("a")).await;
    assert_eq!(hears(&tmc, "a", "`tmc fence schema postgres`").await, "prepared");
    alert(&tmc, "fence", "`tmc fence schema postgres`").await;
    shop.run("ALTER TABLE hidden RENAME TO tmc_fence").await;
    tmc.reaches("a", "rolled_back").await;
    tmc.until("/v1/status", |status| status["alerts"] == json!([])).await;
    assert!(!server.log().contains("hunter2"));
}
