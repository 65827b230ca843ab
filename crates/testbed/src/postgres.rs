use crate::{PATIENCE, Service, free_port, output_of};
use std::process::Command;
use std::time::{Duration, Instant};

/// Offers TLS, and does not demand it.
pub struct Postgres {
    pub service: Service,
}

impl Postgres {
    pub fn start() -> Postgres {
        Postgres::with_settings("")
    }

    /// `settings` are lines of `postgresql.conf`.
    pub fn with_settings(settings: &str) -> Postgres {
        Postgres { service: Service::new("postgres", vec![free_port()], is_ready).with_settings(settings).started() }
    }

    pub fn port(&self) -> u16 {
        self.service.port(0)
    }

    pub fn url(&self, database: &str) -> String {
        url(self.port(), database)
    }

    /// Returns the new database's URL.
    pub fn create_database(&self, name: &str) -> String {
        output_of(client("createdb", self.port()).arg(name));
        self.url(name)
    }

    /// Runs SQL with `psql`. Returns a line for each row, with tabs between the values.
    pub fn query(&self, database: &str, sql: &str) -> String {
        let mut psql = client("psql", self.port());
        psql.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--field-separator", "\t"]);
        output_of(psql.args(["--command", sql, database]).env("PGCLIENTENCODING", "UTF8"))
    }

    /// Starts a copy of this server. From then on, no commit here ends before the copy has it on disk.
    pub fn add_standby(&self) -> Postgres {
        let service = Service::new("postgres", vec![free_port(), self.port()], is_ready).started();
        self.query("postgres", "ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.query("postgres", "SELECT pg_reload_conf()");
        let deadline = Instant::now() + PATIENCE;
        while self.query("postgres", "SELECT sync_state FROM pg_stat_replication") != "sync\n" {
            assert!(Instant::now() < deadline, "the standby did not catch up");
            std::thread::sleep(Duration::from_millis(50));
        }
        Postgres { service }
    }

    /// Makes a standby a primary, and waits until it takes writes. It keeps its own port.
    pub fn promote(&self) {
        assert_eq!(self.query("postgres", "SELECT pg_promote()"), "t\n");
    }

    pub fn add_pgbouncer(&self) -> PgBouncer {
        PgBouncer { service: Service::new("pgbouncer", vec![free_port(), self.port()], is_ready).started() }
    }
}

/// In transaction mode, and handing out its server connections in turn.
pub struct PgBouncer {
    pub service: Service,
}

impl PgBouncer {
    pub fn url(&self, database: &str) -> String {
        url(self.service.port(0), database)
    }
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/{database}")
}

fn is_ready(ports: &[u16]) -> bool {
    client("pg_isready", ports[0]).output().expect("PostgreSQL's clients are installed").status.success()
}

fn client(program: &str, port: u16) -> Command {
    let mut command = Command::new(program);
    command.args(["--host", "127.0.0.1", "--username", "postgres", "--port", &port.to_string()]);
    command
}
