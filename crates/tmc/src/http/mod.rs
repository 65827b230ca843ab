//! The HTTP front end.

mod calls;
mod fields;
mod forms;
mod metrics;
mod openapi;
mod problem;
mod table;

pub use problem::Problem;

use crate::api::{Api, Caller};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use axum::{Extension, Json, Router};
use bytes::Bytes;
use serde_json::json;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};

/// Whether a path is for admitted callers only. The others tell nothing about any application.
pub fn needs_caller(path: &str) -> bool {
    path.starts_with("/v1/") || path == "/metrics"
}

pub fn router(api: Arc<Api>) -> Router {
    let (calls, document) = calls::all().finish();
    let document = Bytes::from(document.to_string());
    let console = crate::console::router(api.clone());
    let readiness = async move || api.readiness().map(|()| Json(json!({"status": "ready"}))).map_err(Problem::from);
    calls
        .merge(console)
        .route("/healthz", get(async || Json(json!({"status": "alive"}))))
        .route("/readyz", get(readiness))
        .route("/metrics", get(|Extension(caller): Extension<Caller>, headers| metrics::scrape(caller, headers)))
        .route("/openapi.json", get(async move || ([(CONTENT_TYPE, "application/json")], document)))
        .fallback(async |uri: Uri| unknown_call(format!("there is no call at {:?}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            unknown_call(format!("{:?} does not take {method}", uri.path())).with_status(StatusCode::METHOD_NOT_ALLOWED)
        })
        .with_state(())
}

fn unknown_call(why: String) -> Problem {
    Error::new(Code::UnknownCall, format!("{why}; /openapi.json lists the calls")).into()
}
