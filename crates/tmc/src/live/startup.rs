//! The start-up file, and what it comes to with live changes laid over it.

use super::entries::{self, Entries, Path};
use super::ledger::{Ledger, Override};
use super::{invalid, secrets};
use crate::config::{self, Config, DataSource, MAIN, Problem, Usual, problems};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use tmc_engine::Archive;
use tmc_lifecycle::Error;
use tmc_stores::log::LogStore;

pub struct Startup {
    folder: PathBuf,
    /// Without a file, nothing was edited, however much is missing.
    pub(super) has_file: bool,
    pub(super) entries: Entries,
    pub(super) shown: Entries,
    pub data_sources: BTreeMap<String, DataSource>,
}

/// One version of the configuration.
pub struct Resolved {
    pub config: Config,
    pub entries: Entries,
    /// The same entries with their secrets hidden.
    pub shown: Entries,
}

impl Startup {
    pub fn load(file: Option<&std::path::Path>) -> anyhow::Result<Startup> {
        let (text, file) = (file.map_or(Ok(String::new()), config::text_of)?, file.unwrap_or("".as_ref()));
        let Config { data_sources, .. } = Config::parse(&text, file)?;
        let mut entries = entries::of_document(entries::parse("the file", text.trim_start_matches('\u{feff}'))?);
        secrets::hash_keys(&mut entries);
        let startup = Startup {
            has_file: !text.is_empty(),
            folder: file.parent().unwrap_or(file).into(),
            entries,
            shown: Entries::new(),
            data_sources,
        };
        Ok(Startup { shown: startup.resolve(&Ledger::default())?.shown, ..startup })
    }

    /// The data source that keeps the ledger. With none, the embedded store does.
    pub fn home(&self) -> Option<(&String, &DataSource)> {
        self.data_sources.get_key_value(MAIN).or(self.data_sources.first_key_value())
    }

    pub fn archive(&self, embedded: Option<Arc<LogStore>>) -> Option<Arc<dyn Archive>> {
        self.home().map(|(_, home)| home.store.clone() as _).or(embedded.map(|store| store as _))
    }

    /// Whether only this file can set the entry.
    pub fn keeps(&self, path: &Path) -> bool {
        entries::is_fixed(path) || self.home().is_some_and(|(home, _)| *path == Path::of(["data_sources", home]))
    }

    /// An override of something whose stream or application the file no longer has is left out.
    pub(super) fn overlaid(&self, overrides: &[Override]) -> Entries {
        let mut entries = self.entries.clone();
        for Override { path, value, .. } in overrides.iter().filter(|it| !self.keeps(&it.path)) {
            let Some(value) = value else {
                entries.shift_remove(path);
                continue;
            };
            let followed = self.entries.get(path).map(|in_file| secrets::follow_references(value, in_file));
            entries.insert(path.clone(), followed.unwrap_or_else(|| value.clone()));
        }
        let is_whole =
            |path: &&Path| std::iter::successors(path.parent(), Path::parent).all(|it| entries.contains_key(&it));
        entries::with_an_app(entries.keys().filter(is_whole).map(|it| (it.clone(), entries[it].clone())).collect())
    }

    pub(super) fn assemble(&self, entries: Entries) -> Result<Resolved, Vec<Problem>> {
        let usual = if self.data_sources.is_empty() { Usual::Embedded } else { Usual::Main };
        let (config, shown) = Config::assemble(&entries::to_document(&entries), &self.folder, usual)?;
        Ok(Resolved { config, entries, shown: entries::of_document(shown) })
    }

    /// Reads files, and takes a while for a large configuration.
    pub fn resolve(&self, ledger: &Ledger) -> Result<Resolved, Error> {
        let name = format!("version {} of the configuration", ledger.version);
        self.assemble(self.overlaid(&ledger.overrides)).map_err(|problems| invalid(problems::by_path(&name, &problems)))
    }

    /// What to store for an entry that is to have the value in `next`.
    pub(super) fn override_of(&self, path: &Path, (next, shown): (&Entries, &Entries), seen: Vec<String>) -> Override {
        let value = match (next.get(path), shown.get(path), self.entries.get(path)) {
            (Some(clear), Some(shown), Some(in_file)) => Some(secrets::refer_to_file(clear, shown, in_file)),
            (wanted, ..) => wanted.cloned(),
        };
        Override { path: path.clone(), value, seen }
    }
}
