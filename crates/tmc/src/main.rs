use clap::{CommandFactory, Parser, Subcommand};
use std::process::ExitCode;
use tokio::runtime::Runtime;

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
    /// Verify or repair the embedded store, print a database's tables, or move streams
    #[command(subcommand)]
    Store(tmc::store_commands::StoreCommand),
    /// Copy the embedded store, also while the server runs
    Backup(tmc::store_commands::BackupArgs),
    /// Make a data folder from a backup
    Restore(tmc::store_commands::RestoreArgs),
    /// Work with the fence's table in a producer's database
    #[command(subcommand)]
    Fence(tmc::schema_commands::SchemaCommand),
    /// Work with the inbox's table in a consumer's database
    #[command(subcommand)]
    Inbox(tmc::schema_commands::SchemaCommand),
    /// Watch bank transfers survive failing producers, on a server of its own
    Demo(tmc::demo::DemoArgs),
    /// Measure a server's rate and latency, and count losses and duplicates
    Bench(Box<tmc::bench::BenchArgs>),
    #[command(flatten)]
    Client(Box<tmc::cli::Command>),
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(args) => tmc::server::serve(args).await,
        Command::Store(command) => command.run().await,
        Command::Backup(args) => args.run(),
        Command::Restore(args) => args.run(),
        Command::Fence(command) => command.run(tmc_client::schema::FENCE),
        Command::Inbox(command) => command.run(tmc_client::schema::INBOX),
        Command::Demo(args) => tmc::demo::run(args).await,
        Command::Bench(args) => tmc::bench::run(*args).await,
        Command::Client(command) => command.run(Cli::command).await,
    }
}

/// One core is left to the log's writer and the brokers' clients, which have threads of their own.
fn runtime() -> std::io::Result<Runtime> {
    let workers = std::thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()
}

fn main() -> ExitCode {
    // Chosen here, so that a dependency that links a second provider cannot leave rustls without one.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let command = Cli::parse().command;
    match runtime().map_err(Into::into).and_then(|runtime| runtime.block_on(run(command))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
