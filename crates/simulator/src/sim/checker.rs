use super::Bug;
use super::world::{Health, World};
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tmc_engine::{Checker, StreamName};
use tmc_lifecycle::{Answer, Outcome, Record};

/// Reads the business database. Without a fence it takes a transaction that is still open for one that rolled back.
pub struct FakeChecker {
    pub world: Arc<World>,
    pub site: usize,
}

#[async_trait]
impl Checker for FakeChecker {
    async fn check(&self, _: &StreamName, records: &[Arc<Record>]) -> Result<Answer, String> {
        let (world, site) = (&self.world, &self.world.sites[self.site]);
        let health = world.weather.lock().checker;
        world.pause(0..5).await;
        if health == Health::Down {
            let guess = Answer {
                rollback: records.iter().map(|it| it.content.id.clone()).collect(),
                fenced: true,
                ..Answer::default()
            };
            return if world.bug == Some(Bug::GuessOnSilence) { Ok(guess) } else { Err("connection refused".into()) };
        }
        let mut answer = Answer { fenced: world.chance(70), ..Answer::default() };
        for content in records.iter().map(|record| &record.content) {
            if health == Health::Flaky && world.chance(30) {
                answer.commit.extend(world.chance(50).then(|| content.id.clone()));
                answer.rollback.extend(answer.commit.get(&content.id).cloned());
                continue;
            }
            let mut database = site.database.lock();
            if answer.fenced && content.fence.is_some() {
                database.entry(content.id.clone()).or_insert(Outcome::Rollback);
            }
            let outcome = database.get(&content.id).copied().unwrap_or(Outcome::Rollback);
            site.history.verdict(&content.id, outcome, answer.fenced);
            if outcome == Outcome::Commit { &mut answer.commit } else { &mut answer.rollback }
                .insert(content.id.clone());
        }
        answer.fenced |= world.bug == Some(Bug::TrustEarlyRollback);
        world.pause(if health == Health::Flaky { 0..1500 } else { 0..5 }).await;
        Ok(answer)
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(1)
    }
}
