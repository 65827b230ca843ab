use super::Cluster;
use bytes::{Buf, BytesMut};
use std::io;
use tmc_remoting::Frame;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const FRAME_BYTES: usize = 16 << 20;
/// What the outgoing buffer may keep once a burst has passed.
const IDLE_BUFFER_BYTES: usize = 1 << 20;

/// A connection to a name server or a broker.
pub struct Wire {
    socket: TcpStream,
    outgoing: BytesMut,
    incoming: BytesMut,
}

impl Wire {
    pub async fn connect(address: &str) -> io::Result<Wire> {
        let socket = TcpStream::connect(address).await?;
        socket.set_nodelay(true)?;
        Ok(Wire { socket, outgoing: BytesMut::new(), incoming: BytesMut::new() })
    }

    pub(super) fn queue<'a>(&mut self, cluster: &'a Cluster, request: Frame<'a>) {
        match &cluster.account {
            Some((access_key, secret_key)) => secret_key.sign(access_key, request).write(&mut self.outgoing),
            None => request.write(&mut self.outgoing),
        }
    }

    /// Writes what it can while it waits for a response. Cancelling it loses nothing.
    pub async fn response<T>(&mut self, read: impl Fn(&Frame) -> T) -> io::Result<T> {
        let (mut reading, mut writing) = self.socket.split();
        loop {
            while let Some((frame, length)) = Frame::parse(&self.incoming, FRAME_BYTES).map_err(io::Error::other)? {
                let response = frame.is_response().then(|| read(&frame));
                self.incoming.advance(length);
                if let Some(response) = response {
                    return Ok(response);
                }
            }
            if self.outgoing.is_empty() && self.outgoing.try_reclaim(IDLE_BUFFER_BYTES) {
                self.outgoing = BytesMut::new();
            }
            self.incoming.reserve(8192);
            let moved = tokio::select! {
                biased;
                read = reading.read_buf(&mut self.incoming) => read?,
                written = writing.write_buf(&mut self.outgoing), if !self.outgoing.is_empty() => written?,
            };
            if moved == 0 {
                return Err(io::Error::other("the server closed the connection"));
            }
        }
    }
}
