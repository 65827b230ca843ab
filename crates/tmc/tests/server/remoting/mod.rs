//! RocketMQ's Remoting port, with what no stock client sends. `scripts/rocketmq test` runs the clients.

mod consuming;
mod grpc_port;

use crate::support::*;
use bytes::{Buf, BytesMut};
use serde_json::json;
use std::io::Write;
use tmc_remoting::code::{request, response};
use tmc_remoting::{Frame, Key};
use tmc_testbed::{PATIENCE, Server, eventually, free_port};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

struct Client(TcpStream, BytesMut);

async fn serve(more: &str) -> (Server, u16) {
    let port = free_port();
    (Server::start(TMC, &format!("[rocketmq]\nlisten = '127.0.0.1:{port}'\n{more}")).await, port)
}

impl Client {
    async fn to(port: u16) -> Client {
        Client(TcpStream::connect(("127.0.0.1", port)).await.unwrap(), BytesMut::new())
    }

    async fn write(&mut self, frame: &Frame<'_>) {
        let mut bytes = BytesMut::new();
        frame.write(&mut bytes);
        self.0.write_all(&bytes).await.unwrap();
    }

    /// The next frame with this code, or else the next response.
    async fn read(&mut self, pushed: Option<i32>) -> Frame<'static> {
        loop {
            let Some((frame, length)) = Frame::parse(&self.1, usize::MAX).unwrap() else {
                let read = tokio::time::timeout(PATIENCE, self.0.read_buf(&mut self.1)).await;
                assert_ne!(read.unwrap().unwrap(), 0, "the connection was closed");
                continue;
            };
            let fields = frame.fields.iter().map(|(name, value)| (name.to_string().into(), value.to_string().into()));
            let (fields, remark, body) =
                (fields.collect(), frame.remark.to_string().into(), &*frame.body.to_vec().leak());
            let frame = Frame { fields, remark, body, flag: frame.flag, ..Frame::request(frame.code, frame.opaque) };
            self.1.advance(length);
            if pushed == (!frame.is_response()).then_some(frame.code) {
                return frame;
            }
        }
    }

    async fn ask(&mut self, frame: Frame<'_>) -> Frame<'static> {
        self.write(&frame).await;
        self.read(None).await
    }

    async fn refused(&mut self, frame: Frame<'_>, code: i32, words: &str) {
        let answer = self.ask(frame).await;
        assert!(answer.code == code && answer.remark.contains(words), "{answer:?} should be {code}: {words}");
    }

    async fn is_closed(&mut self) -> bool {
        matches!(tokio::time::timeout(PATIENCE, self.0.read(&mut [0])).await, Ok(Ok(0) | Err(_)))
    }
}

fn send<'a>(properties: &'a str, body: &'a [u8]) -> Frame<'a> {
    Frame { body, ..Frame::request(request::SEND_SHORT, 1) }.with("a", "g").with("b", "t").with("i", properties)
}

fn peak_mib(server: &Server) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.pid().as_raw_nonzero())).unwrap();
    status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse::<u64>().unwrap() >> 10
}

/// A gibibyte, as repeats of one block.
fn zlib_bomb() -> Vec<u8> {
    let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(&vec![0; 1 << 20]).and_then(|()| packer.flush()).unwrap();
    let start = packer.get_ref().len();
    packer.write_all(&vec![0; 1 << 20]).and_then(|()| packer.flush()).unwrap();
    [packer.get_ref().clone(), packer.get_ref()[start..].repeat(1022)].concat()
}

#[tokio::test]
async fn truncated_oversized_and_nonsense_frames_close_only_their_connection() {
    let (_server, port) = serve("[limits]\nrequest_timeout = '1s'").await;
    let mut good = Client::to(port).await;
    assert_eq!(good.ask(send("", b"before")).await.code, response::OK);
    let cases: [&[u8]; 9] = [
        b"",
        b"\0\0\0\x20\0\0\0\x10{\"code\":",
        b"\x7f\xff\xff\xff",
        b"GET / HTTP/1.1\r\n\r\n",
        b"\0\0\0\0",
        b"\0\0\0\x04\0\xff\xff\xff",
        b"\0\0\0\x06\x07\0\0\x02{}",
        b"\0\0\0\x06\0\0\0\x02[]",
        b"\0\0\0\x19\x01\0\0\x15\0\x0a\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\xff\xff\xff\xff",
    ];
    let closing = cases.map(async |bytes| {
        let mut client = Client::to(port).await;
        client.0.write_all(bytes).await.unwrap();
        assert!(client.is_closed().await, "{bytes:?}");
    });
    futures_util::future::join_all(closing).await;
    assert_eq!(good.ask(send("", b"after")).await.code, response::OK);
}

#[tokio::test]
async fn a_bad_request_gets_the_protocols_refusal_and_stores_nothing() {
    let (server, port) = serve(&stream(&[TO_QUEUE], &[])).await;
    let mut client = Client::to(port).await;
    let of = |code, body| Frame { body, ..Frame::request(code, 1) };
    let (illegal, large) = (response::ILLEGAL_MESSAGE, vec![0; (4 << 20) + 1]);
    client.refused(of(370, b""), response::UNSUPPORTED, "request 370").await;
    client.refused(of(request::SEND, b""), illegal, "`topic` is missing").await;
    client.refused(of(request::SEND, b"").with("topic", "other"), response::NO_SUCH_TOPIC, "\"other\"").await;
    client.refused(of(request::SEND_BATCH, b"\0\0\0").with("b", "t"), illegal, "past the end").await;
    client.refused(of(request::SEND_BATCH, b"").with("b", "t"), illegal, "batch is empty").await;
    client.refused(of(request::HEARTBEAT, b"{"), illegal, "does not parse").await;
    client.refused(send("", b"plain").with("f", "1"), illegal, "not valid Zlib").await;
    client.refused(send("", &large), illegal, "too_large").await;
    client.refused(send("TIMER_DELAY_MS\u{1}soon", b""), illegal, "TIMER_DELAY_MS").await;
    for far in ["TIMER_DELAY_SEC", "TIMER_DELIVER_MS", "TRAN_MSG\u{1}true\u{2}CHECK_IMMUNITY_TIME_IN_SECONDS"] {
        client.refused(send(&format!("{far}\u{1}{}", i64::MAX), b""), illegal, "limit").await;
    }
    client.refused(send("DELAY\u{1}1\u{2}__SHARDINGKEY\u{1}k", b""), illegal, "order_key").await;
    let end = of(request::END_TRANSACTION, b"").with("commitLogOffset", "1").with("tranStateTableOffset", "1");
    client.refused(end, response::SYSTEM_ERROR, "unknown_transaction").await;
    assert_eq!(server.http.get(TRANSACTIONS).await.ok()["transactions"], json!([]));
}

#[tokio::test]
async fn bombs_and_unfinished_frames_take_bounded_memory() {
    let (server, port) = serve("[limits]\nmax_reading_bytes = '20MiB'").await;
    // Each block adds to the size, which is a gibibyte.
    let zstd = [b"\x28\xb5\x2f\xfd\0\x38".to_vec(), b"\x02\0\x10x".repeat(8192)].concat();
    let (mut client, before) = (Client::to(port).await, peak_mib(&server));
    for (flag, bomb) in [("1", zlib_bomb()), ("513", zstd)] {
        client.refused(send("", &bomb).with("f", flag), response::ILLEGAL_MESSAGE, "inflates past the limit").await;
    }
    let (unfinished, mut holders) = ([&b"\x01\0\0\0"[..], &vec![0; 15 << 20]].concat(), Vec::new());
    for _ in 0..40 {
        let mut holder = Client::to(port).await;
        let _ = holder.0.write_all(&unfinished).await;
        holders.push(holder);
    }
    assert_eq!(client.ask(send("", b"small")).await.code, response::OK);
    assert!(peak_mib(&server) < before + 200, "from {before} to {} MiB", peak_mib(&server));
}

#[tokio::test]
async fn a_signature_covers_fields_and_body_and_picks_the_application() {
    let account = |app| format!("{{ app = '{app}', access_key = '{app}', secret_key = 'of {app}' }}");
    let (server, port) = serve(&format!("accounts = [{}, {}]\n[apps.a]\n[apps.b]", account("a"), account("b"))).await;
    let signed = |app, frame| Key::new(&format!("of {app}")).sign(app, frame);
    let (mut client, half) = (Client::to(port).await, || send("TRAN_MSG\u{1}true", b"paid"));
    client.refused(half(), response::NO_PERMISSION, "needs an access key").await;
    let changed = [("e", "1"), ("b", "other")].map(|(name, value)| signed("a", half()).with(name, value));
    for forged in changed.into_iter().chain([Frame { body: b"more", ..signed("a", half()) }, signed("c", half())]) {
        client.refused(forged, response::NO_PERMISSION, "signature is wrong").await;
    }
    let sent = client.ask(signed("a", half()).with("b", "t")).await;
    let commit = end(&sent, sent.text("queueOffset").unwrap(), "8");
    client.refused(signed("b", commit.clone()), response::NO_PERMISSION, "one application").await;
    Client::to(port).await.refused(signed("b", commit), response::SYSTEM_ERROR, "unknown_transaction").await;
    let path = format!("{TRANSACTIONS}/{}", sent.text("transactionId").unwrap());
    assert_eq!(server.http.with_header("tmc-app", "a").get(&path).await.ok()["state"], "prepared");
    assert!(!server.log().contains("of a"));
}

#[tokio::test]
async fn a_connection_ends_when_its_accounts_secret_is_replaced() {
    let accounts = |secret| format!("[{{ app = 'default', access_key = 'a', secret_key = '{secret}' }}]");
    let (server, port) = serve(&format!("accounts = {}", accounts("old"))).await;
    let mut client = Client::to(port).await;
    assert_eq!(client.ask(Key::new("old").sign("a", send("", b"paid"))).await.code, response::OK);
    let edit = json!({"path": "rocketmq.accounts", "value": accounts("new")});
    server.http.post("/v1/config", json!({"edits": [edit]})).await.ok();
    assert!(client.is_closed().await);
    assert_eq!(Client::to(port).await.ask(Key::new("new").sign("a", send("", b"paid"))).await.code, response::OK);
}

#[tokio::test]
async fn a_client_whose_account_was_the_last_does_not_become_anonymous() {
    let account = "{ app = 'shop', access_key = 'a', secret_key = 's' }";
    let (server, port) =
        serve(&format!("anonymous_app = 'default'\naccounts = [{account}]\n[apps.default]\n[apps.shop]")).await;
    let (mut client, signed) = (Client::to(port).await, || Key::new("s").sign("a", send("", b"paid")));
    assert_eq!(client.ask(signed()).await.code, response::OK);
    server.http.post("/v1/config", json!({"edits": [{"path": "rocketmq.accounts", "value": "[]"}]})).await.ok();
    assert!(client.is_closed().await);
    Client::to(port).await.refused(signed(), response::NO_PERMISSION, "signature is wrong").await;
    assert_eq!(Client::to(port).await.ask(send("", b"anonymous")).await.code, response::OK);
    eventually("it is logged", async || server.log().contains("unauthenticated")).await;
}

fn end<'a>(sent: &Frame, rest: &'a str, outcome: &'a str) -> Frame<'a> {
    let number = u64::from_str_radix(&sent.text("msgId").unwrap()[16..], 16).unwrap().to_string();
    let end = Frame::request(request::END_TRANSACTION, 2).with("commitLogOffset", number);
    end.with("tranStateTableOffset", rest).with("commitOrRollback", outcome)
}

#[tokio::test]
async fn the_answer_to_an_early_check_does_not_roll_back_however_late_it_comes() {
    let (server, port) = serve(&stream(&[TO_QUEUE, "check = { after = '100ms' }"], &[])).await;
    let mut client = Client::to(port).await;
    let sent = client.ask(send("TRAN_MSG\u{1}true", b"paid")).await;
    let check = client.read(Some(request::CHECK_TRANSACTION)).await;
    let path = format!("{TRANSACTIONS}/{}", sent.text("transactionId").unwrap());
    eventually("the check has timed out", async || server.http.get(&path).await.text.contains("answered")).await;
    // It does not even say that it is an answer.
    let rest = check.text("tranStateTableOffset").unwrap();
    assert_eq!(client.ask(end(&sent, rest, "12")).await.code, response::OK);
    assert_eq!(server.http.get(&path).await.ok()["state"], "prepared");
    assert_eq!(client.ask(end(&sent, rest, "8")).await.code, response::OK);
    assert_eq!(server.http.get(&path).await.ok()["state"], "committed");
}

#[test]
fn strangers_are_let_in_only_on_loopback_with_no_keys_or_by_choice() {
    for (config, words) in [
        ("[rocketmq]\nlisten = '0.0.0.0:9876'", "add `accounts`"),
        ("[rocketmq]\n[apps.default]\nkeys = ['k']", "add `accounts`"),
        ("[rocketmq]\nanonymous_app = 'shop'", "no such application"),
        ("[rocketmq]\nadvertise = '0.0.0.0:9876'", "where clients reach"),
    ] {
        let printed = crate::config::check(config).unwrap_err();
        assert!(printed.contains(words), "{printed}");
    }
    crate::config::check("[rocketmq]\nlisten = '0.0.0.0:9876'\nanonymous_app = 'default'").unwrap();
}
