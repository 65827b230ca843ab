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
    /// The caller's application. With no accounts configured, a signature is ignored, as RocketMQ ignores it.
    pub fn app_of_account(
        &self,
        access_key: Option<&str>,
        has_signed: impl FnOnce(&Key) -> bool,
    ) -> Result<Arc<str>, Error> {
        let snapshot = self.live.snapshot();
        let Accounts { by_access_key, anonymous, is_open_only_without_keys } = &*snapshot.facts.accounts;
        let refusal = |detail| Error::new(Code::Unauthenticated, detail);
        match access_key.filter(|key| !key.is_empty() && !by_access_key.is_empty()) {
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
