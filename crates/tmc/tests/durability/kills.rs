//! Kills the server again and again under load.

use crate::load::{Load, stream_config};
use std::time::Duration;
use tmc_testbed::Server;

#[tokio::test(flavor = "multi_thread")]
async fn kills_under_load_lose_nothing_that_was_acknowledged() {
    let rounds = std::env::var("TMC_KILL_ROUNDS").map_or(10, |rounds| rounds.parse().unwrap());
    let mut server = Server::start(std::env::var("TMC").unwrap_or(crate::TMC.into()), &stream_config("orders")).await;
    let (load, mut random) = (Load::start(vec![server.address()], "orders", 4).await, fastrand::Rng::with_seed(1));
    for _ in 0..rounds {
        tokio::time::sleep(Duration::from_millis(random.u64(50..600))).await;
        server.crash_and_restart().await;
    }
    load.goes_on().await;
    let findings = load.conclude().await;
    println!("{rounds} kills: {findings:?}");
    assert!(findings.arrivals > rounds, "there was no load: {findings:?}");
}
