//! Every call, from each stock consumer. The assertions are in `checks/Consumer.java`.

use crate::java::Java;
use crate::support::*;
use futures_util::future::join_all;
use tmc_testbed::{Postgres, Proxy, eventually, free_port};

/// The brokers are down, so that a committed transaction stays as it is.
fn config(database: &str) -> String {
    let down = free_port();
    format!(
        r#"
        [data_sources.main]
        url = "{database}"

        [destinations]
        kafka = {{ kind = "kafka", brokers = ["127.0.0.1:{down}"] }}
        rabbit = {{ kind = "rabbitmq", url = "amqp://127.0.0.1:{down}" }}

        [operators.oncall]
        keys = ["operator-key"]

        [apps.bank]
        keys = ["bank-key"]
        streams.ledger.routes = [{{ topic = "bank.ledger", destination = "kafka" }}]

        [apps.shop]
        keys = ["shop-key"]
        streams.orders.routes = [
            {{ topic = "order-paid", destination = "kafka", target = "orders.paid" }},
            {{ topic = "order-shipped", destination = "rabbit", target = "exchange:warehouse" }},
            {{ topic = "audit", destination = "rabbit", target = "queue:audit.queue" }},
            {{ topic = "left", destination = "kafka", target = "shared" }},
            {{ topic = "right", destination = "kafka", target = "shared" }},
        ]
        "#
    )
}

async fn pass(java: &mut Java, check: &str, (release, protocol): (&str, &str), port: u16) {
    let answer = java.ask(&format!("{check} {protocol}://127.0.0.1:{port}")).await;
    assert_eq!(answer, "ok", "{check}, from {release} over {protocol}");
}

#[tokio::test(flavor = "multi_thread")]
async fn stock_consumers_make_every_call_and_read_every_error() {
    let mut consumers = KINDS.map(|kind| (Java::start(kind.0, &["checks.Consumer"]), kind));
    let postgres = Postgres::start();
    let (server, port) = start_tmc(&config(&postgres.url("postgres"))).await;
    let http = server.http.with_key("shop-key");
    join_all(consumers.iter_mut().map(async |(java, kind)| {
        for check in ["decisions", "routes", "keys", "operators", "async", "oneWay", "generic"] {
            pass(java, check, *kind, port).await;
        }
        if kind.1 == "dubbo" {
            let proxy = Proxy::to(port);
            proxy.stall_replies();
            pass(java, "retries", *kind, proxy.port()).await;
            let query = format!("business_key=dubbo://127.0.0.1:{}", proxy.port());
            eventually("the prepare is stored", async || !transactions(&http, "orders", &query).await.is_empty()).await;
            assert_eq!(transactions(&http, "orders", &query).await.len(), 1);
        }
    }))
    .await;

    postgres.service.kill();
    eventually("TMC knows", async || http.get("/readyz").await.status == 503).await;
    join_all(consumers.iter_mut().map(|(java, kind)| pass(java, "unavailable", *kind, port))).await;
    assert!(!server.log().contains("-key"));
}
