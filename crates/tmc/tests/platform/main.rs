//! The real binary as a shared platform: keys and roles, live configuration, quotas, environments and the CMDB.

mod cmdb;
mod command;
mod copies;
mod keys;
mod live;
mod permissions;
mod quotas;
mod secrets;
#[expect(dead_code, reason = "these tests use a part of it")]
#[path = "../server/support.rs"]
mod support;
