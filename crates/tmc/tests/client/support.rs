use rustix::process::Signal;
use serde_json::Value;
use std::process::{Output, Stdio};
use std::time::Duration;
use tmc_client::{Client, Consumer, Delivery, Error, Message, Outcome, Producer};
use tmc_testbed::{Endpoint, PATIENCE, Server, eventually};
use tokio::process::Command;

pub const TMC: &str = env!("CARGO_BIN_EXE_tmc");
/// For calls that are meant to run out of time.
pub const BRIEF: Duration = Duration::from_millis(300);

/// One stream, `shop`, whose topic `t` goes to the queue. `settings` are more lines of the stream's table.
pub fn shop(settings: &str) -> String {
    format!("[apps.default.streams.shop]\nroutes = [{{ topic = 't', destination = 'queue' }}]\n{settings}")
}

pub async fn server(config: &str) -> Server {
    Server::start(TMC, config).await
}

pub fn client_at(address: &str) -> Client {
    Client::new(address).unwrap().timeout(PATIENCE)
}

pub fn client(server: &Server) -> Client {
    client_at(&server.address())
}

pub async fn producer(server: &Server) -> Producer {
    client(server).producer().connect().await.unwrap()
}

pub async fn consumer(server: &Server) -> Consumer {
    client(server).consumer("t", "g").connect().await.unwrap()
}

pub fn message(body: &str) -> Message {
    Message::new("t", body)
}

pub async fn next(consumer: &Consumer) -> Delivery {
    consumer.receive(PATIENCE).await.unwrap().expect("a message arrives")
}

pub fn port(server: &Server) -> u16 {
    server.address().rsplit(':').next().unwrap().parse().unwrap()
}

pub fn freeze(server: &Server) {
    server.signal(Signal::STOP);
}

pub fn thaw(server: &Server) {
    server.signal(Signal::CONT);
}

#[track_caller]
pub fn assert_failed<T: std::fmt::Debug>(result: Result<T, Error>, code: &str, outcome: Outcome) -> Error {
    let error = result.unwrap_err();
    assert_eq!((error.code(), error.outcome()), (code, outcome), "{error}");
    error
}

/// The first stream's status, over HTTP.
pub async fn status(server: &Server) -> Value {
    server.http.get("/v1/status").await.ok()["streams"][0].take()
}

/// A transaction of the first stream, over HTTP.
pub async fn stored(server: &Server, id: &str) -> Value {
    let stream = status(server).await["name"].take();
    server.http.get(&format!("/v1/streams/{}/transactions/{id}", stream.as_str().unwrap())).await.json
}

pub async fn reaches(server: &Server, id: &str, state: &str) {
    eventually(&format!("{id} is {state}"), async || stored(server, id).await["state"] == state).await;
}

/// The binary, with no terminal and no settings from the environment.
pub fn tmc<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(TMC);
    command.args(arguments).env_remove("TMC_KEY").env_remove("TMC_SERVER").kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// `line` is split at spaces.
pub fn tmc_at(server: &Server, line: &str) -> Command {
    let mut command = tmc(line.split(' '));
    command.env("TMC_SERVER", server.address());
    command
}

pub async fn run(command: &mut Command) -> Ran {
    Ran(tokio::time::timeout(PATIENCE, command.output()).await.expect("the command ends").unwrap())
}

pub async fn cli(server: &Server, line: &str) -> Ran {
    run(&mut tmc_at(server, line)).await
}

pub async fn cli_json(server: &Server, line: &str) -> Value {
    cli(server, &format!("{line} --json")).await.json()
}

pub struct Ran(pub Output);

impl Ran {
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into()
    }

    #[track_caller]
    pub fn text(&self) -> String {
        assert!(self.0.status.success(), "{}", self.stderr());
        String::from_utf8(self.0.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    #[track_caller]
    pub fn shows(&self, words: &[&str]) {
        let text = self.text();
        assert!(words.iter().all(|word| text.contains(word)), "not all of {words:?} are in:\n{text}");
    }

    #[track_caller]
    pub fn fails_with(&self, words: &str) {
        assert!(!self.0.status.success() && self.0.stdout.is_empty(), "{:?}", self.0);
        assert!(self.stderr().contains(words), "{words:?} is not in: {}", self.stderr());
    }
}

/// One stream whose topic `t` goes to a webhook, and waits for the consumer's own ack.
pub fn hooked(hook: &Endpoint) -> String {
    let route = "{ topic = 't', destination = 'hook', confirm = 'consumer' }";
    format!(
        "[destinations.hook]\nkind = 'webhook'\nurl = '{}'\n[apps.default.streams.shop]\nroutes = [{route}]",
        hook.url()
    )
}

/// The id of the transaction's message, once its route waits for the consumer's ack.
pub async fn awaited_ack(server: &Server, id: &str) -> String {
    let message = async || stored(server, id).await["messages"][0].take();
    eventually("the ack is awaited", async || message().await["routes"][0]["state"] == "awaiting_ack").await;
    message().await["id"].as_str().unwrap().into()
}
