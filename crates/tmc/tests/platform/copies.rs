//! Environments side by side, with `like`.

use crate::command::*;
use crate::support::*;
use serde_json::json;
use tmc_testbed::Endpoint;

#[tokio::test]
async fn a_copy_has_its_originals_routes_and_its_own_keys_addresses_and_data() {
    let [live, staged] = [(); 2].map(|()| Endpoint::start());
    let file = format!(
        r#"
        operators.root.keys = ["root"]
        destinations.events = {{ kind = "webhook", url = "{}" }}
        destinations.staged = {{ kind = "webhook", url = "{}" }}
        [apps.shop]
        keys = ["production"]
        streams.default.routes = [{{ topic = "t", destination = "events" }}, {{ topic = "t", destination = "queue", target = "q" }}]
        streams.default.groups = [{{ topic = "q", name = "early" }}]
        streams.test = {{ like = "default", topic_prefix = "test.", destinations.events = "staged" }}
        [apps.shop-staging]
        like = "shop"
        keys = ["staging"]
        destinations = {{ events = "staged", staged = "staged" }}
        streams.default.max_body_bytes = 2000
        "#,
        live.url(),
        staged.url()
    );
    let (_server, nobody) = start(&file).await;
    let [root, production, staging] = ["root", "production", "staging"].map(|key| nobody.with_key(key));
    let send = |topic: &str, body: &str| json!({"commit": true, "messages": [{"topic": topic, "body": body}]});
    production.prepare(send("t", "production")).await;
    staging.prepare(send("t", "staging")).await;
    staged.inbox.first_arrivals(1).await;
    production.post("/v1/streams/test/transactions", send("test.t", "test")).await.expect(201);
    for (endpoint, bodies) in [(&staged, &["staging", "test"][..]), (&live, &["production"])] {
        assert_eq!(
            Vec::from_iter(endpoint.inbox.first_arrivals(bodies.len()).await.iter().map(|it| it.text())),
            bodies
        );
    }
    assert_eq!(each(&staging.get("/v1/groups").await.ok()["groups"], "route"), ["q/queue/early", "test.q/queue/early"]);
    staging.post(TRANSACTIONS, send("t", &"x".repeat(3000))).await.refused(413, "too_large");
    production.prepare(send("t", &"x".repeat(3000))).await;

    let own = set(&root, "apps.shop-staging.streams.default.routes", "topic = 'u'\ndestination = 'queue'").await;
    assert!(own.refused(400, "invalid_configuration").contains("inherits its routes"));
    set(&root, "apps.shop.streams.default.routes", "topic = 'u'\ndestination = 'queue'").await.ok();
    staging.post("/v1/streams/test/transactions", send("test.u", "")).await.expect(201);
}

#[tokio::test]
async fn a_copy_that_would_reach_what_its_original_reaches_is_refused() {
    let original = r#"
        destinations.events = { kind = "webhook", url = "http://127.0.0.1:1" }
        apps.shop.fences.db.url = "postgres://tmc@127.0.0.1:1/shop"
        [apps.shop.streams.orders]
        check = { url = "http://127.0.0.1:1", headers.x-token = "t" }
        routes = [{ topic = "t", destination = "events" }]
    "#;
    let (_server, http) = start(original).await;
    let errors = set(&http, "apps.copy", "like = 'shop'").await.refused(400, "invalid_configuration");
    for words in [
        "4 errors",
        "fences.db.url",
        "orders.check.url",
        "headers.x-token",
        "the destination at apps.shop.streams.orders.routes[0]",
    ] {
        assert!(errors.contains(words), "{errors}");
    }
    for (path, value, words) in [
        ("apps.copy", "like = 'shopp'", "did you mean \"shop\""),
        ("apps.copy", "like = 'copy'", "no `like` itself"),
        ("apps.shop.streams.copy", "like = 'orders'", "`topic_prefix` is missing"),
        ("apps.copy", "destinations.a = 'b'", "unknown key"),
    ] {
        let errors = set(&http, path, value).await.refused(400, "invalid_configuration");
        assert!(errors.contains(words), "{errors}");
    }
}
