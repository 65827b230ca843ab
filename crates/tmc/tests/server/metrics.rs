//! The figures in the status and in `/metrics`.

use crate::support::*;
use serde_json::{Value, json};
use std::io::Read;
use tmc_testbed::{Endpoint, Http, Reaction, eventually};

const HOOK: &str = r#"routes = [{ topic = "t", destination = "hook" }]"#;
const OWN: &str = r#"app="default",stream="default""#;

/// The value of one series of the stream `default`.
async fn metric(tmc: &Http, name: &str, labels: &str) -> f64 {
    let (text, series) = (tmc.get("/metrics").await.text, format!("tmc_{name}{{{OWN}{labels}}} "));
    let value = text.lines().find_map(|line| line.strip_prefix(&series));
    value.unwrap_or_else(|| panic!("{series}is not in\n{text}")).parse().unwrap()
}

async fn status(tmc: &Http) -> Value {
    tmc.get("/v1/status").await.ok()["streams"][0].take()
}

fn count(histogram: &Value) -> u64 {
    histogram["counts"].as_array().unwrap().iter().map(|count| count.as_u64().unwrap()).sum()
}

#[tokio::test]
async fn each_call_decision_and_delivery_is_counted_and_timed_once() {
    let (_server, tmc) = start("").await;
    tmc.publish_all(["a", "b", "c"].map(one)).await;
    tmc.prepare(one("d")).await;
    tmc.act("d", "rollback").await.ok();
    tmc.act("d", "commit").await.refused(409, "already_rolled_back");
    tmc.settle("g", "nack", &tmc.take("g", 1).await).await;
    tmc.consume("g", 3).await;

    let (status, group) = (status(&tmc).await, r#",topic="t",group="g""#);
    assert_eq!(["call", "decision", "check"].map(|of| count(&status["latencies"][of])), [6, 1, 0]);
    assert!((4..=status["totals"]["writes"].as_u64().unwrap()).contains(&count(&status["latencies"]["sync"])));
    let traffic = &status["groups"][0]["traffic"];
    assert_eq!(
        (&traffic["confirmations"], &traffic["failures"], count(&traffic["latency"])),
        (&3.into(), &1.into(), 3)
    );
    // The nacked one waited out its second of back-off.
    assert!(metric(&tmc, "group_delivery_seconds_sum", group).await >= 1.0);
    assert!(metric(&tmc, "group_delivery_seconds_bucket", &format!(r#"{group},le="0.3""#)).await <= 2.0);
    assert_eq!(metric(&tmc, "call_seconds_bucket", r#",le="+Inf""#).await, 6.0);
    assert_eq!(metric(&tmc, "call_errors_total", r#",code="already_rolled_back""#).await, 1.0);
    assert_eq!(metric(&tmc, "oldest_undelivered_seconds", "").await, 0.0);
}

#[tokio::test]
async fn the_oldest_ages_outlast_retries_doubt_and_a_restart_and_leave_out_delays() {
    let hook = Endpoint::start();
    hook.react(|_| Reaction::status(503));
    let (mut server, tmc) = start(&stream(&[HOOK, "in_doubt_after = '100ms'"], &[("hook", &hook)])).await;
    tmc.publish(json!({"messages": [{"topic": "t", "body": "", "delay": "1h"}]})).await;
    assert_eq!(status(&tmc).await.get("oldest_undelivered_at"), None);
    tmc.prepare(one("doubted")).await;
    tmc.prepare(one("stuck")).await;
    tmc.act("stuck", "commit").await.ok();
    let prepared_at = tmc.reaches("doubted", "in_doubt").await["prepared_at"].take();
    let committed_at = tmc.look("stuck").await["decision"]["at"].take();
    tmc.prepare(one("younger")).await;
    hook.inbox.until(|tries| tries.len() >= 3).await;
    server.crash_and_restart().await;

    let route = r#",route="t/hook""#;
    eventually("it has waited a second", async || metric(&tmc, "route_oldest_seconds", route).await >= 1.0).await;
    let now = status(&tmc).await;
    assert_eq!((&now["oldest_undecided_at"], &now["oldest_undelivered_at"]), (&prepared_at, &committed_at));
    assert!(metric(&tmc, "oldest_undecided_seconds", "").await >= 1.0);

    // A resend starts the wait afresh.
    tmc.act("stuck", "mark-dead").await.ok();
    assert_eq!(status(&tmc).await.get("oldest_undelivered_at"), None);
    let (before_resend, tries) = (json!(moment().await), hook.inbox.all().len());
    tmc.act("stuck", "resend").await.ok();
    hook.inbox.until(|all| all.len() >= tries + 2).await;
    assert!(time(&status(&tmc).await["routes"][0]["oldest_undelivered_at"]) >= time(&before_resend));
}

#[tokio::test]
async fn a_group_that_is_behind_shows_the_age_of_what_it_has_yet_to_meet() {
    let (_server, tmc) = start(&stream(&[TO_QUEUE], &[])).await;
    tmc.publish(one("a")).await;
    let committed_at = tmc.look("a").await["decision"]["at"].take();
    tmc.until("/v1/status", |status| status["streams"][0]["oldest_undelivered_at"] == committed_at).await;
    tmc.consume("g", 1).await;
    tmc.post("/v1/topics/t/groups/g/rewind", json!({})).await.ok();
    tmc.publish(one("b")).await;
    let committed_at = tmc.look("b").await["decision"]["at"].take();
    tmc.until("/v1/status", |status| status["streams"][0]["groups"][0]["oldest_undelivered_at"] == committed_at).await;
}

#[tokio::test]
async fn a_checker_shows_what_it_has_in_flight_and_since_when_it_fails() {
    let checker = Endpoint::start();
    checker.react(|_| Reaction::status(500));
    let check = format!("check = {{ url = '{}', after = '10ms', timeout = '5m' }}", checker.url());
    let (_server, tmc) = start(&stream(&[TO_QUEUE, &check], &[])).await;
    let health = async |holds: fn(&Value) -> bool| {
        tmc.until("/v1/status", |status| holds(&status["streams"][0]["checks"][0])).await["streams"][0]["checks"][0]
            .take()
    };
    tmc.prepare(one("a")).await;
    let failing = health(|it| it["failures"].as_u64() >= Some(2)).await;
    assert!(text(&failing["error"]).contains("500") && failing["failing_since"].is_string(), "{failing}");
    checker.react(|_| Reaction::ok(r#"{"commit": ["a"]}"#));
    tmc.reaches("a", "committed").await;
    assert_eq!(health(|it| it["answered_at"].is_string()).await.get("error"), None);
    checker.react(|_| Reaction::Hang);
    tmc.prepare(one("b")).await;
    health(|it| it["in_flight"] == 1).await;
    assert_eq!(metric(&tmc, "checks_in_flight", r#",fence="""#).await, 1.0);
}

#[tokio::test]
async fn a_scrape_of_a_thousand_streams_is_small() {
    let config =
        |nth| format!("[apps.default.streams.s{nth}]\nroutes = [{{ topic = 't{nth}', destination = 'queue' }}]\n");
    let (server, _) = start(&String::from_iter((0..1000).map(config))).await;
    let url = format!("{}/metrics", server.url());
    let mut curl = std::process::Command::new("curl");
    let packed =
        curl.args(["-fsS", "--noproxy", "*", "-H", "accept-encoding: br, gzip", &url]).output().unwrap().stdout;
    let mut text = String::new();
    flate2::read::GzDecoder::new(&packed[..]).read_to_string(&mut text).unwrap();
    assert_eq!(text.lines().filter(|line| line.starts_with("tmc_prepares_total{")).count(), 1000);
    assert!(packed.len() < 250_000 && text.len() < 3_000_000, "{} bytes, {} unpacked", packed.len(), text.len());
}
