use crate::PATIENCE;
use crate::process::{Sandbox, services};
use parking_lot::Mutex;
use rustix::process::Signal;
use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// PostgreSQL refuses to start while a backend of its killed predecessor is still on its way out.
const LAUNCHES: u32 = 5;

/// One service of `scripts/services`, on ports and in a folder of its own. Its methods block.
pub struct Service {
    name: &'static str,
    ports: Vec<u16>,
    is_ready: fn(&[u16]) -> bool,
    sandbox: Mutex<Sandbox>,
}

impl Service {
    pub(crate) fn new(name: &'static str, ports: Vec<u16>, is_ready: fn(&[u16]) -> bool) -> Service {
        Service { name, ports, is_ready, sandbox: Mutex::new(Sandbox::new(name)) }
    }

    /// Lines for the service's own configuration file. They count from its next start.
    pub(crate) fn with_settings(self, settings: &str) -> Service {
        std::fs::write(self.file("extra.conf"), format!("{settings}\n")).unwrap();
        self
    }

    pub(crate) fn started(self) -> Service {
        self.restart();
        self
    }

    pub(crate) fn port(&self, index: usize) -> u16 {
        self.ports[index]
    }

    /// A file in the service's folder. With TLS there are `ca.pem`, `client.pem` and `client.key`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.sandbox.lock().folder().join(name)
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.sandbox.lock().kill();
    }

    /// Asks the service to stop, and waits until it has.
    pub fn stop(&self) {
        let (mut sandbox, deadline) = (self.sandbox.lock(), Instant::now() + PATIENCE);
        // To PostgreSQL, SIGTERM means waiting until every client has left.
        sandbox.signal(if self.name == "postgres" { Signal::INT } else { Signal::TERM });
        while sandbox.is_running() {
            assert!(Instant::now() < deadline, "{} did not stop", self.name);
            std::thread::sleep(Duration::from_millis(20));
        }
        sandbox.kill();
    }

    /// Kills the service if it runs, starts it with the same data and ports, and waits until it is ready.
    pub fn restart(&self) {
        let (log, deadline) = (self.file("log"), Instant::now() + 2 * PATIENCE);
        let mut sandbox = self.sandbox.lock();
        for _ in 0..LAUNCHES {
            let output = File::options().create(true).append(true).open(&log).unwrap();
            let mut command = services(["run", self.name]);
            command.arg(sandbox.folder()).args(self.ports.iter().map(u16::to_string));
            sandbox.spawn(command.stdout(output.try_clone().unwrap()).stderr(output));
            while sandbox.is_running() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(100));
                if (self.is_ready)(&self.ports) {
                    return;
                }
            }
        }
        panic!("{} did not start:\n{}", self.name, String::from_utf8_lossy(&std::fs::read(log).unwrap()));
    }
}

/// Whether a server answers this greeting. An open port alone says too little.
pub(crate) fn answers(port: u16, greeting: &[u8]) -> bool {
    answers_with(port, greeting).is_some()
}

/// The first byte of the answer.
pub(crate) fn answers_with(port: u16, greeting: &[u8]) -> Option<u8> {
    let mut first = [0];
    let mut exchange = || {
        let mut socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        socket.write_all(greeting)?;
        socket.read_exact(&mut first)
    };
    exchange().ok().map(|()| first[0])
}
