//! The outbox relay.

use crate::shop::*;
use crate::support::*;
use itertools::Itertools;
use rustix::process::Signal;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tmc_sql::Statement;
use tmc_testbed::{Http, Server, eventually};

on!([postgres, mysql, mariadb]:
    debeziums_table_is_relayed_once_a_column_gives_its_order,
    a_row_that_commits_late_is_not_skipped,
    a_refused_row_is_shown_and_holds_back_only_its_key,
    other_columns_and_binary_ids_are_relayed_byte_for_byte,
    an_id_that_can_repeat_is_refused,
);
on!([postgres, mysql]: kills_lose_duplicate_and_reorder_nothing);
on!([postgres]: rows_that_delete_passes_over_raise_an_alert);
on!([mysql, mariadb]: a_table_without_transactions_is_refused);
on!([postgres]: a_column_that_cannot_give_order_is_refused, a_node_that_wakes_after_a_takeover_relays_nothing_twice);

const COLUMNS: &str = "(id, aggregatetype, aggregateid, type, payload)";

async fn create_outbox(shop: &Shop) {
    let (id, payload) = shop.pick(("uuid", "jsonb"), ("char(36)", "json"));
    shop.run(&format!(
        "CREATE TABLE outbox (id {id} PRIMARY KEY, aggregatetype varchar(255) NOT NULL,
         aggregateid varchar(255) NOT NULL, type varchar(255) NOT NULL, payload {payload})"
    ))
    .await;
}

async fn ordered_outbox(shop: &Shop) -> (Server, Http) {
    create_outbox(shop).await;
    shop.run(&format!("ALTER TABLE outbox ADD seq {} UNIQUE", shop.pick("bigserial", "BIGINT AUTO_INCREMENT"))).await;
    relaying(shop, "").await
}

async fn relaying(shop: &Shop, settings: &str) -> (Server, Http) {
    let database =
        format!("[apps.default.databases.shop]\nurl = '{}'\n", shop.grant_as_in("outbox.md", "outbox").await);
    let outbox = format!("[[apps.default.streams.default.outboxes]]\ndatabase = 'shop'\npoll = '10ms'\n{settings}");
    start(&(database + &stream(&[TO_QUEUE, "max_body_bytes = '1MiB'", &outbox], &[]))).await
}

fn insert<K: ToString>(rows: impl IntoIterator<Item = (&'static str, K, usize)>) -> String {
    let row = |(topic, key, body): (_, K, _)| {
        format!("('{}', '{topic}', '{}', 'paid', '{body}')", uuid::Uuid::new_v4(), key.to_string())
    };
    format!("INSERT INTO outbox {COLUMNS} VALUES {}", rows.into_iter().map(row).join(", "))
}

async fn has_left(shop: &Shop, rows: usize) {
    let count = async || shop.column("SELECT count(*) FROM outbox").await;
    eventually(&format!("{rows} rows are left"), async || count().await == [rows.to_string()]).await;
}

/// All that the queue has, in its order.
async fn arrived(tmc: &Http) -> Vec<Value> {
    let (mut messages, stored) = (Vec::new(), async || tmc.listed("state=committed&limit=1").await);
    while !stored().await.is_empty() {
        let more = tmc.receive("g", json!({"max": 1000, "wait": "1s"})).await;
        if more != json!([]) {
            tmc.in_group("g", "ack", json!({"receipts": each(&more, "receipt")})).await.ok();
        }
        messages.extend(more.as_array().unwrap().iter().cloned());
    }
    messages
}

fn bodies_of(messages: &[Value], key: &str) -> Vec<usize> {
    messages.iter().filter(|it| it["key"] == key).map(|it| text(&it["body"]).parse().unwrap()).collect()
}

async fn debeziums_table_is_relayed_once_a_column_gives_its_order(shop: Shop) {
    create_outbox(&shop).await;
    let id = "8f1b0f0e-6f5c-4a7d-9b1e-2c3d4e5f6a7b";
    shop.run(&format!("INSERT INTO outbox VALUES ('{id}', 't', 'order-7', 'paid', '{{\"to\": \"Zoë\"}}')")).await;
    let (_server, tmc) = relaying(&shop, "").await;
    let advice = alert(&tmc, "outbox", "no column gives the order").await;
    shop.run(advice.split_once("run `").unwrap().1.split_once("`, or").unwrap().0).await;
    has_left(&shop, 0).await;
    let [message] = &arrived(&tmc).await[..] else { panic!("one message is due") };
    let fields = ["transaction_id", "body", "key", "order_key", "tag"].map(|field| text(&message[field]));
    assert_eq!(fields, [&format!("shop.outbox:{id}"), "{\"to\": \"Zoë\"}", "order-7", "order-7", "paid"]);
    assert_eq!(message["headers"], json!({"id": id}));
    tmc.until("/v1/status", |status| status["alerts"] == json!([])).await;
}

async fn a_row_that_commits_late_is_not_skipped(shop: Shop) {
    let (_server, tmc) = ordered_outbox(&shop).await;
    let mut slow = shop.sql.begin();
    slow.execute(insert([("t", "slow", 1)])).await.unwrap();
    for body in 0..2 {
        shop.run(&insert((0..300).map(|key| ("t", key, body)))).await;
        has_left(&shop, 0).await;
    }
    slow.commit().await.unwrap();
    shop.run(&insert([("t", "slow", 2)])).await;
    has_left(&shop, 0).await;
    let messages = arrived(&tmc).await;
    assert_eq!((messages.len(), bodies_of(&messages, "slow")), (602, vec![1, 2]));
}

async fn a_refused_row_is_shown_and_holds_back_only_its_key(shop: Shop) {
    let (_server, tmc) = ordered_outbox(&shop).await;
    let mut slow = shop.sql.begin();
    slow.execute(insert([("t", "slow", 1)])).await.unwrap();
    // More than a page of refused rows, and of rows behind one.
    let refused = (0..300).map(|key| ("nowhere", format!("k{key}"), 0));
    shop.run(&insert(refused.chain((1..=300).map(|body| ("t", "k0".into(), body))))).await;
    shop.run(&insert([("t", "K0", 1), ("t", "k1", 1), ("t", "free", 1)])).await;
    let detail = alert(&tmc, "outbox", "and 290 more").await;
    assert!(detail.contains("no route for the topic \"nowhere\""), "{detail}");
    has_left(&shop, 601).await;
    // The late row lands behind the refused ones, and the next of its key ahead of them.
    slow.commit().await.unwrap();
    shop.run(&insert([("t", "slow", 2)])).await;
    has_left(&shop, 601).await;
    let messages = arrived(&tmc).await;
    assert_eq!(messages.iter().map(|it| text(&it["key"])).sorted().collect_vec(), ["K0", "free", "slow", "slow"]);
    assert_eq!(bodies_of(&messages, "slow"), [1, 2]);

    shop.run("UPDATE outbox SET aggregatetype = 't'").await;
    has_left(&shop, 0).await;
    let messages = arrived(&tmc).await;
    assert_eq!((messages.len(), bodies_of(&messages, "k0")), (601, (0..=300).collect()));
    tmc.until("/v1/status", |status| status["alerts"] == json!([])).await;
}

async fn other_columns_and_binary_ids_are_relayed_byte_for_byte(shop: Shop) {
    let (id, payload) = shop.pick(("bytea", "bytea"), ("binary(2)", "longblob"));
    shop.run(&format!("CREATE TABLE outbox (event {id} PRIMARY KEY, data {payload})")).await;
    let payloads = [None, Some(vec![0, 255, 39]), Some(vec![7; 200_000]), Some(vec![7; (1 << 20) + 1])];
    for (number, payload) in payloads.iter().enumerate() {
        let insert = Statement::new("INSERT INTO outbox VALUES (?, ?)").bind(vec![255, number as u8]);
        shop.sql.execute(insert.bind(payload.clone())).await.unwrap();
    }
    let (_server, tmc) =
        relaying(&shop, "topic = 't'\nordered = false\ncolumns = { id = 'Event', payload = 'data' }").await;
    assert!(alert(&tmc, "outbox", "the payload has 1048577 bytes").await.contains("xff03"));
    has_left(&shop, 1).await;
    let messages = arrived(&tmc).await.into_iter().sorted_by_key(|it| text(&it["transaction_id"])).collect_vec();
    assert_eq!((messages.len(), &messages[0]["body"], &messages[1]["body_base64"]), (3, &json!(""), &json!("AP8n")));
    assert!(text(&messages[2]["body"]).into_bytes() == [7; 200_000]);
}

async fn kills_lose_duplicate_and_reorder_nothing(shop: Shop) {
    let (mut server, tmc) = ordered_outbox(&shop).await;
    // The worst moment: rows are stored, and a lock keeps them from being deleted.
    server.kill();
    shop.run(&insert((0..5).map(|body| ("t", "locked", body)))).await;
    let mut lock = shop.sql.begin();
    lock.query("SELECT 1 FROM outbox FOR UPDATE").await.unwrap();
    server.launch().await;
    eventually("the rows are stored", async || tmc.listed("").await.len() == 5).await;
    server.kill();
    shop.run("CREATE TABLE spare AS SELECT id, aggregatetype, aggregateid, type, payload FROM outbox").await;
    lock.rollback().await;
    // The dead relay's DELETE may still run, so the rows are put back.
    shop.run(&format!("DELETE FROM outbox; INSERT INTO outbox {COLUMNS} SELECT * FROM spare")).await;
    server.launch().await;

    let is_over = AtomicBool::new(false);
    let write = async |key: usize| {
        let mut count = 0;
        while !is_over.load(Ordering::Relaxed) {
            let mut business = shop.sql.begin();
            business.execute(insert([("t", key, count), ("t", key, count + 1)])).await.unwrap();
            tokio::time::sleep(Duration::from_millis(fastrand::u64(..30))).await;
            business.commit().await.unwrap();
            count += 2;
        }
        count
    };
    let kill = async {
        for _ in 0..8 {
            tokio::time::sleep(Duration::from_millis(fastrand::u64(20..150))).await;
            server.crash_and_restart().await;
        }
        is_over.store(true, Ordering::Relaxed);
    };
    let (counts, ()) = tokio::join!(futures_util::future::join_all((0..8).map(write)), kill);
    has_left(&shop, 0).await;
    let messages = arrived(&tmc).await;
    assert_eq!(bodies_of(&messages, "locked"), [0, 1, 2, 3, 4]);
    for (key, count) in counts.into_iter().enumerate() {
        assert_eq!(bodies_of(&messages, &key.to_string()), Vec::from_iter(0..count), "key {key}");
    }
}

async fn a_column_that_cannot_give_order_is_refused(shop: Shop) {
    create_outbox(&shop).await;
    shop.run("ALTER TABLE outbox ADD seq bigint GENERATED ALWAYS AS IDENTITY (CACHE 20), ADD version int NOT NULL")
        .await;
    for (settings, why) in [("", "CACHE above 1"), ("columns.order = 'id'", "must be an integer")] {
        let (_server, tmc) = relaying(&shop, settings).await;
        alert(&tmc, "outbox", why).await;
    }
    let row = |version| format!("(gen_random_uuid(), 't', 'a', '', '{version}'::jsonb, DEFAULT, {version})");
    shop.run(&format!("INSERT INTO outbox VALUES {}", [3, 1, 2].map(row).join(", "))).await;
    let (_server, tmc) = relaying(&shop, "columns.order = 'version'").await;
    has_left(&shop, 0).await;
    assert_eq!(bodies_of(&arrived(&tmc).await, "a"), [1, 2, 3]);
}

async fn rows_that_delete_passes_over_raise_an_alert(shop: Shop) {
    let (_server, tmc) = ordered_outbox(&shop).await;
    shop.run("ALTER TABLE outbox ENABLE ROW LEVEL SECURITY").await;
    shop.run("CREATE POLICY reading ON outbox FOR SELECT USING (true)").await;
    shop.run(&insert([("t", "a", 0)])).await;
    alert(&tmc, "outbox", "DELETE leaves rows").await;
}

async fn a_table_without_transactions_is_refused(shop: Shop) {
    shop.run("CREATE TABLE outbox (id int PRIMARY KEY, payload text) ENGINE = MyISAM").await;
    let (_server, tmc) = relaying(&shop, "topic = 't'\nordered = false").await;
    alert(&tmc, "outbox", "the table is MyISAM").await;
}

async fn an_id_that_can_repeat_is_refused(shop: Shop) {
    shop.run("CREATE TABLE outbox (id int, version int, payload text, PRIMARY KEY (id, version))").await;
    let (_server, tmc) = relaying(&shop, "topic = 't'\nordered = false").await;
    alert(&tmc, "outbox", "needs a unique index").await;
}

async fn a_node_that_wakes_after_a_takeover_relays_nothing_twice(shop: Shop) {
    drop(ordered_outbox(&shop).await);
    let store = Shop::postgres().await;
    let config = format!("data_sources.main.url = '{}'\n{}", store.url, fenced(&shop.url, "", &[QUICK_CHECK]));
    let config = config + "outboxes = [{ database = 'shop', poll = '10ms' }]";
    let ((old, at_old), (_new, tmc)) = (start(&config).await, start(&config).await);
    let owner = text(&at_old.get("/v1/cluster").await.ok()["data_sources"][0]["streams"][0]["owner"]);
    assert_eq!(owner, old.address());

    // One key's rows are stored one by one, so the node is stopped with a page in its hands.
    shop.run(&insert((0..500).map(|body| ("t", "a", body)))).await;
    eventually("the relay is at work", async || !tmc.listed("limit=1").await.is_empty()).await;
    old.signal(Signal::STOP);
    has_left(&shop, 0).await;
    old.signal(Signal::CONT);
    shop.run(&insert([("t", "a", 500), ("nowhere", "b", 0)])).await;
    alert(&at_old, "outbox", "nowhere").await;
    has_left(&shop, 1).await;
    assert_eq!(bodies_of(&arrived(&tmc).await, "a"), Vec::from_iter(0..=500));

    tmc.prepare(in_fence("crashed")).await;
    tmc.reaches("crashed", "rolled_back").await;
}
