//! Accepting connections, and closing the idle ones. One task watches them all, so a request sets no timer.

use super::activity::Activity;
use super::front::Front;
use super::{Security, Socket};
use crate::config::Limits;
use axum::Router;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio_util::sync::CancellationToken;

const BACKLOG: u32 = 4096;
const SWEEP_EVERY: Duration = Duration::from_millis(500);
/// How long an idle connection gets to close politely.
const CLOSING_GRACE: Duration = Duration::from_secs(2);
const AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(20);
const HEAD_BYTES: usize = 64 << 10;

/// Raises the limit on open files as far as allowed, and keeps half of it for the store and the destinations.
pub fn connections_allowed(wanted: usize) -> usize {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    getrlimit(Resource::Nofile).current.map_or(wanted, |files| wanted.min(files as usize / 2))
}

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

struct Connection {
    activity: Arc<Activity>,
    /// Dropping this asks the connection to finish its requests and close.
    keep_open: Option<oneshot::Sender<Infallible>>,
    task: AbortHandle,
}

/// Resolves when a connection should finish its requests and close.
pub type Close = oneshot::Receiver<Infallible>;

pub struct Listener {
    serve: Arc<dyn Fn(Socket, Arc<Activity>, Close) -> BoxFuture<'static, ()> + Send + Sync>,
    security: Security,
    /// For health checks that come in plaintext.
    probes: Option<Router>,
    limits: Limits,
    connections: HashMap<Id, Connection>,
    tasks: JoinSet<()>,
}

pub fn protocols() -> Builder<TokioExecutor> {
    let mut protocols = Builder::new(TokioExecutor::new());
    protocols.http1().header_read_timeout(None).max_buf_size(HEAD_BYTES);
    protocols
        .http2()
        .timer(TokioTimer::new())
        .keep_alive_interval(Duration::from_secs(5))
        .keep_alive_timeout(Duration::from_secs(10))
        // A session that is held back fills its own window, and leaves the rest to the connection's other streams.
        .initial_stream_window_size(4 << 20)
        .initial_connection_window_size(16 << 20)
        .max_frame_size(256 << 10)
        .max_concurrent_streams(4096);
    protocols
}

impl Listener {
    pub fn new(front: Front, limits: Limits, security: Security) -> Listener {
        let (probes, front, protocols) = (Some(front.http.clone()), Arc::new(front), Arc::new(protocols()));
        let serve = move |socket, activity, close| serve(socket, protocols.clone(), front.clone(), activity, close);
        Listener { probes, ..Listener::serving(limits, security, serve) }
    }

    pub fn serving<F: Future<Output = ()> + Send + 'static>(
        limits: Limits,
        security: Security,
        serve: impl Fn(Socket, Arc<Activity>, Close) -> F + Send + Sync + 'static,
    ) -> Listener {
        let serve = Arc::new(move |socket, activity, close| serve(socket, activity, close).boxed());
        Listener { serve, security, probes: None, limits, connections: HashMap::new(), tasks: JoinSet::new() }
    }

    /// Returns when `stopping` is cancelled and every connection has closed.
    pub async fn run(mut self, socket: TcpListener, stopping: CancellationToken) {
        let mut sweeps = tokio::time::interval(SWEEP_EVERY);
        sweeps.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                () = stopping.cancelled() => break,
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.connections.remove(&ended.map_or_else(|aborted| aborted.id(), |(id, ())| id));
                }
                _ = sweeps.tick() => self.close_idle(),
                accepted = socket.accept() => match accepted {
                    Ok((stream, _)) => self.admit(stream).await,
                    Err(error) => {
                        tracing::warn!(%error, "a connection cannot be accepted");
                        tokio::time::sleep(AFTER_ACCEPT_ERROR).await;
                    }
                },
            }
        }
        drop(socket);
        self.connections.clear();
        while self.tasks.join_next().await.is_some() {}
    }

    async fn admit(&mut self, stream: TcpStream) {
        if self.connections.len() >= self.limits.max_connections {
            tracing::warn!(
                limit = self.limits.max_connections,
                "at the limit of connections, so the longest idle are closed"
            );
            let idle = self.connections.iter().filter_map(|(id, it)| Some((it.activity.idle_since()?, *id)));
            let longest_idle = idle.min_by_key(|&(since, _)| since).and_then(|(_, id)| self.connections.remove(&id));
            let Some(evicted) = longest_idle else { return };
            evicted.task.abort();
            // Its file must be closed before more are opened.
            while !evicted.task.is_finished() {
                tokio::task::yield_now().await;
            }
        }
        let (activity, (keep_open, mut close)) = (Activity::new(), oneshot::channel());
        let opening = Socket::open(stream, self.security.clone(), self.probes.clone(), self.limits.request_timeout);
        let (opening, serve, its_activity) = (Box::pin(opening), self.serve.clone(), activity.clone());
        let task = self.tasks.spawn(async move {
            let opened = tokio::select! { biased; opened = opening => opened, _ = &mut close => None };
            if let Some(socket) = opened {
                serve(socket, its_activity, close).await;
            }
        });
        self.connections.insert(task.id(), Connection { activity, keep_open: Some(keep_open), task });
    }

    fn close_idle(&mut self) {
        let now = Instant::now();
        for Connection { activity, keep_open, task } in self.connections.values_mut() {
            let Some(idle) = activity.idle_since().map(|since| now - since) else { continue };
            let limit =
                if activity.has_had_a_request() { self.limits.idle_timeout } else { self.limits.request_timeout };
            if idle >= limit && keep_open.take().is_none() && idle >= limit + CLOSING_GRACE {
                task.abort();
            }
        }
    }
}

async fn serve(
    socket: Socket,
    protocols: Arc<Builder<TokioExecutor>>,
    front: Arc<Front>,
    activity: Arc<Activity>,
    close: Close,
) {
    let service = service_fn(move |request| front.clone().answer(request, activity.begin_request()));
    let mut connection = pin!(protocols.serve_connection_with_upgrades(TokioIo::new(socket), service));
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = close => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}
