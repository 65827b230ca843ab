//! Short forms of the command line and of changes to the configuration.

use crate::support::*;
use serde_json::{Value, json};
use tmc_testbed::{Http, Reply, Server};

/// Runs `tmc` in the server's folder. Gives its stdout or, if it fails, all that it printed.
pub async fn tmc(server: &Server, key: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = tokio::process::Command::new(TMC);
    command.args(arguments).current_dir(server.folder()).env("TMC_SERVER", server.address());
    let output = command.envs((!key.is_empty()).then_some(("TMC_KEY", key))).output().await.unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(out.trim_end().into()) } else { Err(out + &errors) }
}

pub async fn apply(http: &Http, document: &str) -> Reply {
    http.post("/v1/config", json!({"document": document})).await
}

pub async fn set(http: &Http, path: &str, value: &str) -> Reply {
    http.post("/v1/config", json!({"edits": [{"path": path, "value": value}]})).await
}

pub async fn remove(http: &Http, path: &str) -> Reply {
    http.post("/v1/config", json!({"edits": [{"path": path}]})).await
}

/// Such as `added apps.shop`.
pub fn changes(change: &Value) -> Vec<String> {
    let paths = each(&change["differences"], "path");
    each(&change["differences"], "change").iter().zip(paths).map(|(how, path)| format!("{how} {path}")).collect()
}

/// All that the embedded store keeps of the configuration.
pub fn stored(server: &Server) -> String {
    String::from_utf8_lossy(&std::fs::read(server.data().join("configuration")).unwrap()).into()
}
