use crate::process::services;
use crate::service::answers;
use crate::{Inbox, Sandbox, Service, free_port};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

const OPENWIRE: usize = 3;

/// Anyone may use the destinations named `open.*`, the user also `private.*`, and nobody any other.
pub struct ActiveMq {
    pub service: Service,
    release: &'static str,
}

impl ActiveMq {
    /// Percent-encoded, for a URL.
    pub const USER_AND_PASSWORD: &str = "tmc:p%40ss%3Aw%5Cnord";

    pub fn start() -> ActiveMq {
        ActiveMq::start_release("activemq-6")
    }

    /// Debian's release, which stores text in Java's modified UTF-8.
    pub fn start_5_17() -> ActiveMq {
        ActiveMq::start_release("activemq-5.17")
    }

    fn start_release(release: &'static str) -> ActiveMq {
        let ports = (0..=OPENWIRE).map(|_| free_port()).collect();
        ActiveMq { service: Service::new(release, ports, |ports| answers(ports[OPENWIRE], b"")).started(), release }
    }

    pub fn port(&self) -> u16 {
        self.service.port(0)
    }

    pub fn url(&self) -> String {
        format!("stomp://127.0.0.1:{}", self.port())
    }

    pub fn secure_url(&self) -> String {
        format!("stomp+ssl://127.0.0.1:{}", self.service.port(1))
    }

    /// A port that takes frames of up to 300,000 bytes.
    pub fn small_frames_port(&self) -> u16 {
        self.service.port(2)
    }

    /// Consumes a queue, or `topic://NAME`, with the JMS client of the broker's release. Blocks until it has
    /// subscribed. The fields are `class`, `persistent`, `type` and `correlation_id`.
    pub fn read(&self, source: &str) -> Inbox {
        let mut sandbox = Sandbox::new("jms");
        let log = sandbox.folder().join("log");
        let mut java = services(["java", self.release, "JmsReader", &self.service.port(OPENWIRE).to_string(), source]);
        java.stdout(Stdio::piped()).stderr(std::fs::File::create(&log).unwrap());
        let mut lines = BufReader::new(sandbox.spawn(&mut java).stdout.take().unwrap()).lines().map_while(Result::ok);
        assert!(lines.next().is_some(), "the JMS reader did not start: {}", std::fs::read_to_string(&log).unwrap());
        Inbox::filled_by(|slot| {
            std::thread::spawn(move || {
                lines.map_while(|line| serde_json::from_str(&line).ok()).for_each(|arrival| slot.put(arrival));
                if !slot.is_closed() {
                    eprintln!("the JMS reader ended: {}", std::fs::read_to_string(log).unwrap_or_default());
                }
            });
            sandbox
        })
    }
}
