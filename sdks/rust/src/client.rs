use crate::error::root_cause;
use crate::{ConsumerBuilder, Error, ProducerBuilder};
use std::fmt;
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
const PING_EVERY: Duration = Duration::from_secs(5);
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// A connection that carries the client's key, for the generated clients in [`proto`](crate::proto).
pub type Channel = InterceptedService<tonic::transport::Channel, Credentials>;

/// Where a server is and how to call it. Each producer and consumer makes a connection of its own.
#[derive(Clone, Debug)]
pub struct Client {
    uri: Uri,
    credentials: Credentials,
    pub(crate) timeout: Duration,
}

impl Client {
    /// Takes `HOST:PORT`, with or without `http://`. It contacts nothing.
    pub fn new(address: &str) -> Result<Client, Error> {
        let address = address.trim().trim_end_matches('/');
        let (scheme, authority) = address.split_once("://").unwrap_or(("http", address));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(Error::invalid("the server's address must be HOST:PORT or start with http://"));
        }
        // The address is not quoted, because a URL with more than a host and a port may hold a password.
        let uri = Uri::builder().scheme("http").authority(authority).path_and_query("/").build().ok();
        let has_valid_port = |uri: &Uri| uri.port().is_some() || uri.host() == Some(authority);
        let uri = uri.filter(|uri| !authority.contains('@') && uri.host() != Some("") && has_valid_port(uri));
        let uri =
            uri.ok_or_else(|| Error::invalid("the server's address must be HOST:PORT, such as 127.0.0.1:7400"))?;
        Ok(Client { uri, credentials: Credentials::default(), timeout: DEFAULT_TIMEOUT })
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

    /// `HOST:PORT`.
    pub fn address(&self) -> &str {
        self.uri.authority().map_or("", |authority| authority.as_str())
    }

    pub fn producer(&self) -> ProducerBuilder {
        ProducerBuilder::new(self.clone())
    }

    /// Reads a topic of the built-in queue as a member of `group`.
    pub fn consumer(&self, topic: impl Into<String>, group: impl Into<String>) -> ConsumerBuilder {
        ConsumerBuilder::new(self.clone(), topic.into(), group.into())
    }

    /// Connects once, for the calls that the SDK does not wrap. They end by the timeout, and are not repeated.
    pub async fn channel(&self) -> Result<Channel, Error> {
        self.connect(Endpoint::from(self.uri.clone()).timeout(self.timeout)).await
    }

    pub(crate) async fn channel_for_streaming(&self) -> Result<Channel, Error> {
        self.connect(Endpoint::from(self.uri.clone())).await
    }

    async fn connect(&self, endpoint: Endpoint) -> Result<Channel, Error> {
        let endpoint = endpoint
            .connect_timeout(self.timeout)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT)
            .max_frame_size(1 << 20);
        let channel = endpoint.connect().await.map_err(|error| {
            Error::unavailable(format!("cannot connect to {}: {}", self.address(), root_cause(&error)))
        })?;
        Ok(InterceptedService::new(channel, self.credentials.clone()))
    }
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
    }

    #[test]
    fn a_bad_address_is_refused_without_being_quoted() {
        for typed in ["", ":7400", "https://a:1", "me:hunter2@a:1", "a:1/hunter2", "a:hunter2", "a:99999", "a b:1"] {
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
