use crate::{Sandbox, output_of, services};
use std::path::PathBuf;

/// A fresh authority, `ca.pem`, with `server` and `client`, each a `.pem` and a `.key` for loopback.
pub struct Certificates(Sandbox);

impl Certificates {
    pub fn make() -> Certificates {
        let sandbox = Sandbox::new("certificates");
        output_of(services(["certificates"]).arg(sandbox.folder()));
        Certificates(sandbox)
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.folder().join(name)
    }

    /// The text, with the folder in place of each `@`.
    pub fn fill(&self, text: &str) -> String {
        text.replace('@', self.0.folder().to_str().unwrap())
    }

    /// A `[tls]` section that demands a client certificate.
    pub fn section(&self) -> String {
        let authorities = "ca_file = '@/ca.pem'\nclient_ca_file = '@/ca.pem'";
        self.fill(&format!("[tls]\ncert_file = '@/server.pem'\nkey_file = '@/server.key'\n{authorities}\n"))
    }
}
