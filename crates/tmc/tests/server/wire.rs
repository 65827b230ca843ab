//! gRPC clients, and sockets for what no client would send.

use tmc_proto as pb;
use tmc_testbed::{PATIENCE, Server};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tonic::{Status, Streaming};

pub use pb::call::Call;
pub use pb::operations_client::OperationsClient;
pub use pb::queue_client::QueueClient;
pub use pb::transactions_client::TransactionsClient;

pub async fn channel(server: &Server) -> Channel {
    channel_to(server.url()).await
}

pub async fn channel_to(url: String) -> Channel {
    Channel::from_shared(url).unwrap().connect().await.unwrap()
}

/// A transaction of one message on the topic `t`, whose body is its id.
pub fn transaction(id: &str) -> pb::NewTransaction {
    let message = pb::Message { topic: "t".into(), body: id.into(), ..Default::default() };
    pb::NewTransaction { id: id.into(), messages: vec![message], ..Default::default() }
}

pub fn prepare(transaction: pb::NewTransaction) -> pb::PrepareRequest {
    pb::PrepareRequest { stream: String::new(), transaction: Some(transaction) }
}

/// Asserts an error which says that the call did not happen.
#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T, Status>, status: tonic::Code, code: &str) -> pb::Error {
    let failure = result.unwrap_err();
    let error = pb::Error::from_status(&failure).unwrap_or_else(|| panic!("{failure:?} has no code"));
    assert_eq!((failure.code(), error.code.as_str(), error.outcome.as_str()), (status, code, "none"), "{error:?}");
    error
}

pub struct Duplex<Up, Down> {
    up: Option<mpsc::UnboundedSender<Up>>,
    down: Streaming<Down>,
}

impl<Up, Down> Duplex<Up, Down> {
    pub fn send(&self, frame: Up) {
        let _ = self.up.as_ref().unwrap().send(frame);
    }

    pub fn close(&mut self) {
        self.up = None;
    }

    pub async fn read(&mut self) -> Result<Option<Down>, Status> {
        tokio::time::timeout(PATIENCE, self.down.message()).await.expect("a frame comes")
    }
}

pub type Consume = Duplex<pb::ConsumeRequest, pb::ConsumeReply>;
pub type Session = Duplex<pb::SessionRequest, pb::SessionReply>;

impl Consume {
    pub async fn connect(channel: Channel) -> Consume {
        let (up, frames) = mpsc::unbounded_channel();
        let down = QueueClient::new(channel).consume(UnboundedReceiverStream::new(frames)).await.unwrap().into_inner();
        Duplex { up: Some(up), down }
    }
}

impl Session {
    pub async fn connect(channel: Channel) -> Session {
        let (up, frames) = mpsc::unbounded_channel();
        let down = TransactionsClient::new(channel).session(UnboundedReceiverStream::new(frames)).await.unwrap();
        Duplex { up: Some(up), down: down.into_inner() }
    }

    pub async fn open(channel: Channel, open: pb::OpenSession) -> (Session, pb::SessionOpened) {
        let mut session = Session::connect(channel).await;
        session.up(pb::session_request::Frame::Open(open));
        match session.next().await {
            pb::session_reply::Frame::Opened(opened) => (session, opened),
            other => panic!("{other:?}"),
        }
    }

    pub fn up(&self, frame: pb::session_request::Frame) {
        self.send(pb::SessionRequest { frame: Some(frame) });
    }

    pub fn call(&self, number: u64, calls: impl IntoIterator<Item = Call>) {
        let calls = calls.into_iter().map(|call| pb::Call { call: Some(call) }).collect();
        self.up(pb::session_request::Frame::Calls(pb::Calls { number, calls }));
    }

    pub async fn next(&mut self) -> pb::session_reply::Frame {
        self.read().await.unwrap().expect("the session is open").frame.unwrap()
    }

    pub async fn results(&mut self, number: u64) -> Vec<pb::CallResult> {
        match self.next().await {
            pb::session_reply::Frame::Results(results) if results.number == number => results.results,
            other => panic!("{other:?}"),
        }
    }
}

pub async fn socket(server: &Server, first_bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(server.address()).await.unwrap();
    socket.write_all(first_bytes.as_bytes()).await.unwrap();
    socket
}

/// The head of a request whose body has this length.
pub fn head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n")
}

/// Reads one reply, whose body is a JSON object.
pub async fn reply(socket: &mut TcpStream) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(b"}") {
        let read = tokio::time::timeout(PATIENCE, socket.read_buf(&mut bytes)).await.expect("a reply comes");
        assert_ne!(read.unwrap(), 0, "the connection closed after {:?}", String::from_utf8_lossy(&bytes));
    }
    String::from_utf8(bytes).unwrap()
}

/// Waits until the server closes the connection.
pub async fn closed(mut socket: TcpStream) {
    let _reset_or_end = tokio::time::timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.expect("it closes");
}
