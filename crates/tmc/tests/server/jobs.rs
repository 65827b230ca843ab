//! Bulk resends and replays.

use crate::delivery::{TO_HOOK, bodies, route};
use crate::support::*;
use serde_json::json;
use tmc_testbed::{Endpoint, Reaction};

const JOBS: &str = "/v1/streams/default/jobs";

#[tokio::test]
async fn a_bulk_resend_can_be_paused_and_goes_on_after_a_crash() {
    let hook = Endpoint::start();
    hook.react(|_| Reaction::status(400));
    let routes = r#"routes = [{ topic = "t", destination = "hook" }, { topic = "other", destination = "hook" }]"#;
    let (mut server, tmc) = start(&stream(&["retry = { attempts = 1 }", routes], &[("hook", &hook)])).await;
    tmc.publish_all((0..30).map(|number| one(&number.to_string()))).await;
    tmc.publish(json!({"id": "other", "messages": [{"topic": "other", "body": ""}]})).await;
    tmc.until("/v1/status", |it| it["streams"][0]["counts"]["dead"] == 31).await;
    hook.react(|_| Reaction::status(200));

    let started = tmc.post(JOBS, json!({"task": "resend", "topic": "t", "rate": 10, "by": "ops"})).await.ok();
    assert_eq!(["task", "state", "by"].map(|it| text(&started[it])), ["resend", "running", "ops"]);
    let job = format!("{JOBS}/{}", started["id"]);
    tmc.until(&job, |it| it["done"].as_u64() > Some(0)).await;
    tmc.send("POST", &format!("{job}/pause"), "").await.ok();
    let paused = tmc.get(&job).await.ok();
    server.crash_and_restart().await;
    assert_eq!(tmc.get(JOBS).await.ok()["jobs"][0]["state"], paused["state"]);
    assert_ne!(paused["state"], "running");
    tmc.send("POST", &format!("{job}/resume"), "").await.ok();
    server.crash_and_restart().await;
    tmc.until(&job, |it| it["state"] == "done").await;
    assert_eq!(route(&tmc, "t/hook", |it| it["pending"] == 0).await["dead"], 0);
    assert_eq!(tmc.listed("state=dead").await, ["other"]);
    assert_eq!(find(&tmc.look("29").await["timeline"], "event", "resend")["by"], "ops");
}

#[tokio::test]
async fn a_replay_sends_a_time_range_again() {
    let hook = Endpoint::start();
    let (_server, tmc) = start(&stream(&[TO_HOOK], &[("hook", &hook)])).await;
    tmc.publish(one("before")).await;
    let since = moment().await;
    tmc.publish(one("inside")).await;
    tmc.prepare(one("undecided")).await;
    let until = moment().await;
    tmc.publish(one("after")).await;
    route(&tmc, "t/hook", |it| it["pending"] == 0).await;

    tmc.post(JOBS, json!({"task": "replay", "since": since, "until": until})).await.ok();
    assert_eq!(tmc.until(&format!("{JOBS}/1"), |it| it["state"] == "done").await["done"], 1);
    route(&tmc, "t/hook", |it| it["pending"] == 0).await;
    assert_eq!(bodies(&hook)[3..], ["inside"]);
}

#[tokio::test]
async fn a_cancelled_job_stays_cancelled_and_a_bad_one_never_starts() {
    let (_server, tmc) = start("").await;
    for bad in [json!({"task": "replay"}), json!({"task": "tidy"}), json!({}), json!({"task": "resend", "rate": 0})] {
        tmc.post(JOBS, bad).await.refused(400, "invalid_field");
    }
    tmc.post(JOBS, json!({"task": "resend", "route": "nowhere"})).await.refused(404, "unknown_route");
    tmc.get(&format!("{JOBS}/1")).await.refused(404, "unknown_job");
    tmc.get(&format!("{JOBS}/first")).await.refused(400, "invalid_field");

    tmc.publish_all((0..200).map(|number| one(&number.to_string()))).await;
    tmc.post(JOBS, json!({"task": "replay", "since": "2001-01-01T00:00:00Z", "rate": 1})).await.ok();
    for call in ["cancel", "resume"] {
        assert_eq!(tmc.send("POST", &format!("{JOBS}/1/{call}"), "").await.ok()["state"], "cancelled");
    }
}
