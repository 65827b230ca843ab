//! Where streams are kept. Each store implements [`tmc_engine::Store`], and `tests/conformance` defines what that means.

pub mod log;
pub mod sql;
