use crate::{eventually, free_port};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Mutex, watch};
use tokio::task::{JoinHandle, JoinSet};

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    RequestsOnly,
    Stalled,
    /// Open until a client sends these bytes.
    Until {
        request: &'static [u8],
        lets_it_through: bool,
    },
}

/// A loopback TCP proxy that can stall or cut its connections. It runs on the caller's runtime.
pub struct Proxy {
    port: u16,
    server_port: Arc<AtomicU16>,
    flow: watch::Sender<Flow>,
    connections: Arc<AtomicUsize>,
    listening: Mutex<Option<(watch::Sender<()>, JoinHandle<()>)>>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Proxy {
        Proxy::on(free_port(), server_port)
    }

    pub(crate) fn on(port: u16, server_port: u16) -> Proxy {
        let (flow, server_port) = (watch::Sender::new(Flow::Open), Arc::new(server_port.into()));
        let proxy = Proxy { port, server_port, flow, connections: Arc::default(), listening: Mutex::default() };
        Proxy { listening: Mutex::new(Some(proxy.listen())), ..proxy }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// How many it has accepted so far.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    /// Sends new connections elsewhere.
    pub fn redirect(&self, server_port: u16) {
        self.server_port.store(server_port, Ordering::Relaxed);
    }

    /// Holds back the bytes of both directions.
    pub fn stall(&self) {
        self.flow.send_replace(Flow::Stalled);
    }

    /// Holds back the server's bytes, so that it accepts things without the client hearing so.
    pub fn stall_replies(&self) {
        self.flow.send_replace(Flow::RequestsOnly);
    }

    /// Stalls once a client sends these bytes, and holds them back too.
    pub fn stall_at(&self, request: &'static [u8]) {
        self.flow.send_replace(Flow::Until { request, lets_it_through: false });
    }

    /// Stalls the replies once a client sends these bytes.
    pub fn stall_replies_to(&self, request: &'static [u8]) {
        self.flow.send_replace(Flow::Until { request, lets_it_through: true });
    }

    pub async fn has_stalled(&self) {
        eventually("the proxy stalls", async || *self.flow.borrow() == Flow::Stalled).await;
    }

    /// Closes every connection and refuses new ones.
    pub async fn cut(&self) {
        if let Some((stop, task)) = self.listening.lock().await.take() {
            drop(stop);
            task.await.unwrap();
            // A child that another thread is spawning holds a copy of the listener for a moment.
            eventually("the port is closed", async || TcpStream::connect(("127.0.0.1", self.port)).await.is_err())
                .await;
        }
    }

    /// Ends a stall or a cut.
    pub async fn heal(&self) {
        self.flow.send_replace(Flow::Open);
        self.listening.lock().await.get_or_insert_with(|| self.listen());
    }

    fn listen(&self) -> (watch::Sender<()>, JoinHandle<()>) {
        let (listener, (stop, mut stopped)) = (listen_on(self.port), watch::channel(()));
        let (server_port, flow, connections) = (self.server_port.clone(), self.flow.clone(), self.connections.clone());
        let task = tokio::spawn(async move {
            let mut relays = JoinSet::new();
            loop {
                tokio::select! {
                    Ok((client, _)) = listener.accept() => {
                        connections.fetch_add(1, Ordering::Relaxed);
                        relays.spawn(relay(client, server_port.load(Ordering::Relaxed), flow.clone()));
                    }
                    Some(_) = relays.join_next() => {}
                    _ = stopped.changed() => break,
                }
            }
            drop(listener);
            relays.shutdown().await;
        });
        (stop, task)
    }
}

pub(crate) fn listen_on(port: u16) -> TcpListener {
    let listener = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    listener.set_nonblocking(true).unwrap();
    TcpListener::from_std(listener).unwrap()
}

async fn relay(mut client: TcpStream, server_port: u16, flow: watch::Sender<Flow>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    tokio::try_join!(pass(from_client, to_server, &flow, true), pass(from_server, to_client, &flow, false),)?;
    Ok(())
}

async fn pass(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    control: &watch::Sender<Flow>,
    is_request: bool,
) -> std::io::Result<()> {
    let (mut buffer, mut flow) = (vec![0; 64 << 10], control.subscribe());
    let may_pass = |flow: &Flow| *flow != Flow::Stalled && (is_request || *flow != Flow::RequestsOnly);
    loop {
        let length = from.read(&mut buffer).await?;
        let now = *flow.borrow();
        if let Flow::Until { request, lets_it_through } = now
            && is_request
            && buffer[..length].windows(request.len()).any(|bytes| bytes == request)
        {
            control.send_replace(if lets_it_through { Flow::RequestsOnly } else { Flow::Stalled });
        }
        flow.wait_for(may_pass).await.map_err(std::io::Error::other)?;
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
    }
}
