//! The `tmc` program: the server, its configuration and the commands around it.

mod api;
pub mod bench;
pub mod cli;
pub mod config;
mod console;
mod data_source_commands;
pub mod demo;
mod dubbo;
mod grpc;
mod http;
mod live;
mod monitoring;
mod rocketmq;
pub mod schema_commands;
pub mod server;
pub mod store_commands;
mod text;
