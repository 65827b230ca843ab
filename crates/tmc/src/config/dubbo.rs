//! `[dubbo]`, `[coordinator]`, and a stream's `check = { dubbo = … }`.

use super::reader::{Table, Value};
use crate::dubbo::INTERFACE;
use crate::server::host_and_port;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::Arc;
use tmc_connectors::{DubboChecker, Providers};
use tmc_dubbo::{Protocol, Service};
use tmc_engine::Checker;
use tmc_zookeeper::Address;

pub(crate) struct DubboConfig {
    pub listen: Option<SocketAddr>,
    pub advertise: Option<String>,
    pub registry: Option<Address>,
    /// Those that are registered. Both are served.
    pub protocols: BTreeSet<Protocol>,
    pub service: Service,
}

pub fn front_end(root: &Table) -> Option<DubboConfig> {
    let table = root.read("dubbo", Value::table)?;
    let listen = |value: &Value| {
        let address = value.text()?.trim().replacen("localhost", "127.0.0.1", 1).parse().ok();
        address.or_else(|| value.refuse("must be an IP address and a port, such as \"0.0.0.0:20880\""))
    };
    let protocols = |value: &Value| {
        let chosen =
            value.flawless(|| value.items().iter().filter_map(|it| it.choice(&Protocol::BY_SCHEME)).collect())?;
        Some(chosen).filter(|it: &BTreeSet<_>| !it.is_empty()).or_else(|| value.refuse("must name a protocol"))
    };
    Some(DubboConfig {
        listen: table.read("listen", listen),
        advertise: table.read("advertise", |value| value.accept(host_and_port(value.secret()?.expose()))),
        registry: table.read("registry", |value| zookeeper(value, "dubbo")),
        protocols: table.read("protocols", protocols).unwrap_or([Protocol::Classic, Protocol::Triple].into()),
        service: service(&table, INTERFACE.into()),
    })
}

pub fn coordinator(root: &Table) -> Option<Address> {
    let table = root.read("coordinator", Value::table)?;
    let address = zookeeper(table.require("zookeeper")?, "tmc")?;
    let alone = "coordinates nodes that share a SQL database, and there is no [data_sources]";
    root.get("data_sources").map(|_| address).or_else(|| table.whole.refuse(alone))
}

pub fn checker(check: &Table) -> Option<Arc<dyn Checker>> {
    let (service, timeout) = (service(check, String::new()), check.read("timeout", Value::positive_duration));
    let providers = match (check.get("registry"), check.get("url")) {
        (Some(registry), None) => zookeeper(registry, "dubbo").map(Providers::registered_at),
        (None, Some(url)) => url.secret().and_then(|urls| url.accept(Providers::listed_in(&urls))),
        _ => check.whole.refuse("`dubbo` goes with either `registry` or `url`"),
    };
    let interface = check.read("dubbo", word)?;
    Some(Arc::new(check.whole.accept(DubboChecker::new(Service { interface, ..service }, providers?, timeout))?))
}

fn service(table: &Table, interface: String) -> Service {
    let optional = |key| table.read(key, word).filter(|word| !word.is_empty());
    Service { interface, group: optional("group"), version: optional("version") }
}

/// Dubbo allows no other characters in these, which go into URLs and headers as they are.
fn word(value: &Value) -> Option<String> {
    let text = value.text()?.trim().to_owned();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._$,:/*".contains(&byte));
    if is_plain { Some(text) } else { value.refuse("may have only ASCII letters, digits and - . _ $ , : / *") }
}

fn zookeeper(value: &Value, usual_root: &str) -> Option<Address> {
    value.accept(Address::parse(value.secret()?.expose(), usual_root))
}
