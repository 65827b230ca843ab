//! The gRPC port's certificate.

use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use std::path::Path;
use std::sync::Arc;

pub fn from_files(chain: &Path, key: &Path) -> Result<ServerConfig, String> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = certificates.ok().filter(|it| !it.is_empty());
    let certificates =
        certificates.ok_or(format!("`cert_file` {chain:?} is not a readable file of PEM certificates"))?;
    // The parser's own error may quote a line of the key.
    let unread = |_| format!("`key_file` {key:?} is not a readable file with an unencrypted PEM key");
    let key = PrivateKeyDer::from_pem_file(key).map_err(unread)?;
    with(certificates, key).map_err(|error| format!("`key_file` does not fit `cert_file`: {error}"))
}

/// The Java and Go clients use TLS unless told not to, and check no certificate.
pub fn self_signed() -> anyhow::Result<ServerConfig> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    Ok(with(vec![made.cert.der().clone()], PrivatePkcs8KeyDer::from(made.signing_key.serialize_der()).into())?)
}

fn with(chain: Vec<CertificateDer<'static>>, key: PrivateKeyDer<'static>) -> Result<ServerConfig, rustls::Error> {
    let builder = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let mut config =
        builder.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(chain, key)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}
