//! `tmc job`.

use super::ActorArgs;
use super::output::{self, Progress, fields, or_dash, table};
use super::remote::{Remote, reply};
use super::txn::Range;
use anyhow::bail;
use clap::{Args, Subcommand};
use std::time::Duration;
use tmc_proto as pb;

const FIRST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_secs(1);

#[derive(Subcommand)]
pub enum Verb {
    /// Resend everything that is dead, or what is dead on a topic or route
    Resend(StartArgs),
    /// Send again what was delivered in a range of time
    #[command(mut_arg("since", |since| since.required(true)))]
    Replay(StartArgs),
    /// List jobs
    List,
    /// Show a job
    Get {
        id: u32,
        /// Follow it until it ends
        #[arg(long)]
        wait: bool,
    },
    /// Stop a job for now
    Pause { id: u32 },
    /// Let a paused job go on
    Resume { id: u32 },
    /// End a job. What it has done stays done
    Cancel { id: u32 },
}

#[derive(Args)]
pub struct StartArgs {
    #[command(flatten)]
    range: Range,
    /// Transactions a second [default: 1000]
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Return once the job has started
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    actor: ActorArgs,
}

impl Verb {
    pub async fn run(self, remote: &mut Remote) -> anyhow::Result<()> {
        let (stream, mut calls) = (remote.stream.clone(), remote.operations.clone());
        let named = |id| pb::JobRequest { stream, id };
        let (job, wait) = match self {
            Verb::List => {
                let list = reply(calls.list_jobs(remote.streams())).await?;
                return remote.show(&list, |list| listing(&list.jobs));
            }
            Verb::Resend(args) => args.start(remote, "resend").await?,
            Verb::Replay(args) => {
                let since = or_dash(&args.range.since);
                args.actor
                    .confirm(&format!("Send again what was prepared since {since}? Consumers get duplicates."))?;
                args.start(remote, "replay").await?
            }
            Verb::Get { id, wait } => (reply(calls.get_job(named(id))).await?, wait),
            Verb::Pause { id } => (reply(calls.pause_job(named(id))).await?, false),
            Verb::Resume { id } => (reply(calls.resume_job(named(id))).await?, false),
            Verb::Cancel { id } => (reply(calls.cancel_job(named(id))).await?, false),
        };
        let job = if wait { follow(remote, job).await? } else { job };
        remote.show(&job, details)?;
        if wait && job.state != "done" {
            bail!("job {} was {}", job.id, job.state);
        }
        Ok(())
    }
}

impl StartArgs {
    /// Gives the job, and whether to follow it.
    async fn start(self, remote: &mut Remote, task: &str) -> anyhow::Result<(pb::Job, bool)> {
        let StartArgs { range: Range { topic, route, since, until }, rate, no_wait, actor } = self;
        remote.infer_stream(topic.as_deref(), route.as_deref()).await?;
        let (stream, task, by, reason) = (remote.stream.clone(), task.into(), actor.by(), actor.reason);
        let request =
            pb::StartJobRequest { stream, task, topic, route, since, until, rate, by, reason, ..<_>::default() };
        Ok((reply(remote.operations.start_job(request)).await?, !no_wait))
    }
}

async fn follow(remote: &mut Remote, mut job: pb::Job) -> anyhow::Result<pb::Job> {
    output::note(&format!("Job {} runs on the server, and goes on if you leave.", job.id));
    let (mut progress, mut gap) = (Progress::default(), FIRST_POLL);
    while matches!(&*job.state, "running" | "paused") {
        let trouble = job.error.as_ref().map(|error| format!("; trying again after: {error}")).unwrap_or_default();
        progress.show(&format!("{}: {} transactions{trouble}", job.state, done(&job)));
        tokio::time::sleep(gap).await;
        gap = LONGEST_POLL.min(2 * gap);
        job = reply(remote.operations.get_job(pb::JobRequest { stream: job.stream, id: job.id })).await?;
    }
    Ok(job)
}

fn done(job: &pb::Job) -> String {
    match job.total {
        Some(total) if job.state != "done" => format!("{} of at most {total}", job.done),
        _ => job.done.to_string(),
    }
}

pub fn listing(jobs: &[pb::Job]) -> String {
    let row = |it: &pb::Job| {
        let pb::Job { stream, task, state, started_at, by, .. } = it.clone();
        [it.id.to_string(), stream, task, state, done(it), started_at, by, or_dash(&it.error)]
    };
    table(&["JOB", "STREAM", "TASK", "STATE", "DONE", "STARTED", "BY", "ERROR"], jobs.iter().map(row))
}

pub fn details(job: &pb::Job) -> String {
    let it = job.clone();
    fields([
        ("job", Some(it.id.to_string())),
        ("stream", Some(it.stream)),
        ("task", Some(it.task)),
        ("state", Some(it.state)),
        ("done", Some(done(job))),
        ("reached", it.reached),
        ("error", it.error),
        ("topic", it.topic),
        ("route", it.route),
        ("since", it.since),
        ("until", it.until),
        ("rate", Some(format!("{} a second", it.rate))),
        ("started", Some(it.started_at)),
        ("by", Some(it.by)),
        ("reason", it.reason),
    ])
}
