//! What TMC tells of itself: metrics, alerts, traces and logs. `docs/monitoring.md` describes them.

mod alert_book;
mod alert_webhook;
mod families;
mod metrics;

pub use alert_webhook::AlertWebhook;
