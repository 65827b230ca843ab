//! What people see of a SQL data source without TMC's API: the view of a stream, and the outbox of `tmc bench`.

use serde_json::{Value, json};
use std::process::Command;
use tmc_testbed::{Mysql, Postgres, Server, eventually, output_of};

const TMC: &str = env!("CARGO_BIN_EXE_tmc");
const ROUTES: &str = "[{ topic = 'paid-😀', destination = 'queue' }, { topic = 'other', destination = 'queue' }]";

/// `docs/sql-store.md` has two look-ups for each database, below a comment that starts with its name.
fn documented_look_ups(database: &str) -> Vec<&'static str> {
    let (_, section) = include_str!("../../../docs/sql-store.md").split_once(&format!("\n-- {database}")).unwrap();
    section.split_once('\n').unwrap().1.split(';').take(2).collect()
}

/// `minute` is an expression for `prepared_at` in UTC, in the form of RFC 3339 up to the minute.
async fn the_view_shows_what_was_sent(url: &str, database: &str, minute: &str, query: impl Fn(&str) -> String) {
    let config = format!("[data_sources.main]\nurl = '{url}'\n[apps.default.streams.orders]\nroutes = {ROUTES}\n");
    let server = Server::start(TMC, &config).await;
    let query = |sql: &str| query(&sql.replace("tmc_shop_", "tmc_default_"));
    let body = "ä".repeat(100);
    let messages = json!([{ "topic": "paid-😀", "body": body }, { "topic": "other", "body": "second" }]);
    let first =
        json!({ "id": "t-1001", "business_key": "order 17", "order_key": "o".repeat(200), "messages": messages });
    let second =
        json!({ "id": "Ü", "business_key": "nul\0", "commit": true, "messages": [{ "topic": "other", "body": "" }] });
    server.http.post("/v1/streams/orders/transactions", first).await.expect(201);
    server.http.post("/v1/streams/orders/transactions", second).await.expect(201);
    let states = || query("SELECT id, state, messages FROM tmc_shop_orders WHERE business_key <> '' ORDER BY seq");
    eventually("the view shows both", async || states() == "t-1001\tprepared\t2\nÜ\tcommitted\t1\n").await;

    server.http.post("/v1/streams/orders/transactions/t-1001/commit", json!({})).await.ok();
    eventually("the view shows the commit", async || states().starts_with("t-1001\tcommitted")).await;
    let look_ups = documented_look_ups(database);
    assert_eq!(query(look_ups[0]), format!("committed\tpaid-😀\t{body}\n"));
    assert_eq!(query(look_ups[1]), "t-1001\tcommitted\n");
    for (look_up, index) in look_ups.iter().zip(["by_id", "by_key"]) {
        let setting = if database == "PostgreSQL" { "SET enable_seqscan = off;" } else { "" };
        let plan = query(&format!("{setting} EXPLAIN {look_up}"));
        assert!(plan.contains(index), "{plan}");
    }
    let prepared = server.http.get("/v1/streams/orders/transactions/t-1001").await.ok();
    let shown = query(&format!("SELECT {minute} FROM tmc_shop_orders WHERE id = 't-1001'"));
    assert_eq!(shown.trim(), &prepared["prepared_at"].as_str().unwrap()[..16]);
}

fn the_outbox_delivers_everything(url: &str, tables: impl Fn() -> String) {
    let mut command = Command::new(TMC);
    command.args(["bench", "--json", "--count", "2500", "--callers", "8", "--floor", "outbox", "--database", url]);
    let report: Value = serde_json::from_str(&output_of(&mut command)).unwrap();
    assert_eq!([&report["total"], &report["lost"], &report["duplicates"]], [2500, 0, 0], "{report}");
    assert_eq!(tables(), "");
}

#[tokio::test]
async fn postgres() {
    let server = Postgres::start();
    let (url, query) = (server.create_database("shop"), |sql: &str| server.query("shop", sql));
    the_outbox_delivers_everything(&url, || query("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"));
    let minute = r#"to_char(prepared_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI')"#;
    the_view_shows_what_was_sent(&url, "PostgreSQL", minute, query).await;
}

#[tokio::test]
async fn mysql() {
    let server = Mysql::with_settings("character_set_server = latin1\ndefault_time_zone = +05:45");
    let (url, query) = (server.create_database("shop"), |sql: &str| server.query("shop", sql));
    the_outbox_delivers_everything(&url, || query("SHOW TABLES"));
    the_view_shows_what_was_sent(&url, "MySQL", "DATE_FORMAT(prepared_at, '%Y-%m-%dT%H:%i')", query).await;
}
