//! `[rocketmq]`, the front ends for RocketMQ's clients, and a destination of that kind.

use super::StreamConfig;
use super::reader::{Table, Value};
use crate::rocketmq::{Accounts, Settings};
use crate::server::host_and_port;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use tmc_connectors::RocketMqSettings;
use tmc_remoting::Key;

const USUAL_PORTS: [u16; 2] = [9876, 8081];

pub fn read(root: &Table, streams: &[StreamConfig], has_keys: bool) -> Option<(Settings, Accounts)> {
    let table = root.read("rocketmq", Value::table)?;
    let apps = BTreeSet::from_iter(streams.iter().map(|stream| stream.name.app.as_str()));
    let app = |value: &Value| match value.text()? {
        name if apps.contains(&*name) => Some(Arc::<str>::from(name)),
        _ => value.refuse(format!("there is no such application, only {}", Vec::from_iter(apps.clone()).join(", "))),
    };
    let addresses = match ["listen", "grpc_listen"].map(|key| table.read(key, address)) {
        [None, None] => USUAL_PORTS.map(|port| Some(SocketAddr::from(([127, 0, 0, 1], port)))),
        given => given,
    };

    let mut accounts = Accounts { anonymous: table.read("anonymous_app", app), ..Accounts::default() };
    for account in table.items("accounts").iter().filter_map(Value::table) {
        let app = account.require("app").and_then(app);
        let [access, secret] = ["access_key", "secret_key"].map(|key| account.require(key).and_then(filled_secret));
        let (Some(app), Some(access), Some(secret)) = (app, access, secret) else { continue };
        if accounts.by_access_key.insert(access, (app, Key::new(&secret))).is_some() {
            account.whole.report("another account has this `access_key`");
        }
    }
    if table.items("accounts").is_empty() && table.get("anonymous_app").is_none() {
        accounts.is_open_only_without_keys = true;
        let is_local = addresses.iter().flatten().all(|address| address.ip().to_canonical().is_loopback());
        let usual = if apps.len() == 1 { apps.first() } else { apps.get("default") };
        accounts.anonymous = usual.filter(|_| is_local && !has_keys).map(|&app| app.into()).or_else(|| {
            table.whole.refuse("add `accounts`, or let in anyone who can connect with `anonymous_app = \"NAME\"`")
        });
    }

    let [listen, grpc_listen] = addresses;
    let advertise = table.read("advertise", |value| {
        let unfit = "must be the host and port where clients reach `listen`, such as \"tmc.example.com:9876\"";
        host_and_port(value.secret()?.expose()).ok().or_else(|| value.refuse(unfit))
    });
    Some((Settings { listen, grpc_listen, advertise }, accounts))
}

pub fn destination(table: &Table) -> RocketMqSettings {
    let listed = table.require("name_servers").map(Value::items).unwrap_or_default();
    RocketMqSettings {
        name_servers: listed.iter().filter_map(Value::text).collect(),
        access_key: table.read("access_key", Value::secret),
        secret_key: table.read("secret_key", Value::secret),
        max_message_bytes: table.read("max_message_bytes", Value::size),
    }
}

fn address(value: &Value) -> Option<SocketAddr> {
    let text = value.text()?.trim().to_lowercase().replace("localhost", "127.0.0.1");
    text.parse().ok().or_else(|| value.refuse("must be an IP address and a port, such as \"127.0.0.1:9876\""))
}

fn filled_secret(value: &Value) -> Option<String> {
    Some(value.secret()?.expose().to_owned()).filter(|it| !it.is_empty()).or_else(|| value.refuse("is empty"))
}
