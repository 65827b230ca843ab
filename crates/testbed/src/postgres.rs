use crate::{Service, free_port, output_of};
use std::process::Command;

pub struct Postgres {
    pub service: Service,
}

impl Postgres {
    pub fn start() -> Postgres {
        let is_ready = |ports: &[u16]| {
            client("pg_isready", ports[0]).output().expect("PostgreSQL's clients are installed").status.success()
        };
        Postgres { service: Service::new("postgres", vec![free_port()], is_ready).started() }
    }

    pub fn port(&self) -> u16 {
        self.service.port(0)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port())
    }

    /// Returns the new database's URL.
    pub fn create_database(&self, name: &str) -> String {
        output_of(client("createdb", self.port()).arg(name));
        self.url(name)
    }
}

fn client(program: &str, port: u16) -> Command {
    let mut command = Command::new(program);
    command.args(["--host", "127.0.0.1", "--username", "postgres", "--port", &port.to_string()]);
    command
}
