//! Which providers there are, and in which order to try them.

use super::{classic, triple};
use crate::Secret;
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tmc_dubbo::{Provider, Service};
use tmc_zookeeper::{Address, ZooKeeper};

pub const LIST_WITHIN: Duration = Duration::from_secs(2);
/// How long a provider that failed is asked only after all others.
const SUSPICION: Duration = Duration::from_secs(30);
const MAX_PROVIDERS: usize = 64;

pub struct Providers {
    registry: Option<Arc<ZooKeeper>>,
    /// While the registry is down, those that it listed last.
    known: Mutex<Vec<Arc<Peer>>>,
    turn: AtomicUsize,
}

pub(super) struct Peer {
    pub provider: Provider,
    pub classic: classic::Line,
    pub triple: triple::Line,
    suspect_since: Mutex<Option<Instant>>,
}

impl Peer {
    fn new(provider: Provider) -> Arc<Peer> {
        let (classic, triple, suspect_since) = Default::default();
        Arc::new(Peer { provider, classic, triple, suspect_since })
    }

    pub fn set_suspect(&self, is_suspect: bool) {
        *self.suspect_since.lock() = is_suspect.then(Instant::now);
    }
}

impl Providers {
    pub fn registered_at(registry: Address) -> Providers {
        Providers { registry: Some(ZooKeeper::at(registry)), known: Mutex::default(), turn: 0.into() }
    }

    /// As in Dubbo, semicolons separate the URLs.
    pub fn listed_in(urls: &Secret) -> Result<Providers, String> {
        let known: Option<_> = urls.expose().split(';').map(|url| Provider::from_url(url).map(Peer::new)).collect();
        let known = known.ok_or("must be dubbo://HOST:PORT or tri://HOST:PORT, or several with `;` between")?;
        Ok(Providers { registry: None, known: Mutex::new(known), turn: 0.into() })
    }

    /// Each check starts with another, so that what one does not know is put to the next.
    pub(super) async fn in_turn(&self, service: &Service) -> Result<Vec<Arc<Peer>>, String> {
        let refreshed = self.refresh(service).await;
        let mut peers = self.known.lock().clone();
        let Some(first) = self.turn.fetch_add(1, Relaxed).checked_rem(peers.len()) else {
            return refreshed.map(|()| peers);
        };
        peers.rotate_left(first);
        peers.sort_by_cached_key(|peer| peer.suspect_since.lock().filter(|since| since.elapsed() < SUSPICION));
        Ok(peers)
    }

    async fn refresh(&self, service: &Service) -> Result<(), String> {
        let Some(registry) = &self.registry else { return Ok(()) };
        let names = tokio::time::timeout(LIST_WITHIN, registry.children(&service.providers_node())).await;
        let names = names.map_err(|_| format!("ZooKeeper did not list the providers within {LIST_WITHIN:?}"))??;
        let listed = names.iter().filter_map(|name| Provider::from_node_name(name));
        let listed = BTreeSet::from_iter(listed.filter(|provider| service.is_offered_by(provider)));
        let mut known = self.known.lock();
        let peer =
            |provider| known.iter().find(|it| it.provider == provider).cloned().unwrap_or_else(|| Peer::new(provider));
        *known = listed.into_iter().take(MAX_PROVIDERS).map(peer).collect();
        Ok(())
    }
}
