//! Finding the ledger as a server starts: bringing it to where the start-up file now has it kept, and taking up the
//! file's edits of entries that were changed live.

use super::entries::Entries;
use super::ledger::{Ledger, Override};
use super::{Startup, difference, secrets};
use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use futures_util::future::join_all;
use std::path::Path;
use std::sync::Arc;
use tmc_engine::Archive;
use tmc_lifecycle::Actor;
use tmc_stores::log::LogStore;

/// Each try that fails means that another node's change has succeeded.
const TRIES: usize = 20;

/// Where a ledger can be. The embedded store is opened only to write, since another process may have it.
enum Place<'a> {
    Sql(&'a str, Arc<dyn Archive>),
    Embedded(&'a Path),
}

impl Place<'_> {
    async fn read(&self) -> anyhow::Result<Option<(u64, Bytes)>> {
        match self {
            Place::Sql(name, store) => {
                let unusable =
                    || format!("the data source {name:?}, which keeps the live configuration, cannot be read");
                store.read(0).await.with_context(unusable)
            }
            Place::Embedded(folder) => Ok(LogStore::archived_in(folder)?),
        }
    }

    async fn replace(&self, from: u64, to: u64, value: Bytes) -> anyhow::Result<bool> {
        match self {
            Place::Sql(_, store) => Ok(store.replace(from, to, value).await?),
            Place::Embedded(folder) => {
                let store = LogStore::open(folder)?;
                let replaced = store.replace(from, to, value).await;
                store.close().await;
                Ok(replaced?)
            }
        }
    }
}

impl Startup {
    fn home_in<'a>(&'a self, data: &'a Path) -> Place<'a> {
        self.home().map_or(Place::Embedded(data), |(name, home)| Place::Sql(name, home.store.clone()))
    }

    /// `data` is the embedded store's folder.
    pub async fn find_ledger(&self, data: &Path) -> anyhow::Result<Ledger> {
        let home = self.home_in(data);
        let mut stored = home.read().await?;
        if let Place::Sql(name, _) = home
            && stored.as_ref().is_none_or(|(_, value)| Ledger::is_forwarding_note(value))
            && let Some((old, (version, value))) = self.left_behind(name, data).await
        {
            home.replace(stored.map_or(0, |(version, _)| version), version, value).await?;
            let unmarked = "the live configuration has a new home, and its old one cannot be told so";
            old.replace(version, version + 1, Ledger::forwarding_note(name)).await.context(unmarked)?;
            stored = home.read().await?;
        }
        stored.map_or(Ok(Ledger::default()), Ledger::decode).map_err(|error| anyhow!(error.detail))
    }

    async fn left_behind<'a>(&'a self, home: &str, data: &'a Path) -> Option<(Place<'a>, (u64, Bytes))> {
        let others = self.data_sources.iter().filter(|(name, _)| *name != home);
        let places = others.map(|(name, other)| Place::Sql(name, other.store.clone())).chain([Place::Embedded(data)]);
        let found =
            join_all(places.map(async |place| Some((place.read().await.ok()??, place)))).await.into_iter().flatten();
        let ledgers = found.filter(|((_, value), _)| !Ledger::is_forwarding_note(value));
        ledgers.max_by_key(|((version, _), _)| *version).map(|(stored, place)| (place, stored))
    }

    /// [`Startup::find_ledger`], with the file's edits stored as a version of their own, so that all nodes follow them.
    /// Edits that make the configuration invalid are not stored.
    pub async fn take_up_ledger(&self, data: &Path) -> anyhow::Result<Ledger> {
        for _ in 0..TRIES {
            let mut ledger = self.find_ledger(data).await?;
            let version = ledger.version;
            self.take_up_edits(&mut ledger);
            if ledger.version == version
                || self.resolve(&ledger).is_err()
                || self.home_in(data).replace(version, ledger.version, ledger.encode()?).await?
            {
                return Ok(ledger);
            }
        }
        bail!("other changes to the configuration keep coming first")
    }

    fn take_up_edits(&self, ledger: &mut Ledger) {
        let (before, mut changes, mut differences) = (self.overlaid(&ledger.overrides), Vec::new(), Vec::new());
        for known @ Override { path, seen, .. } in
            ledger.overrides.iter().filter(|it| self.has_file && !self.keeps(&it.path))
        {
            let (in_file, file) = (secrets::digest(self.entries.get(path)), (&self.entries, &self.shown));
            let next = match seen.iter().position(|digest| *digest == in_file) {
                Some(0) => continue,
                // The file has caught up with a live change, which may not be the latest.
                Some(at) => Override { seen: seen[at..].into(), ..known.clone() },
                None => {
                    differences.push(difference::of_entry(path, (&before, &Entries::new()), file));
                    self.override_of(path, file, vec![in_file])
                }
            };
            changes.push((path.clone(), Some(next)));
        }
        if !changes.is_empty() {
            ledger.revise(("start", &Actor { name: "the start-up file".into(), reason: None }), &differences, changes);
        }
    }
}
