//! ZooKeeper nodes and watches that outlive sessions and outages.
//!
//! A session starts on first use, and a new one follows each that ends. Paths are relative to the address's root.

mod address;

pub use address::Address;

use parking_lot::Mutex;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::sleep;
use zookeeper_client::{Acls, Client, CreateMode, Error};

/// After a failure. It also keeps two processes that claim one node from fighting at full speed.
const PAUSE: Duration = Duration::from_millis(500);

/// ZooKeeper takes 60 connections from a host by default, so all users of an address share one.
static OPEN: Mutex<Vec<Weak<ZooKeeper>>> = Mutex::new(Vec::new());

pub struct ZooKeeper {
    address: Address,
    client: tokio::sync::Mutex<Option<Client>>,
    is_in_trouble: AtomicBool,
}

impl ZooKeeper {
    /// Contacts nothing, and needs no runtime.
    pub fn at(address: Address) -> Arc<ZooKeeper> {
        let mut open = OPEN.lock();
        open.retain(|it| it.strong_count() > 0);
        if let Some(shared) = open.iter().filter_map(Weak::upgrade).find(|it| it.address == address) {
            return shared;
        }
        let new = Arc::new(ZooKeeper { address, client: Default::default(), is_in_trouble: false.into() });
        open.push(Arc::downgrade(&new));
        new
    }

    /// A node that does not exist has none.
    pub async fn children(&self, path: &str) -> Result<Vec<String>, String> {
        match async { self.session().await?.list_children(&self.whole(path)).await }.await {
            Err(Error::NoNode) => Ok(Vec::new()),
            listed => listed.map_err(|error| format!("ZooKeeper at {} failed: {error}", self.address.servers)),
        }
    }

    /// Keeps an ephemeral node in place until the future is dropped.
    pub async fn announce(&self, parent: &str, name: &str) -> Infallible {
        let (parent, path) = (&self.whole(parent), &self.whole(&format!("{parent}/{name}")));
        self.repeat(|client| async move {
            let mut found = client.check_stat(path).await?;
            // That of an earlier session would vanish when the session expires.
            if found.take_if(|stat| stat.ephemeral_owner != client.session_id().0).is_some() {
                client.delete(path, None).await?;
            }
            if found.is_none() {
                make(&client, parent).await?;
                client.create(path, b"", &CreateMode::Ephemeral.with_acls(Acls::anyone_all())).await?;
            }
            if let (Some(_), watcher) = client.check_and_watch_stat(path).await? {
                self.note(None);
                watcher.changed().await;
            }
            sleep(PAUSE).await;
            Ok(())
        })
        .await
    }

    /// Removes an announced node now. If that fails, it goes with the session.
    pub async fn withdraw(&self, parent: &str, name: &str) {
        let client = self.client.lock().await.clone();
        if let Some(client) = client {
            let _ = client.delete(&self.whole(&format!("{parent}/{name}")), None).await;
        }
    }

    /// Calls `changed` whenever a node's children or data may have changed, which includes the start of each session.
    pub async fn watch(&self, path: &str, changed: impl Fn()) -> Infallible {
        let (path, changed) = (&self.whole(path), &changed);
        self.repeat(|client| async move {
            make(&client, path).await?;
            let (_, children) = client.list_and_watch_children(path).await?;
            let (_, _, data) = client.get_and_watch_data(path).await?;
            self.note(None);
            changed();
            tokio::select! {
                _ = children.changed() => Ok(()),
                _ = data.changed() => Ok(()),
            }
        })
        .await
    }

    /// Tries until the node has this data. One that has it already is left alone, so that no watch fires.
    pub async fn publish(&self, path: &str, data: &[u8]) {
        let path = &self.whole(path);
        self.until_done(|client| async move {
            make(&client, path).await?;
            if client.get_data(path).await?.0 != data {
                client.set_data(path, data, None).await?;
            }
            Ok(())
        })
        .await;
    }

    async fn repeat<F: Future<Output = Result<(), Error>>>(&self, round: impl Fn(Client) -> F) -> Infallible {
        loop {
            self.until_done(&round).await;
        }
    }

    async fn until_done<F: Future<Output = Result<(), Error>>>(&self, attempt: impl Fn(Client) -> F) {
        while let Err(error) = async { attempt(self.session().await?).await }.await {
            self.note(Some(error));
            sleep(PAUSE).await;
        }
    }

    async fn session(&self) -> Result<Client, Error> {
        let mut current = self.client.lock().await;
        if let Some(ended) = current.take_if(|client| client.state().is_terminated()) {
            let (servers, state) = (&self.address.servers, ended.state());
            tracing::warn!(servers, ?state, "a ZooKeeper session has ended, so a new one starts");
        }
        if let Some(client) = &*current {
            return Ok(client.clone());
        }
        // Nothing newer than 3.4 is needed, and many registries are that old.
        let mut connector = Client::connector().with_server_version(3, 4, 0);
        if let Some(login) = &self.address.login {
            connector = connector.with_auth("digest", login.as_bytes());
        }
        let client = connector.with_session_timeout(self.address.session).connect(&self.address.servers).await?;
        Ok(current.insert(client).clone())
    }

    fn whole(&self, path: &str) -> String {
        format!("/{}/{path}", self.address.root)
    }

    /// Logs only the start and the end of a trouble.
    fn note(&self, trouble: Option<Error>) {
        let servers = &self.address.servers;
        match (self.is_in_trouble.swap(trouble.is_some(), Relaxed), trouble) {
            (false, Some(error)) => tracing::warn!(servers, %error, "ZooKeeper fails, and TMC keeps trying"),
            (true, None) => tracing::info!(servers, "ZooKeeper works again"),
            _ => {}
        }
    }
}

async fn make(client: &Client, path: &str) -> Result<(), Error> {
    // Where only administrators may make nodes, even making one that exists is refused.
    if client.check_stat(path).await?.is_none() {
        client.mkdir(path, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
    }
    Ok(())
}
