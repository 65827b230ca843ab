use crate::service::answers_with;
use crate::{Service, free_port};

/// One server, which grants sessions from 0.4 to 60 seconds.
pub struct ZooKeeper {
    pub service: Service,
}

impl ZooKeeper {
    pub fn start() -> ZooKeeper {
        // Until it serves, it answers with an apology.
        let is_ready = |ports: &[u16]| answers_with(ports[0], b"srvr") == Some(b'Z');
        ZooKeeper { service: Service::new("zookeeper", vec![free_port()], is_ready).started() }
    }

    pub fn port(&self) -> u16 {
        self.service.port(0)
    }

    pub fn url(&self) -> String {
        format!("zookeeper://127.0.0.1:{}", self.port())
    }
}
