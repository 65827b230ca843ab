//! What every request passes: admitting its caller, guarding its body, and choosing HTTP or gRPC.

use super::activity::Ticket;
use super::body::{Budget, Framing, GuardedBody};
use super::peers;
use crate::api::{Api, Caller};
use crate::config::Limits;
use crate::grpc::{self, Grpc};
use crate::http::{self, Problem};
use crate::monitoring::trace_context_of;
use axum::Router;
use axum::body::Body;
use axum::response::{IntoResponse, Response};
use hyper::Request;
use hyper::body::Incoming;
use std::convert::Infallible;
use std::sync::Arc;
use tmc_lifecycle::Error;
use tower::Service;

pub struct Front {
    api: Arc<Api>,
    pub http: Router,
    grpc: Grpc,
    budget: Arc<Budget>,
}

impl Front {
    pub fn new(api: Arc<Api>, limits: &Limits) -> anyhow::Result<Front> {
        let budget = Arc::new(Budget::new(limits.max_reading_bytes, limits.request_timeout));
        Ok(Front { http: http::router(api.clone()), grpc: Grpc::new(&api)?, budget, api })
    }

    pub async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        ticket: Arc<Ticket>,
    ) -> Result<Response, Infallible> {
        if peers::is_greeting(&request) {
            return Ok(peers::upgrade(self.api.clone(), request));
        }
        let (is_grpc, path) = (grpc::is_grpc(request.headers()), request.uri().path());
        let (framing, needs_caller) = match is_grpc {
            true if grpc::is_lasting(path) => (Framing::Frames, true),
            true => (Framing::OneFrame, grpc::needs_caller(path)),
            false => (Framing::Json, http::needs_caller(path)),
        };
        let mut request = GuardedBody::guard(request, framing, self.api.max_json_bytes(), &self.budget, ticket.clone());
        let admitted = if needs_caller { self.admit(&mut request) } else { Ok(()) };
        Ok(match (admitted, is_grpc) {
            (Ok(()), true) => self.grpc.answer(request.map(tonic::body::Body::new)).await.map(Body::new),
            (Ok(()), false) => self.http.clone().call(request).await?,
            (Err(error), true) => grpc::status_of(error).into_http(),
            (Err(error), false) => Problem::from(error).into_response(),
        })
    }

    /// Comes before the body is read, so that a stranger's body costs no memory.
    fn admit(&self, request: &mut Request<GuardedBody>) -> Result<(), Error> {
        let caller = Caller::admit(&self.api, request.uri(), request.headers())?;
        let trace = trace_context_of(request.headers());
        request.extensions_mut().insert(caller.within(trace));
        Ok(())
    }
}
