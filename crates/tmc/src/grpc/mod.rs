//! The gRPC front end.

mod checker;
mod consume;
mod conversation;
mod session;
mod status;
mod unary;

pub use status::status_of;

use crate::api::Api;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Request, Response};
use std::sync::Arc;
use std::time::Duration;
use tmc_proto::{operations_server, platform_server, queue_server, transactions_server};
use tonic::Status;
use tonic::body::Body;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;
use unary::Service;

const HEALTH_EVERY: Duration = Duration::from_millis(500);

pub fn is_grpc(headers: &HeaderMap) -> bool {
    let rest = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"));
    matches!(rest, Some([] | [b'+' | b';', ..]))
}

/// Whether a path is for admitted callers only. Health and reflection tell nothing about any application.
pub fn needs_caller(path: &str) -> bool {
    path.starts_with("/tmc.v1.")
}

/// Whether a request is a stream of frames that stays open for as long as the client likes.
pub fn is_lasting(path: &str) -> bool {
    matches!(path, "/tmc.v1.Transactions/Session" | "/tmc.v1.Queue/Consume")
}

pub struct Grpc {
    api: Arc<Api>,
    transactions: transactions_server::TransactionsServer<Service>,
    queue: queue_server::QueueServer<Service>,
    others: Routes,
}

impl Grpc {
    pub fn new(api: &Arc<Api>) -> anyhow::Result<Grpc> {
        let (reporter, health) = tonic_health::server::health_reporter();
        tokio::spawn(report_health(api.clone(), reporter));
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(tmc_proto::DESCRIPTORS)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        Ok(Grpc {
            api: api.clone(),
            transactions: transactions_server::TransactionsServer::new(Service),
            queue: queue_server::QueueServer::new(Service),
            others: Routes::new(operations_server::OperationsServer::new(Service))
                .add_service(platform_server::PlatformServer::new(Service))
                .add_service(health)
                .add_service(reflection().build_v1()?)
                .add_service(reflection().build_v1alpha()?)
                .prepare(),
        })
    }

    pub async fn answer(&self, request: Request<Body>) -> Response<Body> {
        let path = request.uri().path();
        let (ours, limit) = (needs_caller(path), self.api.max_frame_bytes());
        // The two busy services skip the router.
        let Ok(response) = match path.get(1..).and_then(|path| path.split_once('/')) {
            Some((transactions_server::SERVICE_NAME, _)) => {
                self.transactions.clone().max_decoding_message_size(limit).oneshot(request).await
            }
            Some((queue_server::SERVICE_NAME, _)) => {
                self.queue.clone().max_decoding_message_size(limit).oneshot(request).await
            }
            _ => self.others.clone().oneshot(request).await,
        };
        match Status::from_header_map(response.headers()) {
            Some(status) if ours || status.code() == tonic::Code::Unimplemented => status::named(status).into_http(),
            _ => response,
        }
    }
}

async fn report_health(api: Arc<Api>, reporter: HealthReporter) {
    let mut reported = None;
    loop {
        let stopping = api.stopping.is_cancelled();
        let health =
            if !stopping && api.readiness().is_ok() { ServingStatus::Serving } else { ServingStatus::NotServing };
        if reported.replace(health) != Some(health) {
            let services =
                [transactions_server::SERVICE_NAME, queue_server::SERVICE_NAME, operations_server::SERVICE_NAME];
            for service in services.into_iter().chain([""]) {
                reporter.set_service_status(service, health).await;
            }
        }
        if stopping {
            return;
        }
        let _ = tokio::time::timeout(HEALTH_EVERY, api.stopping.cancelled()).await;
    }
}
