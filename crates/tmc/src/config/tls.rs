//! `[tls]`.

use super::reader::{Table, Value};
use crate::server::{Tls, TlsSettings};
use rustls::pki_types::ServerName;
use std::sync::Arc;

pub fn read(root: &Table) -> Option<Arc<Tls>> {
    let table = root.read("tls", Value::table)?;
    let host = |value: &Value| {
        let name = ServerName::try_from(value.text()?.trim().to_owned()).ok();
        name.or_else(|| value.refuse("must be a host's name or an IP address, with no port"))
    };
    let settings = table.whole.flawless(|| TlsSettings {
        cert_file: table.require("cert_file").and_then(Value::file).unwrap_or_default(),
        key_file: table.require("key_file").and_then(Value::file).unwrap_or_default(),
        client_ca_file: table.read("client_ca_file", Value::file),
        ca_file: table.read("ca_file", Value::file),
        node_name: table.read("node_name", host),
        allow_plaintext: table.read("allow_plaintext", Value::flag).unwrap_or_default(),
    })?;
    if settings.allow_plaintext && settings.client_ca_file.is_some() {
        return table
            .whole
            .refuse("`allow_plaintext` would let callers past `client_ca_file`, so set only one of them");
    }
    table.whole.accept(Tls::new(settings)).map(Arc::new)
}
