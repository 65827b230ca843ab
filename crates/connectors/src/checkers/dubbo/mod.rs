//! Asks a Dubbo service by generic invocation, so TMC needs none of its classes.

mod classic;
mod providers;
mod triple;

pub use providers::Providers;

use crate::input::timeout_or;
use async_trait::async_trait;
use providers::Peer;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tmc_dubbo::classic::Reply;
use tmc_dubbo::hessian::Value;
use tmc_dubbo::{Protocol, Service};
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Record};
use tokio::time::timeout;

/// Dubbo's own limit on a reply.
const REPLY_BYTES: usize = 8 << 20;
const CONNECT_WITHIN: Duration = Duration::from_secs(3);
/// How many providers one check can wait out. Those that fail at once cost it nothing.
const SILENT_PROVIDERS: u32 = 3;
const QUOTED_LETTERS: usize = 200;

pub struct DubboChecker {
    service: Service,
    providers: Providers,
    timeout: Duration,
}

/// One call of `callback`, as both protocols need it.
struct Question<'a> {
    path: &'a str,
    group: Option<&'a str>,
    version: Option<&'a str>,
    attachments: Vec<(&'static str, &'a str)>,
    /// Those of `$invoke`: the method, its parameter types, and its arguments.
    arguments: &'a [Value],
}

impl DubboChecker {
    /// Contacts nothing. `timeout` is for each provider.
    pub fn new(service: Service, providers: Providers, timeout: Option<Duration>) -> Result<DubboChecker, String> {
        let is_identifier = |name: &str| !name.is_empty() && !name.contains(['-', ',', ':', '/', '*']);
        if !service.interface.split('.').all(is_identifier) {
            return Err("`dubbo` must be the full name of a Java interface, such as com.shop.OrderCheck".into());
        }
        Ok(DubboChecker { service, providers, timeout: timeout_or(10, timeout)? })
    }

    /// Gives what the first provider to answer returned.
    async fn ask_any(&self, keys: BTreeSet<&str>) -> Result<Value, String> {
        let arguments = ["callback".into(), Value::list(["java.util.List"]), Value::list([Value::list(keys)])];
        let (peers, mut first_failure) = (self.providers.in_turn(&self.service).await?, None);
        for peer in &peers {
            // It stays so if the engine gives up on this check meanwhile.
            peer.set_suspect(true);
            let silent = |_| Err(format!("no answer within {:?}", self.timeout));
            let reply = timeout(self.timeout, self.ask(peer, &arguments)).await.unwrap_or_else(silent);
            let reply = reply.unwrap_or_else(Reply::Failed);
            peer.set_suspect(matches!(reply, Reply::Failed(_)));
            match reply {
                Reply::Returned(value) => return Ok(value),
                Reply::Threw(exception) => return Err(describe(peer, "threw", &words_of(&exception))),
                Reply::Failed(why) => first_failure.get_or_insert_with(|| describe(peer, "failed:", &why)),
            };
        }
        let interface = &self.service.interface;
        Err(first_failure.unwrap_or_else(|| format!("{interface} has no provider with this group and version")))
    }

    async fn ask(&self, peer: &Peer, arguments: &[Value]) -> Result<Reply, String> {
        let (provider, Service { interface, group, version }) = (&peer.provider, &self.service);
        if let Some(other) = provider.other_serialization() {
            return Err(format!("it takes only {other}, so add hessian2 to its `prefer-serialization`"));
        }
        let millis = self.timeout.as_millis().to_string();
        let mut attachments = vec![("generic", "true"), ("remote.application", "tmc"), ("timeout", millis.as_str())];
        attachments.extend(provider.parameter("token").map(|token| ("token", token)));
        let question = Question {
            path: if provider.path.is_empty() { interface } else { &provider.path },
            group: provider.parameter("group").or(group.as_deref().filter(|&it| it != "*")),
            version: provider.parameter("version").or(version.as_deref().filter(|&it| it != "*")),
            attachments,
            arguments,
        };
        match provider.protocol {
            Protocol::Classic => peer.classic.ask(&provider.address, question).await,
            Protocol::Triple => peer.triple.ask(&provider.address, question).await,
        }
    }
}

/// A generic call's exception wraps the service's own, and names it.
fn words_of(exception: &Value) -> String {
    let text = |name| exception.field(name).and_then(Value::as_text);
    let class = text("exceptionClass").or(exception.class_name()).unwrap_or("an exception");
    format!("{class}: {}", text("exceptionMessage").or(text("detailMessage")).unwrap_or_default())
}

/// What a provider says is stored and shown, and Dubbo's messages go on to quote URLs, tokens and stack traces.
fn describe(peer: &Peer, verb: &str, words: &str) -> String {
    let line = words.lines().next().unwrap_or_default();
    let line = line.to_ascii_lowercase().find("token").map_or(line, |at| &line[..at + "token".len()]);
    let (scheme, address) = (peer.provider.protocol.scheme(), &peer.provider.address);
    format!("{scheme}://{address} {verb} {line:.QUOTED_LETTERS$}")
}

fn keys_in<'a>(result: &'a Value, list: &str) -> Result<HashSet<&'a str>, String> {
    let keys = result.field(list).map_or(Some(&[][..]), Value::as_list);
    let keys = keys.and_then(|keys| keys.iter().map(Value::as_text).collect());
    keys.ok_or_else(|| format!("the provider's `{list}` is not a list of strings"))
}

#[async_trait]
impl Checker for DubboChecker {
    async fn check(&self, _: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let keyed = || records.iter().filter_map(|it| Some((&it.content.id, it.content.business_key.as_deref()?)));
        if keyed().next().is_none() {
            return Err("a Dubbo check-back asks by business key, and there is none".into());
        }
        let result = self.ask_any(keyed().map(|(_, key)| key).collect()).await?;
        if !result.fields().any(|(name, _)| name == "commit" || name == "rollback") {
            return Err("the provider returned null, or something with no `commit` and no `rollback`".into());
        }
        let ids_in = |list| {
            let keys = keys_in(&result, list)?;
            Ok::<_, String>(keyed().filter(|(_, key)| keys.contains(key)).map(|(id, _)| id.clone()).collect())
        };
        Ok(Answer { commit: ids_in("commit")?, rollback: ids_in("rollback")?, by_key: true, ..Answer::default() })
    }

    async fn probe(&self, _: &StreamName) -> Result<(), String> {
        self.ask_any(BTreeSet::new()).await.map(drop)
    }

    fn timeout(&self) -> Duration {
        self.timeout * SILENT_PROVIDERS + providers::LIST_WITHIN
    }
}
