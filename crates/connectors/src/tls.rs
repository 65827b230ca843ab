use crate::Certificates;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use std::path::Path;
use std::sync::Arc;

impl Certificates {
    pub(crate) fn are_named(&self) -> bool {
        *self != Certificates::default()
    }

    pub(crate) fn identity(&self) -> Result<Option<(&Path, &Path)>, String> {
        match (&self.cert_file, &self.key_file) {
            (Some(chain), Some(key)) => Ok(Some((chain, key))),
            (None, None) => Ok(None),
            _ => Err("`cert_file` and `key_file` go together".into()),
        }
    }

    /// `None` for a URL whose scheme is plain. Naming certificates for one is a mistake that would pass unnoticed.
    pub(crate) fn client_config(&self, is_secure: bool) -> Result<Option<ClientConfig>, String> {
        if !is_secure {
            return match self.are_named() {
                true => Err("`ca_file`, `cert_file` and `key_file` need a `url` that uses TLS".into()),
                false => Ok(None),
            };
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let builder = match &self.ca_file {
            Some(file) => builder.with_root_certificates(authorities(file)?),
            None => builder
                .with_platform_verifier()
                .map_err(|error| format!("the system's certificates cannot be used, so set `ca_file`: {error}"))?,
        };
        let Some((chain, key)) = self.identity()? else { return Ok(Some(builder.with_no_client_auth())) };
        let chain = certificates("cert_file", chain)?;
        // The parser's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(&read("key_file", key)?)
            .map_err(|_| format!("`key_file` {key:?} holds no unencrypted private key in PEM"))?;
        let config = builder.with_client_auth_cert(chain, key);
        config.map(Some).map_err(|error| format!("`key_file` does not fit `cert_file`: {error}"))
    }
}

fn read(field: &str, file: &Path) -> Result<Vec<u8>, String> {
    let bytes = std::fs::read(file).map_err(|error| format!("`{field}` {file:?} cannot be read: {error}"))?;
    Ok(crate::input::without_bom(&bytes).into())
}

fn certificates(field: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(field, file)?).collect();
    parsed.ok().filter(|it| !it.is_empty()).ok_or_else(|| format!("`{field}` {file:?} holds no certificates in PEM"))
}

fn authorities(file: &Path) -> Result<RootCertStore, String> {
    let mut store = RootCertStore::empty();
    for certificate in certificates("ca_file", file)? {
        store.add(certificate).map_err(|error| format!("`ca_file` {file:?} has a bad certificate: {error}"))?;
    }
    Ok(store)
}
