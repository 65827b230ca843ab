//! The loops of callers and readers, whatever they speak.

use super::Run;
use super::workload::{Stamp, Workload};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tmc_proto::NewTransaction;

const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// Under a fixed rate, starts that are closer than this go together.
const PACER_GRAIN: Duration = Duration::from_micros(100);
/// How long a reader waits for a message before it looks whether the run is over.
pub const READ_WAIT: Duration = Duration::from_millis(200);

/// Takes transactions through their steps, one or one batch at a time.
pub trait Caller: Send + 'static {
    /// Empties `drafts`. For a floor, this is the one thing measured.
    fn prepare(&mut self, drafts: &mut Vec<NewTransaction>) -> impl Future<Output = anyhow::Result<()>> + Send;

    fn commit(&mut self, _ids: &[String]) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }
}

pub trait Reader: Send + Sized + 'static {
    /// Waits up to [`READ_WAIT`] for messages, gives them to [`Run::arrived`], and acks them.
    fn read(&mut self, run: &Arc<Run>) -> impl Future<Output = anyhow::Result<()>> + Send;

    fn close(self) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }
}

pub async fn keep_reading(run: Arc<Run>, mut reader: impl Reader) -> anyhow::Result<()> {
    while !run.is_over.load(Relaxed) {
        if let Err(error) = reader.read(&run).await {
            weather(&run, error).await?;
        }
    }
    reader.close().await
}

/// An error before anything has worked is a fault in the set-up, and ends the run. Later ones are counted.
async fn weather(run: &Run, error: anyhow::Error) -> anyhow::Result<()> {
    if run.ledger.lock().commits == 0 {
        return Err(error);
    }
    run.ledger.lock().failed(&error);
    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
    Ok(())
}

pub async fn keep_calling(run: Arc<Run>, index: u32, mut caller: impl Caller) -> anyhow::Result<()> {
    let (mut workload, mut drafts, mut ids) = (Workload::new(&run, index), Vec::new(), Vec::new());
    while let Some(numbers) = next_turn(&run).await {
        let began = run.now();
        let started = |number| run.args.rate.map_or(began, |rate| planned_start(number, rate));
        drafts.clear();
        drafts.extend(numbers.clone().map(|number| workload.next(&run, number, started(number))));
        ids.resize(drafts.len(), String::new());
        ids.iter_mut().zip(&drafts).for_each(|(id, draft)| id.clone_from(&draft.id));
        if let Err(error) = caller.prepare(&mut drafts).await {
            weather(&run, error).await?;
            continue;
        }
        let prepared = run.now();
        while !run.args.abandon
            && let Err(error) = caller.commit(&ids).await
        {
            weather(&run, error).await?;
        }
        let mut ledger = run.ledger.lock();
        ledger.committed(numbers.clone());
        for number in numbers {
            ledger.prepared(prepared.saturating_sub(started(number)));
            if !run.args.has_consumer() {
                ledger.arrived(Stamp { number, started: started(number), ..Stamp::default() }, run.now());
            }
        }
    }
    Ok(())
}

/// The numbers of a caller's next transactions, once the rate and the backlog allow them.
async fn next_turn(run: &Run) -> Option<Range<u64>> {
    let mut wanted = run.args.batch();
    if run.args.rate.is_some() {
        run.starts.acquire().await.ok()?.forget();
        wanted = 1 + run.starts.forget_permits(wanted as usize - 1) as u64;
    }
    loop {
        let room = {
            let mut ledger = run.ledger.lock();
            let numbers = ledger.issued..(ledger.issued + wanted).min(run.args.count.unwrap_or(u64::MAX));
            if numbers.is_empty() || run.starts.is_closed() {
                drop(ledger);
                run.stop_calling();
                return None;
            }
            if ledger.owed <= run.args.backlog || run.args.due_after().is_some() {
                ledger.issued = numbers.end;
                return Some(numbers);
            }
            run.room.notified()
        };
        room.await;
    }
}

fn planned_start(number: u64, rate: u32) -> Duration {
    Duration::from_secs(number) / rate
}

/// Lets transactions start at a fixed rate. It blocks a thread, since the runtime's timers are a millisecond coarse,
/// which would count as latency.
pub fn pace(run: &Run, rate: u32) {
    let mut allowed = 0;
    while !run.starts.is_closed() {
        let due = (run.now() * rate).as_secs() + 1;
        run.starts.add_permits((due - allowed) as usize);
        allowed = due;
        std::thread::sleep(planned_start(allowed, rate).saturating_sub(run.now()).clamp(PACER_GRAIN, READ_WAIT));
    }
}
