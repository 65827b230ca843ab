//! From the files that `[tls]` names to what a handshake needs.

use rustls::pki_types::ServerName;
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ConfigBuilder, ServerConfig, WantsVerifier};
use std::path::PathBuf;
use std::sync::Arc;
use tmc_lifecycle::Time;
use tmc_sql::tls::{Check, File, Files};
use x509_cert::der::Decode;

pub struct TlsSettings {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub client_ca_file: Option<PathBuf>,
    /// Who vouches for the other nodes.
    pub ca_file: Option<PathBuf>,
    /// What their certificates name, if not the host that each advertises.
    pub node_name: Option<ServerName<'static>>,
    pub allow_plaintext: bool,
}

pub struct Loaded {
    pub server: Arc<ServerConfig>,
    /// A node that is alone needs none, so it may lack the system's authorities.
    pub for_nodes: Result<Arc<ClientConfig>, String>,
    pub valid_from: Time,
    pub valid_until: Time,
}

impl TlsSettings {
    /// The files' bytes, to tell a change by. Times of modification miss a swapped link.
    pub fn contents(&self) -> Vec<Option<Vec<u8>>> {
        let paths = [&self.cert_file, &self.key_file].into_iter().chain(&self.client_ca_file).chain(&self.ca_file);
        paths.map(|path| std::fs::read(path).ok()).collect()
    }

    pub fn load(&self) -> Result<Loaded, String> {
        let files = Files {
            authorities: File { setting: "ca_file", path: self.ca_file.as_deref() },
            chain: File { setting: "cert_file", path: Some(&self.cert_file) },
            key: File { setting: "key_file", path: Some(&self.key_file) },
        };
        files.authorities.roots()?;
        let (builder, chain) = (builder().map_err(|error| error.to_string())?, files.chain.certificates()?);
        let leaf = x509_cert::Certificate::from_der(&chain[0]);
        let validity =
            leaf.map_err(|error| format!("`cert_file` has a bad certificate: {error}"))?.tbs_certificate.validity;
        let [valid_from, valid_until] =
            [validity.not_before, validity.not_after].map(|it| Time::ZERO + it.to_unix_duration());

        let builder = match (File { setting: "client_ca_file", path: self.client_ca_file.as_deref() }).roots()? {
            Some(roots) => {
                let clients =
                    WebPkiClientVerifier::builder_with_provider(roots.into(), builder.crypto_provider().clone());
                builder
                    .with_client_cert_verifier(clients.build().map_err(|error| format!("`client_ca_file`: {error}"))?)
            }
            None => builder.with_no_client_auth(),
        };
        let server = builder.with_single_cert(chain, files.key.private_key()?).map_err(|error| files.misfit(error))?;
        let for_nodes = files.client_config(Check::AuthorityAndName).map(Arc::new);
        Ok(Loaded { server: offering_http(server), for_nodes, valid_from, valid_until })
    }
}

/// For RocketMQ's gRPC clients, which use TLS unless told not to, and check no certificate.
pub fn self_signed() -> anyhow::Result<Arc<ServerConfig>> {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()])?;
    let key = rustls::pki_types::PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    Ok(offering_http(builder()?.with_no_client_auth().with_single_cert(vec![made.cert.der().clone()], key.into())?))
}

fn builder() -> Result<ConfigBuilder<ServerConfig, WantsVerifier>, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()
}

/// Clients of the other protocols name none, and are let in too.
fn offering_http(mut config: ServerConfig) -> Arc<ServerConfig> {
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config)
}
