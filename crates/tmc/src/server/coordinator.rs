//! ZooKeeper as a doorbell. Whatever it says, a node only reads the database's roster and configuration sooner than it would have.

use crate::api::Api;
use std::sync::Arc;
use std::time::Duration;
use tmc_zookeeper::{Address, ZooKeeper};
use tokio_util::task::AbortOnDropHandle;

const NODES: &str = "nodes";
const CONFIGURATION: &str = "configuration";
const WITHDRAW_WITHIN: Duration = Duration::from_secs(1);

pub struct Coordinator {
    zookeeper: Arc<ZooKeeper>,
    name: String,
    task: AbortOnDropHandle<()>,
}

impl Coordinator {
    pub fn start(address: Address, api: Arc<Api>) -> Coordinator {
        let (zookeeper, name) = (ZooKeeper::at(address), api.address.clone());
        let task = AbortOnDropHandle::new(tokio::spawn(coordinate(zookeeper.clone(), api)));
        Coordinator { zookeeper, name, task }
    }

    pub async fn leave(self) {
        self.task.abort();
        let _ = self.task.await;
        let _ = tokio::time::timeout(WITHDRAW_WITHIN, self.zookeeper.withdraw(NODES, &self.name)).await;
    }
}

async fn coordinate(zookeeper: Arc<ZooKeeper>, api: Arc<Api>) {
    let wake = |node: &str| {
        tracing::debug!(node, "ZooKeeper wakes the lease logic");
        api.engine.read_rosters_now();
        api.live.bell.notify_one();
    };
    let publishing = async {
        let mut snapshots = api.live.watch();
        loop {
            let version = snapshots.borrow_and_update().ledger.version.to_string();
            zookeeper.publish(CONFIGURATION, version.as_bytes()).await;
            let _ = snapshots.changed().await;
        }
    };
    tokio::join!(
        zookeeper.announce(NODES, &api.address),
        publishing,
        zookeeper.watch(NODES, || wake(NODES)),
        zookeeper.watch(CONFIGURATION, || wake(CONFIGURATION)),
    );
}
