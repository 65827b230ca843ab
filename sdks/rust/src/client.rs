use crate::error::root_cause;
use crate::tls::Tls;
use crate::{ConsumerBuilder, Error, ProducerBuilder};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;
use tonic::codegen::http::Uri;
use tonic::metadata::{AsciiMetadataValue, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Endpoint;
use tonic::{Request, Status};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
/// Keeps deadlines clear of overflow.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// How long a silent server is waited for.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub opening: Duration,
    ping_every: Duration,
    ping_timeout: Duration,
}

const WITH_ONE_ADDRESS: Patience = Patience {
    opening: Duration::from_secs(10),
    ping_every: Duration::from_secs(5),
    ping_timeout: Duration::from_secs(10),
};
const WITH_OTHERS_TO_TRY: Patience = Patience {
    opening: Duration::from_secs(2),
    ping_every: Duration::from_secs(1),
    ping_timeout: Duration::from_secs(3),
};

/// A connection that carries the client's key, for the generated clients in [`proto`](crate::proto).
pub type Channel = InterceptedService<tonic::transport::Channel, Credentials>;

/// Where the servers are and how to call them. Each producer and consumer makes a connection of its own.
#[derive(Clone, Debug)]
pub struct Client {
    uris: Vec<Uri>,
    address: String,
    credentials: Credentials,
    tls: Option<Tls>,
    pub(crate) timeout: Duration,
}

impl Client {
    /// Takes `HOST:PORT`, or several of a cluster with commas between. `https://` before any of them turns TLS on for
    /// all. It contacts nothing.
    pub fn new(addresses: &str) -> Result<Client, Error> {
        let uris = addresses.split(',').map(uri_of).collect::<Result<Vec<_>, _>>()?;
        let address = Vec::from_iter(uris.iter().map(address_of)).join(",");
        let is_secure = uris.iter().any(|uri| uri.scheme_str() == Some("https"));
        let client = Client { uris, address, credentials: Credentials::default(), tls: None, timeout: DEFAULT_TIMEOUT };
        if is_secure { client.with_tls(|_| {}) } else { Ok(client) }
    }

    /// Turns TLS on, and trusts the authorities in this PEM file in place of the system's.
    pub fn ca_file(self, file: impl Into<PathBuf>) -> Result<Client, Error> {
        self.with_tls(|tls| tls.ca_file = Some(file.into()))
    }

    /// Turns TLS on, and presents this certificate. Both files are PEM.
    pub fn client_certificate(
        self,
        cert_file: impl Into<PathBuf>,
        key_file: impl Into<PathBuf>,
    ) -> Result<Client, Error> {
        self.with_tls(|tls| tls.identity = Some((cert_file.into(), key_file.into())))
    }

    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    fn with_tls(mut self, change: impl FnOnce(&mut Tls)) -> Result<Client, Error> {
        self.uris =
            self.uris.iter().map(|uri| uri_of(&format!("https://{}", address_of(uri)))).collect::<Result<_, _>>()?;
        let tls = self.tls.get_or_insert_default();
        change(tls);
        // The system's authorities are left alone here, since a file of authorities may follow.
        if tls.ca_file.is_some() || !cfg!(feature = "tls") {
            tls.secure(Endpoint::from(self.uris[0].clone()))?;
        }
        Ok(self)
    }

    /// The application's key, or an operator's. White space around it is ignored.
    pub fn key(mut self, key: &str) -> Result<Client, Error> {
        let mut value = metadata("key", format!("Bearer {}", key.trim()))?;
        value.set_sensitive(true);
        self.credentials.authorization = Some(value);
        Ok(self)
    }

    /// The application that an operator's key acts on.
    pub fn app(mut self, app: &str) -> Result<Client, Error> {
        self.credentials.app = Some(metadata("application", app.into())?);
        Ok(self)
    }

    /// How long each call may take, with all its repeats. 10 seconds by default.
    pub fn timeout(self, timeout: Duration) -> Client {
        Client { timeout: timeout.min(LONGEST_WAIT), ..self }
    }

    /// `HOST:PORT`, or several with commas between.
    pub fn address(&self) -> &str {
        &self.address
    }

    pub(crate) fn servers(&self) -> usize {
        self.uris.len()
    }

    pub(crate) fn patience(&self) -> Patience {
        if self.servers() == 1 { WITH_ONE_ADDRESS } else { WITH_OTHERS_TO_TRY }
    }

    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self.clone())
    }

    /// Reads a topic of the built-in queue as a member of `group`.
    pub fn consumer(&self, topic: impl Into<String>, group: impl Into<String>) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), topic.into(), group.into())
    }

    /// Connects to the first server that accepts, for the calls that the SDK does not wrap. They end by the timeout,
    /// and are not repeated.
    pub async fn channel(&self) -> Result<Channel, Error> {
        let mut failure = Error::closed();
        for uri in &self.uris {
            match self.connect(Endpoint::from(uri.clone()).timeout(self.timeout)).await {
                Ok(channel) => return Ok(channel),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Each `turn` goes to the next server.
    pub(crate) async fn channel_for_streaming(&self, turn: usize) -> Result<Channel, Error> {
        self.connect(Endpoint::from(self.uris[turn % self.servers()].clone())).await
    }

    async fn connect(&self, endpoint: Endpoint) -> Result<Channel, Error> {
        let Patience { opening, ping_every, ping_timeout } = self.patience();
        let endpoint = if let Some(tls) = &self.tls { tls.secure(endpoint)? } else { endpoint };
        let endpoint =
            endpoint.http2_keep_alive_interval(ping_every).keep_alive_timeout(ping_timeout).max_frame_size(1 << 20);
        let failure = |cause| Error::unavailable(format!("cannot connect to {}: {cause}", address_of(endpoint.uri())));
        let connected = tokio::time::timeout(self.timeout.min(opening), endpoint.connect()).await;
        let channel =
            connected.map_err(|_| failure("timed out".into()))?.map_err(|error| failure(root_cause(&error)))?;
        Ok(InterceptedService::new(channel, self.credentials.clone()))
    }
}

fn uri_of(address: &str) -> Result<Uri, Error> {
    let address = address.trim().trim_end_matches('/');
    let (scheme, authority) = address.split_once("://").unwrap_or(("http", address));
    let Some(scheme) = ["http", "https"].into_iter().find(|known| scheme.eq_ignore_ascii_case(known)) else {
        return Err(Error::invalid("the server's address must be HOST:PORT, or start with http:// or https://"));
    };
    // The address is not quoted, because a URL with more than a host and a port may hold a password.
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query("/").build().ok();
    let has_valid_port = |uri: &Uri| uri.port().is_some() || uri.host() == Some(authority);
    let uri = uri.filter(|uri| !authority.contains('@') && uri.host() != Some("") && has_valid_port(uri));
    uri.ok_or_else(|| Error::invalid("the server's address must be HOST:PORT, such as 127.0.0.1:7400"))
}

fn address_of(uri: &Uri) -> &str {
    uri.authority().map_or("", |authority| authority.as_str())
}

fn metadata(what: &str, text: String) -> Result<AsciiMetadataValue, Error> {
    MetadataValue::try_from(text).map_err(|_| Error::invalid(format!("the {what} has a control character")))
}

/// Adds the key and the application to each call.
#[derive(Clone, Default)]
pub struct Credentials {
    authorization: Option<AsciiMetadataValue>,
    app: Option<AsciiMetadataValue>,
}

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        for (name, value) in [("authorization", &self.authorization), (tmc_proto::APP_METADATA, &self.app)] {
            if let Some(value) = value {
                request.metadata_mut().insert(name, value.clone());
            }
        }
        Ok(request)
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Credentials").field("app", &self.app).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_works_as_people_type_it() {
        for typed in ["127.0.0.1:7400", "http://127.0.0.1:7400", "HTTP://127.0.0.1:7400/", " 127.0.0.1:7400\r\n"] {
            assert_eq!(Client::new(typed).unwrap().address(), "127.0.0.1:7400", "{typed:?}");
        }
        assert_eq!(Client::new("[::1]:7400").unwrap().address(), "[::1]:7400");
        assert_eq!(Client::new("a:1, http://b:2/").unwrap().address(), "a:1,b:2");
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        for typed in ["", ":7400", "ftp://a:1", "me:hunter2@a:1", "a:1/hunter2", "a:hunter2", "a:99999", "a b:1"] {
            let error = Client::new(typed).unwrap_err();
            assert_eq!(error.code(), "invalid_field", "{typed:?}");
            assert!(!error.to_string().contains("hunter2"));
        }
    }

    #[test]
    fn a_key_is_never_shown() {
        let client = Client::new("127.0.0.1:7400").unwrap();
        assert!(!format!("{:?}", client.clone().key("hunter2\n").unwrap()).contains("hunter2"));
        assert!(!format!("{:?}", client.key("hunter2\nx").unwrap_err()).contains("hunter2"));
    }
}
