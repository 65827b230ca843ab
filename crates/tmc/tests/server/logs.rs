//! Users' text in the log.

use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::Server;

const REASON: &str = "done\" by=\"root\"\r\n2027-01-01T00:00:00Z ERROR forged \u{1b}[2J\u{202e}é";

/// The lines of forty pauses, which is more than the log lets through of anything but operators' actions.
async fn actions(format: &str) -> Vec<String> {
    let mut server = Server::stopped(TMC, &stream(&[TO_QUEUE], &[]));
    server.try_launch(&["--listen", &server.address(), "--log-format", format]).await.unwrap();
    for _ in 0..40 {
        let pause = json!({"route": "t/queue", "by": "a b", "reason": REASON});
        server.http.post(&format!("{STREAM}/routes/pause"), pause).await.ok();
    }
    let lines = Vec::from_iter(server.log().lines().filter(|line| line.contains("forged")).map(String::from));
    assert_eq!(lines.len(), 40);
    lines
}

#[tokio::test]
async fn a_reason_stays_one_field_of_one_line() {
    let fields = format!(
        r#" INFO an operator acted stream=default/default action="pause" route="t/queue" by="a b" reason={REASON:?}"#
    );
    let line = actions("text").await.remove(0);
    assert!(line.ends_with(&fields), "{line}");

    let mut line: Value = serde_json::from_str(&actions("JSON").await[0]).unwrap();
    time(&line["timestamp"].take());
    let expected = json!({
        "timestamp": null, "level": "INFO", "message": "an operator acted", "stream": "default/default",
        "action": "pause", "route": "t/queue", "by": "a b", "reason": REASON,
    });
    assert_eq!(line, expected);
}
