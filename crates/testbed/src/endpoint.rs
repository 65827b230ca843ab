use crate::proxy::listen_on;
use crate::{Arrival, Certificates, Inbox, free_port};
use axum::body::Body;
use axum::extract::Request;
use axum::response::Response;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

/// What an [`Endpoint`] does with a request.
#[derive(Clone, Debug)]
pub enum Reaction {
    Reply { status: u16, headers: Vec<(&'static str, String)>, body: Vec<u8> },
    Hang,
}

impl Reaction {
    pub fn status(status: u16) -> Reaction {
        Reaction::Reply { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn status_with(status: u16, header: &'static str, value: &str) -> Reaction {
        Reaction::Reply { status, headers: vec![(header, value.into())], body: Vec::new() }
    }

    pub fn ok(body: impl Into<Vec<u8>>) -> Reaction {
        Reaction::Reply { status: 200, headers: Vec::new(), body: body.into() }
    }
}

type Behaviour = Arc<Mutex<Box<dyn FnMut(&Arrival) -> Reaction + Send>>>;

/// An HTTP server that records every request, and answers 200 until told otherwise. It runs on the caller's runtime.
pub struct Endpoint {
    /// The fields are `method`, `uri` and `version`.
    pub inbox: Inbox,
    port: u16,
    behaviour: Behaviour,
    certificates: Option<Certificates>,
}

impl Endpoint {
    pub fn start() -> Endpoint {
        Endpoint::start_with(None)
    }

    /// HTTPS, demanding a client certificate.
    pub fn start_secure() -> Endpoint {
        Endpoint::start_with(Some(Certificates::make()))
    }

    fn start_with(certificates: Option<Certificates>) -> Endpoint {
        let port = free_port();
        let behaviour: Behaviour = Arc::new(Mutex::new(Box::new(|_| Reaction::status(200))));
        let (listener, tls) = (listen_on(port), certificates.as_ref().map(acceptor));
        let inbox = Inbox::filled_by(|slot| {
            let (slot, behaviour) = (Arc::new(slot), behaviour.clone());
            let app = axum::Router::new().fallback(async move |request: Request| {
                let Some(arrival) = arrival(request).await else { return respond(Reaction::status(400)).await };
                let reaction = behaviour.lock()(&arrival);
                slot.put(arrival);
                respond(reaction).await
            });
            AbortOnDropHandle::new(tokio::spawn(async move {
                let mut connections = JoinSet::new();
                while let Ok((socket, _)) = listener.accept().await {
                    let (app, tls) = (app.clone(), tls.clone());
                    connections.spawn(async move {
                        match tls {
                            Some(tls) => serve(tls.accept(socket).await.ok()?, app).await,
                            None => serve(socket, app).await,
                        }
                    });
                }
            }))
        });
        Endpoint { inbox, port, behaviour, certificates }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("{}://127.0.0.1:{}", if self.certificates.is_some() { "https" } else { "http" }, self.port)
    }

    /// `ca.pem`, `client.pem` or `client.key` of a secure endpoint.
    pub fn file(&self, name: &str) -> PathBuf {
        self.certificates.as_ref().expect("the endpoint is secure").file(name)
    }

    pub fn react(&self, behaviour: impl FnMut(&Arrival) -> Reaction + Send + 'static) {
        *self.behaviour.lock() = Box::new(behaviour);
    }
}

fn acceptor(certificates: &Certificates) -> TlsAcceptor {
    let file = |name| certificates.file(name);
    let mut authorities = rustls::RootCertStore::empty();
    authorities.add(CertificateDer::from_pem_file(file("ca.pem")).unwrap()).unwrap();
    let chain = vec![CertificateDer::from_pem_file(file("server.pem")).unwrap()];
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(authorities.into(), provider.clone()).build().unwrap();
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(file("server.key")).unwrap())
        .unwrap();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Arc::new(config).into()
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static, app: axum::Router) -> Option<()> {
    Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), TowerToHyperService::new(app)).await.ok()
}

async fn arrival(request: Request) -> Option<Arrival> {
    let (head, body) = request.into_parts();
    let headers = head.headers.iter();
    let headers = headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let headers = headers.collect();
    let body = axum::body::to_bytes(body, usize::MAX).await.ok()?.into();
    let arrival = Arrival { body, headers, ..Arrival::default() }
        .with_field("method", Some(head.method))
        .with_field("uri", head.uri.path_and_query())
        .with_field("version", Some(format!("{:?}", head.version)));
    Some(arrival)
}

async fn respond(reaction: Reaction) -> Response {
    let Reaction::Reply { status, headers, body } = reaction else { return std::future::pending().await };
    let head = headers.into_iter().fold(Response::builder(), |head, (name, value)| head.header(name, value));
    head.status(status).body(Body::from(body)).unwrap()
}
