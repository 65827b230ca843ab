//! Operators' work on many transactions. A job is paced, stores its progress, and goes on after a restart.

use crate::cluster::questions;
use crate::mailbox::Work;
use crate::marks::List;
use crate::query::dead_of;
use crate::{Deed, Query, Stream, Sweep};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;
use tmc_lifecycle::{Action, Actor, Code, Command, Decider, Error, Scope, State, Time, Transaction, limits};
use tokio::sync::oneshot;

const STEPS_PER_SECOND: u32 = 10;
const AFTER_ERROR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    ResendDead,
    /// Sends again what was delivered.
    Replay,
    /// Finishes the messages that waited for a group that was deleted.
    ForgetGroup,
    Sweep(Box<Sweep>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobRequest {
    pub task: Task,
    pub actor: Actor,
    pub topic: Option<String>,
    pub route: Option<String>,
    /// By time of prepare. A job never reaches past its own start.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// Transactions a second.
    pub rate: u32,
}

impl JobRequest {
    pub fn new(task: Task, actor: Actor) -> JobRequest {
        let rate = if task == Task::ForgetGroup { 100_000 } else { 1000 };
        JobRequest { task, actor, topic: None, route: None, since: None, until: None, rate }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobState {
    Running,
    Paused,
    Done,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub id: u32,
    pub request: JobRequest,
    pub state: JobState,
    pub started_at: Time,
    /// Transactions changed so far.
    pub done: u64,
    /// About how many will be, where that is known.
    pub total: Option<u64>,
    /// The time of prepare that it has got to.
    pub reached: Option<Time>,
    /// Why the last step failed. The step is tried again.
    pub error: Option<String>,
    pub(crate) scope: Scope,
    /// The listings left to go through, and the place in the first.
    pub(crate) passes: Vec<Pass>,
    pub(crate) cursor: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Pass {
    All,
    State(State),
    /// Finished transactions that a group is reading again.
    Rereads,
    Conflicts,
}

impl Job {
    pub fn has_ended(&self) -> bool {
        matches!(self.state, JobState::Done | JobState::Cancelled)
    }

    pub fn sweep(&self) -> Option<&Sweep> {
        if let Task::Sweep(sweep) = &self.request.task { Some(sweep) } else { None }
    }

    fn query(&self) -> Query {
        let request = &self.request;
        Query {
            state: if let Some(&Pass::State(state)) = self.passes.first() { Some(state) } else { None },
            topic: request.topic.clone(),
            route: request.route.clone().filter(|_| request.task != Task::ForgetGroup),
            cause: self.sweep().and_then(|sweep| sweep.cause.clone()),
            conflict: (self.passes.first() == Some(&Pass::Conflicts)).then_some(true),
            since: request.since,
            until: Some(request.until.unwrap_or(Time::MAX).min(Time(self.started_at.0 + 1))),
            oldest_first: true,
            limit: (request.rate.div_ceil(STEPS_PER_SECOND) as usize).min(limits::PAGE),
            cursor: self.cursor.clone(),
            ..Query::default()
        }
    }

    /// The transactions to act on, under the message that the action is narrowed to, if it is.
    fn targets(&self, found: &[Transaction]) -> BTreeMap<Option<u16>, Vec<u64>> {
        let found = found.iter().filter(|it| !self.sweep().is_some_and(|sweep| sweep.is_too_new(it)));
        let Some(cause) = self.sweep().and_then(|sweep| sweep.cause.as_deref()) else {
            return [(None, found.map(|transaction| transaction.record.seq).collect())].into();
        };
        let mut targets = BTreeMap::<_, Vec<_>>::new();
        for transaction in found {
            for dead in dead_of(transaction, self.scope.lane, cause) {
                targets.entry(Some(dead.message)).or_default().push(transaction.record.seq);
            }
        }
        targets
    }

    fn command(&self, message: Option<u16>) -> Command {
        let actor = Box::new(self.request.actor.clone());
        let action = match &self.request.task {
            Task::ResendDead => Action::ResendDead,
            Task::Replay => Action::Replay,
            Task::ForgetGroup => return Command::Review,
            Task::Sweep(sweep) => match sweep.deed {
                Deed::Decide(outcome) => return Command::Decide { outcome, by: Decider::Operator(actor) },
                Deed::Operate(action) => action,
            },
        };
        Command::Operate { action, actor, scope: Scope { message, ..self.scope.clone() } }
    }
}

impl Stream {
    pub async fn start_job(&self, request: JobRequest) -> Result<Job, Error> {
        request.actor.validate()?;
        request
            .topic
            .as_deref()
            .map_or(Ok(()), |topic| limits::name("topic", topic).and_then(|()| self.wiring().has_route_for(topic)))?;
        if let Task::Sweep(sweep) = &request.task {
            sweep.validate(&request)?;
        }
        if request.rate == 0 {
            return Err(Error::new(Code::InvalidField, "`rate` must be above zero"));
        }
        if request.task == Task::Replay
            && request.since.is_none_or(|since| request.until.is_some_and(|until| until <= since))
        {
            return Err(Error::new(Code::InvalidField, "a replay needs `since`, and it must be before `until`"));
        }
        self.ask(questions::StartJob { request }).await
    }

    pub(crate) async fn start_job_here(&self, request: JobRequest) -> Result<Job, Error> {
        self.control(|state, now| state.start_job(request, now)).await
    }

    pub async fn job(&self, id: u32) -> Result<Job, Error> {
        self.ask(questions::GetJob { id }).await
    }

    pub(crate) async fn job_here(&self, id: u32) -> Result<Job, Error> {
        self.control(move |state, _| state.jobs.get(id).cloned()).await
    }

    /// Pauses, resumes or cancels a job. One that has ended stays as it is.
    pub async fn steer_job(&self, id: u32, to: JobState) -> Result<Job, Error> {
        self.ask(questions::SteerJob { id, to }).await
    }

    pub(crate) async fn steer_job_here(&self, id: u32, to: JobState) -> Result<Job, Error> {
        let job = self.change_job(id, move |job| job.state = if job.has_ended() { job.state } else { to }).await?;
        self.shared.job_bell.notify_one();
        Ok(job)
    }

    async fn change_job(&self, id: u32, change: impl FnOnce(&mut Job) + Send + 'static) -> Result<Job, Error> {
        self.control(move |state, _| state.jobs.change(id, change)).await
    }

    /// Takes the running jobs in turn, a step each.
    pub(crate) async fn run_jobs(self) {
        let mut last = 0;
        loop {
            let rest = match self.control(move |state, _| Ok(state.jobs.running_after(last))).await {
                Ok(Some(job)) => {
                    last = job.id;
                    self.step(job).await
                }
                Err(_) if self.is_served_here() => tokio::time::Instant::now() + AFTER_ERROR,
                Ok(None) | Err(_) => {
                    self.shared.job_bell.notified().await;
                    continue;
                }
            };
            tokio::time::sleep_until(rest).await;
        }
    }

    /// Returns when the next step may start.
    async fn step(&self, job: Job) -> tokio::time::Instant {
        let began = tokio::time::Instant::now();
        match self.work_through_page(&job).await {
            Ok(count) => began + Duration::from_secs_f64(count as f64 / f64::from(job.request.rate)),
            Err(error) => {
                let _ = self.change_job(job.id, |job| job.error = Some(error.detail)).await;
                began + AFTER_ERROR
            }
        }
    }

    async fn work_through_page(&self, job: &Job) -> Result<usize, Error> {
        let list = (job.passes.first() == Some(&Pass::Rereads)).then_some(List::Rereads);
        let page = self.list_from(&job.query(), list).await?;
        let (count, reached) = (page.transactions.len(), page.transactions.last().map(|last| last.record.prepared_at));
        let mut changed = 0;
        for (message, seqs) in job.targets(&page.transactions) {
            let ((reply, answer), command) = (oneshot::channel(), Box::new(job.command(message)));
            changed +=
                self.request(Work::Bulk { seqs: seqs.into_iter(), command, changed: 0, reply }, 0, answer).await?;
        }
        let advance = move |job: &mut Job| {
            (job.done, job.reached, job.error) = (job.done + changed, reached.or(job.reached), None);
            (job.cursor, job.total) = (page.next, job.total.map(|total| total.max(job.done)));
            if job.cursor.is_none() {
                job.passes.remove(0);
            }
            if job.passes.is_empty() && !job.has_ended() {
                job.state = JobState::Done;
            }
        };
        self.change_job(job.id, advance).await.map(|_| count)
    }
}
