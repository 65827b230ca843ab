//! The `tmc` program: the server, its configuration and the commands around it.

mod api;
pub mod config;
mod grpc;
mod http;
pub mod server;
mod text;
