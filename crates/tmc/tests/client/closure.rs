use crate::support::*;
use tmc_client::{Failure, OrRollBack, Outcome, Transaction, TransactionError, Verdict};
use tmc_testbed::{Proxy, eventually};
use tokio::sync::oneshot;

#[tokio::test]
async fn success_commits_and_only_a_stated_rollback_rolls_back() {
    let server = server("").await;
    let producer = producer(&server).await;
    let done = producer.transaction(message("a"), async |id| Ok(stored(&server, &id).await["state"].take())).await;
    let done = done.unwrap();
    assert!(done.value == "prepared" && done.commit_error.is_none());
    assert_eq!(stored(&server, &done.id).await["state"], "committed");

    let refused = producer.transaction(message("b"), async |_| "x".parse::<u8>().or_roll_back()).await;
    let Err(TransactionError::RolledBack { id, cause }) = refused else { panic!("{refused:?}") };
    assert!(cause.is::<std::num::ParseIntError>());
    assert_eq!(stored(&server, &id).await["state"], "rolled_back");
}

#[tokio::test]
async fn a_bare_error_a_panic_and_a_dropped_future_decide_nothing() {
    let server = server("").await;
    let producer = producer(&server).await;
    let failed = producer.transaction(message("a"), async |_| Ok("x".parse::<u8>()?)).await;
    assert!(matches!(failed, Err(TransactionError::Unknown { .. })), "{failed:?}");

    let shared = producer.clone();
    let panicking = tokio::spawn(async move { shared.transaction::<(), _>(message("b"), async |_| panic!()).await });
    assert!(panicking.await.unwrap_err().is_panic());

    let (started, has_started) = oneshot::channel();
    let hanging = async |_| {
        started.send(()).unwrap();
        std::future::pending::<Result<(), Failure>>().await
    };
    tokio::select! {
        _ = producer.transaction(message("c"), hanging) => unreachable!(),
        _ = has_started => {}
    }
    producer.close().await;
    assert_eq!(status(&server).await["counts"]["prepared"], 3);
}

#[tokio::test]
async fn a_lost_commit_is_no_failure_and_a_check_back_sends_the_message() {
    let server = server(&shop("check = { after = '50ms' }")).await;
    let proxy = Proxy::to(port(&server));
    let producer = client_at(&format!("127.0.0.1:{}", proxy.port())).producer().connect().await.unwrap();
    let cut_off = async |_| {
        proxy.cut().await;
        Ok(7)
    };
    let done = producer.with_timeout(10 * BRIEF).transaction(message("a"), cut_off).await.unwrap();
    assert_eq!((done.value, done.commit_error.unwrap().code()), (7, "deadline_exceeded"));
    let _checker = client(&server).producer().checker(async |_| Ok(Verdict::Commit)).connect().await.unwrap();
    assert_eq!(next(&consumer(&server).await).await.transaction_id(), done.id);
}

#[tokio::test]
async fn a_commit_that_an_operator_contradicted_is_no_failure_either() {
    let server = server("").await;
    let overruled = async |id| Ok(cli(&server, &format!("txn rollback {id} --yes")).await.text());
    let done = producer(&server).await.transaction(message("a"), overruled).await.unwrap();
    assert_eq!(done.commit_error.unwrap().code(), "already_rolled_back");
    assert_eq!(stored(&server, &done.id).await["conflict"], true);
}

#[tokio::test]
async fn a_prepare_whose_closure_never_ran_is_rolled_back() {
    let server = server("").await;
    let producer = producer(&server).await;
    let never = async |_| -> Result<(), Failure> { unreachable!() };
    freeze(&server);
    assert!(tokio::time::timeout(BRIEF, producer.transaction(message("dropped"), never)).await.is_err());
    let hasty = producer.with_timeout(BRIEF).transaction(message("timed out"), never).await;
    let Err(TransactionError::NotStarted(error)) = hasty else { panic!("{hasty:?}") };
    assert_eq!(error.outcome(), Outcome::Unknown);
    thaw(&server);
    eventually("both are rolled back", async || status(&server).await["totals"]["rollbacks"] == 2).await;

    let own_id = producer.transaction(Transaction::new(message("a")).id("mine"), never).await;
    assert!(matches!(own_id, Err(TransactionError::NotStarted(error)) if error.code() == "invalid_field"));
}

#[tokio::test]
async fn a_background_decision_does_not_wait_for_the_server() {
    let server = server("").await;
    let producer = client(&server).producer().decide_in_background().connect().await.unwrap();
    let freezing = async |_| {
        freeze(&server);
        Ok(())
    };
    let done = producer.transaction(message("a"), freezing).await.unwrap();
    drop(producer);
    thaw(&server);
    reaches(&server, &done.id, "committed").await;
}
