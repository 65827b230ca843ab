//! `tmc serve`: wires the stores, the engine and the front ends together, and stops them in order.

mod activity;
mod body;
mod coordinator;
mod dubbo;
mod front;
mod listener;
mod peers;
mod socket;
mod stores;
mod tls;

pub(crate) use activity::{Activity, Ticket};
pub(crate) use body::{Budget, Framing, GuardedBody};
pub(crate) use listener::{Close, Listener, bind, connections_allowed, protocols};
pub(crate) use peers::address as host_and_port;
pub(crate) use socket::Socket;
pub(crate) use stores::{Stores, Stranded};
pub(crate) use tls::{Security, Tls, TlsSettings, self_signed};

use crate::api::Api;
use crate::http::Problem;
use crate::live::{self, Editor, Follower, Startup};
use crate::{grpc, monitoring, rocketmq};
use anyhow::{Context, bail};
use axum::response::IntoResponse;
use front::Front;
use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Membership, Options};
use tmc_lifecycle::{Code, Error};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// How long clients get to read their last replies once the engine has stopped.
const LAST_REPLIES: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct ServeArgs {
    /// The TOML configuration. Without it there is one stream, `default`, whose topics go to the built-in queue
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The folder of the embedded store
    #[arg(long, value_name = "DIR", default_value = "./data")]
    data: PathBuf,
    /// The address for HTTP and gRPC. Port 0 picks a free one. Any but a loopback address needs keys
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7400")]
    listen: String,
    /// The address at which the other nodes of a cluster reach this one [default: the listening address]
    #[arg(long, value_name = "ADDR", value_parser = peers::address)]
    advertise: Option<String>,
    /// How the log on stderr is written
    #[arg(long, value_name = "FORMAT", env = "TMC_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: monitoring::LogFormat,
}

impl ServeArgs {
    /// The options that lead another command to this server's store, as a shell takes them.
    fn location(&self) -> String {
        let option = |name, path: &PathBuf| {
            format!(" --{name} {}", shlex::try_quote(&path.to_string_lossy()).unwrap_or_default())
        };
        self.config.iter().map(|file| option("config", file)).chain([option("data", &self.data)]).collect()
    }
}

/// Runs until SIGTERM or SIGINT.
pub async fn serve(args: ServeArgs) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let _log = monitoring::start_log(args.log_format);

    let startup = Startup::load(args.config.as_deref())?;
    let mut lines = Vec::from_iter(
        startup.data_sources.iter().map(|(name, it)| format!("data source: {name} ({})", it.store.kind())),
    );
    let server = Server::start(startup, &args).await?;
    if server.api.stores.embedded.is_some() {
        lines.push(format!("data folder: {}", std::path::absolute(&args.data).unwrap_or(args.data).display()));
    }
    lines.extend(server.api.tls.as_ref().map(|tls| format!("TLS certificate: {}", tls.settings.cert_file.display())));
    lines.extend(server.dubbo.as_ref().map(|dubbo| format!("Dubbo port: {}", dubbo.address)));
    lines.extend(server.rocketmq.ports.iter().map(|(protocol, at)| format!("RocketMQ {protocol} port: {at}")));
    // A closed stdout is no reason to stop serving.
    let _ = writeln!(std::io::stdout(), "{}\nlistening on: {}\nTMC is ready", lines.join("\n"), server.address());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    server.stop().await;
    Ok(())
}

/// A running server. Dropping it without [`Server::stop`] is like a crash.
pub struct Server {
    api: Arc<Api>,
    address: SocketAddr,
    listening: AbortOnDropHandle<()>,
    chores: JoinSet<()>,
    dubbo: Option<dubbo::Dubbo>,
    coordinator: Option<coordinator::Coordinator>,
    rocketmq: rocketmq::Running,
    exporter: Option<monitoring::Exporter>,
}

impl Server {
    /// Returns when the server takes calls.
    async fn start(startup: Startup, args: &ServeArgs) -> anyhow::Result<Server> {
        let (address, ledger) = (resolve(&args.listen).await?, startup.take_up_ledger(&args.data).await?);
        let mut resolved = startup.resolve(&ledger).map_err(|error| {
            let remedy =
                format!("mend the file, or undo live changes with `tmc config rollback VERSION{}`", args.location());
            anyhow::anyhow!("the live changes do not fit the start-up file; {remedy}\n{}", error.detail)
        })?;
        if live::keys(&(&resolved.config).into(), &ledger).is_empty() && !address.ip().to_canonical().is_loopback() {
            bail!(
                "with no keys, TMC listens on loopback only, and {address} is not. Make the first key, and start again:\n\
                 tmc key create --operator admin{}",
                args.location()
            );
        }
        let max_connections = listener::connections_allowed(resolved.config.limits.max_connections);
        let (stores, stranded) = Stores::open(&startup, &resolved.config, &args.data).await?;
        let socket = listener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        let address = socket.local_addr()?;

        let advertised = args.advertise.clone().map_or_else(|| peers::address_of(address), Ok)?;
        let tls = resolved.config.tls.clone();
        let membership = Some(Membership { address: advertised.clone(), network: Arc::new(peers::Tcp(tls.clone())) });
        let exporter = resolved.config.tracing.take().map(|tracing| monitoring::Exporter::start(tracing, &advertised));
        let tracer = exporter.as_ref().map(|exporter| exporter.tracer.clone());
        let rocketmq = resolved
            .config
            .rocketmq
            .take()
            .map(|it| rocketmq::Ports::bind(it, args.advertise.as_deref()))
            .transpose()?;
        let switchboard = rocketmq.as_ref().map(rocketmq::Ports::switchboard);
        let options = Options { membership, switchboard, tracer, ..Options::default() };
        let editor = Editor { startup: startup.into(), archive: stores.archive.clone() };
        let (live, engine) = Follower::start(editor, (ledger, &mut resolved), (&stores, stranded), options).await?;
        let (config, api) = (
            resolved.config,
            Arc::new(Api { engine, stores, live, address: advertised, tls, stopping: <_>::default() }),
        );
        let limits = crate::config::Limits { max_connections, ..config.limits };
        let listener = Listener::new(Front::new(api.clone(), &limits)?, limits, Security::of(&config.tls));
        let listening = AbortOnDropHandle::new(tokio::spawn(listener.run(socket, api.stopping.clone())));
        let chores = JoinSet::from_iter([live::keep_following(api.clone())]);
        let mut server = Server {
            api,
            address,
            listening,
            chores,
            exporter,
            dubbo: None,
            coordinator: None,
            rocketmq: Default::default(),
        };
        let starting = async {
            // After listening, since the other nodes call back.
            server.api.engine.settle().await.map_err(|error| anyhow::anyhow!(error.detail))?;
            server.chores.spawn(live::keep_importing(server.api.clone()));
            server.coordinator = config.coordinator.map(|at| coordinator::Coordinator::start(at, server.api.clone()));
            server.rocketmq = rocketmq.map(|ports| ports.serve(&server.api, limits)).unwrap_or_default();
            if let Some(tls) = config.tls {
                tokio::spawn(server.api.stopping.clone().run_until_cancelled_owned(tls.keep_fresh()));
            }
            if let Some(alerts) = config.alerts {
                tokio::spawn(server.api.stopping.clone().run_until_cancelled_owned(alerts.watch(server.api.clone())));
            }
            if let Some(dubbo) = config.dubbo {
                let node = (address, args.advertise.as_deref());
                server.dubbo = Some(dubbo::Dubbo::start(dubbo, &server.api, limits, node).await?);
            }
            anyhow::Ok(())
        };
        if let Err(error) = starting.await {
            server.stop().await;
            return Err(error);
        }
        Ok(server)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Hands its streams to other nodes, takes no more calls, answers those that it has, ends sessions and long polls,
    /// and closes the store.
    pub async fn stop(mut self) {
        if let Some(dubbo) = &mut self.dubbo {
            dubbo.leave().await;
        }
        self.api.engine.hand_over().await;
        if let Some(coordinator) = self.coordinator.take() {
            coordinator.leave().await;
        }
        self.api.stopping.cancel();
        self.api.engine.stop().await;
        if let Some(store) = &self.api.stores.embedded {
            store.close().await;
        }
        let ports = self.dubbo.iter_mut().map(|dubbo| &mut dubbo.listening).chain([&mut self.listening]);
        let ports = ports.chain(&mut self.rocketmq.tasks);
        let _ = tokio::time::timeout(LAST_REPLIES, futures_util::future::join_all(ports)).await;
        if let Some(exporter) = self.exporter.take() {
            exporter.finish().await;
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.api.stopping.cancel();
    }
}

/// The HTTP and gRPC statuses that go with an error.
pub fn statuses_of(code: Code) -> (u16, tonic::Code) {
    let error = || Error::new(code, "");
    (Problem::from(error()).into_response().status().as_u16(), grpc::status_of(error()).code())
}

async fn resolve(listen: &str) -> anyhow::Result<SocketAddr> {
    let unusable = || format!("--listen takes an address and a port, such as 127.0.0.1:7400, not {listen:?}");
    let addresses = tokio::net::lookup_host(listen).await.with_context(unusable)?;
    addresses.min_by_key(SocketAddr::is_ipv6).with_context(unusable)
}
