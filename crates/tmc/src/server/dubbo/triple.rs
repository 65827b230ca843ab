//! One `tri://` connection.

use super::Port;
use crate::dubbo::{Invocation, KEY_ATTACHMENT, Style};
use crate::monitoring::trace_context_of;
use crate::server::Socket;
use crate::server::activity::Activity;
use crate::server::body::{Framing, GuardedBody};
use crate::server::listener::{self, Close};
use bytes::Bytes;
use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use tmc_dubbo::classic::Reply;
use tmc_dubbo::triple::{self, Codec, EXCEPTION_HEADER};
use tmc_lifecycle::{Code, Error};
use tonic::metadata::MetadataValue;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};

pub async fn converse(port: Arc<Port>, socket: Socket, peer: IpAddr, activity: Arc<Activity>, close: Close) {
    let limit = port.service.api.max_frame_bytes();
    let service = service_fn(move |request: hyper::Request<_>| {
        let (port, path, ticket) = (port.clone(), request.uri().path().to_owned(), activity.begin_request());
        let request = GuardedBody::guard(request, Framing::OneFrame, limit, &port.triple_budget, ticket.clone());
        let request = request.map(tonic::body::Body::new);
        let call = tower::service_fn(move |request| answer(port.clone(), path.clone(), peer, request).boxed());
        let answering = async move {
            let response = Grpc::new(Codec).max_decoding_message_size(limit).unary(call, request).await;
            drop(ticket);
            Ok::<_, Infallible>(response)
        };
        answering.boxed()
    });
    let protocols = listener::protocols().http2_only();
    let mut connection = pin!(protocols.serve_connection(TokioIo::new(socket), service));
    tokio::select! {
        _ = &mut connection => return,
        _ = close => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

async fn answer(
    port: Arc<Port>,
    path: String,
    peer: IpAddr,
    request: Request<Bytes>,
) -> Result<Response<Bytes>, Status> {
    // With TLS a browser can reach this port, and lends its place on the network to any page.
    if request.metadata().contains_key("origin") {
        return Err(Status::permission_denied("a web page may not call this port"));
    }
    let (service, method) = path.trim_start_matches('/').rsplit_once('/').unwrap_or_default();
    let key = request.metadata().get(KEY_ATTACHMENT).and_then(|key| key.to_str().ok());
    let trace = trace_context_of(request.metadata().as_ref());
    let (style, work) = match triple::unwrap(request.get_ref()) {
        Ok(arguments) => {
            port.service.translate(Invocation { service, method, arguments: &arguments, key, peer, trace })
        }
        Err(why) => (Style::Typed, Err(Error::new(Code::Malformed, why.0))),
    };
    let (value, is_exception) = match style.reply(async { work?.run().await }.await) {
        Reply::Returned(value) => (value, false),
        Reply::Threw(exception) => (exception, true),
        Reply::Failed(why) => return Err(Status::unavailable(why)),
    };
    let class = value.class_name().unwrap_or("java.lang.Object");
    let mut response = Response::new(triple::wrap(std::slice::from_ref(&value), &[class]));
    if is_exception {
        response.metadata_mut().insert(EXCEPTION_HEADER, MetadataValue::from_static("1"));
    }
    Ok(response)
}
