//! No secret is shown, and none is stored where a hash or a reference will do.

use crate::command::*;
use crate::support::*;
use serde_json::json;
use tmc_testbed::Endpoint;

#[tokio::test]
async fn an_export_hides_every_secret_and_can_be_edited_and_applied() {
    let hook = Endpoint::start();
    let file = format!(
        r#"
        operators.root.keys = ["admin-hunter2"]
        apps.default.keys = ["app-hunter2"]
        apps.default.fences.db.url = "postgres://u:hunter2@127.0.0.1:1/db"
        apps.default.streams.default.routes = [{{ topic = "t", destination = "hook" }}]
        destinations.hook = {{ kind = "webhook", url = "{}/hunter2", headers.Authorization = "Basic hunter2", secrets = ["whsec_hunter2AAAAAAAAAAAAAAAAAAAAAAAAA"] }}
        destinations.mq = {{ kind = "rabbitmq", url = "amqp://u:hunter2@127.0.0.1:1" }}
        destinations.log = {{ kind = "kafka", brokers = ["127.0.0.1:1"], sasl = {{ mechanism = "PLAIN", username = "hunter2", password = "hunter2" }} }}
        "#,
        hook.url()
    );
    let (mut server, nobody) = start(&file).await;
    let admin = nobody.with_key("admin-hunter2");
    let exported = tmc(&server, "admin-hunter2", &["config", "export"]).await.unwrap();
    assert!(exported.contains("amqp://127.0.0.1:1/…"), "{exported}");
    assert_eq!(changes(&apply(&admin, &exported).await.ok()).len(), 0);

    let edited = exported.replace("kind = \"webhook\"", "kind = \"webhook\"\nmax_message_bytes = 4096");
    let edited = edited.replace("\"#0\" }]", "\"#0\" }, 'whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA']");
    let change = apply(&admin, &(edited + "\n[apps.other]\nkeys = ['other-hunter2']")).await.ok();
    assert_eq!(find(&change["differences"], "path", "destinations.hook")["after"][0], "max_message_bytes = 4096");
    assert!(!stored(&server).contains("hunter2"), "{}", stored(&server));
    server.crash_and_restart().await;
    nobody.with_key("other-hunter2").get("/v1/status").await.ok();
    nobody.with_key("app-hunter2").publish(one("a")).await;
    let arrival = hook.inbox.first_arrivals(1).await.remove(0);
    assert_eq!((arrival.field("uri"), arrival.header("authorization")), (Some("/hunter2"), Some("Basic hunter2")));

    let moved = exported.replace("amqp://127.0.0.1:1/…", "amqp://127.0.0.1:2/…");
    assert!(apply(&admin, &moved).await.refused(400, "invalid_configuration").contains("no hidden value like this"));
    let change =
        set(&admin, "destinations.mq", "kind = 'rabbitmq'\nurl = 'amqp://u:hunter2-new@127.0.0.1:1'").await.ok();
    assert_eq!(change["differences"][0]["after"], json!(["url = { hidden = \"amqp://127.0.0.1:1/…\" }"]));
    let mut shown = vec![exported, change.to_string(), server.log()];
    for path in ["/v1/config", "/v1/config/history", "/v1/keys", "/v1/apps", "/v1/status", "/metrics"] {
        shown.push(admin.get(path).await.text);
    }
    assert_eq!(shown.iter().find(|text| text.contains("hunter2")), None);

    let made = text(&admin.post("/v1/keys", json!({"operator": "second"})).await.ok()["key"]);
    server.configure("");
    assert_eq!(server.try_launch(&[]).await, Err(Some(1)));
    assert!(server.log().contains("hook.url: a live change needs the secret that the start-up file had here"));
    tmc(&server, "", &["config", "rollback", "0", "--data", "data"]).await.unwrap();
    server.launch().await;
    nobody.get("/v1/keys").await.refused(401, "unauthenticated");
    nobody.with_key(&made).get("/v1/keys").await.ok();
}

#[tokio::test]
async fn a_reference_is_stored_as_one_and_a_new_file_rotates_its_secret() {
    let (hook, (server, http)) = (Endpoint::start(), start(&stream(&[TO_QUEUE], &[])).await);
    let with_token =
        |file| format!("kind = 'webhook'\nurl = '{}'\nheaders.x-token = {{ file = '{file}' }}", hook.url());
    assert!(
        set(&http, "destinations.hook", &with_token("1"))
            .await
            .refused(400, "invalid_configuration")
            .contains("cannot read")
    );
    for (at, file) in ["1", "2"].into_iter().enumerate() {
        std::fs::write(server.folder().join(file), format!("hunter2-{file}\n")).unwrap();
        set(&http, "destinations.hook", &with_token(file)).await.ok();
        set(&http, "apps.default.streams.default.routes.\"t/hook\"", "topic = 't'\ndestination = 'hook'").await.ok();
        http.publish(one(file)).await;
        assert_eq!(hook.inbox.first_arrivals(at + 1).await[at].header("x-token"), Some(&*format!("hunter2-{file}")));
    }
    assert!(!stored(&server).contains("hunter2"));
}
