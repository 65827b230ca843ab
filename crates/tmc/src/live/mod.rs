//! The live configuration. What runs is the start-up file with the stored changes laid over it, entry by entry.
//!
//! A [`Startup`] is the file, and a [`Ledger`] is all that is stored. An [`Editor`] turns an [`Operation`] into the
//! next ledger, and each node's [`Follower`] makes its engine run the latest.

mod changing;
mod difference;
mod editor;
mod entries;
mod follower;
mod hazards;
mod home;
mod importing;
mod key_changes;
mod ledger;
mod operation;
mod secrets;
mod snapshot;
mod startup;
mod troubles;

pub use changing::Manner;
pub use editor::{Editor, Proposal, Request};
pub use entries::{Path, to_document, to_settings};
pub use follower::{Follower, keep_following};
pub use importing::{import, keep_importing};
pub use key_changes::Owner;
pub use ledger::Ledger;
pub use operation::Operation;
pub use snapshot::{Snapshot, is_disabled, keys};
pub use startup::{Resolved, Startup};

use tmc_lifecycle::{Code, Error};

pub fn invalid(why: impl Into<String>) -> Error {
    Error::new(Code::InvalidConfiguration, why)
}
