//! `tmc bench`: drives a server, and counts at the consumer.

mod ledger;
mod load;
mod options;
mod report;
mod via;
mod workload;

pub use options::BenchArgs;

use crate::cli::local_server::{LocalServer, until_interrupted};
use crate::cli::output::{self, Progress};
use anyhow::{Context, bail};
use ledger::Ledger;
use parking_lot::Mutex;
use report::Report;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use tmc_client::{Client, Verdict};
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinSet;
use tokio::time::sleep;

const PROGRESS_GAP: Duration = Duration::from_secs(1);

type Tasks = JoinSet<anyhow::Result<()>>;

/// What the callers and readers of one run share.
pub struct Run {
    args: BenchArgs,
    id: u64,
    name: String,
    topic: String,
    /// Set by the first look at the clock, so that setting up does not count.
    began: OnceLock<Instant>,
    ledger: Mutex<Ledger>,
    /// The starts that a fixed rate allows. With or without one, closing it stops the callers.
    starts: Semaphore,
    /// Rung when the backlog has shrunk.
    room: Notify,
    is_over: AtomicBool,
}

impl Run {
    fn new(args: BenchArgs) -> Run {
        let id = fastrand::u64(..);
        let ledger = Mutex::new(Ledger::new(id, args.order_keys.unwrap_or(0), args.due_after().unwrap_or_default()));
        let (name, topic, starts) = (format!("bench-{id:016x}"), args.topic_for(id), Semaphore::new(0));
        let (began, room, is_over) = Default::default();
        Run { args, id, name, topic, began, ledger, starts, room, is_over }
    }

    fn now(&self) -> Duration {
        self.began.get_or_init(Instant::now).elapsed()
    }

    /// Where the messages come out.
    fn target(&self) -> &str {
        self.args.target.as_ref().unwrap_or(&self.topic)
    }

    fn arrived<Body: AsRef<[u8]>>(&self, bodies: impl IntoIterator<Item = Body>) {
        let Some(began) = self.began.get() else { return };
        let (now, mut ledger) = (began.elapsed(), self.ledger.lock());
        let was_full = ledger.owed > self.args.backlog;
        bodies.into_iter().for_each(|body| ledger.body_arrived(body.as_ref(), now));
        if was_full && ledger.owed <= self.args.backlog {
            self.room.notify_waiters();
        }
    }

    fn stop_calling(&self) {
        let _ledger = self.ledger.lock();
        self.starts.close();
        self.room.notify_waiters();
    }
}

pub async fn run(args: BenchArgs) -> anyhow::Result<()> {
    // A runtime of its own, since one thread costs the least when the server shares the machine.
    let mut runtime = match args.threads {
        1 => tokio::runtime::Builder::new_current_thread(),
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let benching = tokio::task::spawn_blocking(move || {
        let runtime = runtime.worker_threads(args.threads.into()).enable_all().build()?;
        let result = runtime.block_on(until_interrupted(bench(Arc::new(Run::new(args)))));
        runtime.shutdown_background();
        result
    });
    output::finish(benching.await?)
}

async fn bench(run: Arc<Run>) -> anyhow::Result<()> {
    let args = &run.args;
    let own_server = match (&args.server, args.floor) {
        (None, None) => Some(LocalServer::start(&via::server_config(&run)).await?),
        _ => None,
    };
    let client = match &own_server {
        Some(server) => Some(args.access.plain_client(&server.address)?),
        None => args.server.as_ref().map(|address| args.access.client(address)).transpose()?,
    };
    let starting = async {
        let readers = via::start_readers(&run, client.as_ref()).await?;
        anyhow::Ok((readers, via::start_callers(&run, client.as_ref()).await?))
    };
    let (mut readers, callers) = tokio::time::timeout(args.patience, starting).await.context("cannot set up")??;
    if let Some(rate) = args.rate {
        let run = run.clone();
        std::thread::spawn(move || load::pace(&run, rate));
    }
    let has_stalled = tokio::select! {
        driven = drive(&run, callers, client.as_ref()) => driven.map(|()| false)?,
        Err(error) = join(&mut readers) => return Err(error),
        () = watch(&run) => true,
    };
    run.is_over.store(true, Relaxed);
    if !has_stalled && let Ok(Err(error)) = tokio::time::timeout(args.patience, join(&mut readers)).await {
        run.ledger.lock().failed(&error);
    }
    let report = Report::of(&run);
    let printed = if args.json { output::print_json(&report) } else { output::print(report.text()) };
    report.verdict()?;
    if has_stalled {
        bail!("the run made no progress for {:?}", args.patience);
    }
    printed
}

async fn join(tasks: &mut Tasks) -> anyhow::Result<()> {
    while let Some(ended) = tasks.join_next().await {
        ended??;
    }
    Ok(())
}

/// Returns when the callers have stopped and all that they committed has arrived.
async fn drive(run: &Run, mut callers: Tasks, client: Option<&Client>) -> anyhow::Result<()> {
    let args = &run.args;
    let timing = async {
        if args.has_window() {
            sleep(args.warm_up).await;
            run.ledger.lock().open_window(run.now());
            sleep(args.seconds).await;
            run.ledger.lock().close_window(run.now());
            run.stop_calling();
        } else if args.count.is_none() {
            sleep(args.seconds).await;
            run.stop_calling();
        }
        Ok(())
    };
    tokio::try_join!(timing, join(&mut callers))?;
    let mut _checker = None;
    if let Some(client) = client.filter(|_| args.abandon) {
        run.ledger.lock().due_from = run.now();
        let name = run.name.clone();
        let check = move |check: tmc_client::Check| {
            std::future::ready(Ok(if check.origin() == Some(&name) { Verdict::Commit } else { Verdict::Unknown }))
        };
        _checker = Some(via::producer(run, client).checker(check).check_concurrency(1024).connect().await?);
    }
    while run.ledger.lock().owed > 0 {
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

/// Shows progress, and returns when there has been none for too long.
async fn watch(run: &Run) {
    let patience = run.args.patience + run.args.due_after().unwrap_or_default();
    let (mut progress, mut before, mut moved_at) = (Progress::default(), (0, 0), Duration::ZERO);
    loop {
        let from = run.now();
        sleep(PROGRESS_GAP).await;
        let (now, ledger) = (run.now(), run.ledger.lock());
        let Ledger { commits, arrivals, owed, errors, .. } = *ledger;
        drop(ledger);
        let rate = (arrivals - before.1) as f64 / (now - from).as_secs_f64();
        let time = now.as_secs();
        progress
            .show(&format!("{time:>4} s  {rate:>8.0} a second  {arrivals} done  {owed} on the way  {errors} errors"));
        if std::mem::replace(&mut before, (commits, arrivals)) != (commits, arrivals) {
            moved_at = now;
        } else if now - moved_at >= patience {
            return;
        }
    }
}
