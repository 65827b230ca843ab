//! The files for TLS. They are read for each connection, so a renewed certificate needs no restart.

use crate::Error;
use std::path::PathBuf;
use tonic::transport::Endpoint;

#[derive(Clone, Debug, Default)]
#[cfg_attr(not(feature = "tls"), allow(dead_code))]
pub(crate) struct Tls {
    pub ca_file: Option<PathBuf>,
    /// The certificate's file, and the key's.
    pub identity: Option<(PathBuf, PathBuf)>,
}

#[cfg(not(feature = "tls"))]
impl Tls {
    pub fn secure(&self, _: Endpoint) -> Result<Endpoint, Error> {
        Err(Error::invalid("TLS needs the feature `tls` of tmc-client"))
    }
}

#[cfg(feature = "tls")]
impl Tls {
    pub fn secure(&self, endpoint: Endpoint) -> Result<Endpoint, Error> {
        use tonic::transport::{Certificate, ClientTlsConfig, Identity};
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let mut config = match (ClientTlsConfig::new().domain_name(host), &self.ca_file) {
            (config, Some(file)) => config.ca_certificate(Certificate::from_pem(pem(file, "CERTIFICATE")?)),
            (config, None) => config.with_native_roots(),
        };
        if let Some((chain, key)) = &self.identity {
            config = config.identity(Identity::from_pem(pem(chain, "CERTIFICATE")?, pem(key, "PRIVATE KEY")?));
        }
        let unfit = |error| Error::invalid(format!("TLS cannot be set up: {}", crate::error::root_cause(&error)));
        endpoint.tls_config(config).map_err(unfit)
    }
}

#[cfg(feature = "tls")]
fn pem(file: &std::path::Path, kind: &str) -> Result<String, Error> {
    let bytes = std::fs::read(file).map_err(|error| Error::invalid(format!("{file:?} cannot be read: {error}")))?;
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    let lacking = || Error::invalid(format!("{file:?} holds no {} in PEM", kind.to_lowercase()));
    text.contains(&format!("{kind}-----")).then_some(text).ok_or_else(lacking)
}
