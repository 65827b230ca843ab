//! `tmc store move` and `tmc store schema`.

use crate::nodes::{MARIADB, POSTGRES, data_source};
use crate::support::*;
use serde_json::{Value, json};
use std::process::Command;
use tmc_testbed::{Proxy, Server, eventually};

fn command(server: &Server, arguments: &[&str]) -> Command {
    let mut command = Command::new(TMC);
    command.current_dir(server.folder()).arg("store").args(arguments).args(["--config", "tmc.toml"]);
    command
}

/// What it printed, on stdout if it worked and on stderr if not.
fn store(server: &Server, arguments: &[&str]) -> Result<String, String> {
    let output = tokio::task::block_in_place(|| command(server, arguments).output().unwrap());
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

async fn refusal_to_start(server: &mut Server) -> String {
    assert_eq!(server.try_launch(&["--listen", &server.address()]).await, Err(Some(1)));
    server.log().lines().last().unwrap().into()
}

async fn all_of(server: &Server) -> [Value; 2] {
    let mut status = server.http.get("/v1/status").await.ok()["streams"][0].take();
    for since_start in ["/groups/0/active_at", "/groups/0/traffic", "/totals", "/latencies", "/checks", "/started_at"] {
        status.pointer_mut(since_start).unwrap().take();
    }
    [server.http.get(&format!("{TRANSACTIONS}?limit=1000&full=true")).await.ok(), status]
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_grows_from_the_embedded_store_to_postgresql_and_on_to_mariadb_with_nothing_lost() {
    let streams = stream(&[TO_QUEUE, QUICK_RETRY], &[]);
    let (mut server, tmc) = start(&streams).await;
    tmc.publish_all((0..300).map(|nth| with(one(&format!("done-{nth}")), json!({"business_key": "é😀"})))).await;
    tmc.consume("g", 300).await;
    tmc.publish(one("dead")).await;
    for _ in 0..2 {
        tmc.settle("g", "nack", &tmc.take("g", 1).await).await;
    }
    tmc.prepare(with(one("undecided"), json!({"order_key": "k"}))).await;
    tmc.publish(with(one("held"), json!({"order_key": "k"}))).await;
    tmc.publish(json!({"id": "late", "messages": [{"topic": "t", "body": "x".repeat(3 << 20), "delay": "1h"}]})).await;
    let before = all_of(&server).await;

    let sources = data_source("main", &POSTGRES.create_database("grown"))
        + &data_source("next", &MARIADB.create_database("grown"));
    server.configure(&(sources.clone() + &streams));
    assert!(store(&server, &["move", "--from", "embedded"]).unwrap_err().contains("in use"));
    server.terminate().await;
    assert!(refusal_to_start(&mut server).await.contains("tmc store move --from embedded"));
    assert!(store(&server, &["move", "--from", "embedded"]).unwrap().contains("304 transactions, compared and equal"));
    assert!(store(&server, &["move", "--from", "embedded"]).unwrap().contains("earlier"));
    server.launch().await;
    assert!(all_of(&server).await == before);

    server.configure(&format!("{sources}{streams}data_source = 'next'\n"));
    assert!(store(&server, &["move", "--from", "main"]).unwrap_err().contains("stop that node first"));
    server.terminate().await;
    store(&server, &["move", "--from", "main"]).unwrap();
    for stale in [streams.clone(), sources.clone() + &streams] {
        server.configure(&stale);
        assert!(refusal_to_start(&mut server).await.contains("data source"));
    }
    server.configure(&format!("{sources}{streams}data_source = 'next'\n"));
    server.launch().await;
    assert!(all_of(&server).await == before);
    tmc.post(TRANSACTIONS, one("done-7")).await.refused(409, "id_in_use");
    tmc.act("undecided", "commit").await.ok();
    assert_eq!(tmc.consume("g", 2).await, ["undecided", "held"]);
    assert_eq!(tmc.consume("later", 300).await.len(), 300);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_move_that_is_cut_short_leaves_the_stream_where_it_was_and_can_be_repeated() {
    let streams = stream(&[TO_QUEUE], &[]);
    let (mut server, tmc) = start(&streams).await;
    for batch in 0..3 {
        tmc.publish_all((0..5000).map(|nth| one(&format!("{batch}-{nth}")))).await;
    }
    server.terminate().await;
    let link = Proxy::to(POSTGRES.port());
    let url = POSTGRES.create_database("cut_short").replace(&POSTGRES.port().to_string(), &link.port().to_string());
    let on_postgres = data_source("main", &url) + &streams;
    server.configure(&on_postgres);
    let mut moving = command(&server, &["move", "--from", "embedded"]).spawn().unwrap();
    let copied = "SELECT sum(pg_total_relation_size(oid)) > 400000 FROM pg_class WHERE relname LIKE 'tmc%default%' AND relkind = 'r'";
    eventually("a part is copied", async || POSTGRES.query("cut_short", copied) == "t\n").await;
    link.cut().await;
    assert!(!moving.wait().unwrap().success());
    link.heal().await;

    server.configure(&streams);
    server.launch().await;
    tmc.consume("g", 100).await;
    tmc.prepare(one("since")).await;
    let before = all_of(&server).await;
    server.terminate().await;
    server.configure(&on_postgres);
    assert!(store(&server, &["move", "--from", "embedded"]).unwrap().contains("15001 transactions"));
    server.launch().await;
    assert!(all_of(&server).await == before);
    assert_eq!(tmc.look("0-0").await["state"], "delivered");
    assert_eq!(tmc.consume("g", 1).await, ["0-100"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_that_may_not_make_tables_runs_on_the_printed_schema() {
    let config = data_source("main", &POSTGRES.create_database("printed")) + "create_tables = false\n";
    let mut server = Server::stopped(TMC, &config);
    assert!(refusal_to_start(&mut server).await.contains("tmc store schema"));
    POSTGRES.query("printed", &store(&server, &["schema"]).unwrap());
    server.launch().await;
    server.http.publish(one("a")).await;
    assert_eq!(server.http.consume("g", 1).await, ["a"]);
}
