//! A server whose every reply the test writes.

use std::time::Duration;
use tmc_client::Client;
use tmc_testbed::PATIENCE;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tonic_prost::ProstCodec;

/// One streaming call. Dropping it ends the call with OK.
pub struct Line<Up, Down> {
    up: Streaming<Up>,
    down: mpsc::UnboundedSender<Result<Down, Status>>,
}

impl<Up, Down> Line<Up, Down> {
    pub async fn hear(&mut self) -> Up {
        tokio::time::timeout(PATIENCE, self.up.message()).await.unwrap().unwrap().unwrap()
    }

    pub fn say(&self, reply: Down) {
        assert!(self.down.send(Ok(reply)).is_ok());
    }
}

pub struct Fake<Up, Down> {
    address: String,
    lines: mpsc::UnboundedReceiver<Line<Up, Down>>,
}

impl<Up: prost::Message + Default + 'static, Down: prost::Message + 'static> Fake<Up, Down> {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (accepted, lines)) = (listener.local_addr().unwrap().to_string(), mpsc::unbounded_channel());
        let service = tower::service_fn(move |request: Request<Streaming<Up>>| {
            let (down, replies) = mpsc::unbounded_channel();
            let _ = accepted.send(Line { up: request.into_inner(), down });
            std::future::ready(Ok(Response::new(UnboundedReceiverStream::new(replies))))
        });
        let handler = async move |request: axum::extract::Request| {
            tonic::server::Grpc::new(ProstCodec::<Down, Up>::default()).streaming(service, request).await
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
        Fake { address, lines }
    }

    pub fn client(&self, timeout: Duration) -> Client {
        Client::new(&self.address).unwrap().timeout(timeout)
    }

    /// Takes the next call, and answers its first frame.
    pub async fn accept(&mut self, opened: Down) -> Line<Up, Down> {
        let mut line = tokio::time::timeout(PATIENCE, self.lines.recv()).await.unwrap().unwrap();
        line.hear().await;
        line.say(opened);
        line
    }
}
