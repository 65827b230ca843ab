//! Every call of every front end, tried by everyone who has no right to change the application `shop`.

mod dubbo;
mod grpc;
mod http;
mod rocketmq;

use crate::support::*;
use serde_json::json;
use tmc_testbed::{Server, free_port};

/// In the business key and body of the shop's one transaction, and in its route's name.
const PRIVATE: &str = "private";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Who {
    NoKey,
    WrongKey,
    OtherApp,
    OtherAppNamingShop,
    Viewer,
}

impl Who {
    fn key(self) -> Option<&'static str> {
        [None, Some("guess"), Some("bank-key"), Some("bank-key"), Some("viewer-key")][self as usize]
    }

    fn app(self) -> Option<&'static str> {
        (self != Who::OtherApp).then_some("shop")
    }
}

#[derive(Debug)]
struct Tried {
    call: String,
    only_reads: bool,
    /// The error's code, if it was refused.
    refusal: Option<String>,
    reply: String,
}

struct Shop {
    server: Server,
    message_id: String,
    dubbo: u16,
    remoting: u16,
    rocketmq_grpc: u16,
}

impl Shop {
    async fn open() -> Shop {
        let [dubbo, remoting, rocketmq_grpc] = [(); 3].map(|()| free_port());
        let config = format!(
            r#"
            dubbo.listen = "127.0.0.1:{dubbo}"
            operators = {{ root.keys = ["root-key"], support = {{ keys = ["viewer-key"], role = "viewer" }} }}
            apps.shop.streams.orders.routes = [{{ topic = "paid", destination = "queue", name = "{PRIVATE}" }}]
            apps.bank = {{ keys = ["bank-key"], streams.ledger.routes = [{{ topic = "own", destination = "queue" }}] }}
            [rocketmq]
            listen = "127.0.0.1:{remoting}"
            grpc_listen = "127.0.0.1:{rocketmq_grpc}"
            accounts = [{{ app = "bank", access_key = "bank-key", secret_key = "bank-key" }}]
            "#
        );
        let (server, nobody) = start(&config).await;
        let transaction = json!({"id": "1", "business_key": PRIVATE, "messages": [{"topic": "paid", "body": PRIVATE}]});
        let root = nobody.with_key("root-key").with_header("tmc-app", "shop");
        let message_id =
            text(&root.post("/v1/streams/orders/transactions", transaction).await.expect(201)["message_ids"][0]);
        Shop { server, message_id, dubbo, remoting, rocketmq_grpc }
    }

    /// What aims a field or a path's parameter of this name at the shop.
    fn aim(&self, call: &str, field: &str) -> Option<&str> {
        Some(match field {
            "id" if call.contains("Message") && !call.contains("ReleaseMessages") => &self.message_id,
            "id" => "1",
            "stream" => "orders",
            "topic" => "paid",
            "group" => "g",
            "route" => "r",
            "task" => "resend",
            "body" => "x",
            _ => return None,
        })
    }

    async fn state(&self) -> Vec<String> {
        let (root, mut state) = (self.server.http.with_key("root-key").with_header("tmc-app", "shop"), Vec::new());
        for path in [
            "streams/orders/transactions?full",
            "streams/orders/jobs",
            "streams/orders/routes",
            "groups",
            "config",
            "keys",
        ] {
            state.push(root.get(&format!("/v1/{path}")).await.ok().to_string());
        }
        state
    }
}

#[tokio::test]
async fn nobody_learns_or_changes_more_than_their_key_allows_on_any_front_end() {
    let shop = Shop::open().await;
    let before = shop.state().await;
    for who in [Who::NoKey, Who::WrongKey, Who::OtherApp, Who::OtherAppNamingShop, Who::Viewer] {
        let fronts = [
            ("HTTP", http::try_all(&shop, who).await, 45),
            ("gRPC", grpc::try_all(&shop, who).await, 45),
            ("dubbo://", dubbo::try_all(&shop, who, false).await, 14),
            ("tri://", dubbo::try_all(&shop, who, true).await, 14),
            ("Remoting", rocketmq::try_remoting(&shop, who).await, 14),
            ("RocketMQ's gRPC", rocketmq::try_grpc(&shop, who).await, 11),
        ];
        for (front, all, at_least) in fronts {
            assert!(all.len() >= at_least, "{front} has only {} calls", all.len());
            // An account is of one application, and no operator has one.
            let signs = front.starts_with('R');
            for tried @ Tried { call, only_reads, refusal, reply } in &all {
                let is_right = match (who, refusal.as_deref()) {
                    (Who::NoKey | Who::WrongKey, refusal) => refusal == Some("unauthenticated"),
                    (Who::Viewer, refusal) if signs => refusal == Some("unauthenticated"),
                    (Who::Viewer, refusal) if *only_reads => matches!(refusal, None | Some("unknown_job")),
                    (Who::OtherAppNamingShop, refusal) if !signs => refusal == Some("forbidden"),
                    (Who::Viewer, refusal) => refusal == Some("forbidden"),
                    (_, refusal) => {
                        signs || refusal.map_or(*only_reads, |code| code == "forbidden" || code.starts_with("unknown_"))
                    }
                };
                assert!(is_right, "{who:?} over {front}: {tried:?}");
                let has_learnt = reply.contains(PRIVATE) || reply.contains("shop");
                assert!(
                    !has_learnt || who == Who::Viewer && *only_reads,
                    "{who:?} learns from {call} over {front}: {reply}"
                );
            }
            assert!(
                who != Who::Viewer || signs || all.iter().any(|tried| tried.reply.contains(PRIVATE)),
                "{front} is not aimed well"
            );
        }
    }
    assert_eq!(shop.state().await, before);
}
