//! What no stock consumer sends, and mistakes in the configuration.

use crate::support::*;
use std::path::Path;
use tmc::config::Config;
use tmc_dubbo::classic::{Call, HEADER_BYTES, Header, Reply};
use tmc_dubbo::hessian::Value;
use tmc_testbed::{PATIENCE, Server, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const FLAGS: usize = 2;

struct Line(TcpStream);

impl Line {
    async fn to(port: u16, bytes: &[u8]) -> Line {
        let mut line = Line(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
        line.0.write_all(bytes).await.unwrap();
        line
    }

    /// `None` once TMC has closed the connection.
    async fn frame(&mut self) -> Option<(Header, Vec<u8>)> {
        let mut head = [0; HEADER_BYTES];
        tokio::time::timeout(PATIENCE, self.0.read_exact(&mut head)).await.unwrap().ok()?;
        let header = Header::read(&head).unwrap().unwrap();
        let mut body = vec![0; header.body_bytes];
        self.0.read_exact(&mut body).await.unwrap();
        Some((header, body))
    }

    async fn ask(&mut self, frame: &[u8]) -> Reply {
        self.0.write_all(frame).await.unwrap();
        let (header, body) = self.frame().await.unwrap();
        Reply::read(&header, &body).unwrap()
    }
}

fn call(method: &str, arguments: Vec<Value>) -> Vec<u8> {
    let (service, parameters, mut frame) =
        ("tmc.dubbo.MessageService".into(), "La;".repeat(arguments.len()), Vec::new());
    Call { service, version: None, method: method.into(), parameters, arguments, attachments: Value::Null }
        .write(1, &mut frame);
    frame
}

fn prepare(id: &str, more: &[(&'static str, Value)]) -> Vec<u8> {
    let fields = [("id", id.into()), ("topic", "t".into())].into_iter().chain(more.iter().cloned());
    call("prepare", vec![Value::object("tmc.dubbo.KafkaMessage", fields)])
}

fn frame(flags: u8, length: usize, body: &[u8]) -> Vec<u8> {
    [&[0xda, 0xbb, flags, 0][..], &[0; 8], &(length as u32).to_be_bytes(), body].concat()
}

#[tokio::test]
async fn a_bad_call_is_refused_in_words_and_its_connection_goes_on() {
    let (server, port) = start_tmc("").await;
    let (mut line, nested, huge) = (Line::to(port, b"").await, vec![0x79; 1 << 20], vec![0; 20 << 20]);
    let refusals = [
        (frame(0xc2, nested.len(), &nested), "nested more than 64"),
        (frame(0xc2, 0, b""), "cut short"),
        (frame(0xc0 | 23, 1, b"N"), "only hessian2"),
        (frame(0xc2, huge.len(), &huge), "too_large"),
        (call("commit", vec![]), "unknown_call"),
        (call("commit", vec![Value::Null, Value::Null, Value::Int(1)]), "`id` must be a string"),
        (call("prepareAll", vec![Value::List(Default::default())]), "empty_transaction"),
        (prepare("a", &[("delayMillis", Value::Long(-1))]), "not negative"),
        (prepare("a", &[("delayMillis", Value::Long(i64::MAX))]), "delay"),
        (prepare("a", &[("headers", Value::map([("a", Value::Null)]))]), "no null"),
        (prepare("a", &[("exchange", "e".into())]), "no field \"exchange\""),
    ];
    for (frame, why) in refusals {
        let Reply::Threw(exception) = line.ask(&frame).await else { panic!("{why} was not thrown") };
        assert!(exception.field("detailMessage").and_then(Value::as_text).unwrap().contains(why), "{exception:?}");
    }
    line.0.write_all(&frame(0xe2, 1, b"N")).await.unwrap();
    assert!(line.frame().await.is_some_and(|(header, body)| header.is_event() && !header.is_request() && body == b"N"));

    let text = [("orderKey", "序".into()), ("tag", "标".into()), ("contentType", "a/b".into())];
    assert_eq!(
        line.ask(&prepare("a", &[&text[..], &[("headers", Value::map([("头", "😀")]))]].concat())).await,
        Reply::Returned("a".into())
    );
    assert_eq!(line.ask(&prepare("b", &[("delayMillis", Value::Long(2000))])).await, Reply::Returned("b".into()));
    let stored = transactions(&server.http, "default", "").await;
    let (delayed, message) = (&stored[0]["messages"][0], &stored[1]["messages"][0]);
    let found = [
        &stored[1]["origin"],
        &stored[1]["order_key"],
        &message["tag"],
        &message["content_type"],
        &message["headers"]["头"],
    ];
    assert_eq!(
        (found.map(|it| it.as_str().unwrap()), delayed["delay"].as_str()),
        (["127.0.0.1", "序", "标", "a/b", "😀"], Some("2s"))
    );

    for garbage in [&b"ls -l, as typed into telnet\r\n"[..], b"\xda\x00"] {
        let mut rest = Vec::new();
        let _ = tokio::time::timeout(PATIENCE, Line::to(port, garbage).await.0.read_to_end(&mut rest)).await.unwrap();
    }
}

#[tokio::test]
async fn unfinished_frames_hold_bounded_memory_for_a_bounded_time() {
    let (_server, port) = start_tmc("[limits]\nmax_reading_bytes = \"32MiB\"\nrequest_timeout = \"3s\"").await;
    let mut lines = Vec::new();
    for _ in 0..3 {
        lines.push(Line::to(port, &frame(0xc2, 15 << 20, b"")).await);
    }
    assert_eq!(Line::to(port, b"").await.ask(&prepare("small", &[])).await, Reply::Returned("small".into()));
    let mut refusals = Vec::new();
    for line in &mut lines {
        while let Some((header, body)) = line.frame().await {
            refusals.push(Reply::read(&header, &body).unwrap());
        }
    }
    assert!(matches!(&refusals[..], [Reply::Failed(why)] if why.contains("overloaded, outcome none")), "{refusals:?}");
    let large = prepare("large", &[("payload", Value::Binary(vec![7; 4 << 20].into()))]);
    assert_eq!(Line::to(port, b"").await.ask(&large).await, Reply::Returned("large".into()));
}

#[tokio::test]
async fn one_way_calls_apply_in_order_though_the_consumer_hangs_up_and_a_stop_is_announced() {
    let (mut server, port) = start_tmc("").await;
    let ids = Vec::from_iter((0..900).map(|nth| nth.to_string()));
    let pair = |id: &String| [prepare(id, &[]), call("commit", vec![Value::Null, Value::Null, id.as_str().into()])];
    let one_way = ids.iter().flat_map(pair).flat_map(|mut frame| {
        frame[FLAGS] = 0x82;
        frame
    });
    drop(Line::to(port, &Vec::from_iter(one_way)).await);
    let committed = async || transactions(&server.http, "default", "state=committed").await;
    eventually("all are committed", async || committed().await.len() == ids.len()).await;
    assert!(committed().await.iter().rev().map(|it| it["id"].as_str().unwrap()).eq(&ids));

    let mut line = Line::to(port, b"").await;
    line.ask(&call("$echo", vec!["hello".into()])).await;
    assert_eq!(server.terminate().await, Some(0));
    assert!(line.frame().await.is_some_and(|(header, body)| header.is_event() && body == b"\x01R"));
}

#[tokio::test]
async fn mistakes_in_the_configuration_are_named() {
    let check = |rest: &str| format!("[apps.a.streams.s]\ncheck = {{ dubbo = {rest} }}");
    let mistakes = [
        ("[dubbo]\nregistry = \"nacos://a:hush@b\"".into(), "dubbo.registry: must start with zookeeper://"),
        ("[dubbo]\nlisten = \"20880\"".into(), "dubbo.listen: must be an IP address and a port"),
        ("[dubbo]\nprotocols = [\"rest\"]".into(), "must be one of \"dubbo\", \"tri\""),
        ("[dubbo]\ngroup = \"a&b\"".into(), "dubbo.group: may have only"),
        ("[coordinator]\nzookeeper = \"zookeeper://b\"".into(), "there is no [data_sources]"),
        (check("\"a.B\""), "either `registry` or `url`"),
        (check("\"a.B\", url = \"http://b:1?token=hush\""), "check.url: must be dubbo://"),
        (check("\"a/B\", url = \"tri://b:1\""), "Java interface"),
        (check("\"a.B\", url = \"tri://b:1\", include_messages = true"), "unknown key"),
    ];
    for (config, why) in mistakes {
        let error = Config::parse(&config, Path::new("tmc.toml")).map(drop).unwrap_err().to_string();
        assert!(error.contains(why) && error.contains("1 error") && !error.contains("hush"), "{error}");
    }
    for example in &examples("toml")[1..] {
        Config::parse(example, Path::new("tmc.toml")).unwrap();
    }
    let mut open = Server::stopped(TMC, "[dubbo]\nlisten = \"0.0.0.0:0\"");
    assert_eq!(open.try_launch(&["--listen", &open.address()]).await, Err(Some(1)));
    assert!(open.log().contains("loopback only"));
}
