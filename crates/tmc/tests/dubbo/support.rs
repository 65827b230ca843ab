use serde_json::Value;
use tmc_dubbo::Provider;
use tmc_testbed::{Http, Server, ZooKeeper, eventually, free_port};
use zookeeper_client::{Client, Error};

pub const TMC: &str = env!("CARGO_BIN_EXE_tmc");
pub const MANUAL: &str = include_str!("../../../../docs/dubbo.md");
pub const PROVIDERS: &str = "/dubbo/tmc.dubbo.MessageService/providers";
/// Each release of Dubbo with each protocol that it has.
pub const KINDS: [(&str, &str); 3] = [("3.3", "dubbo"), ("3.3", "tri"), ("2.7", "dubbo")];

/// The manual's blocks of code in one language.
pub fn examples(language: &str) -> Vec<&'static str> {
    MANUAL.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// `config` goes on in the section `[dubbo]`. Gives the Dubbo port too.
pub async fn start_tmc(config: &str) -> (Server, u16) {
    let (mut server, port) = stopped_tmc(config);
    server.launch().await;
    (server, port)
}

pub fn stopped_tmc(config: &str) -> (Server, u16) {
    let port = free_port();
    (Server::stopped(TMC, &format!("[dubbo]\nlisten = \"127.0.0.1:{port}\"\n{config}")), port)
}

/// `query` is that of a listing.
pub async fn transactions(http: &Http, stream: &str, query: &str) -> Vec<Value> {
    let page = http.get(&format!("/v1/streams/{stream}/transactions?limit=1000&{query}")).await.ok();
    page["transactions"].as_array().unwrap().clone()
}

pub async fn visit(zookeeper: &ZooKeeper) -> Client {
    let connector = Client::connector().with_session_timeout(std::time::Duration::from_secs(60));
    connector.connect(&format!("127.0.0.1:{}", zookeeper.port())).await.unwrap()
}

pub async fn children(zookeeper: &Client, path: &str) -> Vec<String> {
    let mut children = match zookeeper.list_children(path).await {
        Err(Error::NoNode) => Vec::new(),
        listed => listed.unwrap(),
    };
    children.sort();
    children
}

/// The port of each of TMC's entries.
pub async fn registered(zookeeper: &Client) -> Vec<u16> {
    let port = |name: &String| Provider::from_node_name(name)?.address.strip_prefix("127.0.0.1:")?.parse().ok();
    let mut ports = Vec::from_iter(children(zookeeper, PROVIDERS).await.iter().map(|name| port(name).unwrap()));
    ports.sort();
    ports
}

/// Waits until these nodes, and no others, have an entry for each protocol.
pub async fn until_registered(zookeeper: &Client, ports: &[u16]) {
    let mut expected = ports.repeat(2);
    expected.sort();
    eventually("the registry lists these nodes", async || registered(zookeeper).await == expected).await;
}
