//! Reading W3C trace context.

use axum::http::HeaderMap;
use itertools::Itertools;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use std::collections::HashMap;
use std::sync::Arc;
use tmc_lifecycle::{TRACEPARENT, TRACESTATE, TraceContext};

/// What W3C asks everyone to pass on, at least.
const STATE_BYTES: usize = 512;

pub fn span_of(parent: &str) -> Option<SpanContext> {
    let headers = HashMap::from([(TRACEPARENT.to_owned(), parent.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    Some(context.span().span_context().clone()).filter(SpanContext::is_valid)
}

/// As W3C says, a malformed one is ignored and refuses nothing.
pub fn trace_context(parent: Option<&str>, state: Option<&str>) -> Option<Arc<TraceContext>> {
    let is_fit =
        |text: &&str| (1..=STATE_BYTES).contains(&text.len()) && text.bytes().all(|it| matches!(it, b' '..=b'~'));
    let parent = parent.map(str::trim).filter(is_fit).filter(|parent| span_of(parent).is_some())?.into();
    Some(Arc::new(TraceContext { parent, state: state.map(str::trim).filter(is_fit).map(String::from) }))
}

/// From HTTP's headers, or gRPC's metadata.
pub fn trace_context_of(headers: &HeaderMap) -> Option<Arc<TraceContext>> {
    let parent = headers.get_all(TRACEPARENT).iter().exactly_one().ok()?.to_str().ok();
    trace_context(parent, Some(&headers.get_all(TRACESTATE).iter().flat_map(|value| value.to_str()).join(",")))
}
