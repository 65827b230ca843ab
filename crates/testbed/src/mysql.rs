use crate::service::answers;
use crate::{Service, free_port, output_of};
use std::process::Command;

/// MySQL or MariaDB. Offers TLS, and does not demand it.
pub struct Mysql {
    pub service: Service,
}

impl Mysql {
    pub fn start() -> Mysql {
        Mysql::with_settings("")
    }

    pub fn mariadb() -> Mysql {
        Mysql::mariadb_with_settings("")
    }

    /// `settings` are lines of `my.cnf`.
    pub fn with_settings(settings: &str) -> Mysql {
        Mysql::launch("mysql", settings)
    }

    pub fn mariadb_with_settings(settings: &str) -> Mysql {
        Mysql::launch("mariadb", settings)
    }

    fn launch(name: &'static str, settings: &str) -> Mysql {
        let service = Service::new(name, vec![free_port()], |ports| answers(ports[0], b""));
        Mysql { service: service.with_settings(settings).started() }
    }

    pub fn port(&self) -> u16 {
        self.service.port(0)
    }

    pub fn url(&self, database: &str) -> String {
        format!("mysql://root@127.0.0.1:{}/{database}", self.port())
    }

    /// Returns the new database's URL.
    pub fn create_database(&self, name: &str) -> String {
        self.query("mysql", &format!("CREATE DATABASE `{name}`"));
        self.url(name)
    }

    /// Runs SQL with MariaDB's client. Returns a line for each row, with tabs between the values.
    pub fn query(&self, database: &str, sql: &str) -> String {
        let mut client = Command::new("mariadb");
        client.args(["--no-defaults", "--host", "127.0.0.1", "--user", "root", "--port", &self.port().to_string()]);
        client.args(["--default-character-set", "utf8mb4", "--batch", "--raw", "--skip-column-names"]);
        output_of(client.arg(format!("--execute={sql}")).arg(database))
    }
}
