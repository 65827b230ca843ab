//! The manual's example, in each stock Dubbo, with a cluster of two and real brokers.

use crate::java::{Java, STOCK};
use crate::support::*;
use futures_util::future::join_all;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use tmc_testbed::{Http, Inbox, Kafka, Postgres, RabbitMq, ZooKeeper, eventually, free_port};
use tokio_util::sync::CancellationToken;

const REGISTRY: &str = "zookeeper://127.0.0.1:2181";
const ORDERS_AT_ONCE: usize = 3;

fn replaced(text: &str, replacements: &[(&str, &str)]) -> String {
    replacements.iter().fold(text.into(), |text: String, (old, new)| {
        assert!(text.contains(old), "the manual has no {old}");
        text.replace(old, new)
    })
}

/// Each shop is an application of its own, with its number for the version of its check-back.
fn config(zookeeper: &ZooKeeper, kafka: &Kafka, rabbitmq: &RabbitMq, postgres: &Postgres) -> String {
    let (registry, database) = (zookeeper.url(), postgres.url("postgres"));
    let places =
        [(REGISTRY, &*registry), ("127.0.0.1:9092", &kafka.address()), (&RabbitMq::url_at(5672), &rabbitmq.url())];
    let example = replaced(examples("toml")[0].strip_prefix("[dubbo]").unwrap(), &places);
    let (common, app) = example.split_at(example.find("[apps.shop]").unwrap());
    let apps = String::from_iter((0..KINDS.len()).map(|shop| {
        let (name, key, version) = (format!("apps.shop{shop}"), format!("\"key-{shop}\""), format!("\"{shop}\""));
        let own =
            [("apps.shop", &*name), (r#"{ env = "SHOP_KEY" }"#, &key), (r#""1.0""#, &version), ("\"1m\"", "\"15s\"")];
        replaced(app, &own)
    }));
    format!("{common}{apps}\n[data_sources.main]\nurl = {database:?}\n[coordinator]\nzookeeper = {registry:?}")
}

fn open_shop(shop: usize, zookeeper: &ZooKeeper, book: &Path) -> Java {
    let ((release, protocol), port) = (KINDS[shop], free_port().to_string());
    // The longer time-out is for a machine on which many JVMs start at once.
    let registry = format!("{}\" timeout=\"60000", zookeeper.url());
    let own = [
        (REGISTRY, &*registry),
        ("\"dubbo\"", &format!("{protocol:?}")),
        ("20881", &port),
        ("\"1.0\"", &format!("\"{shop}\"")),
    ];
    let (xml, key, book) = (
        replaced(examples("xml")[1], &own),
        format!("-DSHOP_KEY=key-{shop}"),
        format!("-Dshop.book={}", book.display()),
    );
    Java::start_with(release, &[&key, &book, "com.shop.Shop"], |folder| {
        std::fs::write(folder.join("shop.xml"), xml).unwrap()
    })
}

/// Gives a line for each order's payment and shipment.
async fn place(java: &mut Java, orders: &[String]) -> Vec<String> {
    orders.iter().for_each(|order| java.tell(order));
    let mut lines = Vec::new();
    while lines.len() < 2 * orders.len() {
        lines.push(java.line().await);
    }
    lines
}

/// Gives the shop back, since it has check-backs to answer.
async fn trade(shop: usize, mut java: Java, done: Arc<AtomicUsize>, closing: CancellationToken) -> Java {
    for round in (0..).take_while(|_| !closing.is_cancelled()) {
        let name = |nth| format!("{shop}-{round}-{nth}{}", if nth == 0 { "-declined" } else { "-订单😀" });
        for line in place(&mut java, &Vec::from_iter((0..ORDERS_AT_ONCE).map(name))).await {
            assert!(line.starts_with("done") || line.starts_with("unavailable"), "{line}");
            done.fetch_add(line.starts_with("done").into(), Relaxed);
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    java
}

async fn assert_decided(http: &Http, order: &str, state: &str, decider: &str) {
    for event in ["paid", "shipped"] {
        let found = transactions(http, "orders", &format!("business_key={event}:{order}")).await;
        let found = Vec::from_iter(found.iter().map(|it| (it["state"].as_str(), it["decision"]["decider"].as_str())));
        assert_eq!(found, [(Some(state), Some(decider))], "{event}:{order}");
    }
}

async fn assert_arrivals(inbox: &Inbox, book: &Path, event: &str) {
    let names = std::fs::read_dir(book).unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let recorded = BTreeSet::from_iter(names.filter(|name| name.starts_with(event)));
    let arrivals = inbox.first_arrivals(recorded.len()).await;
    assert_eq!(BTreeSet::from_iter(arrivals.iter().map(|it| it.text().to_owned())), recorded);
    assert_eq!(arrivals.len(), recorded.len());
    for arrival in arrivals {
        match arrival.text().strip_prefix("paid:") {
            Some(order) => assert_eq!(arrival.field("key"), Some(order)),
            None => assert_eq!(arrival.field("routing_key"), Some("order.shipped")),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_the_shops_record_arrives_through_kills_and_restarts() {
    let (zookeeper, postgres, book) = (ZooKeeper::start(), Postgres::start(), tempfile::tempdir().unwrap());
    let (kafka, rabbitmq, shops) = (Kafka::start(), RabbitMq::start(), [0, 1, 2]);
    kafka.create_topic("orders.paid", 2, &[]).await;
    rabbitmq.create_queue("packing", &[]).await;
    rabbitmq.create_exchange("warehouse", &[("order.*", "packing")]).await;
    let config = config(&zookeeper, &kafka, &rabbitmq, &postgres);
    let ((mut first, first_port), (mut second, second_port)) = (start_tmc(&config).await, start_tmc(&config).await);
    let visitor = visit(&zookeeper).await;
    until_registered(&visitor, &[first_port, second_port]).await;

    // Each shop has two instances. One is killed between its prepares and their commits.
    let instance = |shop| {
        let mut java = open_shop(shop, &zookeeper, book.path());
        async move {
            assert_eq!(java.line().await, "ready");
            java
        }
    };
    let survivors = join_all(shops.map(instance)).await;
    for (shop, mut doomed) in join_all(shops.map(instance)).await.into_iter().enumerate() {
        for (order, outcome) in
            [("calm", "done"), ("declined", "done"), ("hangs-before", "hanging"), ("hangs-after", "hanging")]
        {
            let lines = place(&mut doomed, &[format!("{shop}-{order}")]).await;
            assert!(lines.iter().all(|line| line.starts_with(outcome)), "{lines:?}");
        }
    }
    let consumers = children(&visitor, &PROVIDERS.replace("providers", "consumers")).await;
    assert!(!consumers.is_empty());
    let mut paths = vec!["/".to_owned()];
    while let Some(path) = paths.pop() {
        let data = visitor.get_data(&path).await.map(|(data, _)| data).unwrap_or_default();
        assert!(!format!("{path} {}", String::from_utf8_lossy(&data)).contains("key-"), "{path} gives a key away");
        paths.extend(
            children(&visitor, &path).await.iter().map(|child| format!("{}/{child}", path.trim_end_matches('/'))),
        );
    }

    let (done, closing) = (shops.map(|_| Arc::new(AtomicUsize::new(0))), CancellationToken::new());
    let start = |(shop, java): (usize, _)| tokio::spawn(trade(shop, java, done[shop].clone(), closing.clone()));
    let trading = Vec::from_iter(survivors.into_iter().enumerate().map(start));
    let all_trade = async |when: &str| {
        let goals = done.each_ref().map(|count| count.load(Relaxed) + 8 * ORDERS_AT_ONCE);
        eventually(when, async || done.iter().zip(goals).all(|(count, goal)| count.load(Relaxed) >= goal)).await;
    };
    all_trade("all trade").await;
    assert_eq!(first.terminate().await, Some(0));
    assert_eq!(registered(&visitor).await, [second_port; 2]);
    all_trade("all trade with the second node").await;
    zookeeper.service.kill();
    first.launch().await;
    all_trade("all trade without ZooKeeper").await;
    zookeeper.service.restart();
    until_registered(&visit(&zookeeper).await, &[first_port, second_port]).await;
    second.kill();
    all_trade("all have found the first node again").await;
    second.launch().await;
    assert_eq!(first.terminate().await, Some(0));
    all_trade("all have reconnected to the second node").await;
    closing.cancel();
    let _survivors = Vec::from_iter(join_all(trading).await.into_iter().map(Result::unwrap));

    for shop in shops {
        let http = second.http.with_key(&format!("key-{shop}"));
        for state in ["prepared", "in_doubt", "committed", "dead"] {
            let query = format!("state={state}");
            eventually(&format!("none is {state}"), async || transactions(&http, "orders", &query).await.is_empty())
                .await;
        }
        assert_decided(&http, &format!("{shop}-calm"), "delivered", "producer").await;
        assert_decided(&http, &format!("{shop}-declined"), "rolled_back", "producer").await;
        assert_decided(&http, &format!("{shop}-hangs-after"), "delivered", "check_back").await;
        assert_decided(&http, &format!("{shop}-hangs-before"), "rolled_back", "check_back").await;
    }
    assert_arrivals(&kafka.read("orders.paid"), book.path(), "paid").await;
    assert_arrivals(&rabbitmq.read("packing"), book.path(), "shipped").await;
}

#[test]
fn the_manual_quotes_the_shops_own_code() {
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let files = std::fs::read_dir(format!("{STOCK}/com/shop")).unwrap();
    let code = words(&String::from_iter(files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap())));
    assert!(!examples("java").is_empty());
    examples("java").iter().for_each(|example| assert!(code.contains(&words(example)), "{example}"));
}
