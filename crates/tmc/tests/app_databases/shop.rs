//! An application's database. Each test has its own, on a server that they share.

use crate::support::*;
use serde_json::{Value, json};
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use tmc_sql::{Database, Dialect, Error, Options, Statement, Transaction};
use tmc_testbed::{Http, Mysql, Postgres, Server, eventually, output_of};
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};
use tokio::task::block_in_place;

static POSTGRES: LazyLock<Postgres> = LazyLock::new(Postgres::start);
static MYSQL: LazyLock<Mysql> = LazyLock::new(Mysql::start);
static MARIADB: LazyLock<Mysql> = LazyLock::new(Mysql::mariadb);
static SHOPS: AtomicUsize = AtomicUsize::new(0);
/// Over the settings of the two servers above.
static SETTINGS: RwLock<()> = RwLock::const_new(());

pub const QUICK_CHECK: &str = "check.after = '20ms'";

pub struct Shop {
    /// With every right.
    pub url: String,
    pub sql: Database,
    pub port: u16,
    /// Of the database, and of a user who has only what is granted.
    name: String,
    sharing: Option<RwLockReadGuard<'static, ()>>,
}

impl Shop {
    pub async fn postgres() -> Shop {
        Shop::on_postgres(block_in_place(|| &*POSTGRES)).await
    }

    pub async fn on_postgres(server: &Postgres) -> Shop {
        Shop::open(server.port(), |name| server.create_database(name)).await
    }

    pub async fn mysql() -> Shop {
        Shop::on_mysql(&MYSQL).await
    }

    pub async fn mariadb() -> Shop {
        Shop::on_mysql(&MARIADB).await
    }

    async fn on_mysql(server: &LazyLock<Mysql>) -> Shop {
        let (port, sharing) = (block_in_place(|| server.port()), Some(SETTINGS.read().await));
        Shop { sharing, ..Shop::open(port, |name| server.create_database(name)).await }
    }

    async fn open(port: u16, create: impl FnOnce(&str) -> String) -> Shop {
        let name = format!("shop{}", SHOPS.fetch_add(1, Ordering::Relaxed));
        let url = block_in_place(|| create(&name));
        let sql = Database::new(&url, Options { connections: 16, ..Options::default() }).unwrap();
        let shop = Shop { url, sql, port, name, sharing: None };
        for table in ["fence", "inbox"] {
            shop.run(&output_of(Command::new(TMC).args([table, "schema", shop.sql.dialect().name()]))).await;
        }
        let password = shop.pick("PASSWORD", "IDENTIFIED BY");
        shop.run(&format!("CREATE USER {} {password} 'hunter2'", shop.name)).await;
        shop.run("CREATE TABLE payments (order_id varchar(100) PRIMARY KEY)").await;
        shop
    }

    /// Keeps other tests off the server, for one that changes its settings.
    pub async fn alone(&mut self) -> RwLockWriteGuard<'static, ()> {
        self.sharing = None;
        SETTINGS.write().await
    }

    /// For a proxy or a copy.
    pub fn url_at(&self, port: u16) -> String {
        self.url.replace(&format!(":{}/", self.port), &format!(":{port}/"))
    }

    pub fn pick<T>(&self, postgres: T, mysql: T) -> T {
        if self.sql.dialect() == Dialect::Postgres { postgres } else { mysql }
    }

    pub async fn run(&self, statements: &str) {
        for sql in statements.split(';').filter(|sql| !sql.trim().is_empty()) {
            self.sql.execute(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
        }
    }

    /// The first column, sorted.
    pub async fn column(&self, query: &str) -> Vec<String> {
        let rows = self.sql.query(query).await.unwrap_or_else(|error| panic!("{query}: {error}"));
        itertools::sorted(rows.iter().map(|row| row.text(0).unwrap())).collect()
    }

    /// Grants TMC's user what a page of the manual says that it needs, and gives its URL.
    pub async fn grant_as_in(&self, page: &str, table: &str) -> String {
        let page = std::fs::read_to_string(format!("{}/../../docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let grant = page.lines().find(|line| line.starts_with("GRANT ") && line.contains(table)).unwrap();
        self.run(&grant.replace("TO tmc;", &format!("TO {}", self.name))).await;
        let (scheme, Shop { name, port, .. }) = (self.sql.dialect().name(), self);
        let url = format!("{scheme}://{name}:hunter2@127.0.0.1:{port}/{name}");
        // MySQL wants TLS for a user's first login, and sqlx is built without it here.
        Database::new(&url, Options::default()).unwrap().query("SELECT 1").await.unwrap();
        url
    }

    /// A server that runs the fence `shop`, with more lines for the fence and for the stream.
    pub async fn with_fence(&self, fence: &str, lines: &[&str]) -> (Server, Http) {
        start(&fenced(&self.grant_as_in("fence.md", "tmc_fence").await, fence, lines)).await
    }

    /// A business transaction that has written its fence row, and is still open.
    pub async fn begin(&self, id: &str) -> Result<Transaction, Error> {
        let insert = "INSERT INTO tmc_fence (app, stream, id, outcome) VALUES ('default', 'default', ?, 'commit')";
        let mut transaction = self.sql.begin();
        transaction.execute(Statement::new(insert).bind(id)).await.map(|_| transaction)
    }

    /// Each is an id, an outcome and an age in days.
    pub async fn add_fence_rows(&self, stream: &str, rows: Vec<(String, &str, u32)>) {
        let row = |(id, outcome, days)| {
            format!("('default', '{stream}', '{id}', '{outcome}', now() - INTERVAL '{days}' DAY)")
        };
        self.run(&format!("INSERT INTO tmc_fence VALUES {}", Vec::from_iter(rows.into_iter().map(row)).join(", ")))
            .await;
    }

    pub async fn fence_shrinks_to(&self, ids: &[&str]) {
        let left = async || self.column("SELECT id FROM tmc_fence").await;
        eventually("the spent rows are gone", async || left().await.len() <= ids.len()).await;
        assert_eq!(left().await, ids);
    }

    pub async fn commit(&self, id: &str) {
        self.begin(id).await.unwrap().commit().await.unwrap();
    }
}

pub fn fenced(url: &str, fence: &str, lines: &[&str]) -> String {
    format!("[apps.default.fences.shop]\nurl = '{url}'\n{fence}\n{}", stream(&[&[TO_QUEUE], lines].concat(), &[]))
}

pub fn in_fence(id: &str) -> Value {
    with(one(id), json!({"fence": "shop"}))
}

pub fn assert_is_a_second_old(decided: &Value) {
    assert!(jiff::Timestamp::now().duration_since(time(&decided["decision"]["at"])).as_secs() >= 1);
}

/// Prepares in one batch.
pub async fn prepare_all(tmc: &Http, transactions: impl IntoIterator<Item = Value>) {
    let calls = Vec::from_iter(transactions.into_iter().map(|transaction| json!({"prepare": transaction})));
    let reply = tmc.post(&format!("{STREAM}/batch"), json!({"calls": calls})).await.ok();
    assert!(reply["results"].as_array().unwrap().iter().all(|result| result["transaction"]["created"] == true));
}

/// Waits until the transaction's timeline has these words, and gives its state.
pub async fn hears(tmc: &Http, id: &str, words: &str) -> String {
    let path = format!("{TRANSACTIONS}/{id}");
    text(&tmc.until(&path, |transaction| transaction["timeline"].to_string().contains(words)).await["state"])
}

/// Waits for an alert of this kind with these words, and gives its detail.
pub async fn alert(tmc: &Http, kind: &str, words: &str) -> String {
    let is_it = |alert: &&Value| alert["kind"] == kind && text(&alert["detail"]).contains(words);
    let found = |status: &Value| status["alerts"].as_array()?.iter().find(is_it).map(|alert| text(&alert["detail"]));
    found(&tmc.until("/v1/status", |status| found(status).is_some()).await).unwrap()
}
