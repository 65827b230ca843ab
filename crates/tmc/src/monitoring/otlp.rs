//! Sends TMC's spans to an OpenTelemetry collector, over HTTP. Spans are dropped before they slow a stream.

use super::trace_context::span_of;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{self as otlp, ResourceSpans, ScopeSpans, Status};
use prost::Message;
use std::sync::Arc;
use std::time::Duration;
use tmc_connectors::Outlet;
use tmc_engine::{Span, Step, StreamName, Tracer};
use tmc_lifecycle::{TRACEPARENT, shortened};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

const WAITING_SPANS: usize = 16_384;
const BATCH_SPANS: usize = 2048;
/// How long a batch that is not full gathers spans.
const GATHERING: Duration = Duration::from_millis(200);
const RETRY_GAPS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
const LAST_EXPORT: Duration = Duration::from_secs(2);

/// `[tracing]`.
pub struct Tracing {
    pub outlet: Outlet,
    pub service_name: String,
}

pub struct Exporter {
    pub tracer: Arc<dyn Tracer>,
    closing: CancellationToken,
    task: AbortOnDropHandle<()>,
}

struct Intake(mpsc::Sender<otlp::Span>);

impl Exporter {
    pub fn start(tracing: Tracing, node: &str) -> Exporter {
        let ((intake, spans), closing) = (mpsc::channel(WAITING_SPANS), CancellationToken::new());
        let about = [("service.name", &*tracing.service_name), ("service.version", env!("CARGO_PKG_VERSION"))];
        let attributes = about.into_iter().chain([("service.instance.id", node)]).map(attribute).collect();
        let exporting = export(tracing.outlet, Resource { attributes, ..Default::default() }, spans, closing.clone());
        Exporter { tracer: Arc::new(Intake(intake)), closing, task: AbortOnDropHandle::new(tokio::spawn(exporting)) }
    }

    pub async fn finish(self) {
        self.closing.cancel();
        let _ = timeout(LAST_EXPORT, self.task).await;
    }
}

async fn export(
    outlet: Outlet,
    resource: Resource,
    mut waiting: mpsc::Receiver<otlp::Span>,
    closing: CancellationToken,
) {
    while !(closing.is_cancelled() && waiting.is_empty()) {
        if waiting.len() < BATCH_SPANS {
            closing.run_until_cancelled(sleep(GATHERING)).await;
        }
        let mut spans = Vec::new();
        tokio::select! {
            biased;
            _ = waiting.recv_many(&mut spans, BATCH_SPANS) => {}
            () = closing.cancelled() => return,
        }
        let (count, scope) = (spans.len(), Some(InstrumentationScope { name: "tmc".into(), ..Default::default() }));
        let scope_spans = vec![ScopeSpans { scope, spans, ..Default::default() }];
        let resource_spans =
            vec![ResourceSpans { resource: Some(resource.clone()), scope_spans, ..Default::default() }];
        let (body, mut gaps) = (ExportTraceServiceRequest { resource_spans }.encode_to_vec(), RETRY_GAPS.into_iter());
        while let Err(error) = outlet.post("application/x-protobuf", body.clone()).await {
            let Some(gap) = gaps.next() else {
                tracing::warn!(error, spans = count, "the trace collector fails, so spans are dropped");
                break;
            };
            sleep(gap).await;
        }
    }
}

impl Tracer for Intake {
    fn record(&self, stream: &StreamName, span: Span) {
        let parent = span.message().header_in_any_case(TRACEPARENT).and_then(span_of);
        let Some(parent) = parent.filter(|parent| parent.is_sampled()) else { return };
        let Ok(slot) = self.0.try_reserve() else {
            return tracing::warn!("the trace collector is behind, so a span is dropped");
        };
        let (id, topic) = (span.record.message_id(span.message).to_text(), &*span.message().topic);
        let (name, kind, own) = match &span.step {
            Step::Prepare => ("prepare", SpanKind::Server, vec![]),
            Step::Check { verdict } => ("check", SpanKind::Client, vec![("tmc.verdict", *verdict)]),
            Step::Decide { outcome, by } => {
                ("decide", SpanKind::Internal, vec![("tmc.outcome", *outcome), ("tmc.decided_by", *by)])
            }
            Step::Deliver { route } => {
                ("deliver", SpanKind::Producer, vec![("tmc.route", &**route), ("messaging.message.id", &*id)])
            }
        };
        let usual = [
            ("messaging.system", "tmc"),
            ("messaging.destination.name", topic),
            ("tmc.app", &stream.app),
            ("tmc.stream", &stream.stream),
            ("tmc.transaction", &span.record.content.id),
        ];
        let [start_time_unix_nano, end_time_unix_nano] =
            [span.from, span.until.max(span.from)].map(|time| time.0.saturating_mul(1_000_000));
        slot.send(otlp::Span {
            trace_id: parent.trace_id().to_bytes().into(),
            span_id: fastrand::u64(1..).to_be_bytes().into(),
            parent_span_id: parent.span_id().to_bytes().into(),
            name: name.into(),
            kind: kind.into(),
            start_time_unix_nano,
            end_time_unix_nano,
            attributes: usual.into_iter().chain(own).map(attribute).collect(),
            status: span
                .error
                .clone()
                .map(|error| Status { message: shortened(error), code: StatusCode::Error.into() }),
            ..Default::default()
        });
    }
}

fn attribute((key, value): (&str, &str)) -> KeyValue {
    let value = Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) });
    KeyValue { key: key.into(), value, ..Default::default() }
}
