//! What TMC tells of itself: metrics, alerts, traces and logs. `docs/monitoring.md` describes them.

mod alert_book;
mod alert_webhook;
mod families;
mod flood_gate;
mod log;
mod metrics;
mod otlp;
mod trace_context;

pub use alert_webhook::AlertWebhook;
pub use log::{LogFormat, start_log};
pub use otlp::{Exporter, Tracing};
pub use trace_context::{trace_context, trace_context_of};
