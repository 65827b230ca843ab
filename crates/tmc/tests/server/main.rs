//! The real binary, driven over HTTP and gRPC as its users drive it.

mod access;
mod bad_input;
mod checks;
mod config;
mod consume;
mod contract;
mod delivery;
mod documents;
mod jobs;
mod operators;
mod overload;
mod process;
mod queue;
mod remoting;
mod session;
mod support;
mod unary;
mod wire;
