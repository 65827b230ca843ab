//! The life of a service, shown on the one that starts fastest.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use tmc_testbed::{PATIENCE, Postgres, eventually, output_of};

fn query(url: &str, sql: &str) -> String {
    output_of(Command::new("psql").args(["--no-psqlrc", "--tuples-only", "--no-align", "--command", sql, url]))
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

#[test]
fn data_survives_a_kill_and_a_stop() {
    let postgres = Postgres::start();
    let url = postgres.create_database("shop");
    query(&url, "CREATE TABLE kept AS SELECT 42");
    for end in [tmc_testbed::Service::kill, tmc_testbed::Service::stop] {
        end(&postgres.service);
        assert!(!is_listening(postgres.port()));
        postgres.service.restart();
        assert_eq!(query(&url, "SELECT * FROM kept"), "42\n");
    }
    let (port, folder) = (postgres.port(), postgres.service.file(""));
    drop(postgres);
    assert!(!is_listening(port) && !folder.exists());
}

#[tokio::test]
async fn nothing_outlives_a_killed_test_process() {
    const IS_VICTIM: &str = "TMC_TESTBED_VICTIM";
    if std::env::var_os(IS_VICTIM).is_some() {
        let postgres = Postgres::start();
        eprintln!("{} {}", postgres.port(), postgres.service.file("").display());
        return tokio::time::sleep(PATIENCE).await;
    }
    let mut victim = Command::new(std::env::current_exe().unwrap());
    victim.args(["nothing_outlives_a_killed_test_process", "--nocapture"]).env(IS_VICTIM, "1");
    let mut victim = victim.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(victim.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    let (port, folder) = line.split_once(' ').unwrap();
    let port = port.parse().unwrap();
    assert!(is_listening(port));

    victim.kill().unwrap();
    victim.wait().unwrap();
    eventually("the service and its folder are gone", async || !is_listening(port) && !Path::new(folder).exists())
        .await;
}
