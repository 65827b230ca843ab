//! Keys, and what guards a server that has none.

use crate::support::*;
use crate::wire::{self, TransactionsClient, channel, refused};
use serde_json::json;
use tmc_testbed::Server;

const KEYS: &str = r#"
[apps.shop]
keys = ["shop-key-1", "shop-key-2"]
[apps.bank]
keys = ["bank-key"]
[apps.bank.streams.ledger]
routes = [{ topic = "t", destination = "queue" }]
[operators.oncall]
keys = ["oncall-key"]
"#;

#[tokio::test]
async fn calls_need_a_known_key_and_probes_do_not() {
    let (server, nobody) = start(KEYS).await;
    for caller in [nobody.clone(), nobody.with_key("wrong-key"), nobody.with_header("authorization", "shop-key-1")] {
        let reply = caller.post(TRANSACTIONS, one("a")).await;
        assert_eq!(reply.headers["www-authenticate"], "Bearer");
        let detail = reply.refused(401, "unauthenticated");
        assert!(!detail.contains("wrong-key") && !detail.contains("shop-key"));
        caller.get("/metrics").await.refused(401, "unauthenticated");
    }
    for path in ["/healthz", "/readyz", "/openapi.json"] {
        nobody.get(path).await.ok();
    }
    nobody.with_key("shop-key-1").prepare(one("a")).await;
    nobody.with_header("authorization", "bearer  shop-key-2").with_header("host", "tmc.example").look("a").await;

    let mut grpc = TransactionsClient::new(channel(&server).await);
    let mut request = tonic::Request::new(wire::prepare(wire::transaction("b")));
    refused(grpc.prepare(request.get_ref().clone()).await, tonic::Code::Unauthenticated, "unauthenticated");
    refused(grpc.session(tokio_stream::empty()).await, tonic::Code::Unauthenticated, "unauthenticated");
    request.metadata_mut().insert("authorization", "Bearer bank-key".parse().unwrap());
    grpc.prepare(request).await.unwrap();
    nobody.with_key("bank-key").get("/v1/streams/ledger/transactions/b").await.ok();
    assert!(!server.log().contains("-key"));
}

#[tokio::test]
async fn an_application_reaches_only_its_own() {
    let (_server, nobody) = start(KEYS).await;
    let (shop, bank) = (nobody.with_key("shop-key-1"), nobody.with_key("bank-key"));
    let message = format!("/v1/messages/{}", text(&shop.publish(one("a")).await["message_ids"][0]));
    bank.get(&format!("{TRANSACTIONS}/a")).await.refused(404, "unknown_stream");
    bank.get("/v1/streams/ledger/transactions/a").await.refused(404, "unknown_transaction");
    bank.get(&message).await.refused(404, "unknown_message");
    bank.with_header("tmc-app", "shop").get(&message).await.refused(403, "forbidden");
    bank.assert_empty("g").await;
    assert_eq!(each(&bank.get("/v1/status").await.ok()["streams"], "app"), ["bank"]);
    let metrics = bank.get("/metrics").await.text;
    assert!(metrics.contains("app=\"bank\"") && !metrics.contains("shop"), "{metrics}");
    assert_eq!(shop.with_header("tmc-app", "shop").consume("g", 1).await, ["a"]);
}

#[tokio::test]
async fn an_operator_picks_an_application_and_decides_as_an_operator() {
    let (_server, nobody) = start(KEYS).await;
    let (shop, operator) = (nobody.with_key("shop-key-1"), nobody.with_key("oncall-key"));
    shop.prepare(one("a")).await;
    assert_eq!(each(&operator.get("/v1/status").await.ok()["streams"], "app"), ["bank", "shop"]);
    assert!(operator.act("a", "rollback").await.refused(404, "unknown_app").contains("tmc-app"));
    operator.with_header("tmc-app", "nothing").act("a", "rollback").await.refused(404, "unknown_app");
    let operator = operator.with_header("tmc-app", "shop");
    operator.act("a", "rollback").await.ok();
    shop.act("a", "commit").await.refused(409, "already_rolled_back");
    operator.act_with("a", "dismiss", json!({"by": "night shift"})).await.ok();
    let full = shop.look("a").await;
    assert_eq!(full["decision"]["by"], "oncall");
    assert_eq!(find(&full["timeline"], "event", "dismiss")["by"], "night shift (with the key of oncall)");

    let (_server, nobody) = start("apps.only = {}\noperators.oncall.keys = ['oncall-key']").await;
    nobody.with_key("oncall-key").prepare(one("a")).await;
}

#[tokio::test]
async fn with_no_keys_a_web_page_cannot_drive_it() {
    let (server, tmc) = start("").await;
    for (header, value) in [
        ("origin", "https://page.example"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("host", "page.example:7400"),
        ("host", "127.0.0.1.page.example"),
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
    ] {
        tmc.with_header(header, value).post(TRANSACTIONS, one("a")).await.refused(403, "forbidden");
        tmc.with_header(header, value).get(TRANSACTIONS).await.refused(403, "forbidden");
    }
    for (header, value) in
        [("origin", &*server.url()), ("host", "LocalHost:9"), ("host", "[::1]:9"), ("sec-fetch-site", "none")]
    {
        assert!(tmc.with_header(header, value).listed("").await.is_empty());
    }
}

#[tokio::test]
async fn with_no_keys_it_listens_on_loopback_only() {
    let mut server = Server::stopped(TMC, "");
    assert_eq!(server.try_launch(&["--listen", "0.0.0.0:0"]).await, Err(Some(1)));
    assert!(server.log().contains("loopback only") && !server.data().exists());

    let remedy = server.log().lines().last().unwrap().replacen("tmc", TMC, 1);
    let key =
        tmc_testbed::output_of(std::process::Command::new("sh").args(["-c", &remedy]).current_dir(server.folder()));
    let listen = server.address().replace("127.0.0.1", "0.0.0.0");
    server.try_launch(&["--listen", &listen]).await.unwrap();
    server.http.get("/v1/status").await.refused(401, "unauthenticated");
    server.http.with_key(key.trim()).get("/v1/keys").await.ok();
}
