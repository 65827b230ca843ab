//! A program of `sdks/dubbo/stock`, driven by lines of text.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{ChildStdin, Command, Stdio};
use tmc_testbed::{PATIENCE, Sandbox};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

pub const RELEASES: [&str; 2] = ["3.3", "2.7"];
pub const STOCK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../sdks/dubbo/stock");

/// Dropping it is `kill -9`. A test that panics prints the end of its log.
pub struct Java {
    sandbox: Sandbox,
    input: ChildStdin,
    output: UnboundedReceiver<String>,
}

impl Java {
    pub fn start(release: &str, arguments: &[&str]) -> Java {
        Java::start_with(release, arguments, |_| {})
    }

    /// `furnish` puts files into its working folder.
    pub fn start_with(release: &str, arguments: &[&str], furnish: impl FnOnce(&Path)) -> Java {
        let (mut sandbox, mut command) = (Sandbox::new("dubbo"), Command::new(format!("{STOCK}/stock")));
        furnish(sandbox.folder());
        command.args(["run", release]).args(arguments).current_dir(sandbox.folder()).env("LC_ALL", "C.UTF-8");
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(sandbox.folder().join("log")).unwrap());
        let (child, (lines, output)) = (sandbox.spawn(&mut command), unbounded_channel());
        let (input, printed) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
        std::thread::spawn(move || printed.lines().map_while(Result::ok).try_for_each(|line| lines.send(line)));
        Java { sandbox, input, output }
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.input, "{line}").unwrap();
    }

    pub async fn line(&mut self) -> String {
        tokio::time::timeout(PATIENCE, self.output.recv()).await.expect("Java prints a line").expect("Java still runs")
    }

    pub async fn ask(&mut self, line: &str) -> String {
        self.tell(line);
        self.line().await
    }
}

impl Drop for Java {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.sandbox.folder().join("log")).unwrap_or_default();
            let lines = Vec::from_iter(log.lines().filter(|line| !line.starts_with('\t')));
            eprintln!("--- Java's log ---");
            lines[lines.len().saturating_sub(8)..].iter().for_each(|line| eprintln!("{line:.600}"));
        }
    }
}
