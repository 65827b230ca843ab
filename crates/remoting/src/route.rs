//! A name server's answer about a topic.

use crate::malformed;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use tmc_lifecycle::Error;

const WRITABLE: u32 = 2;
const READABLE: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Broker {
    pub name: String,
    /// The master's, as `host:port`.
    pub address: String,
    pub queues: u16,
}

/// The brokers that take a topic's messages, by name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route(pub Vec<Broker>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    broker_datas: Vec<Addresses>,
    queue_datas: Vec<Queues>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Addresses {
    broker_name: String,
    broker_addrs: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Queues {
    broker_name: String,
    write_queue_nums: u16,
    perm: u32,
}

impl Route {
    /// Leaves out brokers that are read-only or have no master.
    pub fn parse(body: &[u8]) -> Result<Route, Error> {
        let answer: Answer = serde_json::from_str(&with_quoted_keys(&String::from_utf8_lossy(body)))
            .map_err(|error| malformed(format!("the route does not parse: {error}")))?;
        let masters = answer.broker_datas.iter().filter_map(|it| Some((&it.broker_name, it.broker_addrs.get("0")?)));
        let masters: BTreeMap<_, _> = masters.collect();
        let writable = answer.queue_datas.into_iter().filter(|it| it.perm & WRITABLE != 0 && it.write_queue_nums > 0);
        let mut brokers = Vec::from_iter(writable.filter_map(|Queues { broker_name, write_queue_nums, .. }| {
            let address = masters.get(&broker_name)?.to_string();
            Some(Broker { name: broker_name, address, queues: write_queue_nums })
        }));
        brokers.sort();
        Ok(Route(brokers))
    }

    /// Compact, since the Go client cuts addresses out of the text.
    pub fn to_json(&self) -> String {
        let addresses =
            |it: &Broker| json!({"cluster": "tmc", "brokerName": it.name, "brokerAddrs": {"0": it.address}});
        let queues = |it: &Broker| {
            json!({"brokerName": it.name, "readQueueNums": it.queues, "writeQueueNums": it.queues,
                "perm": READABLE | WRITABLE, "topicSysFlag": 0})
        };
        let each = |view: fn(&Broker) -> serde_json::Value| Vec::from_iter(self.0.iter().map(view));
        json!({"brokerDatas": each(addresses), "queueDatas": each(queues), "filterServerTable": {}}).to_string()
    }
}

/// Name servers write the numbers that are keys bare, as in `{0:"host:port"}`, which is not JSON.
fn with_quoted_keys(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    for piece in text.split_inclusive(['{', ',']) {
        match piece.split_once(':') {
            Some((key, rest)) if key.parse::<i64>().is_ok() => quoted.extend(["\"", key, "\":", rest]),
            _ => quoted.push_str(piece),
        }
    }
    quoted
}
