//! `[tls]`, with curl and bare sockets. The SDKs, the nodes, Dubbo and RocketMQ are tested beside their other cases.

use crate::support::*;
use crate::wire::{self, TransactionsClient};
use bytes::BytesMut;
use serde_json::json;
use std::process::Command;
use std::sync::Arc;
use tmc_remoting::Frame;
use tmc_sql::tls::{Check, File, Files};
use tmc_testbed::{Certificates, PATIENCE, Server, eventually, free_port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const TRUSTING: &str = "--cacert @/ca.pem";
const KNOWN: &str = "--cacert @/ca.pem --cert @/client.pem --key @/client.key";

fn curl(server: &Server, certificates: &Certificates, options: &str) -> bool {
    let line = format!("-fsS --noproxy * {} https://{}/v1/status", certificates.fill(options), server.address());
    Command::new("curl").args(line.split_whitespace()).output().unwrap().status.success()
}

#[tokio::test]
async fn only_a_client_with_a_certificate_gets_in_and_one_without_tls_is_told_so() {
    let (own, foreign, remoting) = (Certificates::make(), Certificates::make(), free_port());
    let (server, plain) = start(&format!("{}[rocketmq]\nlisten = '127.0.0.1:{remoting}'", own.section())).await;
    for options in ["--http1.1", "--http2", "--tls-max 1.2", &format!("-H origin:https://{}", server.address())] {
        assert!(curl(&server, &own, &format!("{KNOWN} {options}")), "{options}");
    }
    assert!(!curl(&server, &own, TRUSTING));
    assert!(!curl(&server, &own, &format!("{TRUSTING} {}", foreign.fill("--cert @/client.pem --key @/client.key"))));
    eventually("the log says why", async || {
        server.log().contains("UnknownIssuer") || server.log().contains("BadSignature")
    })
    .await;

    assert!(plain.post(TRANSACTIONS, one("a")).await.refused(403, "forbidden").contains("speaks TLS"));
    let call =
        TransactionsClient::new(wire::channel(&server).await).prepare(wire::prepare(wire::transaction("a"))).await;
    assert!(wire::refused(call, tonic::Code::PermissionDenied, "forbidden").detail.contains("speaks TLS"));
    let (mut socket, mut bytes) = (TcpStream::connect(("127.0.0.1", remoting)).await.unwrap(), BytesMut::new());
    Frame::request(105, 7).write(&mut bytes);
    socket.write_all_buf(&mut bytes).await.unwrap();
    while Frame::parse(&bytes, usize::MAX).unwrap().is_none() {
        assert_ne!(socket.read_buf(&mut bytes).await.unwrap(), 0);
    }
    let (refusal, _) = Frame::parse(&bytes, usize::MAX).unwrap().unwrap();
    assert!(refusal.opaque == 7 && refusal.remark.contains("speaks TLS"));
    plain.get("/readyz").await.ok();
    assert_eq!(plain.over_tls(&own).listed("").await, [""; 0]);
}

#[tokio::test]
async fn a_new_certificate_is_served_without_a_restart_and_a_bad_one_is_not() {
    let (old, new, live) = (Certificates::make(), Certificates::make(), Certificates::make());
    let install = |from: &Certificates, name| {
        std::fs::copy(from.file(name), live.file("next")).unwrap();
        std::fs::rename(live.file("next"), live.file(name)).unwrap();
    };
    ["server.pem", "server.key"].into_iter().for_each(|name| install(&old, name));
    let section = "[tls]\ncert_file = '@/server.pem'\nkey_file = '@/server.key'\nallow_plaintext = true";
    let (server, tmc) = start(&live.fill(section)).await;
    let client = tmc_client::Client::new(&server.address()).unwrap().ca_file(old.file("ca.pem")).unwrap();
    let producer = client.timeout(PATIENCE).producer().connect().await.unwrap();
    let complains = async |words: &str| {
        tmc.until("/v1/status", |status| status["alerts"][0]["detail"].to_string().contains(words)).await;
        assert_eq!(tmc.alerts().await, ["certificate"]);
        eventually("the log says so", async || server.log().contains(words)).await;
        assert!(curl(&server, &old, TRUSTING));
    };

    install(&new, "server.pem");
    complains("`key_file` does not fit `cert_file`").await;
    std::fs::write(live.file("server.key"), "hunter2").unwrap();
    complains("holds no unencrypted private key").await;
    let (key, mut expired) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    std::fs::write(live.file("server.pem"), pem("CERTIFICATE", expired.self_signed(&key).unwrap().der())).unwrap();
    std::fs::write(live.file("server.key"), pem("PRIVATE KEY", &key.serialize_der())).unwrap();
    complains("until 2001-01-01").await;

    ["server.pem", "server.key"].into_iter().for_each(|name| install(&new, name));
    tmc.until("/v1/status", |status| status["alerts"] == json!([])).await;
    assert!(curl(&server, &new, TRUSTING) && !curl(&server, &old, TRUSTING));
    // It trusts only the old authority, so it is still on its first connection.
    producer.send(tmc_client::Message::new("t", "a")).await.unwrap();
    assert!(!server.log().contains("hunter2"));
}

/// As a Windows editor saves it.
fn pem(kind: &str, der: &[u8]) -> String {
    let text = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, der);
    format!("\u{feff}-----BEGIN {kind}-----\r\n{text}\r\n-----END {kind}-----\r\n")
}

#[tokio::test]
async fn a_handshake_that_stalls_is_ended_also_on_a_port_that_keeps_idle_connections() {
    let (certificates, dubbo) = (Certificates::make(), free_port());
    let ports = format!("[limits]\nrequest_timeout = '200ms'\n[dubbo]\nlisten = '127.0.0.1:{dubbo}'");
    let (server, _) = start(&(certificates.section() + &ports)).await;
    for first_bytes in ["", "\x16\x03\x01"] {
        wire::closed(wire::socket(&server, first_bytes).await).await;
    }
    let mut socket = TcpStream::connect(("127.0.0.1", dubbo)).await.unwrap();
    socket.write_all(b"\x16").await.unwrap();
    wire::closed(socket).await;
}

/// Dubbo's loop never flushes, and these replies overflow every buffer on the way.
#[tokio::test]
async fn the_last_bytes_of_replies_that_were_held_up_arrive() {
    let (certificates, port) = (Certificates::make(), free_port());
    let section = certificates.fill("[tls]\ncert_file = '@/server.pem'\nkey_file = '@/server.key'");
    let _server = start(&format!("{section}\n[dubbo]\nlisten = '127.0.0.1:{port}'")).await;
    let (ca_file, none) = (certificates.file("ca.pem"), File { setting: "", path: None });
    let files = Files { authorities: File { path: Some(&ca_file), ..none }, chain: none, key: none };
    let connector = tokio_rustls::TlsConnector::from(Arc::new(files.client_config(Check::AuthorityAndName).unwrap()));
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    let socket = socket.connect(([127, 0, 0, 1], port).into()).await.unwrap();
    let mut socket = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();

    // A heartbeat gets its body back.
    let body = Vec::from_iter((0..60_000_u32).map(|nth| (nth % 251) as u8));
    let heartbeat = [&[0xda, 0xbb, 0xe2][..], &[0; 9], &60_000_u32.to_be_bytes(), &body].concat();
    socket.write_all(&heartbeat.repeat(120)).await.unwrap();
    socket.flush().await.unwrap();
    for _ in 0..120 {
        let mut reply = vec![0; heartbeat.len()];
        tokio::time::timeout(PATIENCE, socket.read_exact(&mut reply)).await.unwrap().unwrap();
        assert!(reply[16..] == body);
    }
}

#[test]
fn a_wrong_section_is_refused_with_its_cause() {
    let certificates = Certificates::make();
    for (lines, cause) in [
        ("", "key_file"),
        ("key_file = '@/client.key'", "`key_file` does not fit `cert_file`"),
        ("key_file = '@/server.key'\nclient_ca_file = '@/ca.key'", "ca.key\" holds no certificates"),
        ("key_file = '@/server.key'\nclient_ca_file = '@/ca.pem'\nallow_plaintext = true", "only one of them"),
        ("key_file = '@/server.key'\nnode_name = 'tmc:7400'", "with no port"),
    ] {
        let printed = crate::config::check(&certificates.fill(&format!("[tls]\ncert_file = '@/server.pem'\n{lines}")));
        assert!(printed.as_ref().is_err_and(|printed| printed.contains(cause)), "{lines}: {printed:?}");
    }
}
