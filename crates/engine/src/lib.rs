//! Runs streams: group commit, check-back, delivery and retention.
//!
//! [`Engine`] starts one task for each stream, and front ends call it through a [`Stream`]. What the engine needs from
//! outside is declared here as [`Store`], [`Destination`], [`Checker`] and [`Clock`].

mod activity;
mod ages;
mod aliases;
mod allowance;
mod archive;
mod bisection;
mod calls;
mod causes;
mod checker;
mod chore;
mod clock;
mod cluster;
mod codec;
mod consuming;
mod destination;
mod direct;
mod engine;
mod handover;
mod jobs;
mod mailbox;
mod marks;
mod measures;
mod overview;
mod query;
mod relocation;
mod rows;
mod runner;
mod salvage;
mod search;
mod spans;
mod state;
pub mod store;
mod stream;
mod subscribing;
mod sweep;
mod verdicts;
mod watched;
mod wiring;

pub use activity::{Activity, Point};
pub use archive::{ARCHIVE_BYTES, Archive};
pub use calls::{Call, Reply, Summary, Target};
pub use causes::{Cause, DeadOnRoute};
pub use checker::{AttachedChecker, Checker};
pub use chore::{Chore, Trouble};
pub use clock::{Clock, SystemClock};
pub use cluster::{
    Census, Connection, Member, Membership, Network, Node, NodeId, NodeState, NodeView, Roster, SourceView,
    Switchboard, Unreachable, node_with,
};
pub use codec::decode_transaction;
pub use consuming::{Receive, Received, Settlement};
pub use destination::{Destination, Parcel, Report};
pub use direct::DirectSent;
pub use engine::{Catalog, Engine, Options};
pub use handover::step_aside_after;
pub use jobs::{Job, JobRequest, JobState, Task};
pub use measures::{CheckHealth, Histogram, LATENCY_BOUNDS_MICROS, Totals, Traffic};
pub use overview::{Counts, GroupOverview, Overview, RouteOverview};
pub use query::{Page, Query};
pub use relocation::{Holding, Progress, move_stream};
pub use salvage::Salvage;
pub use search::{Findings, search};
pub use spans::{Span, Step, Tracer};
pub use store::{Store, StreamName};
pub use stream::Stream;
pub use subscribing::Wish;
pub use sweep::{Deed, Sweep};
pub use wiring::StreamSpec;
