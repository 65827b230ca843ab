//! A server of this binary's own, for the commands that must work with nothing else running.

use anyhow::{Context, bail};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};

/// On a free port and in a temporary folder. Dropping it ends the process and removes the folder.
pub struct LocalServer {
    pub address: String,
    pub folder: TempDir,
    process: Child,
}

impl LocalServer {
    /// `config` is TOML, and may be empty.
    pub async fn start(config: &str) -> anyhow::Result<LocalServer> {
        let folder = tempfile::Builder::new().prefix("tmc-").tempdir().context("cannot make a temporary folder")?;
        // The configuration can hold a broker's password, and only its owner can read a temporary file.
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        std::io::Write::write_all(&mut file, config.as_bytes())?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--listen", "127.0.0.1:0", "--config"]).arg(file.path());
        command.arg("--data").arg(folder.path().join("data"));
        command.env("TMC_LOG", "warn").stdin(Stdio::null()).stdout(Stdio::piped());
        let process = command.spawn().context("cannot start a server")?;
        let mut server = LocalServer { address: String::new(), folder, process };
        let lines = BufReader::new(server.process.stdout.take().context("the server has no stdout")?).lines();
        let address = tokio::task::spawn_blocking(|| {
            lines.map_while(Result::ok).find_map(|line| line.strip_prefix("listening on: ").map(String::from))
        });
        server.address = address.await?.context("the server did not start")?;
        Ok(server)
    }
}

impl Drop for LocalServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Drops `work` on Ctrl-C, SIGTERM or SIGHUP, so that what it owns is cleaned up.
pub async fn until_interrupted<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let [interrupt, terminate, hangup] = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
    let (mut interrupt, mut terminate, mut hangup) = (signal(interrupt)?, signal(terminate)?, signal(hangup)?);
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        result = work => return result,
    }
    bail!("interrupted")
}
