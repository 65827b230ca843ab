//! RocketMQ's 5.x gRPC protocol.

mod client;
mod consuming;
mod forms;
mod producing;
mod service;

#[allow(clippy::all, reason = "it is generated")]
mod pb {
    tonic::include_proto!("apache.rocketmq.v2");
}

use super::Gateway;
use super::accounts::Pass;
use crate::api;
use crate::server::{self, Activity, Budget, Close, Framing, GuardedBody, Socket, Ticket};
use axum::BoxError;
use bytes::{BufMut, Bytes};
use client::Clients;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{HeaderMap, Request, Response};
use hyper_util::rt::TokioIo;
use pb::messaging_service_server::MessagingServiceServer;
use prost::Message;
use service::Service;
use std::convert::Infallible;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};
use tonic::body::Body;
use tower::ServiceExt;

pub struct Door {
    gateway: Arc<Gateway>,
    budget: Arc<Budget>,
    clients: Arc<Clients>,
}

/// A request's sender, once admitted.
#[derive(Clone)]
struct Caller {
    gateway: Arc<Gateway>,
    clients: Arc<Clients>,
    pass: Arc<Pass>,
    /// Ties the call to its client's telemetry stream.
    id: String,
    address: IpAddr,
}

impl Caller {
    /// Asked for at each use, since a telemetry stream outlives changes of the configuration.
    fn admitted(&self) -> Result<api::Caller, Error> {
        api::Caller::admit_as(&self.gateway.api, &self.pass.app)
    }
}

impl Door {
    pub(super) fn new(gateway: Arc<Gateway>) -> Arc<Door> {
        let (frame_bytes, limits) = (gateway.api.max_frame_bytes(), gateway.limits);
        let budget = Arc::new(Budget::new(limits.max_reading_bytes.max(frame_bytes), limits.request_timeout));
        Arc::new(Door { gateway, budget, clients: Arc::default() })
    }

    pub async fn serve(self: Arc<Self>, socket: Socket, activity: Arc<Activity>, close: Close) {
        if let Err(why) = self.converse(socket, activity, close).await {
            tracing::debug!(%why, "a RocketMQ client's connection is closed");
        }
    }

    async fn converse(self: Arc<Self>, socket: Socket, activity: Arc<Activity>, close: Close) -> Result<(), BoxError> {
        let (peer, socket) = (socket.peer.ip(), TokioIo::new(socket));
        let service = service_fn(move |request| self.clone().answer(request, peer, activity.begin_request()));
        let protocol = server::protocols().http2_only();
        let mut connection = pin!(protocol.serve_connection(socket, service));
        tokio::select! {
            ended = &mut connection => return ended,
            _ = close => connection.as_mut().graceful_shutdown(),
        }
        connection.await
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        address: IpAddr,
        ticket: Arc<Ticket>,
    ) -> Result<Response<Body>, Infallible> {
        let (gateway, call) = (&self.gateway, request.uri().path().rsplit('/').next().unwrap_or_default().to_owned());
        let pass = match self.admit(request.headers()) {
            Ok(pass) => Arc::new(pass),
            Err(error) => return Ok(refusal(error)),
        };
        let id = text_of(request.headers(), "x-mq-client-id").into();
        let framing = if call == "Telemetry" { Framing::Frames } else { Framing::OneFrame };
        let mut request =
            GuardedBody::guard(request, framing, gateway.api.max_json_bytes(), &self.budget, ticket.clone());
        request.extensions_mut().insert(Caller {
            gateway: gateway.clone(),
            clients: self.clients.clone(),
            pass,
            id,
            address,
        });
        let service = MessagingServiceServer::new(Service).max_decoding_message_size(gateway.api.max_frame_bytes());
        let response = service.oneshot(request).await?;
        Ok(match tonic::Status::from_header_map(response.headers()).map(|status| status.code()) {
            Some(tonic::Code::Unimplemented) => {
                refusal(Error::new(Code::UnknownCall, format!("TMC does not support {call:?}")))
            }
            _ => response,
        })
    }

    /// Comes before the body is read. Several clients sign their local time as UTC, so its age says nothing.
    fn admit(&self, headers: &HeaderMap) -> Result<Pass, Error> {
        let part =
            |name| text_of(headers, AUTHORIZATION.as_str()).split([' ', ',']).find_map(|it| it.strip_prefix(name));
        let access_key = part("Credential=").and_then(|credential| credential.split('/').next());
        let signature = part("Signature=").and_then(|hex| const_hex::decode(hex).ok()).unwrap_or_default();
        let signed = text_of(headers, "x-mq-date-time").as_bytes();
        Pass::new(&self.gateway.api, access_key, |key| key.has_signed_text(signed, &signature))
    }
}

fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Fits any call, since every response starts with its status.
fn refusal(error: Error) -> Response<Body> {
    let (reply, mut frame) = (pb::Reply { status: forms::status_of(Err(error)) }.encode_to_vec(), vec![0]);
    frame.put_u32(reply.len() as u32);
    frame.extend(reply);
    let mut trailers = HeaderMap::new();
    trailers.insert(tonic::Status::GRPC_STATUS, HeaderValue::from_static("0"));
    let body = Full::new(Bytes::from(frame)).with_trailers(std::future::ready(Some(Ok(trailers))));
    // A body of known length would end before its trailers.
    let mut response = Response::new(Body::new(http_body_util::StreamBody::new(http_body_util::BodyStream::new(body))));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}
