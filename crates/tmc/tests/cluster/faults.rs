//! Three nodes under load, each with a stream, through every fault that a cluster is meant to survive.

use crate::load::{Load, stream_config};
use crate::nodes::{self, data_source, owner_of, spread_evenly};
use futures_util::future::join_all;
use rustix::process::Signal;
use std::time::Duration;
use tmc_testbed::{Mysql, Postgres, Proxy, Server, Service, eventually};
use tokio::task::block_in_place;

const STREAMS: [&str; 3] = ["orders", "ledger", "mail"];
const CHECKPOINT_GAP: Duration = Duration::from_millis(450);

struct Cluster {
    nodes: Vec<Server>,
    /// Each node's way to the database.
    links: [Proxy; 3],
    loads: Vec<Load>,
}

impl Cluster {
    async fn start(url: &str, port: u16) -> Cluster {
        let links = [(); 3].map(|()| Proxy::to(port));
        let url_through = |link: &Proxy| url.replace(&port.to_string(), &link.port().to_string());
        let config = |link| data_source("main", &url_through(link)) + &STREAMS.map(stream_config).concat();
        let nodes = nodes::start(links.iter().map(config)).await;
        let addresses = Vec::from_iter(nodes.iter().map(Server::address));
        let loads = join_all(STREAMS.map(|stream| Load::start(addresses.clone(), stream, 2))).await;
        Cluster { nodes, links, loads }
    }

    async fn goes_on(&self, after: &str) {
        println!("after {after}");
        join_all(self.loads.iter().map(Load::goes_on)).await;
    }

    /// The owner of the first stream, once all is well.
    async fn victim(&self) -> usize {
        owner_of(&self.nodes, STREAMS[0]).await
    }

    async fn loses_its_streams(&self, victim: usize) {
        let (witness, address) = (&self.nodes[(victim + 1) % 3].http, self.nodes[victim].address());
        eventually("others own every stream", async || {
            let streams = witness.get("/v1/cluster").await.ok()["data_sources"][0]["streams"].take();
            streams.as_array().unwrap().iter().all(|it| it["owner"].is_string() && it["owner"] != address)
        })
        .await;
    }

    /// `is_locked` says whether some transaction has been holding row locks for a while.
    async fn survive(&mut self, database: &Service, is_locked: impl Fn() -> bool) {
        self.goes_on("the start").await;
        let victim = self.victim().await;
        self.nodes[victim].kill();
        self.loses_its_streams(victim).await;
        self.goes_on("kill -9").await;
        self.nodes[victim].launch().await;

        let mut victim = 0;
        eventually("a node is frozen with a row lock", async || {
            self.loads[0].goes_on().await;
            victim = self.victim().await;
            // A lock is held for so short a time that chance alone may never meet one. This makes the node wait in it.
            self.links[victim].stall_replies();
            tokio::time::sleep(CHECKPOINT_GAP).await;
            self.nodes[victim].signal(Signal::STOP);
            self.links[victim].heal().await;
            tokio::time::sleep(Duration::from_millis(150)).await;
            let holds_lock = block_in_place(&is_locked);
            self.nodes[victim].signal(if holds_lock { Signal::STOP } else { Signal::CONT });
            holds_lock
        })
        .await;
        self.loses_its_streams(victim).await;
        self.goes_on("SIGSTOP").await;
        self.nodes[victim].signal(Signal::CONT);

        // The database hears nothing more, and the node's writes may or may not have landed.
        let victim = self.victim().await;
        self.links[victim].stall_replies();
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.links[victim].stall();
        self.loses_its_streams(victim).await;
        self.goes_on("a silent link").await;
        let list = format!("/v1/streams/{}/transactions?limit=1", STREAMS[0]);
        eventually("the cut-off node forwards", async || self.nodes[victim].http.get(&list).await.status == 200).await;
        self.links[victim].cut().await;
        self.links[victim].heal().await;

        spread_evenly(&self.nodes).await;
        block_in_place(|| database.restart());
        self.goes_on("the database's crash").await;
    }

    async fn conclude(self) {
        spread_evenly(&self.nodes).await;
        for findings in join_all(self.loads.into_iter().map(Load::conclude)).await {
            println!("{findings:?}");
            assert!(findings.arrivals > 100, "there was no load: {findings:?}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_on_postgresql_keep_every_guarantee_through_faults() {
    let primary = Postgres::start();
    let (url, standby) = (primary.create_database("tmc"), primary.add_standby());
    let mut cluster = Cluster::start(&url, primary.port()).await;
    let locked = "SELECT count(*) > 0 FROM pg_stat_activity JOIN pg_locks USING (pid) \
        WHERE relation = 'tmc_epochs'::regclass AND backend_xid IS NOT NULL AND wait_event = 'ClientRead' \
        AND clock_timestamp() - state_change > '120 ms'";
    cluster.survive(&primary.service, || primary.query("tmc", locked) == "t\n").await;

    primary.service.kill();
    block_in_place(|| standby.promote());
    cluster.links.iter().for_each(|link| link.redirect(standby.port()));
    cluster.goes_on("the standby's promotion").await;
    cluster.conclude().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn three_nodes_on_a_latin1_mysql_in_another_time_zone_keep_every_guarantee_through_faults() {
    let settings = "character-set-server = latin1\ncollation-server = latin1_swedish_ci\ndefault-time-zone = '+09:30'";
    let mysql = Mysql::with_settings(settings);
    let mut cluster = Cluster::start(&mysql.create_database("tmc"), mysql.port()).await;
    let lockers = || {
        let held = "SELECT engine_transaction_id FROM performance_schema.data_locks \
            WHERE object_name = 'tmc_epochs' AND lock_type = 'RECORD' AND lock_status = 'GRANTED'";
        mysql.query("tmc", held)
    };
    let is_locked = || {
        let before = lockers();
        std::thread::sleep(Duration::from_millis(100));
        lockers().lines().any(|still| before.lines().any(|locker| locker == still))
    };
    cluster.survive(&mysql.service, is_locked).await;
    cluster.conclude().await;
}
