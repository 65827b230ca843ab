//! The alert webhook of one node.

use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Endpoint, Reaction};

const SECRET: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

#[tokio::test]
async fn the_webhook_hears_of_an_alert_and_of_its_end_once_each_through_its_own_outage() {
    let pager = Endpoint::start();
    pager.react(|_| Reaction::status(503));
    let alerts = format!("[alerts]\nurl = '{}/hunter2'\nevery = '20ms'\nsecrets = ['{SECRET}']\n", pager.url());
    let (server, tmc) = start(&(alerts + &stream(&[TO_QUEUE, "in_doubt_after = '10ms'"], &[]))).await;
    tmc.prepare(one("a")).await;
    pager.inbox.until(|tries| tries.len() >= 3).await;

    let (heard, mut hears) = tokio::sync::mpsc::unbounded_channel();
    pager.react(move |request| (Reaction::status(204), heard.send(request.clone())).0);
    let request = hears.recv().await.unwrap();
    let headers = request.headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    standardwebhooks::Webhook::new(SECRET).unwrap().verify(&request.body, &headers.collect()).unwrap();
    let fired: Value = serde_json::from_str(request.text()).unwrap();
    assert_eq!(fired["text"], format!("TMC at {}: 1 in_doubt firing", server.address()));
    let alert = json!({
        "id": fired["alerts"][0]["id"], "status": "firing", "kind": "in_doubt", "app": "default", "stream": "default",
        "route": null, "data_source": null, "detail": "transactions in doubt to commit or roll back: 1",
    });
    assert_eq!(fired["alerts"], json!([alert]));

    // Another of the same kind is no news.
    tmc.prepare(one("b")).await;
    tmc.reaches("b", "in_doubt").await;
    for id in ["b", "a"] {
        tmc.act(id, "rollback").await.ok();
    }
    let ended: Value = serde_json::from_str(hears.recv().await.unwrap().text()).unwrap();
    assert_eq!(each(&ended["alerts"], "status"), ["resolved"]);
    assert_eq!(ended["alerts"][0]["id"], alert["id"]);
    let log = server.log();
    assert!(log.matches("the alert webhook fails").count() == 1 && !log.contains("hunter2"), "{log}");
}
