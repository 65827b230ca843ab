//! Several real nodes on real databases.

mod alerts;
mod faults;
mod forwarding;
mod live;
#[path = "../durability/load.rs"]
mod load;
mod logs;
mod moving;
mod nodes;
mod prometheus;
mod sources;
#[expect(dead_code, reason = "these tests use a part of it")]
#[path = "../server/support.rs"]
mod support;
mod tls;
