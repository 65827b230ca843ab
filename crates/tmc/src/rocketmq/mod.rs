//! The front ends for RocketMQ's own clients. `docs/rocketmq.md` tells what users see.

mod accounts;
mod grpc;
mod intake;
mod producers;
mod remoting;
mod ticket;
pub mod tls;

pub use accounts::Accounts;

use crate::api::Api;
use crate::config::Limits;
use anyhow::Context;
use parking_lot::Mutex;
use producers::Producers;
use rustls::ServerConfig;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use ticket::Tickets;
use tmc_engine::{Settlement, Switchboard};
use tmc_lifecycle::{Error, Filter, FilterText};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

/// How long a message stays leased to a consumer that holds it, from the last renewal.
const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(10);
const LOOK_FOR_NODES_EVERY: Duration = Duration::from_millis(500);
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(20);

pub struct Settings {
    pub listen: Option<SocketAddr>,
    pub grpc_listen: Option<SocketAddr>,
    pub advertise: Option<String>,
    pub accounts: Accounts,
    /// Without one, the gRPC port makes its own certificate.
    pub tls: Option<ServerConfig>,
}

/// What the connections of both protocols share.
struct Gateway {
    api: Arc<Api>,
    limits: Limits,
    accounts: Accounts,
    tickets: Tickets,
    producers: Arc<Producers>,
    /// Where Remoting clients reach this node, unless that depends on how they came.
    address: Option<String>,
    other_nodes: Mutex<Vec<String>>,
    connections: Arc<Semaphore>,
}

/// Listens until the server stops. Dropping the tasks closes every connection.
pub fn start(settings: Option<Settings>, api: &Arc<Api>, limits: Limits) -> anyhow::Result<JoinSet<()>> {
    let mut tasks = JoinSet::new();
    let Some(Settings { listen, grpc_listen, advertise, accounts, tls }) = settings else { return Ok(tasks) };
    let (listen, grpc_listen) = (listen.map(bind).transpose()?, grpc_listen.map(bind).transpose()?);
    let bound = listen.as_ref().map(TcpListener::local_addr).transpose()?;
    let gateway = Arc::new(Gateway {
        api: api.clone(),
        limits,
        accounts,
        tickets: Tickets::new(&api.engine)?,
        producers: Arc::new(Producers::new(api)),
        address: bound.and_then(|bound| advertise.or((!bound.ip().is_unspecified()).then(|| bound.to_string()))),
        other_nodes: Mutex::default(),
        connections: Arc::new(Semaphore::new(limits.max_connections)),
    });
    let switchboard = Switchboard { checker: gateway.producers.clone(), address: gateway.address.clone() };
    api.engine.all_streams().for_each(|stream| stream.attach_switchboard(switchboard.clone()));
    if let Some(socket) = listen {
        tracing::info!(address = %socket.local_addr()?, "RocketMQ's Remoting protocol is served");
        let door = remoting::Door::new(gateway.clone());
        tasks.spawn(gateway.clone().accept(socket, move |socket| door.clone().serve(socket)));
        if !api.engine.sources().is_empty() {
            tasks.spawn(gateway.clone().follow_other_nodes());
        }
    }
    if let Some(socket) = grpc_listen {
        tracing::info!(address = %socket.local_addr()?, "RocketMQ's gRPC protocol is served");
        let door = grpc::Door::new(gateway.clone(), tls.map_or_else(tls::self_signed, Ok)?);
        tasks.spawn(gateway.accept(socket, move |socket| door.clone().serve(socket)));
    }
    Ok(tasks)
}

fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    crate::server::bind(address).with_context(|| format!("cannot listen for RocketMQ clients on {address}"))
}

impl Gateway {
    async fn accept<F>(self: Arc<Self>, socket: TcpListener, serve: impl Fn(TcpStream) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut connections = JoinSet::new();
        while let Some(accepted) = self.api.stopping.run_until_cancelled(socket.accept()).await {
            while connections.try_join_next().is_some() {}
            match (accepted, self.connections.clone().try_acquire_owned()) {
                (Ok((socket, _)), Ok(room)) => {
                    let _ = socket.set_nodelay(true);
                    let serving = serve(socket);
                    connections.spawn(async move { (serving.await, drop(room)) });
                }
                (Ok(_), Err(_)) => tracing::debug!("a RocketMQ client is turned away, at `max_connections`"),
                (Err(_), _) => tokio::time::sleep(AFTER_ACCEPT_ERROR).await,
            }
        }
        drop(socket);
        while connections.join_next().await.is_some() {}
    }

    async fn follow_other_nodes(self: Arc<Self>) {
        let engine = &self.api.engine;
        while self.api.stopping.run_until_cancelled(tokio::time::sleep(LOOK_FOR_NODES_EVERY)).await.is_some() {
            let shared = engine.sources().into_iter().flat_map(|source| source.streams).next();
            let Some(Ok(stream)) = shared.map(|(name, _)| engine.stream(&name.app, &name.stream)) else { continue };
            let others = stream.other_switchboards().await;
            *self.other_nodes.lock() = others;
        }
    }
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
