//! Compiles the contract without protoc, and gives its types the JSON form that HTTP and the CLI use.

use prost::Message;
use std::error::Error;
use std::path::PathBuf;
use tonic_prost_build::Config;

const FILES: &[&str] =
    &["tmc/v1/transactions.proto", "tmc/v1/queue.proto", "tmc/v1/operations.proto", "tmc/v1/platform.proto"];

/// Written as JSON, with the messages that they hold.
const REPLIES: &[&str] = &[
    "Activity",
    "AppList",
    "BatchReply",
    "CauseList",
    "Cluster",
    "Config",
    "ConfigChange",
    "ConfigHistory",
    "DirectReply",
    "GroupList",
    "JobList",
    "KeyList",
    "ListReply",
    "NewKey",
    "ReceiveReply",
    "RouteList",
    "SearchReply",
    "ServerStatus",
    "SettleReply",
    "Transaction",
    "TransactionSummary",
];

/// Read from JSON or a query, each with the fields that HTTP takes from the path instead.
const REQUESTS: &[(&str, &[&str])] = &[
    ("ActionRequest", &["stream", "id"]),
    ("ApplyConfigRequest", &[]),
    ("ConfigEdit", &[]),
    ("ConfigHistoryRequest", &[]),
    ("CreateKeyRequest", &[]),
    ("DecideRequest", &["stream", "id"]),
    ("DeleteRequest", &["stream", "id"]),
    ("EndKeyRequest", &["id"]),
    ("GroupRequest", &["topic", "group"]),
    ("ListRequest", &["stream"]),
    ("MessageAck", &["id"]),
    ("NackRequest", &["topic", "group"]),
    ("ReceiptsRequest", &["topic", "group"]),
    ("ReceiveRequest", &["topic", "group"]),
    ("RewindRequest", &["topic", "group"]),
    ("RollBackConfigRequest", &[]),
    ("RouteRequest", &["stream"]),
    ("SearchRequest", &[]),
    ("StartJobRequest", &["stream"]),
    ("SyncAppsRequest", &[]),
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=tmc");
    let descriptors = protox::compile(FILES, ["."])?;
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("descriptors.bin"), descriptors.encode_to_vec())?;

    let mut config = Config::new();
    config.btree_map(["."]).boxed(".tmc.v1.CallResult.error");
    // A body on its way in is copied, because the server keeps it, and a slice would pin its whole frame.
    config.bytes([".tmc.v1.ReceivedMessage.body", ".tmc.v1.StoredMessage.body"]);

    let (mut waiting, mut seen) = (Vec::from_iter(REPLIES.iter().map(|name| name.to_string())), Vec::new());
    while let Some(name) = waiting.pop() {
        let mut messages = descriptors.file.iter().flat_map(|file| &file.message_type);
        let Some(message) = messages.find(|message| message.name() == name && !seen.contains(&name)) else { continue };
        config.message_attribute(format!(".tmc.v1.{name}"), "#[derive(serde::Serialize, utoipa::ToSchema)]");
        for field in &message.field {
            let repeated = field.label().as_str_name() == "LABEL_REPEATED";
            let optional = field.proto3_optional() || (field.type_name.is_some() && !repeated);
            config.field_attribute(format!(".tmc.v1.{name}.{}", field.name()), written(field.name(), optional));
            waiting.extend(field.type_name().strip_prefix(".tmc.v1.").map(String::from));
        }
        seen.push(name);
    }
    for &(name, in_path) in REQUESTS {
        let path = format!(".tmc.v1.{name}");
        config.message_attribute(&path, "#[derive(serde::Deserialize, utoipa::ToSchema)]");
        config.message_attribute(&path, "#[serde(deny_unknown_fields)]");
        for field in in_path {
            config.field_attribute(format!("{path}.{field}"), "#[serde(skip)]");
        }
    }
    config.field_attribute(".tmc.v1.ApplyConfigRequest.edits", "#[serde(default)]");
    let services = tonic_prost_build::configure().build_transport(false).codec_path("crate::codec::Codec");
    Ok(services.compile_fds_with_config(descriptors, config)?)
}

/// The attributes that say how a reply's field is written.
fn written(field: &str, optional: bool) -> String {
    let unless = |test| format!("#[serde(skip_serializing_if = {test:?})]");
    let body = |how| format!("#[serde(flatten, serialize_with = {how:?})] #[schema(value_type = crate::Body)]");
    match field {
        "body" if optional => body("crate::Body::write_if_present"),
        "body" => body("crate::Body::write"),
        "conflict" => unless("std::ops::Not::not"),
        "timeline" => unless("Vec::is_empty"),
        "headers" => "#[schema(value_type = std::collections::BTreeMap<String, String>)]".into(),
        _ if optional => unless("Option::is_none"),
        _ => String::new(),
    }
}
