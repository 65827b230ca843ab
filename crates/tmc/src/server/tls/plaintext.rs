//! Tells a caller without TLS, in its own protocol, that the port needs it. Nothing that it sent is acted on.

use crate::grpc;
use crate::http::Problem;
use crate::server::listener::protocols;
use axum::Router;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use bytes::BytesMut;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use tmc_dubbo::classic::{self, Header, Reply};
use tmc_lifecycle::{Code, Error};
use tmc_remoting::Frame;
use tmc_remoting::code::response::NO_PERMISSION;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tower::ServiceExt;

const WHY: &str = "this port speaks TLS, and the call came in plaintext: use https://, or turn TLS on in the client";
/// A larger Remoting frame gets no answer.
const FRAME_BYTES: usize = 256 << 10;

/// Goes on for as long as the caller does. `probes` answers the health checks, which can present no certificate.
pub async fn refuse(socket: TcpStream, first_byte: u8, probes: Option<Router>) -> Option<()> {
    match first_byte {
        classic::MAGIC => refuse_dubbo(socket).await,
        0 => refuse_remoting(socket).await,
        _ => refuse_http(socket, probes).await,
    }
}

async fn refuse_http(socket: TcpStream, probes: Option<Router>) -> Option<()> {
    let service = service_fn(move |request| answer(request, probes.clone()));
    protocols().serve_connection(TokioIo::new(socket), service).await.ok()
}

async fn answer(request: Request<Incoming>, probes: Option<Router>) -> Result<Response, Infallible> {
    let error = Error::new(Code::Forbidden, WHY);
    match probes.filter(|_| matches!(request.uri().path(), "/healthz" | "/readyz")) {
        Some(probes) => probes.oneshot(request).await,
        None if grpc::is_grpc(request.headers()) => Ok(grpc::status_of(error).into_http()),
        None => Ok(Problem::from(error).into_response()),
    }
}

async fn refuse_dubbo(mut socket: TcpStream) -> Option<()> {
    loop {
        let (mut head, mut reply) = ([0; classic::HEADER_BYTES], Vec::new());
        socket.read_exact(&mut head).await.ok()?;
        let header = Header::read(&head).ok()??;
        tokio::io::copy(&mut (&mut socket).take(header.body_bytes as u64), &mut tokio::io::sink()).await.ok()?;
        if header.wants_reply() && !header.is_event() {
            Reply::Failed(WHY.into()).write(header.id, &mut reply);
            socket.write_all(&reply).await.ok()?;
        }
    }
}

async fn refuse_remoting(mut socket: TcpStream) -> Option<()> {
    let (mut input, mut reply) = (Vec::new(), BytesMut::new());
    while socket.read_buf(&mut input).await.ok()? > 0 {
        while let Some((frame, length)) = Frame::parse(&input, FRAME_BYTES).ok()? {
            if !frame.is_one_way() && !frame.is_response() {
                let refusal = Frame::response(NO_PERMISSION, frame.opaque);
                Frame { encoding: frame.encoding, remark: WHY.into(), ..refusal }.write(&mut reply);
            }
            input.drain(..length);
        }
        socket.write_all_buf(&mut reply).await.ok()?;
    }
    None
}
