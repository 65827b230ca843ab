//! The other operators' commands, and what all of them share.

use crate::support::*;
use serde_json::{Value, json};
use std::process::Stdio;
use tmc_client::{Message, Transaction};
use tmc_testbed::{Endpoint, PATIENCE, free_port};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

#[tokio::test]
async fn send_takes_its_body_from_an_argument_a_file_or_stdin() {
    let server = server("").await;
    let options = "--message-key k --routing-key r --tag g --content-type x/y -H a=1=2 --header b:3 --order-key o";
    cli(&server, &format!("send t argument {options}")).await.text();
    let file = server.folder().join("body");
    std::fs::write(&file, [0, 255, b'\n']).unwrap();
    run(tmc_at(&server, "send t --file").arg(&file)).await.text();
    let mut piped = tmc_at(&server, "send t").stdin(Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(b"piped\r\n").await.unwrap();
    assert!(piped.wait().await.unwrap().success());

    let consumer = consumer(&server).await;
    let it = next(&consumer).await;
    assert_eq!([it.key(), it.routing_key(), it.tag(), it.content_type()], ["k", "r", "g", "x/y"].map(Some));
    assert_eq!((json!(it.headers()), it.order_key()), (json!({"a": "1=2", "b": "3"}), Some("o")));
    assert_eq!(next(&consumer).await.body()[..], [0, 255, b'\n']);
    assert_eq!(next(&consumer).await.body(), "piped\r\n");

    cli(&server, "send t x --id later --delay 1h").await.text();
    assert_eq!(stored(&server, "later").await["messages"][0]["delay"], "1h");
    cli(&server, "send t x --delay soon").await.fails_with("not a duration");
    cli(&server, "send t x -H a=1 -H a=2").await.fails_with("given twice");
    cli(&server, "send t --file missing").await.fails_with("cannot send missing");
    cli(&server, "send t --file /dev/zero").await.fails_with("64 MiB");
}

#[tokio::test]
async fn a_direct_send_is_confirmed_and_not_stored() {
    let hook = Endpoint::start();
    let server = server(&hooked(&hook)).await;
    cli(&server, "send t x --direct").await.shows(&["confirmed by t/hook"]);
    assert_eq!(cli_json(&server, "txn list").await["transactions"], json!([]));
}

#[tokio::test]
async fn tail_follows_commits_and_touches_nothing() {
    let server = server("").await;
    let producer = producer(&server).await;
    let early = producer.prepare(message("prepared before the tail")).await.unwrap();
    for body in ["too old", "latest"] {
        producer.send(message(body)).await.unwrap();
    }
    let mut tail = tmc_at(&server, "tail t -n 1 --count 4 --json").spawn().unwrap();
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines();
    let mut next_body = async || {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap().unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["body"].take()
    };
    assert_eq!(next_body().await, "latest");
    let slow = producer.prepare(message("slow")).await.unwrap();
    producer.prepare(message("rolled back")).await.unwrap().rollback().await.unwrap();
    producer.send(Transaction::new(Message::new("other", "other")).message(message("new"))).await.unwrap();
    assert_eq!(next_body().await, "new");
    slow.commit().await.unwrap();
    assert_eq!(next_body().await, "slow");
    early.commit().await.unwrap();
    assert_eq!(next_body().await, "prepared before the tail");
    assert!(tail.wait().await.unwrap().success());

    assert_eq!(cli(&server, "tail --no-follow").await.text().lines().count(), 6);
    let status = status(&server).await;
    assert_eq!((&status["groups"], &status["counts"]["committed"]), (&json!([]), &json!(5)));
}

#[tokio::test]
async fn routes_and_groups_are_listed_and_steered() {
    let server = server(&shop("")).await;
    let consumer = consumer(&server).await;
    cli(&server, "route pause t/queue/g --reason upgrade").await.shows(&["paused"]);
    cli(&server, "send t x --id a").await.text();
    cli(&server, "group list t").await.shows(&["LAG", "paused"]);
    assert!(consumer.receive(BRIEF).await.unwrap().is_none());
    assert_eq!(cli_json(&server, "route resume t/queue/g").await["paused"], false);
    consumer.ack(next(&consumer).await).await.unwrap();
    cli(&server, "route list").await.shows(&["t/queue", "shop", "ok"]);
    cli(&server, "route pause none").await.fails_with("unknown_route");

    cli(&server, "group rewind t g").await.fails_with("--yes");
    cli(&server, "group rewind t g --since 1h --yes").await.text();
    assert_eq!(next(&consumer).await.transaction_id(), "a");
    consumer.close().await.unwrap();
    cli(&server, "status").await.shows(&["nothing needs a person", "shop", "t/queue", "GROUP"]);
    cli(&server, "group delete t g").await.fails_with("--yes");
    cli(&server, "group delete t g --yes").await.shows(&["forget_group"]);
    assert_eq!(cli_json(&server, "group list").await["groups"], json!([]));
}

#[tokio::test]
async fn keys_applications_and_streams_are_chosen() {
    let stream = |name| format!("[apps.a.streams.{name}]\nroutes = [{{ topic = '{name}', destination = 'queue' }}]\n");
    let keys = "[apps.a]\nkeys = ['key-a']\n[apps.b]\nkeys = ['key-b']\n[operators.o]\nkeys = ['key-o']\n";
    let server = server(&format!("{keys}{}{}", stream("x"), stream("y"))).await;
    cli(&server, "status").await.fails_with("unauthenticated");
    run(tmc_at(&server, "send y body --id one").env("TMC_KEY", "key-a")).await.text();
    cli(&server, "txn list --key key-a").await.fails_with("several streams");
    cli(&server, "txn --key key-o --app a list --stream y").await.shows(&["one"]);
    cli(&server, "txn list --key key-a --topic y").await.shows(&["one"]);
    cli(&server, "route pause x/queue --key key-a").await.shows(&["paused"]);
    cli(&server, "txn get one --key key-b").await.fails_with("unknown_transaction");
    assert_eq!(cli_json(&server, "status --key key-o").await["streams"].as_array().unwrap().len(), 3);
    for command in ["txn list", "bench"] {
        let help = run(tmc_at(&server, &format!("{command} --help")).env("TMC_KEY", "key-a")).await.text();
        assert!(help.contains("TMC_KEY") && !help.contains("key-a"), "{help}");
    }
}

#[tokio::test]
async fn users_text_cannot_drive_the_terminal() {
    let server = server("").await;
    let nasty = "\u{1b}]0;x\u{7}\u{9b}2J\r\u{202e}";
    let transaction = Transaction::new(message(nasty).header(nasty, nasty).tag(nasty)).business_key(nasty);
    producer(&server).await.send(transaction.id("a\u{9b}")).await.unwrap();
    for line in ["txn get a\u{9b}", "txn list", "tail --no-follow", "txn get a\u{9b} --json", "txn commit a\u{9b}"] {
        let Ran(output) = cli(&server, line).await;
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            text.contains("9b") && !text.contains(|letter| "\u{1b}\u{7}\u{9b}\r\u{202e}".contains(letter)),
            "{text}"
        );
    }
    assert_eq!(cli_json(&server, "txn get a\u{9b}").await["business_key"], nasty);
}

#[tokio::test]
async fn a_closed_pipe_is_quiet() {
    let server = server("").await;
    cli(&server, "send t x").await.text();
    for line in ["txn list", "tail", "status --json", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = tmc_at(&server, line).stdout(writer).spawn().unwrap().wait_with_output().await.unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{line}: {output:?}");
    }
}

#[tokio::test]
async fn a_server_that_is_gone_or_frozen_is_an_error() {
    let address = format!("127.0.0.1:{}", free_port());
    run(&mut tmc(["status", "--server", &address])).await.fails_with(&format!("cannot connect to {address}"));
    let server = server("").await;
    freeze(&server);
    cli(&server, "send t x --id mine --stream default --timeout 300ms").await.fails_with("--id mine is safe");
}

#[tokio::test]
async fn completions_cover_the_commands() {
    for shell in ["bash", "Zsh", "fish"] {
        run(&mut tmc(["completions", shell])).await.shows(&["mark-dead", "business-key", "serve"]);
    }
}
