//! Several nodes on shared data sources. `docs/cluster.md` tells what users see.
//!
//! For each data source a *keeper* beats, reads the roster and gives each stream its [`Duty`]. The stream's *seat* runs
//! it while the duty says so. Otherwise producers' calls wait in its *lobby* and go to the owner in batches, and every
//! other call is a *question* that is put to the owner by itself. None of this carries safety: the store's epoch does.

mod checkers;
mod clock;
mod forms;
mod host;
mod keeper;
mod link;
mod lobby;
mod notice;
mod peers;
mod plan;
pub(crate) mod questions;
mod roster;
mod seat;
mod source;
mod switchboard;
mod wire;

pub(crate) use forms::Leases;
pub(crate) use host::host;
pub(crate) use keeper::Keeper;
pub(crate) use lobby::Party;
pub use notice::node_with;
pub use roster::{Census, Member, Node, NodeId, Roster};
pub(crate) use seat::{Duty, OWNERLESS, Seat, seats};
pub(crate) use source::{Me, Source, Tenancy};
pub use source::{Membership, NodeState, NodeView, SourceView};
pub use switchboard::Switchboard;
pub(crate) use switchboard::Switchboards;
pub use wire::{Connection, Network, Unreachable};

use std::time::Duration;

/// How long a call waits for its stream to have an owner. It outlasts a frozen owner's lease.
const PATIENCE: Duration = Duration::from_secs(8);
/// Between two tries at finding the owner.
const RETRY_GAP: Duration = Duration::from_millis(20);
