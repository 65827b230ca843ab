//! Changing the configuration of a running server, and how that relates to its start-up file.

use crate::command::*;
use crate::support::*;
use serde_json::json;
use std::collections::BTreeSet;
use tmc_client::Client;
use tmc_testbed::{Endpoint, Reaction, free_port};

const ROUTES: &str = "apps.default.streams.default.routes";
const TO_HOOK: &str = "routes = [{ topic = 't', destination = 'hook' }]";

#[tokio::test]
async fn a_change_is_previewed_applied_audited_kept_and_rolled_back() {
    let (hook, file) = (Endpoint::start(), stream(&[TO_QUEUE], &[]));
    let (mut server, http) = start(&file).await;
    let routes = "routes = [{ topic = 't', destination = 'queue' }, { topic = 'u', destination = 'hook' }]";
    let next = stream(&["retention = '1d'", routes], &[("hook", &hook)]);
    std::fs::write(server.folder().join("next.toml"), format!("\u{feff}{}", next.replace('\n', "\r\n"))).unwrap();
    let send = async |id| {
        http.post(TRANSACTIONS, json!({"id": id, "commit": true, "messages": [{"topic": "u", "body": id}]})).await
    };

    let preview = tmc(&server, "", &["config", "apply", "next.toml", "--dry-run"]).await.unwrap();
    for words in [
        "added destinations.hook",
        "changed apps.default.streams.default\n  + retention = \"1d\"",
        "\"u/hook\"",
        "version 0 stays",
    ] {
        assert!(preview.contains(words), "{preview}");
    }
    send("early").await.refused(404, "unknown_topic");

    let apply = ["config", "apply", "next.toml", "--by", "deploy", "--reason", "a new topic"];
    assert!(tmc(&server, "", &apply).await.unwrap().ends_with("Version 1 is in force."));
    assert_eq!(tmc(&server, "", &apply).await.unwrap(), "Nothing differs from version 1.");
    send("a").await.expect(201);
    http.reaches("a", "delivered").await;
    server.crash_and_restart().await;
    send("b").await.expect(201);
    http.reaches("b", "delivered").await;
    assert_eq!(Vec::from_iter(hook.inbox.first_arrivals(2).await.iter().map(|it| it.text())), ["a", "b"]);

    http.post("/v1/config/rollback", json!({"to": 7})).await.refused(404, "unknown_version");
    http.post("/v1/config/rollback", json!({"to": 0, "version": 0})).await.refused(409, "stale_version");
    assert!(tmc(&server, "", &["config", "rollback", "0"]).await.unwrap().contains("removed destinations.hook"));
    send("c").await.refused(404, "unknown_topic");
    assert!(each(&http.get("/v1/config").await.ok()["entries"], "origin").iter().all(|origin| origin == "file"));
    tmc(&server, "", &["config", "rollback", "1"]).await.unwrap();
    send("c").await.expect(201);

    let history = http.get("/v1/config/history").await.ok()["revisions"].take();
    assert_eq!(each(&history, "action"), ["rollback", "rollback", "apply"]);
    assert_eq!((&history[2]["by"], &history[2]["reason"]), (&"deploy".into(), &"a new topic".into()));
    assert_eq!(BTreeSet::from_iter(changes(&history[2])), BTreeSet::from_iter(changes(&history[0])));
    assert!(tmc(&server, "", &["config", "history"]).await.unwrap().contains("apply by deploy: a new topic"));
}

#[tokio::test]
async fn the_latest_change_to_an_entry_wins_whether_it_was_made_live_or_in_the_file() {
    let file = |retention: &str, topic: &str| {
        stream(&[&format!("retention = '{retention}'\nroutes = [{{ topic = '{topic}', destination = 'queue' }}]")], &[])
    };
    let (mut server, http) = start(&file("1d", "a")).await;
    set(&http, ROUTES, "topic = 't'\ndestination = 'queue'").await.ok();
    set(&http, "apps.default.streams.default", "retention = '2d'").await.ok();
    let topics = async || each(&http.get(&format!("{STREAM}/routes")).await.ok()["routes"], "topic");
    assert_eq!(topics().await, ["a", "t"]);

    // Each step is a live change, if any, then the file at a restart, and the retention that runs afterwards.
    for (live, in_file, runs) in
        [("", "1d", "2d"), ("3d", "2d", "3d"), ("", "3d", "3d"), ("", "1d", "1d"), ("4d", "5d", "5d")]
    {
        if !live.is_empty() {
            set(&http, "apps.default.streams.default", &format!("retention = '{live}'")).await.ok();
        }
        server.configure(&file(in_file, "b"));
        server.crash_and_restart().await;
        let exported = tmc(&server, "", &["config", "export"]).await.unwrap();
        assert!(exported.contains(&format!("retention = \"{runs}\"")), "after {live} and {in_file}: {exported}");
        assert_eq!(topics().await, ["t", "b"]);
    }
    assert_eq!(http.get("/v1/config/history").await.ok()["revisions"][0]["by"], "the start-up file");
}

#[tokio::test]
async fn a_bad_change_names_all_its_errors_and_changes_nothing() {
    let (_server, http) = start(&stream(&[TO_QUEUE], &[])).await;
    let document = "[apps.default.streams.default]\nretension = '1d'\n\nroutes = [{ topic = 't', destination = 'nowhere' }]\n[destination.x]";
    let errors = apply(&http, document).await.refused(400, "invalid_configuration");
    for words in [
        "has 3 errors",
        ":2:1: apps.default.streams.default.retension",
        ":4:26: apps",
        ":5:2: destination: unknown key",
    ] {
        assert!(errors.contains(words), "{errors}");
    }
    let twice =
        "apps.a.streams.s.routes = [{ topic = 't', destination = 'queue' }, { topic = 't', destination = 'queue' }]";
    for (refused, words) in [
        (apply(&http, "url = 'hunter2").await, "the document:1:"),
        (apply(&http, " \n").await, "is empty"),
        (apply(&http, "apps = 3").await, "apps: must be a table"),
        (apply(&http, twice).await, "the same target"),
        (set(&http, "apps.nobody.streams.s", "").await, "there is no apps.nobody"),
        (set(&http, "apps.default.quota", "rate = 1").await, "is no entry"),
        (set(&http, "apps..x", "").await, "no dotted TOML key"),
        (set(&http, "limits", "max_connections = 1").await, "only the start-up file"),
        (set(&http, ROUTES, "topic = 't'\ndestination = 'queue'").await, "there already is"),
        (set(&http, ROUTES, "destination = 'queue'").await, "`topic` is missing"),
        (remove(&http, "destinations.none").await, "no entry destinations.none"),
    ] {
        let detail = refused.refused(400, "invalid_configuration");
        assert!(detail.contains(words) && !detail.contains("hunter2"), "{detail} should have {words}");
    }
    http.post("/v1/config", json!({"edits": [{"path": "apps.a", "value": ""}], "version": 4}))
        .await
        .refused(409, "stale_version");
    let change = apply(&http, &format!("limits.max_connections = 5\n{}", stream(&[TO_QUEUE], &[]))).await.ok();
    assert!(text(&change["warnings"][0]).starts_with("limits is left as it is"));
    assert_eq!(http.get("/v1/config").await.ok()["version"], 0);
}

#[tokio::test]
async fn a_backlog_follows_its_route_to_a_new_address_and_sessions_and_receipts_go_on() {
    let (old, new) = (Endpoint::start(), Endpoint::start());
    old.react(|_| Reaction::status(503));
    let routes = "routes = [{ topic = 't', destination = 'hook' }, { topic = 't', destination = 'queue' }]";
    let (server, http) = start(&stream(&[routes], &[("hook", &old)])).await;
    let producer = Client::new(&server.address()).unwrap().producer().connect().await.unwrap();
    http.publish_all((0..50).map(|nth| with(one(&nth.to_string()), json!({"order_key": "k"})))).await;
    http.prepare(one("open")).await;
    let held = http.take("g", 1).await;
    old.inbox.first_arrivals(1).await;
    let edits = json!([{"path": format!("{ROUTES}.'t/hook'"), "value": "topic = 'u'\ndestination = 'hook'"}]);
    let renamed = http.post("/v1/config", json!({"edits": edits, "dry_run": true})).await.ok();
    assert!(text(&renamed["warnings"][0]).contains("50 messages: they wait until a route has `name = \"t/hook\"`"));

    set(&http, "destinations.hook", &format!("kind = 'webhook'\nurl = '{}'", new.url())).await.ok();
    let arrived = new.inbox.first_arrivals(50).await;
    assert!(arrived.iter().map(|it| it.text().parse::<u32>().unwrap()).eq(0..50));
    http.settle("g", "ack", &held).await;
    producer.commit("open").await.unwrap();
    assert_eq!(new.inbox.first_arrivals(51).await[50].text(), "open");
}

#[tokio::test]
async fn a_new_checker_is_asked_about_what_was_prepared_before() {
    let (checker, (_server, http)) = (Endpoint::start(), start(&stream(&["check.after = '1ms'", TO_QUEUE], &[])).await);
    checker.react(|_| Reaction::ok(r#"{"commit": ["a"]}"#));
    http.prepare(one("a")).await;
    set(&http, "apps.default.streams.default", &format!("check.url = '{}'", checker.url())).await.ok();
    assert_eq!(http.consume("g", 1).await, ["a"]);
}

#[tokio::test]
async fn a_stream_with_unfinished_transactions_goes_only_by_force_and_comes_back_whole() {
    let (_server, http) = start("").await;
    http.prepare(one("a")).await;
    let other = "apps.default.streams.other.routes = [{ topic = 'u', destination = 'queue' }]";
    assert!(
        apply(&http, other)
            .await
            .refused(400, "invalid_configuration")
            .contains("default/default, which has 1 unfinished")
    );
    http.post("/v1/config", json!({"document": other, "force": true})).await.ok();
    http.act("a", "commit").await.refused(404, "unknown_stream");
    assert_eq!(http.alerts().await, ["removed_stream"]);
    http.get("/readyz").await.ok();

    remove(&http, "apps.default.streams.other").await.ok();
    http.act("a", "commit").await.ok();
    assert_eq!((http.consume("g", 1).await, http.alerts().await.len()), (vec!["a".into()], 0));
}

#[tokio::test]
async fn changes_made_at_once_all_count() {
    let (_server, http) = start("").await;
    let add = async |nth| set(&http, &format!("apps.app{nth}"), "").await.ok()["version"].as_u64().unwrap();
    let mut versions = futures_util::future::join_all((0..12).map(add)).await;
    versions.sort_unstable();
    assert!(versions.into_iter().eq(1..=12));
    assert_eq!(each(&http.get("/v1/apps").await.ok()["apps"], "name").len(), 13);
}

#[tokio::test]
async fn connections_are_tried_on_request_and_one_that_fails_stops_the_change() {
    let (hook, closed) = (Endpoint::start(), free_port());
    hook.react(|_| Reaction::ok("{}"));
    let good = stream(&[&format!("check.url = '{}'", hook.url()), TO_HOOK], &[("hook", &hook)]);
    let (server, http) = start(&good).await;
    let printed = tmc(&server, "", &["config", "check", "--connect", "tmc.toml"]).await.unwrap();
    assert_eq!(printed.matches("  ok").count(), 2, "{printed}");

    let mut bad = good.clone();
    for (section, settings) in [
        ("destinations.a", "kind = 'rabbitmq'\nurl = 'amqp://u:hunter2@AT'"),
        ("destinations.b", "kind = 'activemq'\nurl = 'stomp://u:hunter2@AT'"),
        ("destinations.c", "kind = 'rocketmq'\nname_servers = ['AT']"),
        ("destinations.d", "kind = 'kafka'\nbrokers = ['AT']"),
        ("destinations.e", "kind = 'webhook'\nurl = 'http://AT/hunter2'"),
        ("apps.default.fences.f", "url = 'postgres://u:hunter2@AT/db'"),
        ("data_sources.main", "url = 'mysql://u:hunter2@AT/db'"),
    ] {
        bad += &format!("[{section}]\n{}\n", settings.replace("AT", &format!("127.0.0.1:{closed}")));
    }
    std::fs::write(server.folder().join("bad.toml"), bad).unwrap();
    let printed = tmc(&server, "", &["config", "check", "--connect", "bad.toml"]).await.unwrap_err();
    assert!(printed.contains("7 of 9 connections failed") && !printed.contains("hunter2"), "{printed}");

    let edits =
        json!([{"path": "destinations.hook", "value": format!("kind = 'webhook'\nurl = 'http://127.0.0.1:{closed}'")}]);
    let tried = http.post("/v1/config", json!({"edits": edits, "connect": true, "dry_run": true})).await.ok();
    assert_eq!(each(&tried["probes"], "path"), ["destinations.hook"]);
    let refusal = http.post("/v1/config", json!({"edits": edits, "connect": true})).await;
    assert!(refusal.refused(400, "invalid_configuration").contains("destinations.hook does not work: cannot connect"));
}

#[tokio::test]
async fn a_file_that_no_longer_fits_stops_the_start_and_a_rollback_needs_no_server() {
    let hook = Endpoint::start();
    let (mut server, http) = start(&stream(&[TO_QUEUE], &[("hook", &hook)])).await;
    set(&http, ROUTES, "topic = 'u'\ndestination = 'hook'").await.ok();
    server.configure(&stream(&[TO_QUEUE], &[]));
    assert_eq!(server.try_launch(&[]).await, Err(Some(1)));
    assert!(
        server.log().contains("there is no [destinations.hook]")
            && server.log().contains("tmc config rollback VERSION")
    );
    tmc(&server, "", &["config", "rollback", "0", "--config", "tmc.toml", "--data", "data"]).await.unwrap();
    server.launch().await;
    assert_eq!(http.get("/v1/config").await.ok()["version"], 2);
}

#[tokio::test]
async fn a_backup_has_the_live_changes_and_damage_to_them_is_never_passed_over() {
    let (mut server, http) = start("").await;
    set(&http, "apps.shop", "").await.ok();
    tmc(&server, "", &["backup", "--data", "data", "copy"]).await.unwrap();
    server.terminate().await;
    let file = server.data().join("configuration");
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[100] ^= 1;
    std::fs::write(&file, bytes).unwrap();
    assert_eq!(server.try_launch(&[]).await, Err(Some(1)));
    assert!(
        tmc(&server, "", &["store", "verify", "--data", "data"])
            .await
            .unwrap_err()
            .contains("configuration is damaged")
    );

    std::fs::remove_dir_all(server.data()).unwrap();
    tmc(&server, "", &["restore", "copy", "--data", "data"]).await.unwrap();
    server.launch().await;
    assert_eq!(each(&http.get("/v1/apps").await.ok()["apps"], "name"), ["default", "shop"]);
}
