//! The endpoints that the shop's messages go to, and its check-back.

use super::shop::STUCK_ORDER;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Of the orders up to the stuck one.
pub const REFUSES_EVERY: u64 = 7;
/// The orders that the check-back knows nothing of.
pub const FORGOTTEN: Range<u64> = 7101..7104;
/// As many as the stream allows, so that a resend gets through.
const REFUSALS: u32 = 3;

/// Returns the address, and the work of serving it.
pub async fn listen() -> std::io::Result<(String, impl Future<Output = std::io::Result<()>>)> {
    let (refusals, began) = (Arc::<Mutex<HashMap<u64, u32>>>::default(), Instant::now());
    let warehouse = async move |Json(body): Json<Value>| {
        let order = body["order"].as_u64().unwrap_or_default();
        let is_refused = order <= STUCK_ORDER && (STUCK_ORDER - order).is_multiple_of(REFUSES_EVERY) && {
            *refusals.lock().entry(order).and_modify(|count| *count += 1).or_insert(1) <= REFUSALS
        };
        match is_refused {
            true if order.is_multiple_of(5) => StatusCode::PAYLOAD_TOO_LARGE,
            true => StatusCode::UNPROCESSABLE_ENTITY,
            false => accept().await,
        }
    };
    let fraud_review = async move || {
        let is_down = (30..45).contains(&(began.elapsed().as_secs() % 120));
        if is_down { StatusCode::SERVICE_UNAVAILABLE } else { accept().await }
    };
    let router = Router::new()
        .route("/warehouse", post(warehouse))
        .route("/mailer", post(accept))
        .route("/fraud-review", post(fraud_review))
        .route("/check", post(check));
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    Ok((socket.local_addr()?.to_string(), axum::serve(socket, router).into_future()))
}

async fn accept() -> StatusCode {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(2..20))).await;
    StatusCode::OK
}

async fn check(Json(asked): Json<Value>) -> Json<Value> {
    let is_known = |it: &&Value| {
        it["business_key"].as_str().and_then(|key| key.parse().ok()).is_some_and(|order: u64| order > STUCK_ORDER)
    };
    let known = asked["transactions"].as_array().into_iter().flatten().filter(is_known);
    Json(json!({"commit": Vec::from_iter(known.map(|it| &it["id"]))}))
}
