//! Providers' URLs, and their places in a registry.

use std::collections::BTreeMap;
use url::Url;
use url::form_urlencoded::{byte_serialize, parse};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    Classic,
    Triple,
}

impl Protocol {
    pub const BY_SCHEME: [(&str, Protocol); 2] = [("dubbo", Protocol::Classic), ("tri", Protocol::Triple)];

    pub fn scheme(self) -> &'static str {
        Protocol::BY_SCHEME[self as usize].0
    }
}

/// A consumer and a provider meet if they agree on all three.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub interface: String,
    pub group: Option<String>,
    pub version: Option<String>,
}

impl Service {
    /// The node whose children are the interface's providers, below the registry's root.
    pub fn providers_node(&self) -> String {
        format!("{}/providers", escaped(&self.interface))
    }

    /// As in Dubbo, `*` takes any group or version, and commas separate groups.
    pub fn is_offered_by(&self, provider: &Provider) -> bool {
        let takes = |wanted: &Option<String>, name| match (wanted.as_deref(), provider.parameter(name)) {
            (Some("*"), _) | (None, None) => true,
            (Some(wanted), Some(offered)) => wanted.split(',').any(|one| one.trim() == offered),
            _ => false,
        };
        let is_off = provider.parameter("enabled") == Some("false") || provider.parameter("disabled") == Some("true");
        takes(&self.group, "group") && takes(&self.version, "version") && !is_off
    }
}

/// It has no `Debug`, since a parameter may be a token.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Provider {
    pub protocol: Protocol,
    /// `host:port`
    pub address: String,
    /// The interface, unless the provider has set another path.
    pub path: String,
    pub parameters: BTreeMap<String, String>,
}

impl Provider {
    /// `None` unless it is `dubbo://` or `tri://` with a host and a port.
    pub fn from_url(url: &str) -> Option<Provider> {
        let url = Url::parse(url).ok()?;
        Some(Provider {
            protocol: Protocol::BY_SCHEME.iter().find(|(scheme, _)| *scheme == url.scheme())?.1,
            address: format!("{}:{}", url.host_str()?, url.port()?),
            path: url.path().trim_matches('/').into(),
            // Not read as a form, since a `+` in a token is itself.
            parameters: url.query().into_iter().flat_map(|query| query.split('&')).filter_map(parameter).collect(),
        })
    }

    pub fn from_node_name(name: &str) -> Option<Provider> {
        Provider::from_url(&parse(name.as_bytes()).next()?.0)
    }

    pub fn node_name(&self) -> String {
        let query = Vec::from_iter(self.parameters.iter().map(|(name, value)| format!("{name}={value}"))).join("&");
        escaped(&format!("{}://{}/{}?{query}", self.protocol.scheme(), self.address, self.path))
    }

    /// Dubbo 2.6 puts `default.` before what a service has from `<dubbo:provider>`.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let found = self.parameters.get(name).or_else(|| self.parameters.get(&format!("default.{name}")));
        found.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// The serialization that it insists on, if it takes no Hessian2.
    pub fn other_serialization(&self) -> Option<&str> {
        let usual = self.parameter("serialization")?;
        let preferred = self.parameter("prefer.serialization").unwrap_or_default().split(',');
        preferred.chain([usual]).all(|name| name != "hessian2").then_some(usual)
    }
}

fn parameter(pair: &str) -> Option<(String, String)> {
    let (name, value) = pair.split_once('=')?;
    Some((name.into(), percent_encoding::percent_decode_str(value).decode_utf8_lossy().into()))
}

/// As Java's `URLEncoder` does it.
fn escaped(text: &str) -> String {
    byte_serialize(text.as_bytes()).collect()
}
