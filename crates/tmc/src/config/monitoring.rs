//! `[alerts]` and `[tracing]`.

use super::destinations::{certificates, required_secret, settings};
use super::reader::{Table, Value};
use crate::monitoring::{AlertWebhook, Tracing};
use std::time::Duration;
use tmc_connectors::{Outlet, Secret, WebhookSettings};

pub fn alerts(root: &Table) -> Option<AlertWebhook> {
    let table = root.read("alerts", Value::table)?;
    let every = table.read("every", Value::positive_duration).unwrap_or(Duration::from_secs(15));
    let secrets = table.items("secrets").iter().filter_map(Value::secret).collect();
    Some(AlertWebhook { outlet: outlet(&table, secrets, "/")?, every })
}

pub fn tracing(root: &Table) -> Option<Tracing> {
    let table = root.read("tracing", Value::table)?;
    let service_name = table.read("service_name", Value::name).unwrap_or("tmc".into());
    Some(Tracing { outlet: outlet(&table, Vec::new(), "/v1/traces")?, service_name })
}

fn outlet(table: &Table, secrets: Vec<Secret>, usual_path: &str) -> Option<Outlet> {
    let endpoint = table.whole.flawless(|| WebhookSettings {
        url: required_secret(table, "url"),
        headers: settings(table, "headers"),
        certificates: certificates(table),
        secrets,
        max_message_bytes: None,
    })?;
    table.whole.accept(Outlet::new(&endpoint, usual_path))
}
