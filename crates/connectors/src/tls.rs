use crate::Certificates;
use rustls::ClientConfig;
use std::path::Path;
use tmc_sql::tls::{Check, File, Files};

impl Certificates {
    pub(crate) fn are_named(&self) -> bool {
        *self != Certificates::default()
    }

    fn files(&self) -> Files<'_> {
        Files {
            authorities: File { setting: "ca_file", path: self.ca_file.as_deref() },
            chain: File { setting: "cert_file", path: self.cert_file.as_deref() },
            key: File { setting: "key_file", path: self.key_file.as_deref() },
        }
    }

    pub(crate) fn identity(&self) -> Result<Option<(&Path, &Path)>, String> {
        self.files().identity()
    }

    /// `None` for a URL whose scheme is plain. Naming certificates for one is a mistake that would pass unnoticed.
    pub(crate) fn client_config(&self, is_secure: bool) -> Result<Option<ClientConfig>, String> {
        if !is_secure && self.are_named() {
            return Err("`ca_file`, `cert_file` and `key_file` need a `url` that uses TLS".into());
        }
        is_secure.then(|| self.files().client_config(Check::AuthorityAndName)).transpose()
    }
}
