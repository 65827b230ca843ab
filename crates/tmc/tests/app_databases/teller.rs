//! A producer in a process of its own, so that a test can stop or kill it at any step.

use crate::sdk::{Sql, connect, message};
use crate::shop::Shop;
use rustix::process::Signal;
use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use tmc_client::Client;
use tmc_client::sql::FenceError;
use tmc_testbed::Sandbox;
use tokio::task::block_in_place;

const SETTINGS: &str = "TMC_TEST_TELLER";
const SAYS: &str = "teller: ";

/// It has begun a fenced transaction, and paid order 7 in it.
pub struct Teller {
    sandbox: Sandbox,
    orders: ChildStdin,
    replies: BufReader<ChildStdout>,
}

impl Teller {
    pub fn start(shop: &Shop, database_port: u16, tmc_port: u16) -> Teller {
        let (mut sandbox, mut command) = (Sandbox::new("teller"), Command::new(std::env::current_exe().unwrap()));
        command.args(["--exact", "teller::process", "--ignored", "--nocapture"]);
        command.env(SETTINGS, format!("{} 127.0.0.1:{tmc_port}", shop.url_at(database_port)));
        let child = sandbox.spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let (orders, replies) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        let mut teller = Teller { sandbox, orders, replies };
        assert_eq!(teller.reply(), "ok");
        teller
    }

    /// First it sends, and then it commits.
    pub fn start_next_step(&mut self) {
        writeln!(self.orders).unwrap();
    }

    pub fn reply(&mut self) -> String {
        let mut lines = (&mut self.replies).lines().map(Result::unwrap);
        block_in_place(|| lines.find_map(|line| Some(line.split_once(SAYS)?.1.to_owned()))).expect("the teller lives")
    }

    pub fn step(&mut self) -> String {
        self.start_next_step();
        self.reply()
    }

    pub fn signal(&self, signal: Signal) {
        self.sandbox.signal(signal);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "not a test: other tests run it as their producer"]
async fn process() {
    let Ok(settings) = std::env::var(SETTINGS) else { return };
    let (url, tmc) = settings.split_once(' ').unwrap();
    if url.starts_with("postgres") {
        work::<sqlx::Postgres>(url, tmc).await
    } else {
        work::<sqlx::MySql>(url, tmc).await
    }
}

async fn work<DB: Sql>(url: &str, tmc: &str) {
    let say_and_wait = |result: Result<(), FenceError>| {
        match result {
            Ok(()) => println!("{SAYS}ok"),
            Err(FenceError::RolledBack(_)) => println!("{SAYS}rolled back"),
            Err(FenceError::Unknown(_)) => println!("{SAYS}unknown"),
        }
        std::io::stdin().read_line(&mut String::new()).unwrap();
    };
    let client = Client::new(tmc).unwrap();
    let producer = client.producer().fenced("shop", connect::<DB>(url).await).connect().await.unwrap();
    let mut sql = producer.begin().await.unwrap();
    DB::run(&mut sql, "INSERT INTO payments VALUES ('7')").await.unwrap();
    say_and_wait(Ok(()));
    // It goes on after an error, as careless code would.
    say_and_wait(sql.send(message("paid")).await.map(drop));
    say_and_wait(sql.commit().await.map(drop));
}
