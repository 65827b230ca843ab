//! The real `tmc` binary on a port and in a folder of its own, and a small HTTP client for it.

use crate::{Certificates, Sandbox, eventually, free_port};
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};
use serde_json::Value;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const READY: &str = "TMC is ready";

/// It keeps its port and data through restarts. A test that panics prints its log.
pub struct Server {
    /// The program, after whatever wraps it.
    pub command: Vec<OsString>,
    pub environment: Vec<(String, String)>,
    pub http: Http,
    sandbox: Sandbox,
    port: u16,
    pid: Option<Pid>,
}

impl Server {
    /// `binary` is `env!("CARGO_BIN_EXE_tmc")`, and `config` is TOML, which may be empty.
    pub async fn start(binary: impl AsRef<Path>, config: &str) -> Server {
        let mut server = Server::stopped(binary, config);
        server.launch().await;
        server
    }

    pub fn stopped(binary: impl AsRef<Path>, config: &str) -> Server {
        let (command, port) = (vec![binary.as_ref().into()], free_port());
        let http = Http::new(format!("http://127.0.0.1:{port}"));
        let server =
            Server { command, environment: Vec::new(), http, sandbox: Sandbox::new("server"), port, pid: None };
        server.configure(config);
        server
    }

    /// Takes effect at the next launch.
    pub fn configure(&self, config: &str) {
        std::fs::write(self.folder().join("tmc.toml"), config).unwrap();
    }

    /// Starts the process, and waits until it is ready.
    pub async fn launch(&mut self) {
        let listen = self.address();
        if let Err(code) = self.try_launch(&["--listen", &listen]).await {
            panic!("the server exited with {code:?} before it was ready");
        }
    }

    /// Runs `tmc serve` with the configuration, the data folder and these arguments. An error is the exit code.
    pub async fn try_launch(&mut self, arguments: &[&str]) -> Result<(), Option<i32>> {
        self.kill();
        let launches = self.log().matches(READY).count();
        let log = File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).args(["serve", "--config", "tmc.toml", "--data", "data"]).args(arguments);
        command.current_dir(self.folder()).envs(self.environment.iter().cloned());
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        self.pid = Some(Pid::from_child(self.sandbox.spawn(&mut command)));
        let is_ready = || self.log().matches(READY).count() > launches;
        eventually("the server is ready or has exited", async || is_ready() || self.exit().is_some()).await;
        self.exit().map_or(Ok(()), Err)
    }

    /// Sends SIGTERM, and gives the exit code.
    pub async fn terminate(&mut self) -> Option<i32> {
        self.stop_with(Signal::TERM).await
    }

    pub async fn stop_with(&mut self, signal: Signal) -> Option<i32> {
        self.sandbox.signal(signal);
        eventually("the server has exited", async || self.exit().is_some()).await;
        let code = self.exit().flatten();
        self.kill();
        code
    }

    /// Such as SIGSTOP or SIGCONT.
    pub fn signal(&self, signal: Signal) {
        self.sandbox.signal(signal);
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.sandbox.kill();
        self.pid = None;
    }

    /// `kill -9`, then a launch.
    pub async fn crash_and_restart(&mut self) {
        self.kill();
        self.launch().await;
    }

    /// Leaves the process for the sandbox to reap, so that its id stays ours.
    fn exit(&self) -> Option<Option<i32>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(self.pid()), options).unwrap().map(|status| status.exit_status())
    }

    pub fn pid(&self) -> Pid {
        self.pid.expect("the server was launched")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        self.http.base.clone()
    }

    /// The process's working folder, which holds `tmc.toml`, `data` and `log`.
    pub fn folder(&self) -> &Path {
        self.sandbox.folder()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("data")
    }

    /// All that every launch has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder().join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the server's log ---\n{}", self.log());
        }
    }
}

#[derive(Clone)]
pub struct Http {
    base: String,
    client: reqwest::Client,
    headers: HeaderMap,
}

impl Http {
    pub fn new(base: String) -> Http {
        Http::on(base, reqwest::Client::builder().tls_certs_only([]))
    }

    /// With the client's certificate.
    pub fn over_tls(&self, certificates: &Certificates) -> Http {
        let [ca, chain, key] =
            ["ca.pem", "client.pem", "client.key"].map(|it| std::fs::read(certificates.file(it)).unwrap());
        let client = reqwest::Client::builder().tls_certs_only([reqwest::Certificate::from_pem(&ca).unwrap()]);
        let identity = reqwest::Identity::from_pem(&[chain, key].concat()).unwrap();
        Http::on(self.base.replace("http://", "https://"), client.identity(identity))
    }

    fn on(base: String, client: reqwest::ClientBuilder) -> Http {
        // With no idle connections, the first call after a restart cannot meet a dead one.
        let client = client.no_proxy().pool_max_idle_per_host(0);
        Http { base, client: client.timeout(crate::PATIENCE).build().unwrap(), headers: HeaderMap::new() }
    }

    pub fn with_header(&self, name: &str, value: &str) -> Http {
        let mut http = self.clone();
        http.headers.insert(HeaderName::try_from(name).unwrap(), value.parse().unwrap());
        http
    }

    pub fn with_key(&self, key: &str) -> Http {
        self.with_header("authorization", &format!("Bearer {key}"))
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "").await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, "").await
    }

    pub async fn post(&self, path: &str, json: Value) -> Reply {
        self.send("POST", path, json.to_string()).await
    }

    pub async fn send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Reply {
        self.try_send(method, path, body).await.unwrap_or_else(|error| panic!("{method} {path}: {error:?}"))
    }

    /// For a server that may be down.
    pub async fn try_send(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> reqwest::Result<Reply> {
        let request = self.client.request(Method::try_from(method).unwrap(), format!("{}{path}", self.base));
        let response = request.headers(self.headers.clone()).body(body.into()).send().await?;
        let (status, headers, text) = (response.status().as_u16(), response.headers().clone(), response.text().await?);
        Ok(Reply { status, headers, json: serde_json::from_str(&text).unwrap_or_default(), text })
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// `Null` if the body is not JSON.
    pub json: Value,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        self.json
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.expect(200)
    }

    /// Asserts a problem document which says that the call did not happen, and gives its detail.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> String {
        assert_eq!((self.status, self.json["code"].as_str()), (status, Some(code)), "{:.500}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert_eq!((&self.json["status"], &self.json["outcome"]), (&status.into(), &"none".into()));
        self.json["detail"].as_str().unwrap().into()
    }
}
