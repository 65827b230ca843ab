use crate::TMC;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Command;
use tmc_testbed::{Http, Reply, Server, eventually};

const TRANSACTIONS: &str = "/v1/streams/default/transactions";

/// Whether it succeeded, and all that it printed.
fn tmc(server: &Server, arguments: &str) -> (bool, String) {
    let output = Command::new(TMC).args(arguments.split(' ')).current_dir(server.folder()).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[track_caller]
fn says(said: (bool, String), succeeds: bool, parts: &[&str]) {
    assert!(said.0 == succeeds && parts.iter().all(|part| said.1.contains(part)), "{said:?}");
}

async fn prepare(http: &Http, id: &str, body: &str) -> Reply {
    http.post(TRANSACTIONS, json!({"id": id, "messages": [{"topic": "orders", "body": body}]})).await
}

async fn get(server: &Server, id: &str) -> Reply {
    server.http.get(&format!("{TRANSACTIONS}/{id}")).await
}

fn flip(file: &Path, text: &str) {
    let mut bytes = std::fs::read(file).unwrap();
    let at = bytes.windows(text.len()).position(|window| window == text.as_bytes()).unwrap();
    bytes[at] ^= 1;
    std::fs::write(file, bytes).unwrap();
}

#[tokio::test]
async fn damage_stops_the_start_and_repair_keeps_the_rest() {
    let mut server = Server::start(TMC, "").await;
    prepare(&server.http, "sound", "one").await.expect(201);
    prepare(&server.http, "hit", "the very last write").await.expect(201);
    says(tmc(&server, "store verify"), false, &["in use"]);
    server.kill();
    says(tmc(&server, "store verify"), true, &["No damage"]);

    flip(&server.data().join("0000000001.log"), "the very last write");
    let place = "0000000001.log is damaged at offset";
    assert_eq!(server.try_launch(&["--listen", "127.0.0.1:0"]).await, Err(Some(1)));
    assert!(server.log().contains(place));
    says(tmc(&server, "store verify"), false, &[place, "default/default: transaction \"hit\"", "No other transaction"]);
    says(tmc(&server, "store repair"), false, &["--yes"]);
    says(tmc(&server, "store repair --yes"), true, &["repaired"]);
    assert!(server.data().join("0000000001.log.damaged").exists());
    server.launch().await;
    assert_eq!((get(&server, "sound").await.status, get(&server, "hit").await.status), (200, 404));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_of_a_busy_server_restores_with_fresh_message_ids() {
    let mut server = Server::start(TMC, "").await;
    prepare(&server.http, "before", "kept").await.expect(201);
    let http = server.http.clone();
    let busy = tokio::spawn(async move {
        for number in 0..5000 {
            prepare(&http, &format!("busy-{number}"), &"x".repeat(10_000)).await.expect(201);
        }
    });
    eventually("it is busy", async || get(&server, "busy-20").await.status == 200).await;
    says(tmc(&server, "backup copy"), true, &["verified backup"]);
    busy.abort();
    let mut ids: Vec<Value> = vec![prepare(&server.http, "after", "lost").await.expect(201)["message_ids"][0].clone()];
    says(tmc(&server, "backup copy"), false, &["not empty"]);
    server.kill();
    says(tmc(&server, "store verify --data copy"), true, &["No damage"]);
    says(tmc(&server, "serve --data copy --listen 127.0.0.1:0"), false, &["is a backup"]);
    says(tmc(&server, "restore copy"), false, &["not empty"]);

    std::fs::remove_dir_all(server.data()).unwrap();
    says(tmc(&server, "restore copy"), true, &["is restored", "as of 20"]);
    server.launch().await;
    assert_eq!(get(&server, "before").await.ok()["messages"][0]["body"], "kept");
    assert_eq!((get(&server, "busy-20").await.status, get(&server, "after").await.status), (200, 404));
    ids.push(prepare(&server.http, "after", "again").await.expect(201)["message_ids"][0].clone());
    assert_ne!(ids[0].as_str().unwrap()[..16], ids[1].as_str().unwrap()[..16]);
}

/// Mounting a small file system, in a namespace of the server's own, needs the rights that the services need.
#[cfg(feature = "services")]
#[tokio::test]
async fn a_real_disk_that_fills_refuses_prepares_takes_the_rest_and_recovers() {
    let config = "[apps.default.streams.default]\nretention = \"1s\"\nroutes = [{ topic = \"orders\", destination = \"queue\" }]";
    let mut server = Server::stopped(TMC, config);
    let on_small_disk = "mkdir -p data && mount -t tmpfs -o size=32m small data && exec \"$@\"";
    server
        .command
        .splice(..0, ["unshare", "--map-root-user", "--mount", "sh", "-c", on_small_disk, "sh"].map(Into::into));
    server.launch().await;
    let (body, mut taken) = ("x".repeat(200_000), 0);
    let refusal = loop {
        match prepare(&server.http, &taken.to_string(), &body).await {
            reply if reply.status == 201 => taken += 1,
            reply => break reply,
        }
    };
    assert!(refusal.refused(507, "disk_full").contains("disk") && taken > 100, "{taken} fitted");
    for id in 0..taken {
        server.http.post(&format!("{TRANSACTIONS}/{id}/commit"), json!({})).await.ok();
        let group = "/v1/topics/orders/groups/workers";
        let received = server.http.post(&format!("{group}/receive"), json!({"wait": "30s"})).await.ok();
        let acked =
            server.http.post(&format!("{group}/ack"), json!({"receipts": [received["messages"][0]["receipt"]]})).await;
        assert_eq!(acked.ok()["stale"], json!([]));
    }
    eventually("there is room again", async || prepare(&server.http, "again", &body).await.status == 201).await;
}
