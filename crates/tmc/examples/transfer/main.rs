//! Moves money between two PostgreSQL databases through TMC and a broker. `docs/rust-sdk.md` shows how to run it.

mod program;

use clap::Parser;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    program::Command::parse().run().await
}
