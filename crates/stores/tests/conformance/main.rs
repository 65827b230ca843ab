//! What it means to be a store. Each store runs every case of `cases` and `sizes`.

mod archive;
mod cases;
mod model;
mod sizes;

use std::sync::Arc;
use tmc_engine::Store;
use tmc_stores::log::{Folder, LogError, LogStore, Tuning};

/// One data source, which outlasts the stores opened on it.
trait Subject {
    /// Ends the store that was opened before, as a crash would, and opens it again.
    async fn open(&mut self) -> Arc<dyn Store>;

    /// Waits until the stream that the cases use has been moved to where the store keeps things for good.
    async fn settle(&self) {}
}

struct Embedded {
    folder: tempfile::TempDir,
    store: Option<Arc<LogStore>>,
}

impl Subject for Embedded {
    async fn open(&mut self) -> Arc<dyn Store> {
        self.store = None;
        // The folder stays locked until the last store's background jobs have ended.
        let folder = loop {
            match Folder::lock(self.folder.path()) {
                Err(LogError::InUse(_)) => tokio::time::sleep(std::time::Duration::from_millis(5)).await,
                locked => break locked.unwrap(),
            }
        };
        let tuning = Tuning {
            segment_bytes: 16 << 10,
            merge_width: 2,
            garbage_bytes: 1 << 10,
            zeroed_bytes: 4 << 10,
            ..Tuning::default()
        };
        self.store.insert(LogStore::open_on(Arc::new(folder), tuning, 1).unwrap()).clone()
    }
}

macro_rules! conforms {
    ($name:ident, $subject:expr $(, $more:ident :: $case:ident)*) => {
        mod $name {
            use super::*;
            tests!($subject;
                cases::a_stale_owner_cannot_write,
                cases::ids_and_keys_are_kept_byte_for_byte,
                cases::streams_do_not_see_each_other,
                cases::a_reused_id_leads_to_the_latest,
                cases::purging_forgets_only_what_has_expired,
                cases::a_revived_transaction_outlasts_a_purge,
                cases::random_work_agrees_with_a_model,
                sizes::a_load_stops_at_its_budget_but_never_before_the_first,
                sizes::large_values_are_kept_whole,
                sizes::one_call_answers_many_scans_and_keys
                $(, $more::$case)*);
        }
    };
}

macro_rules! tests {
    ($subject:expr; $($module:ident :: $case:ident),*) => {
        $(#[tokio::test]
        async fn $case() {
            $module::$case($subject).await;
        })*
    };
}

conforms!(embedded, Embedded { folder: tempfile::tempdir().unwrap(), store: None });

#[tokio::test]
async fn the_embedded_store_keeps_the_configuration() {
    let folder = tempfile::tempdir().unwrap();
    archive::one_of_many_rivals_replaces_the_configuration(LogStore::open(folder.path()).unwrap()).await;
}

#[cfg(feature = "services")]
mod sql;
