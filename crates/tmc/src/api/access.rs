//! Who is calling, and what they may reach.

use super::{Api, Holder, KeyHash, Role};
use crate::dubbo::Targets;
use crate::live::Snapshot;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Clock, Stream, SystemClock};
use tmc_lifecycle::{Actor, Code, Error};
use tmc_proto::APP_METADATA;

/// A request's sender, once admitted. It sees the configuration as it was then.
///
/// A viewer gets a stream only from the methods that say `to_read`, so a new call is closed to viewers by default.
#[derive(Clone)]
pub struct Caller {
    pub api: Arc<Api>,
    pub(super) snapshot: Arc<Snapshot>,
    key: Option<KeyHash>,
    /// `None` when no keys are configured.
    holder: Option<Holder>,
    /// The application that the key or the header names.
    picked: Option<Arc<str>>,
    pub(super) trace: Option<Arc<tmc_lifecycle::TraceContext>>,
}

impl Caller {
    pub fn admit(api: &Arc<Api>, uri: &Uri, headers: &HeaderMap) -> Result<Caller, Error> {
        let snapshot = api.live.snapshot();
        if !snapshot.needs_keys {
            keep_browsers_out(uri, headers)?;
        }
        let words = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        let key = words.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, key)| key);
        let named = headers.get(APP_METADATA).map(|name| String::from_utf8_lossy(name.as_bytes()));
        let how = "the header `Authorization: Bearer KEY`, or `--key` for `tmc`";
        Caller::holding(api, snapshot, key.ok_or(how))?.picking(named.as_deref())
    }

    /// For Dubbo, whose calls carry the key as an attachment and name the application themselves.
    pub fn admit_by_attachment(api: &Arc<Api>, key: Option<&str>, app: Option<&str>) -> Result<Caller, Error> {
        let caller = Caller::holding(api, api.live.snapshot(), key.ok_or("the attachment `token`"))?;
        caller.picking(app.filter(|app| !app.is_empty()))
    }

    /// For RocketMQ's clients, whose accounts belong to an application.
    pub fn admit_as(api: &Arc<Api>, app: &Arc<str>) -> Result<Caller, Error> {
        let (snapshot, holder) = (api.live.snapshot(), Some(Holder::App(app.clone())));
        Caller { api: api.clone(), snapshot, key: None, holder, picked: None, trace: None }.picking(None)
    }

    /// In place of a key there is how to send one.
    fn holding(api: &Arc<Api>, snapshot: Arc<Snapshot>, key: Result<&str, &str>) -> Result<Caller, Error> {
        let missing = |how| Error::new(Code::Unauthenticated, format!("this call needs a key: {how}"));
        let key = snapshot.needs_keys.then(|| key.map(|key| KeyHash::of(key.trim())).map_err(missing)).transpose()?;
        let holder = key.map(|key| snapshot.keys.working(&key).map(|key| key.holder.clone())).transpose()?;
        Ok(Caller { api: api.clone(), snapshot, key, holder, picked: None, trace: None })
    }

    fn picking(self, named: Option<&str>) -> Result<Caller, Error> {
        let picked = match (&self.holder, named) {
            (Some(Holder::App(own)), Some(name)) if name != &**own => {
                return Err(Error::new(Code::Forbidden, format!("this key reaches only the application {own:?}")));
            }
            (Some(Holder::App(own)), _) => Some(own.clone()),
            (_, Some(name)) => {
                let unknown = || Error::new(Code::UnknownApp, format!("there is no application {name:?}"));
                Some(self.snapshot.facts.apps.get_key_value(name).ok_or_else(unknown)?.0.clone())
            }
            (_, None) => None,
        };
        Ok(Caller { picked, ..self })
    }

    /// Resolves with why a call that stays open must end: its key no longer stands for what it did.
    pub fn dismissed(&self) -> impl Future<Output = Error> + Send + use<> {
        let (mut snapshots, key, holder) = (self.api.live.watch(), self.key, self.holder.clone());
        async move {
            loop {
                let snapshot = snapshots.borrow_and_update().clone();
                let ends_at = match key.map(|key| snapshot.keys.working(&key)) {
                    None if !snapshot.needs_keys => None,
                    Some(Ok(key)) if Some(&key.holder) == holder.as_ref() => key.ends_at,
                    Some(Err(refusal)) => return refusal,
                    _ => return Error::new(Code::Unavailable, "the keys have changed, so connect again"),
                };
                drop(snapshot);
                let left = ends_at.map_or(Duration::MAX, |end| end.since(SystemClock.now()));
                if let Ok(Err(_)) = tokio::time::timeout(left, snapshots.changed()).await {
                    return Error::new(Code::Unavailable, "the server is stopping");
                }
            }
        }
    }

    pub fn app(&self) -> Result<&str, Error> {
        self.picked.as_deref().or(self.snapshot.usual_app.as_deref()).ok_or_else(|| {
            Error::new(Code::UnknownApp, format!("there are several applications, so pick one with `{APP_METADATA}`"))
        })
    }

    /// An empty name stands for the only stream, or else for `default`.
    pub fn stream(&self, name: &str) -> Result<&Stream, Error> {
        self.may_act().and_then(|()| self.stream_to_read(name))
    }

    pub fn stream_to_read(&self, name: &str) -> Result<&Stream, Error> {
        let (engine, app) = (&self.snapshot.catalog, self.app()?);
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
    pub fn streams_to_read(&self, name: &str) -> Result<Vec<&Stream>, Error> {
        match name {
            "" => Ok(self.snapshot.catalog.streams(self.app()?).collect()),
            name => Ok(vec![self.stream_to_read(name)?]),
        }
    }

    pub fn stream_of_topic(&self, topic: &str) -> Result<&Stream, Error> {
        self.may_act().and_then(|()| self.snapshot.catalog.stream_of_topic(self.app()?, topic))
    }

    pub fn stream_of_queue(&self, topic: &str) -> Result<&Stream, Error> {
        self.may_act().and_then(|()| self.stream_of_queue_to_read(topic))
    }

    pub fn stream_of_queue_to_read(&self, topic: &str) -> Result<&Stream, Error> {
        self.snapshot.catalog.stream_of_queue(self.app()?, topic)
    }

    pub fn targets_of(&self, stream: &Stream) -> Option<&Targets> {
        self.snapshot.facts.targets.get(stream.name())
    }

    /// `None` for an application. With no keys, every caller is an admin.
    pub fn role(&self) -> Option<Role> {
        match self.holder {
            Some(Holder::App(_)) => None,
            Some(Holder::Operator(_, role)) => Some(role),
            None => Some(Role::Admin),
        }
    }

    pub(super) fn may_act(&self) -> Result<(), Error> {
        match self.role() {
            Some(Role::Viewer) => Err(Error::new(Code::Forbidden, "a viewer's key can only read")),
            _ => Ok(()),
        }
    }

    /// For what concerns all applications.
    pub(super) fn may_oversee(&self) -> Result<(), Error> {
        self.role().map(drop).ok_or_else(|| Error::new(Code::Forbidden, "this call needs an operator's key"))
    }

    pub(super) fn may_administer(&self) -> Result<(), Error> {
        self.may_oversee().and_then(|()| self.may_act())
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
            (Some(by), Some(Holder::Operator(own, _))) if by != **own => format!("{by} (with the key of {own})"),
            (Some(by), _) => by,
            (None, Some(Holder::Operator(own, _))) => own.to_string(),
            (None, Some(Holder::App(app))) => format!("the application {app}"),
            (None, None) => "anonymous".into(),
        };
        Ok(Actor { name, reason })
    }

    /// The operator behind a commit or rollback. `None` makes it the producer's.
    pub fn decider(&self, by: Option<String>, reason: Option<String>) -> Result<Option<Box<Actor>>, Error> {
        if by.is_some() || matches!(self.holder, Some(Holder::Operator(..))) {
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
