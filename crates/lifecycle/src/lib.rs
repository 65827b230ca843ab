//! The rules of a transaction's life. Nothing here does I/O, waits or reads a clock.
//!
//! [`Rules`] holds a stream's policy and lanes. [`Rules::admit`] starts a [`Transaction`] and [`Rules::apply`] moves
//! it on. `tests/table.rs` is the specification: every state against every command.

mod causes;
mod checks;
mod command;
mod decisions;
mod deliveries;
mod error;
mod fence_rows;
mod filter;
mod health;
mod lanes;
pub mod limits;
mod message;
mod operations;
mod policy;
mod queue;
mod quota;
pub mod rocketmq;
mod rules;
mod shared_keys;
mod time;
mod timeline;
mod trace;
mod transaction;

pub use checks::Answer;
pub use command::{Action, Actor, Attempt, Command, Decider, Outcome, Scope, Verdict};
pub use error::{Code, Error, Kind};
pub use fence_rows::FenceRetention;
pub use filter::{Filter, FilterText};
pub use health::{Outage, RouteHealth};
pub use lanes::{Group, Lane, LaneId, LaneKind, Lanes};
pub use message::{Content, Message, MessageId, Prepare, Record, Schedule};
pub use policy::{Confirm, GroupRule, Policy, Retry, RouteRule};
pub use quota::{Meter, Quota};
pub use rules::{Applied, Rules};
pub use shared_keys::Sibling;
pub use time::Time;
pub use timeline::{Event, Happening, shortened};
pub use trace::{TRACEPARENT, TRACESTATE, TraceContext};
pub use transaction::{Conflict, Decision, Delivery, DeliveryState, Offset, State, Status, Transaction};
