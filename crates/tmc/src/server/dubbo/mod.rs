//! The Dubbo port, which speaks both protocols, and this node's entries in the registry.

mod classic;
mod triple;

use super::activity::Activity;
use super::body::Budget;
use super::listener::{self, Close, Listener};
use super::{Security, Socket, peers};
use crate::api::Api;
use crate::config::{DubboConfig, Limits};
use crate::dubbo::{INTERFACE, MessageService};
use anyhow::{Context, bail};
use futures_util::FutureExt;
use futures_util::future::join_all;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tmc_dubbo::{Protocol, Provider, Service};
use tmc_zookeeper::ZooKeeper;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const USUAL_PORT: u16 = 20880;
/// Three of Dubbo's heartbeats.
const SILENCE: Duration = Duration::from_secs(180);
const NEVER: Duration = Duration::from_secs(u32::MAX as u64);
const WITHDRAW_WITHIN: Duration = Duration::from_secs(2);
/// For consumers to hear that this node is going, and for calls that they have sent to arrive.
const NOTICE: Duration = Duration::from_millis(500);
/// A consumer takes these as its defaults. By its own, it would shun a node for a minute after a restart.
const QUICK_RECONNECT: [(&str, &str); 3] =
    [("heartbeat", "3000"), ("send.reconnect", "true"), ("dubbo.application.least-reconnect-duration", "2000")];

/// What all connections share.
struct Port {
    service: MessageService,
    limits: Limits,
    leaving: CancellationToken,
    /// The bytes of large classic frames that are still arriving.
    arriving: Arc<Semaphore>,
    triple_budget: Arc<Budget>,
}

pub struct Dubbo {
    pub address: SocketAddr,
    pub listening: AbortOnDropHandle<()>,
    leaving: CancellationToken,
    registration: Option<Registration>,
}

impl Dubbo {
    /// `node` is the address of the HTTP port, and `advertised` is `--advertise`.
    pub async fn start(
        config: DubboConfig,
        api: &Arc<Api>,
        limits: Limits,
        (node, advertised): (SocketAddr, Option<&str>),
    ) -> anyhow::Result<Dubbo> {
        let address = config.listen.unwrap_or(SocketAddr::new(node.ip(), USUAL_PORT));
        if !api.has_keys() && !address.ip().to_canonical().is_loopback() {
            bail!(
                "with no keys, TMC listens on loopback only, and `dubbo.listen` is {address}; see `tmc key create --help`"
            );
        }
        let socket = listener::bind(address).with_context(|| format!("cannot listen for Dubbo on {address}"))?;
        let address = socket.local_addr()?;
        let is_as_node = address.ip() == node.ip() || address.ip().is_unspecified();
        let public = match (&config.advertise, advertised.and_then(|it| it.rsplit_once(':'))) {
            (Some(given), _) => given.clone(),
            (None, Some((host, _))) if is_as_node => format!("{host}:{}", address.port()),
            _ if address.ip().is_loopback() && config.registry.as_ref().is_some_and(|it| !it.is_on_loopback()) => {
                bail!(
                    "other machines would find {address} in the registry and call themselves: set `dubbo.listen` or `dubbo.advertise`"
                )
            }
            _ => peers::address_of(address)?,
        };
        let registration = Registration::start(&config, &public, api.tls.is_some());

        let (leaving, reading_bytes) = (CancellationToken::new(), limits.max_reading_bytes);
        let port = Arc::new(Port {
            service: MessageService { api: api.clone() },
            limits,
            leaving: leaving.clone(),
            arriving: Arc::new(Semaphore::new(reading_bytes.min(Semaphore::MAX_PERMITS))),
            triple_budget: Arc::new(Budget::new(reading_bytes, limits.request_timeout)),
        });
        // A consumer connects when it starts, and its calls fail while it reconnects. So only silence ends a connection.
        let max_connections = listener::connections_allowed(limits.max_connections.saturating_mul(2)).div_ceil(2);
        let patient = Limits { max_connections, request_timeout: NEVER, idle_timeout: NEVER, ..limits };
        let listener = Listener::serving(patient, Security::of(&api.tls), move |socket, activity, close| {
            port.clone().serve(socket, activity, close).map(drop)
        });
        let listening = AbortOnDropHandle::new(tokio::spawn(listener.run(socket, api.stopping.clone())));
        Ok(Dubbo { address, listening, leaving, registration })
    }

    /// Sends consumers to the other nodes. Calls are taken throughout and afterwards.
    pub async fn leave(&mut self) {
        self.leaving.cancel();
        if let Some(registration) = self.registration.take() {
            let _ = timeout(WITHDRAW_WITHIN, registration.withdraw()).await;
        }
        sleep(NOTICE).await;
    }
}

impl Port {
    async fn serve(self: Arc<Port>, mut socket: Socket, activity: Arc<Activity>, mut close: Close) -> Option<()> {
        let peer = socket.peer.ip();
        let first = tokio::select! {
            peeked = timeout(SILENCE, socket.first_byte()) => peeked.ok()??,
            _ = &mut close => return None,
        };
        match first {
            tmc_dubbo::classic::MAGIC => classic::converse(self, socket, peer, activity, close).await,
            _ => triple::converse(self, socket, peer, activity, close).await,
        }
        Some(())
    }
}

struct Registration {
    registry: Arc<ZooKeeper>,
    parent: String,
    names: Vec<String>,
    announcing: JoinSet<Infallible>,
}

impl Registration {
    /// A registry that is down delays nothing.
    fn start(config: &DubboConfig, address: &str, has_tls: bool) -> Option<Registration> {
        let (registry, parent) = (ZooKeeper::at(config.registry.clone()?), config.service.providers_node());
        let names = Vec::from_iter(
            config.protocols.iter().map(|&it| provider(&config.service, it, address, has_tls).node_name()),
        );
        let announce = |name: &String| {
            let (registry, parent, name) = (registry.clone(), parent.clone(), name.clone());
            async move { registry.announce(&parent, &name).await }
        };
        let announcing = names.iter().map(announce).collect();
        Some(Registration { registry, parent, names, announcing })
    }

    async fn withdraw(mut self) {
        self.announcing.shutdown().await;
        join_all(self.names.iter().map(|name| self.registry.withdraw(&self.parent, name))).await;
    }
}

/// It has no timestamp, so a node that restarts replaces the entry that it left behind.
fn provider(service: &Service, protocol: Protocol, address: &str, has_tls: bool) -> Provider {
    let usual = [("application", "tmc"), ("interface", INTERFACE), ("side", "provider"), ("dubbo", "2.0.2")];
    let mut parameters = BTreeMap::from(usual);
    parameters.extend([("serialization", "hessian2"), ("prefer.serialization", "hessian2")]);
    parameters.extend(QUICK_RECONNECT.into_iter().filter(|_| protocol == Protocol::Classic));
    parameters.extend(has_tls.then_some(("ssl-enabled", "true")));
    parameters.extend(service.group.as_deref().map(|group| ("group", group)));
    parameters.extend(service.version.as_deref().map(|version| ("version", version)));
    let parameters = parameters.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
    Provider { protocol, address: address.into(), path: INTERFACE.into(), parameters }
}
