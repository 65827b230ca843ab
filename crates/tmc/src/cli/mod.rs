//! The operators' commands: a noun, then a verb. They call a running server over gRPC.

mod apps;
mod cluster;
mod config;
mod jobs;
mod keys;
pub(crate) mod local_server;
pub(crate) mod offline;
pub(crate) mod output;
pub(crate) mod remote;
mod routes;
mod send;
mod status;
mod tail;
mod txn;
mod views;

use anyhow::anyhow;
use clap::{Args, Subcommand};
use remote::{Remote, RemoteArgs};
use std::time::Duration;
use tmc_engine::{Clock, SystemClock};

#[derive(Subcommand)]
pub enum Command {
    /// Find transactions, and act on one
    Txn(Noun<txn::Verb>),
    /// Find or ack a message by its id
    Message(Noun<txn::MessageVerb>),
    /// Resend or replay many transactions, and follow the progress
    Job(Noun<jobs::Verb>),
    /// List, pause and resume routes
    Route(Noun<routes::RouteVerb>),
    /// List, rewind and delete groups of the built-in queue
    Group(Noun<routes::GroupVerb>),
    /// Send one message
    Send(Plain<send::SendArgs>),
    /// Print messages as they are committed, without consuming them
    Tail(Plain<tail::TailArgs>),
    /// Show how the streams are doing, and what needs a person
    Status(RemoteArgs),
    /// See the nodes of a cluster
    Cluster(Noun<cluster::Verb>),
    /// Check, apply, export and roll back the configuration
    Config(Noun<config::Verb>),
    /// Make, list, rotate and revoke keys
    Key(Noun<keys::Verb>),
    /// List applications, and import them from the CMDB
    App(Noun<apps::Verb>),
    /// Print a script that completes commands in a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Noun<Verb: Subcommand> {
    #[command(subcommand)]
    verb: Verb,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Args)]
pub struct Plain<Own: Args> {
    #[command(flatten)]
    own: Own,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl Command {
    /// `program` describes the whole command line, for completions.
    pub async fn run(self, program: fn() -> clap::Command) -> anyhow::Result<()> {
        // A configuration's errors come one to a line, with its names quoted.
        let escape = if matches!(self, Command::Config(_) | Command::Key(_) | Command::App(_)) {
            output::escaped_lines
        } else {
            output::escaped
        };
        output::finish_with(escape, self.dispatch(program).await)
    }

    async fn dispatch(self, program: fn() -> clap::Command) -> anyhow::Result<()> {
        match self {
            Command::Txn(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Message(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Job(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Route(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Group(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Send(Plain { own, remote }) => own.run(&mut Remote::connect(remote).await?).await,
            Command::Tail(Plain { own, remote }) => own.run(&mut Remote::connect(remote).await?).await,
            Command::Status(remote) => status::run(&mut Remote::connect(remote).await?).await,
            Command::Cluster(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Config(Noun { verb, remote }) => verb.run(remote).await,
            Command::Key(Noun { verb, remote }) => verb.run(remote).await,
            Command::App(Noun { verb, remote }) => verb.run(&mut Remote::connect(remote).await?).await,
            Command::Completions { shell } => {
                // The generator panics if it cannot write, so it does not get the pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut program(), "tmc", &mut script);
                output::print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}

/// Who takes an action, and why.
#[derive(Args)]
pub struct ActorArgs {
    /// Why. It goes on record
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Who. It goes on record [default: your user name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Do not ask before work that cannot be undone
    #[arg(long, short)]
    yes: bool,
}

impl ActorArgs {
    /// Never absent, since a decision without `by` counts as the producer's.
    fn by(&self) -> Option<String> {
        self.by.clone().or_else(|| whoami::username().ok()).or_else(|| Some("unknown".into()))
    }

    fn actor(&self) -> tmc_lifecycle::Actor {
        tmc_lifecycle::Actor { name: self.by().unwrap_or_default(), reason: self.reason.clone() }
    }

    fn confirm(&self, question: &str) -> anyhow::Result<()> {
        if self.yes { Ok(()) } else { output::confirm(question) }
    }
}

pub(crate) fn duration(text: &str) -> anyhow::Result<Duration> {
    crate::text::duration("the value", text).map_err(|error| anyhow!(error.detail.replace('`', "")))
}

/// RFC 3339 for a time, or for a duration that counts back from now.
fn moment(text: &str) -> anyhow::Result<String> {
    if let Ok(ago) = duration(text) {
        return Ok(crate::text::of_time(SystemClock.now() - ago));
    }
    let time = text.trim().parse::<jiff::Timestamp>();
    time.map(|time| time.to_string())
        .map_err(|_| anyhow!("give a time such as 2030-01-31T12:00:00Z, or how long ago, such as 15m"))
}
