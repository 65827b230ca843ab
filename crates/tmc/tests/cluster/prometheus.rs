//! What `deploy/` ships, checked by Prometheus's own promtool against a real scrape.

use crate::nodes::{POSTGRES, data_source};
use crate::support::*;
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::File;
use tmc_testbed::{Certificates, Endpoint, Reaction, Sandbox, output_of, services};

const RULES: &str = "deploy/prometheus/alerts.yml";

fn path(name: &str) -> String {
    format!("{}/../../{name}", env!("CARGO_MANIFEST_DIR"))
}

fn read(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// The words that start with `prefix`.
fn words<'a>(text: &'a str, prefix: &str) -> BTreeSet<&'a str> {
    text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|word| word.starts_with(prefix)).collect()
}

#[test]
fn every_alert_rule_is_tested_and_has_a_runbook() {
    output_of(&mut services(["promtool", "test", "rules", &path("deploy/prometheus/alerts_test.yml")]));
    let [rules, tests, manual] = [RULES, "deploy/prometheus/alerts_test.yml", "docs/monitoring.md"].map(read);
    assert_eq!(words(&rules, "Tmc"), words(&tests, "Tmc"));
    let runbook = manual.split("\n## ").find(|section| section.starts_with("Alerts")).unwrap();
    assert_eq!(words(&rules, "Tmc"), words(runbook, "Tmc"));
}

#[test]
fn every_query_of_the_dashboard_is_valid() {
    let dashboard: Value = serde_json::from_str(&read("deploy/grafana/tmc.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array()).flatten();
    let rule = |(nth, target): (usize, &Value)| json!({"record": format!("query_{nth}"), "expr": text(&target["expr"]).replace("$__rate_interval", "1m")});
    let (rules, sandbox) = (targets.enumerate().map(rule).collect_vec(), Sandbox::new("dashboard"));
    let (count, file) = (rules.len(), sandbox.folder().join("rules.json"));
    std::fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string()).unwrap();
    let printed = output_of(services(["promtool", "check", "rules"]).arg(file));
    assert!(count > 30 && printed.contains(&format!("{count} rules found")), "{printed}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_scrape_passes_promtool_and_has_every_metric_that_is_named_anywhere() {
    let (hook, checker) = (Endpoint::start(), Endpoint::start());
    checker.react(|_| Reaction::ok(r#"{"commit": ["checked"]}"#));
    let check = format!("check = {{ url = '{}', after = '10ms' }}", checker.url());
    let routes = r#"routes = [{ topic = "t", destination = "queue" }, { topic = "t", destination = "hook" }]"#;
    let database = data_source("main", &POSTGRES.create_database("scraped"));
    let certificates = Certificates::make();
    let (server, tmc) =
        start(&(database + &certificates.section() + &stream(&[routes, &check], &[("hook", &hook)]))).await;
    let tmc = tmc.over_tls(&certificates);
    tmc.prepare(one("checked")).await;
    tmc.consume("odd%22%5C", 1).await;
    tmc.reaches("checked", "delivered").await;
    tmc.act("checked", "rollback").await.refused(409, "already_committed");
    tmc.publish(one("dead")).await;
    tmc.act("dead", "mark-dead").await.ok();

    let (scrape, file) = (tmc.get("/metrics").await.text, server.folder().join("scrape"));
    std::fs::write(&file, &scrape).unwrap();
    output_of(services(["promtool", "check", "metrics"]).stdin(File::open(file).unwrap()));
    let samples = scrape.lines().filter(|line| !line.starts_with('#')).join("\n");
    for named in [RULES, "deploy/grafana/tmc.json"].map(read) {
        assert_eq!(words(&named, "tmc_").difference(&words(&samples, "tmc_")).collect_vec(), [&""; 0]);
    }
    let families = scrape.lines().filter(|line| line.starts_with("# TYPE")).join("\n");
    let manual = read("docs/monitoring.md");
    let rows = manual.lines().filter(|line| line.starts_with("| `tmc_")).join("\n");
    assert_eq!(words(&rows, "tmc_"), words(&families, "tmc_"));
}
