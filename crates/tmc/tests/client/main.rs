//! The Rust SDK and the commands built on it, against the real binary. A fake server only adds bad replies.

mod bench;
mod checker;
mod cli;
mod cli_txn;
mod closure;
mod consumer;
mod demo;
mod fake;
mod odd_replies;
mod producer;
mod support;
mod tls;
