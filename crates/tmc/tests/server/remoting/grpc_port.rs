//! Bad input on RocketMQ's gRPC port.

use super::*;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};

const GZIP: &[u8] = b"\x28\x02";

fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encoding::bytes::encode(number, &value.to_vec(), &mut encoded);
    encoded
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&[0], &(message.len() as u32).to_be_bytes()[..], message].concat()
}

fn sending(system_properties: &[u8], body: &[u8]) -> Vec<u8> {
    framed(&field(1, &[field(1, &field(2, b"t")), field(3, system_properties), field(4, body)].concat()))
}

/// The reply's headers, body and trailers, as text.
async fn post(port: u16, body: Vec<u8>) -> String {
    let socket = TokioIo::new(TcpStream::connect(("127.0.0.1", port)).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http2::handshake(TokioExecutor::new(), socket).await.unwrap();
    tokio::spawn(connection);
    let request = hyper::Request::post("http://tmc/apache.rocketmq.v2.MessagingService/SendMessage");
    let request = request.header("content-type", "application/grpc").body(Full::<Bytes>::from(body)).unwrap();
    let (head, body) = sender.send_request(request).await.unwrap().into_parts();
    let body = body.collect().await.unwrap();
    let trailers = body.trailers().cloned();
    format!("{:?} {trailers:?} {}", head.headers, String::from_utf8_lossy(&body.to_bytes()))
}

#[tokio::test]
async fn bad_frames_and_a_bomb_are_refused_in_bounded_memory_and_store_nothing() {
    let port = free_port();
    let (server, _) = serve(&format!("grpc_listen = '127.0.0.1:{port}'")).await;
    let before = peak_mib(&server);
    let mut junk = Client::to(port).await;
    junk.0.write_all(b"this is neither HTTP/2 nor TLS\r\n\r\n").await.unwrap();
    tokio::time::timeout(PATIENCE, junk.0.read_to_end(&mut Vec::new())).await.unwrap().ok();
    let whole = sending(b"", b"paid");
    for frame in [&whole[..whole.len() - 1], b"\0\x7f\xff\xff\xff", &framed(b"\xff\xff\xff"), b"\x07\0\0\0\0"] {
        let reply = post(port, frame.into()).await;
        assert!(reply.contains("grpc-message"), "{frame:?}: {reply}");
    }
    let reply = post(port, sending(GZIP, &zlib_bomb())).await;
    assert!(reply.contains("inflates past the limit"), "{reply}");
    assert!(peak_mib(&server) < before + 200, "from {before} to {} MiB", peak_mib(&server));

    let stored = async || server.http.get(TRANSACTIONS).await.ok()["transactions"].as_array().unwrap().len();
    assert_eq!(stored().await, 0);
    let reply = post(port, whole).await;
    assert_eq!(stored().await, 1, "{reply}");
}
