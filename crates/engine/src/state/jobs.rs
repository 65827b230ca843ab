use super::StreamState;
use crate::jobs::Pass;
use crate::{Job, JobRequest, JobState, Task};
use std::collections::{BTreeMap, BTreeSet};
use tmc_lifecycle::{Code, Error, Scope, State, Time, limits};

const KEPT_JOBS: usize = 100;

/// A stream's unfinished jobs, and the latest that ended.
pub struct Jobs {
    jobs: BTreeMap<u32, Job>,
    changed: BTreeSet<u32>,
}

impl Jobs {
    pub fn new(stored: Vec<Job>) -> Jobs {
        Jobs { jobs: stored.into_iter().map(|job| (job.id, job)).collect(), changed: BTreeSet::new() }
    }

    pub fn all(&self) -> impl Iterator<Item = &Job> {
        self.jobs.values()
    }

    pub fn get(&self, id: u32) -> Result<&Job, Error> {
        self.jobs.get(&id).ok_or_else(|| Error::new(Code::UnknownJob, format!("there is no job {id}")))
    }

    pub fn change(&mut self, id: u32, change: impl FnOnce(&mut Job)) -> Result<Job, Error> {
        let mut job = self.get(id)?.clone();
        change(&mut job);
        Ok(self.put(job))
    }

    fn put(&mut self, job: Job) -> Job {
        self.changed.insert(job.id);
        self.jobs.insert(job.id, job.clone());
        job
    }

    /// The next in the round.
    pub fn running_after(&self, id: u32) -> Option<Job> {
        let round = self.jobs.range(id + 1..).chain(self.jobs.range(..=id));
        round.map(|(_, job)| job).find(|job| job.state == JobState::Running).cloned()
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// `None` for a job that is gone.
    pub fn take_changed(&mut self) -> impl Iterator<Item = (u32, Option<&Job>)> {
        std::mem::take(&mut self.changed).into_iter().map(|id| (id, self.jobs.get(&id)))
    }

    fn make_room(&mut self) -> Result<(), Error> {
        let oldest_ended = self.all().find(|job| job.has_ended()).map(|job| job.id);
        if let Some(id) = oldest_ended.filter(|_| self.jobs.len() >= KEPT_JOBS) {
            self.jobs.remove(&id);
            self.changed.insert(id);
        }
        limits::at_most("unfinished jobs in a stream", self.jobs.len() + 1, KEPT_JOBS)
    }
}

impl StreamState {
    pub fn start_job(&mut self, request: JobRequest, now: Time) -> Result<Job, Error> {
        let lane = request.route.as_deref().map(|name| self.rules.lanes.find(name)).transpose()?;
        let counts = &self.header.counts;
        let dead = match lane.filter(|lane| self.rules.lanes.group(*lane).is_some()) {
            Some(group) => (vec![Pass::State(State::Dead)], Some(self.rules.lanes[group].dead)),
            None => (vec![Pass::State(State::Dead), Pass::Rereads], Some(counts.dead)),
        };
        let (passes, total) = match &request.task {
            Task::ResendDead => dead,
            Task::Sweep(sweep) => match sweep.state {
                Some(State::Dead) => dead,
                Some(State::Prepared) => (vec![Pass::State(State::Prepared)], Some(counts.prepared)),
                Some(State::InDoubt) => (vec![Pass::State(State::InDoubt)], Some(counts.in_doubt)),
                Some(State::Committed) => (vec![Pass::State(State::Committed)], Some(counts.committed)),
                Some(finished) => (vec![Pass::State(finished)], None),
                None => (vec![Pass::Conflicts], Some(counts.conflicts)),
            },
            Task::Replay => (vec![Pass::All], None),
            Task::ForgetGroup => (vec![Pass::State(State::Dead), Pass::State(State::Committed), Pass::Rereads], None),
        };
        let id = self.jobs.all().last().map_or(1, |last| last.id + 1);
        self.jobs.make_room()?;
        self.shared.job_bell.notify_one();
        let scope = Scope { message: None, lane, topic: request.topic.clone() };
        let (state, done, reached, error, cursor) = (JobState::Running, 0, None, None, None);
        Ok(self.jobs.put(Job {
            id,
            request,
            state,
            started_at: now,
            done,
            total,
            reached,
            error,
            scope,
            passes,
            cursor,
        }))
    }
}
