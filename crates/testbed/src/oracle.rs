use crate::{Postgres, Service, free_port};
use std::net::TcpStream;

/// seerdb, which speaks Oracle's protocol in front of PostgreSQL. Locking and durability are PostgreSQL's, and it
/// takes some SQL that Oracle refuses.
pub struct OracleStandIn {
    pub service: Service,
}

impl OracleStandIn {
    /// At most one for each server. It keeps its tables in the database `seerdb`.
    pub fn on(postgres: &Postgres) -> OracleStandIn {
        postgres.create_database("seerdb");
        let is_ready = |ports: &[u16]| TcpStream::connect(("127.0.0.1", ports[0])).is_ok();
        OracleStandIn { service: Service::new("seerdb", vec![free_port(), postgres.port()], is_ready).started() }
    }

    pub fn url(&self) -> String {
        format!("oracle://tmc:tmc@127.0.0.1:{}/FREEPDB1", self.service.port(0))
    }
}
