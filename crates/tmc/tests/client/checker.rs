use crate::support::*;
use futures_util::future::join_all;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use tmc_client::{BoxError, Check, Producer, Transaction, Verdict};
use tmc_testbed::eventually;

/// Prepares transactions whose ids say what their checks do.
async fn abandon(producer: &Producer, ids: &[&str]) {
    for &id in ids {
        drop(producer.prepare(Transaction::new(message(id)).id(id).business_key("key")).await.unwrap());
    }
}

async fn as_the_id_says(check: Check) -> Result<Verdict, BoxError> {
    match check.id().split('-').next().unwrap() {
        "commit" => Ok(Verdict::Commit),
        "rollback" => Ok(Verdict::Rollback),
        "error" => Err("the database is down".into()),
        "panic" => panic!("a checker's fault"),
        "hang" => std::future::pending().await,
        _ => Ok(Verdict::Unknown),
    }
}

#[tokio::test]
async fn only_an_explicit_verdict_settles_and_a_bad_check_spoils_no_other() {
    let server = server(&shop("check = { after = '50ms' }\nmax_transaction_time = '0s'")).await;
    let unsettled = ["unknown", "error", "panic", "hang"];
    abandon(&producer(&server).await, &[&unsettled[..], &["commit", "rollback"]].concat()).await;
    let _checker = client(&server).producer().checker(as_the_id_says).connect().await.unwrap();
    reaches(&server, "commit", "committed").await;
    reaches(&server, "rollback", "rolled_back").await;
    for id in unsettled {
        eventually("it was checked", async || stored(&server, id).await["checks"] != 0).await;
        assert_eq!(stored(&server, id).await["state"], "prepared");
    }
}

#[tokio::test]
async fn a_checkers_error_goes_on_the_timeline() {
    let server = server(&shop("check = { after = '50ms' }")).await;
    abandon(&producer(&server).await, &["error"]).await;
    let _checker = client(&server).producer().checker(as_the_id_says).connect().await.unwrap();
    let timeline = async || stored(&server, "error").await["timeline"].to_string();
    eventually("the error is shown", async || timeline().await.contains("the database is down")).await;
}

#[tokio::test]
async fn a_fence_speaks_at_once_and_only_for_its_own_transactions() {
    let server = server(&shop("check = { after = '50ms' }")).await;
    abandon(&client(&server).producer().fence("other").connect().await.unwrap(), &["rollback-other"]).await;
    abandon(&producer(&server).await, &["commit-unfenced"]).await;
    let fenced = client(&server).producer().fenced_checker("ours", as_the_id_says).connect().await.unwrap();
    abandon(&fenced, &["rollback-ours"]).await;
    reaches(&server, "rollback-ours", "rolled_back").await;
    for id in ["rollback-other", "commit-unfenced"] {
        eventually("it was asked about", async || stored(&server, id).await["checks"] != 0).await;
        assert_eq!(stored(&server, id).await["state"], "prepared");
    }
}

#[tokio::test]
async fn a_plain_checkers_rollback_waits_even_if_the_transaction_names_a_fence() {
    let server = server(&shop("check = { after = '50ms' }")).await;
    let producer = client(&server).producer().fence("ours").checker(as_the_id_says).connect().await.unwrap();
    abandon(&producer, &["rollback"]).await;
    eventually("it was checked", async || stored(&server, "rollback").await["checks"] != 0).await;
    assert_eq!(stored(&server, "rollback").await["state"], "prepared");
}

#[tokio::test]
async fn a_checker_comes_back_after_a_restart_and_sees_the_whole_transaction() {
    let mut server = server(&shop("check = { after = '50ms' }")).await;
    let check = async |it: Check| {
        assert_eq!(
            (it.app(), it.stream(), it.business_key(), it.origin()),
            ("default", "shop", Some("key"), Some("h"))
        );
        assert_eq!((it.topics(), &*it.messages()[0].body), (&["t".to_owned()][..], &b"x"[..]));
        assert!(it.prepared_at().is_some());
        Ok(Verdict::Commit)
    };
    let _checker = client(&server).producer().checker(check).check_with_messages().connect().await.unwrap();
    server.crash_and_restart().await;
    abandon(&client(&server).producer().origin("h").connect().await.unwrap(), &["x"]).await;
    reaches(&server, "x", "committed").await;
}

#[tokio::test]
async fn checks_run_together_up_to_the_limit() {
    let server = server(&shop("check = { after = '50ms' }")).await;
    let producer = producer(&server).await;
    drop(join_all((0..200).map(|_| producer.prepare(message("a")))).await);
    let gauge = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared = gauge.clone();
    let check = move |_| {
        let gauge = shared.clone();
        async move {
            gauge.1.fetch_max(gauge.0.fetch_add(1, SeqCst) + 1, SeqCst);
            tokio::time::sleep(Duration::from_millis(2)).await;
            gauge.0.fetch_sub(1, SeqCst);
            Ok(Verdict::Commit)
        }
    };
    let _checker = client(&server).producer().checker(check).check_concurrency(3).connect().await.unwrap();
    eventually("all are settled", async || status(&server).await["counts"]["committed"] == 200).await;
    assert_eq!(gauge.1.load(SeqCst), 3);
}
