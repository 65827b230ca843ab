use crate::api::Api;
use std::collections::HashMap;
use std::sync::Arc;
use tmc_lifecycle::{Code, Error};
use tmc_remoting::Key;

#[derive(Default)]
pub struct Accounts {
    /// Each with its application.
    pub by_access_key: HashMap<String, (Arc<str>, Key)>,
    /// The application of clients that have no account.
    pub anonymous: Option<Arc<str>>,
    /// Nobody asked for `anonymous`, so it ends when TMC is given its first key.
    pub is_open_only_without_keys: bool,
}

impl Api {
    /// The caller's application. A server that is open to all ignores a signature, as RocketMQ does.
    pub fn app_of_account(
        &self,
        access_key: Option<&str>,
        has_signed: impl FnOnce(&Key) -> bool,
    ) -> Result<Arc<str>, Error> {
        let snapshot = self.live.snapshot();
        let Accounts { by_access_key, anonymous, is_open_only_without_keys } = &*snapshot.facts.accounts;
        let refusal = |detail| Error::new(Code::Unauthenticated, detail);
        match access_key.filter(|key| !key.is_empty() && !is_open_only_without_keys) {
            None => {
                let open = anonymous.clone().filter(|_| !(*is_open_only_without_keys && snapshot.needs_keys));
                open.ok_or_else(|| refusal("this call needs an access key and a secret key"))
            }
            Some(access_key) => {
                let signed = by_access_key.get(access_key).filter(|(_, key)| has_signed(key));
                signed.map(|(app, _)| app.clone()).ok_or_else(|| refusal("the access key or the signature is wrong"))
            }
        }
    }
}

/// How a client was admitted. Checks and messages reach it with no further call, so it is asked whether this still holds.
pub struct Pass {
    pub app: Arc<str>,
    access_key: Option<String>,
    key: Option<Key>,
}

impl Pass {
    pub fn new(api: &Api, access_key: Option<&str>, has_signed: impl FnOnce(&Key) -> bool) -> Result<Pass, Error> {
        let mut key = None;
        let app = api.app_of_account(access_key, |its| has_signed(key.insert(its.clone())))?;
        Ok(Pass { app, access_key: access_key.map(String::from), key })
    }

    pub fn holds(&self, api: &Api) -> bool {
        let is_unchanged = |key: &Key| self.key.as_ref().is_some_and(|own| own.is_same_as(key));
        api.app_of_account(self.access_key.as_deref(), is_unchanged).is_ok_and(|app| app == self.app)
    }
}
