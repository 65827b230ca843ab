//! `tmc key`.

use crate::command::*;
use crate::support::*;
use serde_json::json;
use tmc_proto as pb;
use tmc_testbed::{Http, Server, eventually};
use tokio_stream::StreamExt;

async fn id_of_first(admin: &Http, field: &str, holder: &str) -> String {
    text(&find(&admin.get("/v1/keys").await.ok()["keys"], field, holder)["id"])
}

/// Gives the code of the error that ends it.
async fn open_session(server: &Server, key: &str) -> impl Future<Output = String> + use<> {
    let channel = tmc_client::Client::new(&server.address()).unwrap().key(key).unwrap().channel().await.unwrap();
    let open = pb::SessionRequest { frame: Some(pb::session_request::Frame::Open(Default::default())) };
    let frames = tokio_stream::once(open).chain(tokio_stream::pending());
    let mut replies =
        pb::transactions_client::TransactionsClient::new(channel).session(frames).await.unwrap().into_inner();
    replies.message().await.unwrap();
    async move { pb::Error::from_status(&replies.message().await.unwrap_err()).unwrap().code }
}

#[tokio::test]
async fn keys_are_made_rotated_and_revoked_while_it_runs_and_only_their_hashes_are_kept() {
    let (mut server, nobody) = start("").await;
    assert!(tmc(&server, "", &["key", "create", "--app", "shop"]).await.unwrap_err().contains("--operator NAME"));
    let keyless = open_session(&server, "any").await;
    let root = tmc(&server, "", &["key", "create", "--operator", "root"]).await.unwrap();
    nobody.get("/v1/status").await.refused(401, "unauthenticated");
    assert_eq!(keyless.await, "unavailable");

    let (admin, first) =
        (nobody.with_key(&root), tmc(&server, &root, &["key", "create", "--app", "shop"]).await.unwrap());
    nobody.with_key(&first).prepare(one("a")).await;
    let (session, id) = (open_session(&server, &first).await, id_of_first(&admin, "app", "shop").await);
    let second = tmc(&server, &root, &["key", "rotate", &id]).await.unwrap();
    for key in [&first, &second] {
        nobody.with_key(key).look("a").await;
    }
    tmc(&server, &root, &["key", "revoke", &id]).await.unwrap();
    assert_eq!(session.await, "unauthenticated");

    apply(&admin, "apps.bank = {}").await.ok();
    admin.post("/v1/config/rollback", json!({"to": 0})).await.ok();
    server.crash_and_restart().await;
    nobody.with_key(&first).get("/v1/status").await.refused(401, "unauthenticated");
    nobody.with_key(&second).look("a").await;

    let (session, id) = (open_session(&server, &second).await, id_of_first(&admin, "app", "shop").await);
    let third = admin.post(&format!("/v1/keys/{id}/rotate"), json!({"grace": "300ms"})).await.ok()["key"].take();
    assert_eq!(session.await, "unauthenticated");
    nobody.with_key(&text(&third)).look("a").await;
    let history = tmc(&server, &root, &["config", "history"]).await.unwrap();
    assert!(history.contains("rotate_key by root") && history.contains(&format!("changed key {id}")), "{history}");
    let all = [stored(&server), server.log(), history, tmc(&server, &root, &["key", "list"]).await.unwrap()].concat();
    assert!([&root, &first, &second].iter().all(|key| !all.contains(*key)));
}

#[tokio::test]
async fn a_key_of_the_file_stays_revoked_and_the_last_admin_cannot_be_locked_out() {
    let (mut server, nobody) = start("operators.root.keys = ['root-key']\napps.default.keys = ['app-key']").await;
    let admin = nobody.with_key("root-key");
    admin.delete(&format!("/v1/keys/{}", id_of_first(&admin, "app", "default").await)).await.ok();
    server.crash_and_restart().await;
    nobody.with_key("app-key").get("/v1/status").await.refused(401, "unauthenticated");
    assert!(!admin.delete("/v1/keys/app-key").await.refused(404, "unknown_key").contains("app-key"));

    let own = format!("/v1/keys/{}", id_of_first(&admin, "operator", "root").await);
    for refused in [
        admin.delete(&own).await,
        admin.delete(&format!("{own}?grace=1h")).await,
        remove(&admin, "operators.root").await,
        set(&admin, "operators.root", "role = 'Viewer'").await,
        admin.post("/v1/config", json!({"document": "apps.default = {}", "force": true})).await,
    ] {
        assert!(refused.refused(400, "invalid_configuration").contains("tmc key create --operator"));
    }
    let clash = admin.post("/v1/keys", json!({"operator": "root", "role": "viewer"})).await;
    assert!(clash.refused(400, "invalid_configuration").contains("has the role \"admin\""));
    let next = admin.post(&format!("{own}/rotate"), json!({"grace": "0s"})).await.ok()["key"].take();
    eventually("the old key has ended", async || admin.get("/v1/keys").await.status == 401).await;
    nobody.with_key(&text(&next)).get("/v1/keys").await.ok();
}

#[tokio::test]
async fn a_made_key_never_outlives_its_revocation_or_holder_and_never_leaves_the_server_open() {
    let file = "operators.root = {}\napps = { default = {}, bank.keys = [{ file = 'bank.key' }] }";
    let mut server = Server::start(TMC, "operators.root = {}").await;
    std::fs::write(server.folder().join("bank.key"), "bank-key").unwrap();
    let nobody = server.http.clone();
    let make = async |by: &Http, holder| by.post("/v1/keys", holder).await.ok();
    let admin = nobody.with_key(&text(&make(&nobody, json!({"operator": "root"})).await["key"]));
    server.configure("");
    server.crash_and_restart().await;
    nobody.get("/v1/status").await.refused(401, "unauthenticated");
    server.configure(file);
    server.crash_and_restart().await;

    let made = make(&admin, json!({"app": " shop "})).await;
    assert_eq!(made["warnings"], json!(["there was no apps.shop, so it is new"]));
    assert!(changes(&remove(&admin, "apps.shop").await.ok()).contains(&format!("removed key {}", text(&made["id"]))));

    let made = make(&admin, json!({"app": "default"})).await;
    set(&admin, "apps.default.keys", &json!([made["key"]]).to_string()).await.ok();
    std::fs::remove_file(server.folder().join("bank.key")).unwrap();
    admin.delete(&format!("/v1/keys/{}", text(&made["id"]))).await.ok();
    nobody.with_key(&text(&made["key"])).get("/v1/status").await.refused(401, "unauthenticated");
    nobody.with_key("bank-key").get("/v1/status").await.ok();
}

#[tokio::test]
async fn an_operator_who_is_deleted_from_the_file_loses_a_key_that_was_applied_live() {
    let (kept, added) = ("operators.root.keys = ['root-key']\n", "operators.guest.keys = ['guest-key']");
    let (mut server, nobody) = start(kept).await;
    apply(&nobody.with_key("root-key"), &[kept, added].concat()).await.ok();
    for (file, status) in [(kept.into(), 200), ([kept, added].concat(), 200), (kept.into(), 401)] {
        server.configure(&file);
        server.crash_and_restart().await;
        nobody.with_key("guest-key").get("/v1/status").await.expect(status);
    }
}
