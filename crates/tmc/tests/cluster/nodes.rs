//! Starting nodes, and asking them who owns what.

use crate::support::{TMC, find, text};
use itertools::Itertools;
use std::sync::LazyLock;
use tmc_testbed::{Mysql, Postgres, Server, eventually};

/// For the tests that break no database.
pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);
pub static MARIADB: LazyLock<Mysql> = LazyLock::new(Mysql::mariadb);

pub fn data_source(name: &str, url: &str) -> String {
    format!("[data_sources.{name}]\nurl = '{url}'\n")
}

/// They start together.
pub async fn start(configs: impl IntoIterator<Item = String>) -> Vec<Server> {
    let binary = std::env::var("TMC").unwrap_or(TMC.into());
    futures_util::future::join_all(configs.into_iter().map(async |config| Server::start(&binary, &config).await)).await
}

/// Waits until all nodes agree that they own equally many streams.
pub async fn spread_evenly(nodes: &[Server]) {
    eventually("the streams are spread evenly", async || {
        let mut views = Vec::new();
        for node in nodes {
            let cluster = node.http.get("/v1/cluster").await.ok();
            let sources = cluster["data_sources"].as_array().unwrap();
            let streams = sources.iter().flat_map(|source| source["streams"].as_array().unwrap());
            views.push(streams.map(|stream| stream["owner"].as_str().map(String::from)).collect_vec());
        }
        let loads =
            nodes.iter().map(|node| views[0].iter().filter(|it| **it == Some(node.address())).count()).collect_vec();
        let is_even = loads.iter().all(|load| loads.iter().all(|other| load.abs_diff(*other) <= 1));
        is_even && !views[0].is_empty() && loads.iter().sum::<usize>() == views[0].len() && views.iter().all_equal()
    })
    .await;
}

/// The position of a stream's owner among the nodes.
pub async fn owner_of(nodes: &[Server], stream: &str) -> usize {
    spread_evenly(nodes).await;
    let cluster = nodes[0].http.get("/v1/cluster").await.ok();
    let owner = text(&find(&cluster["data_sources"][0]["streams"], "stream", stream)["owner"]);
    nodes.iter().position(|node| node.address() == owner).unwrap()
}
