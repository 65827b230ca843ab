//! The one certificate of all ports, which is replaced when its files change. `docs/tls.md` tells what users see.

mod files;
pub(super) mod plaintext;

pub use files::{TlsSettings, self_signed};

use crate::text;
use files::Loaded;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::pki_types::ServerName;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Clock, SystemClock};
use tmc_lifecycle::Time;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_NOTICE: Duration = Duration::from_secs(14 * 24 * 3600);

/// How a port meets a connection.
#[derive(Clone)]
pub enum Security {
    Plaintext,
    Tls(Arc<Tls>),
    /// TLS on this certificate, or plaintext, as the client likes.
    Either(Arc<ServerConfig>),
}

pub struct Tls {
    pub settings: TlsSettings,
    state: Mutex<State>,
}

struct State {
    in_use: Arc<Loaded>,
    /// Of the files, when they were last judged.
    contents: Vec<Option<Vec<u8>>>,
    /// Why they are not in use.
    fault: Option<String>,
}

impl Security {
    pub fn of(tls: &Option<Arc<Tls>>) -> Security {
        tls.clone().map_or(Security::Plaintext, Security::Tls)
    }
}

impl Tls {
    /// Takes an expired certificate too, since a restart must not stop deliveries for it. That raises an alert.
    pub fn new(settings: TlsSettings) -> Result<Tls, String> {
        let state = State { contents: settings.contents(), in_use: Arc::new(settings.load()?), fault: None };
        Ok(Tls { settings, state: Mutex::new(state) })
    }

    pub fn server_config(&self) -> Arc<ServerConfig> {
        self.state.lock().in_use.server.clone()
    }

    pub fn valid_until(&self) -> Time {
        self.state.lock().in_use.valid_until
    }

    /// What needs a person. A certificate that lives for a day is not about to expire all day.
    pub fn trouble(&self) -> Option<String> {
        let State { in_use, fault, .. } = &*self.state.lock();
        let notice = LONGEST_NOTICE.min(in_use.valid_until.since(in_use.valid_from) / 10);
        let expiry = || format!("the certificate is valid only until {}", text::of_time(in_use.valid_until));
        let fault = fault.as_ref().map(|fault| format!("the old certificate stays in use: {fault}"));
        fault.or_else(|| (SystemClock.now() + notice >= in_use.valid_until).then(expiry))
    }

    /// `address` is what the other node advertises.
    pub async fn connect(&self, address: &str, socket: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let config = self.state.lock().in_use.for_nodes.clone().map_err(io::Error::other)?;
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let name = self.settings.node_name.clone().map_or_else(|| ServerName::try_from(host.to_owned()), Ok);
        let connected = TlsConnector::from(config).connect(name.map_err(io::Error::other)?, socket).await;
        connected.map_err(|error| io::Error::other(format!("the TLS handshake failed: {error}")))
    }

    pub async fn keep_fresh(self: Arc<Tls>) {
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            let tls = self.clone();
            let _ = tokio::task::spawn_blocking(move || tls.reload()).await;
        }
    }

    /// Files with a fault are tried again as they are, since one that is not yet valid will be.
    fn reload(&self) {
        let contents = self.settings.contents();
        let is_as_in_use = |state: &State| state.contents == contents && state.fault.is_none();
        if is_as_in_use(&self.state.lock()) {
            return;
        }
        let loaded = self.settings.load().and_then(|loaded| {
            let [from, until] = [loaded.valid_from, loaded.valid_until].map(text::of_time);
            let is_valid = (loaded.valid_from..loaded.valid_until).contains(&SystemClock.now());
            is_valid.then_some(loaded).ok_or(format!("`cert_file` is valid only from {from} until {until}"))
        });
        let mut state = self.state.lock();
        let (before, fault) = (state.fault.take(), loaded.as_ref().err().cloned());
        let valid_until = loaded.map(|loaded| {
            state.in_use = Arc::new(loaded);
            text::of_time(state.in_use.valid_until)
        });
        (state.contents, state.fault) = (contents, fault);
        drop(state);
        match valid_until {
            Ok(valid_until) => tracing::info!(valid_until, "a new certificate is in use"),
            Err(error) if before.as_ref() == Some(&error) => {}
            Err(error) => tracing::error!(error, "the new TLS files cannot be used, so the old certificate stays"),
        }
    }
}
