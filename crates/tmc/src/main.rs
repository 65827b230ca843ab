use clap::{Parser, Subcommand};
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A transactional message center: messages go out exactly when your database commits.
#[derive(Parser)]
#[command(name = "tmc", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(tmc::server::ServeArgs),
    /// Work with the configuration
    #[command(subcommand)]
    Config(tmc::config::ConfigCommand),
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => tmc::server::serve(args).await,
        Command::Config(command) => command.run(),
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    // Chosen here, so that a dependency that links a second provider cannot leave rustls without one.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    match run(Cli::parse().command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
