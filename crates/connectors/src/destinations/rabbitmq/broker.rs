//! The one connection that a destination's routes share.

use crate::BrokerSettings;
use crate::input::parse_url;
use lapin::tcp::RustlsConnector;
use lapin::uri::AMQPUri;
use lapin::{AsyncTcpStream, Channel, Connection, ConnectionProperties, ConnectionStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use tokio::sync::Mutex;

const DEFAULT_FRAME_BYTES: u32 = 128 << 10;
const HEARTBEAT_SECONDS: u16 = 10;
pub const BLOCKED: &str = "RabbitMQ blocks publishers, because it is short of memory or disk";

pub struct Broker {
    uri: AMQPUri,
    tls: Option<Arc<rustls::ClientConfig>>,
    connection: Mutex<Option<Connection>>,
    frame_bytes: AtomicU32,
}

impl Broker {
    pub fn new(settings: &BrokerSettings) -> Result<Broker, String> {
        let url = parse_url(&settings.url, &["amqp", "amqps"])?;
        let mut uri: AMQPUri = url.as_str().parse().map_err(|error| format!("`url` is malformed: {error}"))?;
        // By the letter, `amqp://host/` names a virtual host with an empty name. Nobody means that.
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let tls = settings.certificates.client_config(url.scheme() == "amqps")?.map(Arc::new);
        let frame_bytes = uri.query.frame_max.filter(|&bytes| bytes > 0).unwrap_or(DEFAULT_FRAME_BYTES).into();
        Ok(Broker { uri, tls, connection: Mutex::default(), frame_bytes })
    }

    /// As last agreed with the broker, or as expected before that.
    pub fn frame_bytes(&self) -> usize {
        self.frame_bytes.load(Relaxed) as usize
    }

    pub async fn open_channel(&self) -> Result<(Channel, ConnectionStatus), String> {
        let mut shared = self.connection.lock().await;
        // A blocked connection is kept, since a new one would only be blocked after taking more messages.
        if shared.as_ref().is_some_and(|it| it.status().connected() && it.status().blocked()) {
            return Err(BLOCKED.into());
        }
        // It stays out if this call fails or is cancelled, so that a silent connection is not tried again.
        let connection = match shared.take().filter(|it| it.status().connected()) {
            Some(connection) => connection,
            None => self.connect().await.map_err(|error| format!("cannot connect: {error}"))?,
        };
        let channel = connection.create_channel().await.map_err(|error| format!("cannot open a channel: {error}"))?;
        self.frame_bytes.store(connection.configuration().frame_max(), Relaxed);
        Ok((channel, shared.insert(connection).status().clone()))
    }

    async fn connect(&self) -> lapin::Result<Connection> {
        let tls = self.tls.clone().map(RustlsConnector::from);
        Connection::connector(
            self.uri.clone(),
            lapin::runtime::default_runtime()?,
            async move |uri, runtime| {
                let address = runtime.to_socket_addrs((uri.authority.host.clone(), uri.authority.port));
                let socket = AsyncTcpStream::connect(&runtime, address).await?;
                let Some(tls) = &tls else { return Ok(socket) };
                Ok(socket.into_rustls(tls, &uri.authority.host).await?)
            },
            ConnectionProperties::default().with_connection_name("tmc".into()),
        )
        .await
    }
}
