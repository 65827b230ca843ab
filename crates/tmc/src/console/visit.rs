//! One request from a browser: who makes it, in which language, and with what fields.

use super::guard::TOKEN_COOKIE;
use super::parts::link;
use crate::api::{Api, Caller};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, Uri};
use axum::response::Response;
use jiff::Timestamp;
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error};
use tmc_proto::APP_METADATA;

pub const SESSION_COOKIE: &str = "tmc_session";

#[derive(Clone)]
pub struct Visit {
    pub api: Arc<Api>,
    pub method: Method,
    pub uri: Uri,
    headers: HeaderMap,
    pub query: Vec<(String, String)>,
    pub form: Vec<(String, String)>,
    pub key: Option<String>,
    /// Whether to offer actions. The API decides on each all the same.
    pub may_act: bool,
    /// What each form must send back.
    pub token: String,
    pub in_chinese: bool,
    pub now: Timestamp,
}

pub fn pairs(encoded: &[u8]) -> Vec<(String, String)> {
    url::form_urlencoded::parse(encoded).into_owned().collect()
}

impl Visit {
    pub fn new(api: Arc<Api>, Parts { method, uri, headers, .. }: Parts) -> Visit {
        let (query, now) = (pairs(uri.query().unwrap_or_default().as_bytes()), Timestamp::now());
        let (form, key, may_act, token, in_chinese) = Default::default();
        let visit = Visit { api, method, uri, headers, query, form, key, may_act, token, in_chinese, now };
        let wanted = visit.cookie("tmc_language").or(visit.header("accept-language")).unwrap_or_default();
        Visit {
            key: visit.cookie(SESSION_COOKIE).and_then(|session| visit.api.open_session(session)),
            token: visit.cookie(TOKEN_COOKIE).map_or_else(|| uuid::Uuid::new_v4().simple().to_string(), String::from),
            in_chinese: wanted.to_ascii_lowercase().starts_with("zh"),
            ..visit
        }
    }

    /// Each text stands beside its translation, so none can be missing.
    pub fn t<T>(&self, english: T, chinese: T) -> T {
        if self.in_chinese { chinese } else { english }
    }

    /// For the application that the URL names, or else for all that the key reaches.
    pub fn caller(&self) -> Result<Caller, Error> {
        self.caller_in(self.param("app"))
    }

    /// Admitted as a call to the API would be.
    pub fn caller_in(&self, app: Option<&str>) -> Result<Caller, Error> {
        let mut headers = HeaderMap::new();
        // A link from another site may lead here: reading a page changes nothing, and that site cannot see it.
        let site = (self.header("sec-fetch-mode") != Some("navigate")).then_some("sec-fetch-site");
        for name in [HOST.as_str(), ORIGIN.as_str()].into_iter().chain(site) {
            headers.extend(self.headers.iter().filter(|(own, _)| *own == name).map(|(n, v)| (n.clone(), v.clone())));
        }
        let value = |text: &str, code| {
            HeaderValue::from_bytes(text.as_bytes()).map_err(|_| Error::new(code, "it has a control character"))
        };
        if let Some(key) = &self.key {
            headers.insert(AUTHORIZATION, value(&format!("Bearer {key}"), Code::Unauthenticated)?);
        }
        if let Some(app) = app {
            headers.insert(APP_METADATA, value(app, Code::UnknownApp)?);
        }
        Caller::admit(&self.api, &self.uri, &headers)
    }

    /// A parameter of the URL. An empty one is as good as absent.
    pub fn param(&self, name: &str) -> Option<&str> {
        first(&self.query, name)
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.param(name).map(String::from)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        first(&self.form, name)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        // Another program's cookie on the same host need not be ASCII.
        let all = self.headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut all = all.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
        all.find(|(own, value)| *own == name && !value.is_empty()).map(|(_, value)| value)
    }

    pub fn set_cookie(&self, response: &mut Response, name: &str, value: &str, life: Option<Duration>) {
        let is_secure = self.header(ORIGIN.as_str()).is_some_and(|origin| origin.starts_with("https:"));
        let secure = if is_secure { "; Secure" } else { "" };
        let life = life.map(|life| format!("; Max-Age={}", life.as_secs())).unwrap_or_default();
        if let Ok(cookie) = format!("{name}={value}; Path=/; HttpOnly; SameSite=Lax{secure}{life}").parse() {
            response.headers_mut().append(SET_COOKIE, cookie);
        }
    }

    pub fn here(&self) -> &str {
        self.uri.path_and_query().map_or("/", |here| here.as_str())
    }

    /// Another path with this URL's parameters, some of them changed. An empty value removes one.
    pub fn carried_to(&self, path: &str, changes: &[(&str, &str)]) -> String {
        let own = self.query.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept = own.filter(|(name, _)| *name != "done" && changes.iter().all(|(changed, _)| changed != name));
        link(path, &Vec::from_iter(kept.chain(changes.iter().copied())))
    }

    pub fn here_with(&self, changes: &[(&str, &str)]) -> String {
        self.carried_to(self.uri.path(), changes)
    }

    /// Where the parameter `back` leads, if that is a page of this console.
    pub fn back(&self) -> Option<&str> {
        let is_plain = |path: &str| path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        self.param("back").filter(|path| path.starts_with('/') && !path.starts_with("//") && is_plain(path))
    }
}

fn first<'a>(pairs: &'a [(String, String)], name: &str) -> Option<&'a str> {
    pairs.iter().find(|(own, value)| own == name && !value.is_empty()).map(|(_, value)| value.as_str())
}
