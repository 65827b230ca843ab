//! The real binary, driven over HTTP and gRPC as its users drive it.

mod access;
mod alerts;
mod bad_input;
mod checks;
mod config;
mod consume;
mod contract;
mod delivery;
mod documents;
mod insight;
mod jobs;
mod logs;
mod metrics;
mod operators;
mod overload;
mod process;
mod queue;
mod remoting;
mod session;
mod support;
mod tls;
mod traces;
mod unary;
mod wire;
