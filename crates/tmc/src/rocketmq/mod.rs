//! The front ends for RocketMQ's own clients. `docs/rocketmq.md` tells what users see.

mod accounts;
mod grpc;
mod intake;
mod nodes;
mod producers;
mod remoting;
mod ticket;

pub use accounts::Accounts;

use crate::api::Api;
use crate::config::Limits;
use crate::server::{self, Listener, Security};
use anyhow::Context;
use nodes::OtherNodes;
use producers::Producers;
use rustls::ServerConfig;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use ticket::Tickets;
use tmc_engine::{Settlement, Switchboard};
use tmc_lifecycle::{Error, Filter, FilterText};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// How long a message stays leased to a consumer that holds it, from the last renewal.
const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(10);
/// Four of a client's heartbeats. A producer whose connection is closed gets no checks until its next one.
const SILENCE: Duration = Duration::from_secs(120);
/// The HTTP and Dubbo ports may take most of the files that connections are allowed.
const SHARES_OF_FILES: usize = 8;

pub struct Settings {
    pub listen: Option<SocketAddr>,
    pub grpc_listen: Option<SocketAddr>,
    pub advertise: Option<String>,
}

/// What the connections of both protocols share.
struct Gateway {
    api: Arc<Api>,
    limits: Limits,
    tickets: Tickets,
    producers: Arc<Producers>,
    other_nodes: Arc<OtherNodes>,
}

/// Bound before the engine starts, which needs their switchboard.
pub struct Ports {
    remoting: Option<(TcpListener, SocketAddr)>,
    grpc: Option<((TcpListener, SocketAddr), Arc<ServerConfig>)>,
    producers: Arc<Producers>,
}

/// Dropping it closes every connection.
#[derive(Default)]
pub struct Running {
    /// They end once the server is stopping and its connections have closed.
    pub tasks: Vec<AbortOnDropHandle<()>>,
    pub ports: Vec<(&'static str, SocketAddr)>,
}

impl Ports {
    /// `node` is `--advertise`.
    pub fn bind(settings: Settings, node: Option<&str>) -> anyhow::Result<Ports> {
        let Settings { listen, grpc_listen, advertise } = settings;
        let remoting = listen.map(bind).transpose()?;
        let grpc = grpc_listen.map(|at| anyhow::Ok((bind(at)?, server::self_signed()?))).transpose()?;
        let definite = |bound: &SocketAddr| match bound.ip().is_unspecified() {
            true => Some(format!("{}:{}", node?.rsplit_once(':')?.0, bound.port())),
            false => Some(bound.to_string()),
        };
        let address = remoting.as_ref().and_then(|(_, bound)| advertise.or(definite(bound)));
        Ok(Ports { remoting, grpc, producers: Arc::new(Producers::new(address)) })
    }

    pub fn switchboard(&self) -> Arc<dyn Switchboard> {
        self.producers.clone()
    }

    pub fn serve(self, api: &Arc<Api>, limits: Limits) -> Running {
        let Ports { remoting, grpc, producers } = self;
        let wanted = limits.max_connections.saturating_mul(SHARES_OF_FILES);
        let max_connections = server::connections_allowed(wanted).div_ceil(SHARES_OF_FILES);
        let limits = Limits { max_connections, idle_timeout: limits.idle_timeout.max(SILENCE), ..limits };
        let (tickets, other_nodes, mut running) = (Tickets::new(), Arc::default(), Running::default());
        let gateway = Arc::new(Gateway { api: api.clone(), limits, tickets, producers, other_nodes });
        if let Some((socket, address)) = remoting {
            let door = remoting::Door::new(gateway.clone());
            let listener = Listener::serving(limits, Security::of(&api.tls), move |socket, activity, close| {
                door.clone().serve(socket, activity, close)
            });
            running.spawn(listener.run(socket, api.stopping.clone()));
            running.spawn(gateway.other_nodes.clone().follow(api.clone()));
            running.ports.push(("Remoting", address));
        }
        if let Some(((socket, address), self_signed)) = grpc {
            let (door, security) =
                (grpc::Door::new(gateway), api.tls.clone().map_or(Security::Either(self_signed), Security::Tls));
            let listener = Listener::serving(limits, security, move |socket, activity, close| {
                door.clone().serve(socket, activity, close)
            });
            running.spawn(listener.run(socket, api.stopping.clone()));
            running.ports.push(("gRPC", address));
        }
        running
    }
}

impl Running {
    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.push(AbortOnDropHandle::new(tokio::spawn(task)));
    }
}

fn bind(address: SocketAddr) -> anyhow::Result<(TcpListener, SocketAddr)> {
    let socket = server::bind(address).with_context(|| format!("cannot listen for RocketMQ clients on {address}"))?;
    let bound = socket.local_addr()?;
    Ok((socket, bound))
}

/// A name with its namespace, in the form that older clients send by themselves.
fn qualified(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.into() } else { format!("{namespace}%{name}") }
}

fn unqualified<'a>(namespace: &str, name: &'a str) -> &'a str {
    let bare = name.strip_prefix(namespace).and_then(|rest| rest.strip_prefix('%'));
    bare.filter(|_| !namespace.is_empty()).unwrap_or(name)
}

fn filter_of(is_sql: bool, text: &str) -> Result<Filter, Error> {
    let text = Some(text.trim()).filter(|text| !matches!(*text, "" | "*")).map(String::from);
    let (tags, expression) = if is_sql { (None, text) } else { (text, None) };
    Filter::parse(FilterText { tags, expression })
}

fn given_up() -> Settlement {
    Settlement::GiveUp { reason: "the consumer has used up its retries".into() }
}
