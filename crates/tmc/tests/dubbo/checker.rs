//! Check-backs to stock providers, from a TMC with no `[dubbo]` section. `checks/Provider.java` says how they answer.

use crate::java::{Java, RELEASES};
use crate::support::*;
use futures_util::future::join_all;
use serde_json::{Value, json};
use std::net::TcpListener;
use tmc_dubbo::Provider;
use tmc_testbed::{Http, Server, ZooKeeper, eventually, free_port};
use zookeeper_client::{Acls, CreateMode};

struct Kind {
    version: String,
    protocol: &'static str,
    port: u16,
}

impl Kind {
    fn stream(&self, case: &str) -> String {
        format!("{}-{case}", self.version)
    }

    fn config(&self, registry: &str) -> String {
        let (Kind { version, protocol, port }, registry) = (self, format!("registry = \"{registry}\""));
        let url =
            |query| format!("url = \"{protocol}://127.0.0.1:{};{protocol}://127.0.0.1:{port}{query}\"", free_port());
        let cases = [
            ("plain", "plain", registry.clone(), "0s"),
            ("patient", "plain", registry.clone(), "3m"),
            ("guarded", "guarded", registry.clone(), "0s"),
            ("throws", "throws", registry.clone(), "0s"),
            ("null", "null", registry.clone(), "0s"),
            ("absent", "absent", registry.clone(), "0s"),
            ("kryo", "kryo", registry, "0s"),
            ("direct", "guarded", url("?token=hush-hush"), "0s"),
            ("mistaken", "guarded", format!("url = \"{protocol}://127.0.0.1:{port}?token=hush-not\""), "0s"),
        ];
        String::from_iter(cases.map(|(case, group, place, longest)| {
            let (stream, service) = (self.stream(case), format!("group = \"{group}\", version = \"{version}\""));
            format!(
                r#"
                [apps.default.streams."{stream}"]
                check = {{ dubbo = "com.shop.OrderCheck", {service}, {place}, after = "200ms", timeout = "3s" }}
                max_transaction_time = "{longest}"
                routes = [{{ topic = "{stream}", destination = "queue" }}]
                "#
            )
        }))
    }
}

/// Prepares one transaction for each key, all at once, and gives each as it is when settled or when `is_enough`.
async fn checked(http: &Http, stream: &str, keys: &[Option<&str>], is_enough: impl Fn(&Value) -> bool) -> Vec<Value> {
    let prepare = |key| json!({"prepare": {"business_key": key, "messages": [{"topic": stream, "body": "b"}]}});
    let calls = Vec::from_iter(keys.iter().map(prepare));
    let reply = http.post(&format!("/v1/streams/{stream}/batch"), json!({"calls": calls})).await.ok();
    let mut all = Vec::new();
    for result in reply["results"].as_array().unwrap() {
        let path = format!("/v1/streams/{stream}/transactions/{}", result["transaction"]["id"].as_str().unwrap());
        let mut found = Value::Null;
        for _ in 0..600 {
            found = http.get(&path).await.ok();
            if found["state"] != "prepared" || is_enough(&found) {
                break;
            }
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        assert!(!found.to_string().contains("hush"), "{found}");
        all.push(found);
    }
    all
}

async fn assert_states(http: &Http, stream: &str, expected: &[(&str, &str)]) {
    let keys = Vec::from_iter(expected.iter().map(|&(key, _)| Some(key)));
    for (found, (_, state)) in checked(http, stream, &keys, |_| false).await.iter().zip(expected) {
        assert_eq!(found["state"], *state, "{found}");
    }
}

async fn assert_undecided(http: &Http, stream: &str, key: Option<&str>, why: &str) {
    let says_why = |found: &Value| found["timeline"].to_string().to_lowercase().contains(why);
    let found = &checked(http, stream, &[key], says_why).await[0];
    assert!(found["state"] == "prepared" && says_why(found), "{why:?} is not in {found}");
}

async fn go_through_cases(http: &Http, kind: &Kind) {
    let (plain, both) = (kind.stream("plain"), [("commit 订单😀", "committed"), ("rollback 订单😀", "rolled_back")]);
    for case in ["plain", "guarded", "direct"] {
        assert_states(http, &kind.stream(case), &both).await;
    }
    let together = Vec::from_iter((0..20).map(|nth| format!("commit together {nth}")));
    assert_states(http, &plain, &Vec::from_iter(together.iter().map(|key| (key.as_str(), "committed")))).await;
    // G6
    assert_states(http, &plain, &[("commit shared", "in_doubt"); 2]).await;
    let unknowns = [
        ("plain", Some("missing"), "no verdict"),
        ("plain", Some("commit and rollback"), "both"),
        ("plain", None, "there is none"),
        ("throws", Some("commit"), "数据库 is down 😀"),
        ("null", Some("commit"), "returned null"),
        ("absent", Some("commit"), "no provider"),
        ("kryo", Some("commit"), "takes only kryo"),
        ("mistaken", Some("commit"), " token\""),
        // G7
        ("patient", Some("rollback"), "rollback"),
    ];
    for (case, key, why) in unknowns {
        assert_undecided(http, &kind.stream(case), key, why).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn stock_providers_are_found_and_asked_and_only_their_verdicts_count() {
    let mut providers = RELEASES.map(|release| Java::start(release, &["checks.Provider"]));
    let (zookeeper, silent) = (ZooKeeper::start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let kinds =
        KINDS.map(|(release, protocol)| Kind { version: format!("{release}.{protocol}"), protocol, port: free_port() });
    join_all(providers.iter_mut().zip(RELEASES).map(async |(java, release)| {
        for Kind { version, protocol, port } in kinds.iter().filter(|kind| kind.version.starts_with(release)) {
            assert_eq!(java.ask(&format!("{protocol} {port} {} {version}", zookeeper.url())).await, "ready");
        }
    }))
    .await;

    // Beside each real provider stand one that refuses connections and one that never answers.
    let (visitor, parent) = (visit(&zookeeper).await, "/dubbo/com.shop.OrderCheck/providers");
    eventually("all are registered", async || children(&visitor, parent).await.len() == 4 * KINDS.len()).await;
    for Kind { version, protocol, port } in &kinds {
        let silent = silent.local_addr().unwrap().port();
        for (port, group) in [(free_port(), "plain"), (silent, "plain"), (*port, "kryo&serialization=kryo")] {
            let url = format!("{protocol}://127.0.0.1:{port}/com.shop.OrderCheck?version={version}&group={group}");
            let path = format!("{parent}/{}", Provider::from_url(&url).unwrap().node_name());
            visitor.create(&path, b"", &CreateMode::Persistent.with_acls(Acls::anyone_all())).await.unwrap();
        }
    }
    let server = Server::start(TMC, &String::from_iter(kinds.iter().map(|kind| kind.config(&zookeeper.url())))).await;
    join_all(kinds.iter().map(|kind| go_through_cases(&server.http, kind))).await;

    zookeeper.service.kill();
    let streams = kinds.map(|kind| kind.stream("guarded"));
    join_all(streams.iter().map(|it| assert_states(&server.http, it, &[("commit in an outage", "committed")]))).await;
}
