//! Short forms of the HTTP calls. Unless a test says otherwise, the stream is `default` and the topic is `t`.

use serde_json::{Value, json};
use tmc_testbed::{Endpoint, Http, Reply, Server, eventually};

pub const TMC: &str = env!("CARGO_BIN_EXE_tmc");
pub const STREAM: &str = "/v1/streams/default";
pub const TRANSACTIONS: &str = "/v1/streams/default/transactions";
pub const TO_QUEUE: &str = r#"routes = [{ topic = "t", destination = "queue" }]"#;
pub const QUICK_RETRY: &str = r#"retry = { attempts = 2, backoff = "10ms", max_backoff = "100ms" }"#;

pub async fn start(config: &str) -> (Server, Http) {
    let server = Server::start(TMC, config).await;
    let http = server.http.clone();
    (server, http)
}

/// A configuration with the stream `default`, which has these lines, and these webhooks.
pub fn stream(lines: &[&str], webhooks: &[(&str, &Endpoint)]) -> String {
    let webhook =
        |(name, at): &(&str, &Endpoint)| format!("[destinations.{name}]\nkind = 'webhook'\nurl = '{}'\n", at.url());
    format!(
        "{}[apps.default.streams.default]\n{}\n",
        webhooks.iter().map(webhook).collect::<String>(),
        lines.join("\n")
    )
}

/// A transaction of one message, whose body is its id.
pub fn one(id: &str) -> Value {
    json!({"id": id, "messages": [{"topic": "t", "body": id}]})
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// One field of each item of an array.
#[track_caller]
pub fn each(items: &Value, field: &str) -> Vec<String> {
    let items = items.as_array().unwrap_or_else(|| panic!("{items} is not an array"));
    items.iter().map(|item| text(&item[field])).collect()
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).into()
}

#[track_caller]
pub fn find<'a>(items: &'a Value, field: &str, wanted: &str) -> &'a Value {
    let found = items.as_array().and_then(|items| items.iter().find(|item| item[field] == wanted));
    found.unwrap_or_else(|| panic!("nothing in {items} has {field} = {wanted}"))
}

pub fn time(value: &Value) -> jiff::Timestamp {
    text(value).parse().unwrap()
}

/// A time that is after all that has happened, and before all that will, to the millisecond.
pub async fn moment() -> String {
    let soon = jiff::Timestamp::from_millisecond(jiff::Timestamp::now().as_millisecond() + 2).unwrap();
    eventually("the moment has passed", async || jiff::Timestamp::now() > soon).await;
    soon.to_string()
}

pub trait Calls {
    fn http(&self) -> &Http;

    async fn prepare(&self, transaction: Value) -> Value {
        self.http().post(TRANSACTIONS, transaction).await.expect(201)
    }

    async fn publish(&self, transaction: Value) -> Value {
        self.prepare(with(transaction, json!({"commit": true}))).await
    }

    /// Publishes in one batch.
    async fn publish_all(&self, transactions: impl IntoIterator<Item = Value>) {
        let call = |transaction| json!({"prepare": with(transaction, json!({"commit": true}))});
        let calls: Vec<_> = transactions.into_iter().map(call).collect();
        let reply = self.http().post(&format!("{STREAM}/batch"), json!({"calls": calls})).await.ok();
        assert!(reply["results"].as_array().unwrap().iter().all(|result| result["transaction"]["created"] == true));
    }

    async fn act(&self, id: &str, action: &str) -> Reply {
        self.http().send("POST", &format!("{TRANSACTIONS}/{id}/{action}"), "").await
    }

    async fn act_with(&self, id: &str, action: &str, fields: Value) -> Reply {
        self.http().post(&format!("{TRANSACTIONS}/{id}/{action}"), fields).await
    }

    async fn look(&self, id: &str) -> Value {
        self.http().get(&format!("{TRANSACTIONS}/{id}")).await.ok()
    }

    async fn listed(&self, query: &str) -> Vec<String> {
        each(&self.http().get(&format!("{TRANSACTIONS}?{query}")).await.ok()["transactions"], "id")
    }

    /// Polls a path until its reply satisfies `holds`.
    async fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut last = Value::Null;
        let poll = async || {
            let now = self.http().get(path).await.json;
            if now != last {
                println!("{path}: {:.1500}", now.to_string());
            }
            last = now;
            holds(&last)
        };
        eventually(&format!("{path} is as it should be"), poll).await;
        last
    }

    async fn reaches(&self, id: &str, state: &str) -> Value {
        self.until(&format!("{TRANSACTIONS}/{id}"), |transaction| transaction["state"] == state).await
    }

    async fn in_group(&self, group: &str, call: &str, fields: Value) -> Reply {
        self.http().post(&format!("/v1/topics/t/groups/{group}/{call}"), fields).await
    }

    async fn receive(&self, group: &str, fields: Value) -> Value {
        self.in_group(group, "receive", fields).await.ok()["messages"].take()
    }

    /// Receives exactly this many, and settles none.
    async fn take(&self, group: &str, count: usize) -> Value {
        let mut taken = Vec::new();
        while taken.len() < count {
            let more =
                self.receive(group, json!({"max": count - taken.len(), "wait": "60s", "visibility": "1h"})).await;
            assert_ne!(more, json!([]), "only {} of {count} messages came", taken.len());
            taken.extend(more.as_array().unwrap().iter().cloned());
        }
        taken.into()
    }

    async fn settle(&self, group: &str, how: &str, messages: &Value) {
        let reply = self.in_group(group, how, json!({"receipts": each(messages, "receipt")})).await;
        assert_eq!(reply.ok(), json!({"stale": []}));
    }

    /// Receives and acks exactly this many, and gives their bodies.
    async fn consume(&self, group: &str, count: usize) -> Vec<String> {
        let mut bodies = Vec::new();
        while bodies.len() < count {
            let messages = self.receive(group, json!({"max": count - bodies.len(), "wait": "60s"})).await;
            assert_ne!(messages, json!([]), "only {bodies:?} came");
            self.settle(group, "ack", &messages).await;
            bodies.extend(each(&messages, "body"));
        }
        bodies
    }

    async fn assert_empty(&self, group: &str) {
        assert_eq!(self.receive(group, json!({"wait": "200ms"})).await, json!([]));
    }

    async fn alerts(&self) -> Vec<String> {
        each(&self.http().get("/v1/status").await.ok()["alerts"], "kind")
    }
}

impl Calls for Http {
    fn http(&self) -> &Http {
        self
    }
}
