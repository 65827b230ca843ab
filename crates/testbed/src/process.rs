//! Processes, folders and ports that cannot outlive the test, even if it is killed.

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::io::Write;
use std::net::{SocketAddr, UdpSocket};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// `scripts/services` with these arguments.
pub fn services<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/services"));
    command.args(arguments).stdin(Stdio::null());
    command
}

/// Runs a command to its end, and returns what it printed.
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?} did not start: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A loopback port that stays free while its server is down, for as long as this process lives.
pub fn free_port() -> u16 {
    loop {
        // Below the range of outgoing connections. Holding the UDP port of the same number keeps other tests off it.
        let address = SocketAddr::from(([127, 0, 0, 1], fastrand::u16(10_000..25_000)));
        // The probe does not listen: a child that another thread is spawning holds a copy of it for a moment.
        let probe = tokio::net::TcpSocket::new_v4().unwrap();
        probe.set_reuseaddr(true).unwrap();
        if let Ok(claim) = UdpSocket::bind(address)
            && probe.bind(address).is_ok()
        {
            std::mem::forget(claim);
            return address.port();
        }
    }
}

/// A temporary folder with at most one process group. A guard process ends both when its input closes, which also
/// happens when the test process dies or leaves this in a `static`.
pub struct Sandbox {
    folder: PathBuf,
    guard: Child,
    leader: Option<Child>,
}

impl Sandbox {
    pub fn new(name: &str) -> Sandbox {
        let folder = tempfile::Builder::new().prefix(&format!("tmc-{name}-")).tempdir().unwrap().keep();
        let mut guard = services(["guard"]);
        guard.arg(&folder).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        Sandbox { folder, guard: guard.spawn().expect("the guard starts"), leader: None }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn spawn(&mut self, command: &mut Command) -> &mut Child {
        self.kill();
        let leader = command.process_group(0).spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        self.tell_guard(&leader.id().to_string());
        self.leader.insert(leader)
    }

    pub fn is_running(&mut self) -> bool {
        self.leader.as_mut().is_some_and(|leader| matches!(leader.try_wait(), Ok(None)))
    }

    /// A stop is waited for, since the leader's threads run on for a moment.
    pub fn signal(&self, signal: Signal) {
        let Some(leader) = self.leader.as_ref().map(Pid::from_child) else { return };
        if kill_process_group(leader, signal).is_ok() && signal == Signal::STOP {
            waitid(WaitId::Pid(leader), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
                .unwrap();
        }
    }

    /// `kill -9` for the whole group.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        if let Some(mut leader) = self.leader.take() {
            self.tell_guard("");
            let _ = leader.wait();
        }
    }

    fn tell_guard(&mut self, group: &str) {
        if let Some(input) = &mut self.guard.stdin {
            let _ = writeln!(input, "{group}");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill();
        let _ = self.guard.wait();
    }
}
