//! Who is calling, and what they may reach.

use super::Api;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use tmc_engine::Stream;
use tmc_lifecycle::{Actor, Code, Error};
use tmc_proto::APP_METADATA;

#[derive(Clone, Debug)]
pub enum Holder {
    App(Arc<str>),
    Operator(Arc<str>),
}

/// Keys are kept and compared as hashes, so the time that a look-up takes says nothing about them.
#[derive(Default)]
pub struct Keys(HashMap<[u8; 32], Holder>);

impl Keys {
    /// Returns who had the key before.
    pub fn insert(&mut self, key: &str, holder: Holder) -> Option<Holder> {
        self.0.insert(Sha256::digest(key).into(), holder)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn holder(&self, headers: &HeaderMap) -> Result<&Holder, Error> {
        let refusal = |detail| Error::new(Code::Unauthenticated, detail);
        let words = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let bearer = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let (_, key) = bearer.ok_or_else(|| {
            refusal("this call needs a key: the header `Authorization: Bearer KEY`, or `--key` for `tmc`")
        })?;
        self.holder_of(key)
    }

    fn holder_of(&self, key: &str) -> Result<&Holder, Error> {
        let unknown = || Error::new(Code::Unauthenticated, "the key is not known");
        self.0.get(&<[u8; 32]>::from(Sha256::digest(key.trim()))).ok_or_else(unknown)
    }
}

/// A request's sender, once admitted.
#[derive(Clone)]
pub struct Caller {
    pub api: Arc<Api>,
    /// `None` when no keys are configured.
    holder: Option<Holder>,
    /// The application that the key or the header names.
    picked: Option<Arc<str>>,
    pub(super) trace: Option<Arc<tmc_lifecycle::TraceContext>>,
}

impl Caller {
    pub fn admit(api: &Arc<Api>, uri: &Uri, headers: &HeaderMap) -> Result<Caller, Error> {
        let holder = if api.keys.is_empty() {
            keep_browsers_out(uri, headers)?;
            None
        } else {
            Some(api.keys.holder(headers)?.clone())
        };
        let named = headers.get(APP_METADATA).map(|name| String::from_utf8_lossy(name.as_bytes()));
        Caller::picking(api, holder, named.as_deref())
    }

    /// For Dubbo, whose calls carry the key as an attachment and name the application themselves.
    pub fn admit_by_attachment(api: &Arc<Api>, key: Option<&str>, app: Option<&str>) -> Result<Caller, Error> {
        let missing = || Error::new(Code::Unauthenticated, "this call needs a key, as the attachment `token`");
        let holder = if api.has_keys() { Some(api.keys.holder_of(key.ok_or_else(missing)?)?.clone()) } else { None };
        Caller::picking(api, holder, app.filter(|app| !app.is_empty()))
    }

    /// For RocketMQ's clients, whose accounts belong to an application.
    pub fn admit_as(api: &Arc<Api>, app: &Arc<str>) -> Result<Caller, Error> {
        Caller::picking(api, Some(Holder::App(app.clone())), None)
    }

    fn picking(api: &Arc<Api>, holder: Option<Holder>, named: Option<&str>) -> Result<Caller, Error> {
        let picked = match (&holder, named) {
            (Some(Holder::App(own)), Some(name)) if name != &**own => {
                return Err(Error::new(Code::Forbidden, format!("this key reaches only the application {own:?}")));
            }
            (Some(Holder::App(own)), _) => Some(own.clone()),
            (_, Some(name)) => {
                let unknown = || Error::new(Code::UnknownApp, format!("there is no application {name:?}"));
                Some(api.apps.get(name).ok_or_else(unknown)?.clone())
            }
            (_, None) => None,
        };
        Ok(Caller { api: api.clone(), holder, picked, trace: None })
    }

    pub fn app(&self) -> Result<&str, Error> {
        self.picked.as_deref().or(self.api.usual_app.as_deref()).ok_or_else(|| {
            Error::new(Code::UnknownApp, format!("there are several applications, so pick one with `{APP_METADATA}`"))
        })
    }

    /// An empty name stands for the only stream, or else for `default`.
    pub fn stream(&self, name: &str) -> Result<&Stream, Error> {
        let (engine, app) = (&self.api.engine, self.app()?);
        if !name.is_empty() {
            return engine.stream(app, name);
        }
        let mut streams = engine.streams(app);
        match (streams.next(), streams.next()) {
            (Some(only), None) => Ok(only),
            _ => engine.stream(app, "default").map_err(|error| Error {
                detail: format!("the application {app:?} has several streams, so name one"),
                ..error
            }),
        }
    }

    /// An empty name stands for all of the application's streams.
    pub fn streams(&self, name: &str) -> Result<Vec<&Stream>, Error> {
        if name.is_empty() { Ok(self.api.engine.streams(self.app()?).collect()) } else { Ok(vec![self.stream(name)?]) }
    }

    pub fn stream_of_topic(&self, topic: &str) -> Result<&Stream, Error> {
        self.api.engine.stream_of_topic(self.app()?, topic)
    }

    pub fn stream_of_queue(&self, topic: &str) -> Result<&Stream, Error> {
        self.api.engine.stream_of_queue(self.app()?, topic)
    }

    pub(super) fn has_picked_no_app(&self) -> bool {
        self.picked.is_none()
    }

    pub(super) fn is_confined_to_app(&self) -> bool {
        matches!(self.holder, Some(Holder::App(_)))
    }

    /// Who takes an operator's action. An operator's own name stays on record, whatever `by` says.
    pub fn actor(&self, by: Option<String>, reason: Option<String>) -> Result<Actor, Error> {
        by.as_deref().map_or(Ok(()), |by| tmc_lifecycle::limits::name("by", by))?;
        let name = match (by, &self.holder) {
            (Some(by), Some(Holder::Operator(own))) if by != **own => format!("{by} (with the key of {own})"),
            (Some(by), _) => by,
            (None, Some(Holder::Operator(own))) => own.to_string(),
            (None, Some(Holder::App(app))) => format!("the application {app}"),
            (None, None) => "anonymous".into(),
        };
        Ok(Actor { name, reason })
    }

    /// The operator behind a commit or rollback. `None` makes it the producer's.
    pub fn decider(&self, by: Option<String>, reason: Option<String>) -> Result<Option<Box<Actor>>, Error> {
        if by.is_some() || matches!(self.holder, Some(Holder::Operator(_))) {
            return Ok(Some(Box::new(self.actor(by, reason)?)));
        }
        match reason {
            Some(_) => {
                Err(Error::new(Code::InvalidField, "`reason` goes with `by`, which marks an operator's decision"))
            }
            None => Ok(None),
        }
    }
}

/// With no keys, being on this machine is the only credential, and a browser lends it to any page that it shows.
fn keep_browsers_out(uri: &Uri, headers: &HeaderMap) -> Result<(), Error> {
    let refusal = |why| Err(Error::new(Code::Forbidden, format!("with no keys configured, {why}")));
    let host = headers.get(HOST).map(|host| host.as_bytes()).or(uri.authority().map(|it| it.as_str().as_bytes()));
    if host.is_some_and(|host| !names_loopback(host)) {
        return refusal("the `Host` must be localhost or a loopback address");
    }
    let foreign_origin = headers.get(ORIGIN).is_some_and(|origin| {
        let from = origin.as_bytes().strip_prefix(b"http://").or(origin.as_bytes().strip_prefix(b"https://"));
        from.zip(host).is_none_or(|(from, to)| !from.eq_ignore_ascii_case(to))
    });
    if foreign_origin || headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return refusal("a web page from another origin may not call TMC");
    }
    Ok(())
}

fn names_loopback(host: &[u8]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}
