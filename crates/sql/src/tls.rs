//! A TLS client's settings, from PEM files.

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use rustls_platform_verifier::BuilderVerifierExt;
use std::path::Path;
use std::sync::Arc;

/// A file, with the name of the setting that errors should blame.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub setting: &'static str,
    pub path: Option<&'a Path>,
}

#[derive(Clone, Copy)]
pub struct Files<'a> {
    /// Who may vouch for the server. Default: the system's authorities.
    pub authorities: File<'a>,
    pub chain: File<'a>,
    pub key: File<'a>,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Authority,
    AuthorityAndName,
}

impl<'a> Files<'a> {
    /// The client's chain and key.
    pub fn identity(&self) -> Result<Option<(&'a Path, &'a Path)>, String> {
        match (self.chain.path, self.key.path) {
            (Some(chain), Some(key)) => Ok(Some((chain, key))),
            (None, None) => Ok(None),
            _ => Err(format!("`{}` and `{}` go together", self.chain.setting, self.key.setting)),
        }
    }

    pub fn client_config(&self, check: Check) -> Result<ClientConfig, String> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let setting = self.authorities.setting;
        let builder = match (check, self.authorities.roots()?) {
            (Check::AuthorityAndName, Some(roots)) => builder.with_root_certificates(roots),
            (Check::AuthorityAndName, None) => builder
                .with_platform_verifier()
                .map_err(|error| format!("the system's certificates cannot be used, so set `{setting}`: {error}"))?,
            (Check::Authority, None) => return Err(format!("checking only the authority needs `{setting}`")),
            (_, roots) => {
                let verifier = |roots| WebPkiServerVerifier::builder_with_provider(roots, provider.clone()).build();
                let authority = roots.map(Arc::new).map(verifier).transpose().map_err(|error| error.to_string())?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyName { authority, provider }))
            }
        };
        if self.identity()?.is_none() {
            return Ok(builder.with_no_client_auth());
        }
        let config = builder.with_client_auth_cert(self.chain.certificates()?, self.key.private_key()?);
        config.map_err(|error| self.misfit(error))
    }

    pub fn misfit(&self, error: rustls::Error) -> String {
        format!("`{}` does not fit `{}`: {error}", self.key.setting, self.chain.setting)
    }
}

impl File<'_> {
    fn blame(&self, fault: impl std::fmt::Display) -> String {
        format!("`{}` {:?} {fault}", self.setting, self.path.unwrap_or(Path::new("")))
    }

    pub(crate) fn read(&self) -> Result<Vec<u8>, String> {
        let bytes = self.path.map_or(Ok(Vec::new()), std::fs::read);
        let bytes = bytes.map_err(|error| self.blame(format_args!("cannot be read: {error}")))?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).into())
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, String> {
        // The parser's own error may quote a line of the key.
        PrivateKeyDer::from_pem_slice(&self.read()?).map_err(|_| self.blame("holds no unencrypted private key in PEM"))
    }

    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, String> {
        let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&self.read()?).collect();
        parsed.ok().filter(|it| !it.is_empty()).ok_or_else(|| self.blame("holds no certificates in PEM"))
    }

    pub fn roots(&self) -> Result<Option<RootCertStore>, String> {
        if self.path.is_none() {
            return Ok(None);
        }
        let mut store = RootCertStore::empty();
        for certificate in self.certificates()? {
            store.add(certificate).map_err(|error| self.blame(format_args!("has a bad certificate: {error}")))?;
        }
        Ok(Some(store))
    }
}

/// Takes a certificate for any name, and without an authority any certificate.
#[derive(Debug)]
struct AnyName {
    authority: Option<Arc<WebPkiServerVerifier>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext};
        // The name is the last thing that the inner verifier checks.
        match self.authority.as_ref().map(|it| it.verify_server_cert(certificate, intermediates, name, ocsp, now)) {
            None | Some(Err(rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }))) => {
                Ok(ServerCertVerified::assertion())
            }
            Some(verdict) => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
