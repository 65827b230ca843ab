//! One simulated run: producers, consumers and faults for a while, then calm, then the verdict.

mod bugs;
mod checker;
mod cluster;
mod consumers;
mod destination;
mod ending;
mod faults;
mod node;
mod producers;
mod world;

pub use bugs::Bug;
pub use node::small_tuning;

use crate::history::Violation;
use crate::run_on_fake_time;
use std::collections::BTreeMap;
use std::fmt;
use tokio::task::JoinSet;
use world::World;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub seed: u64,
    pub violations: Vec<Violation>,
    /// What went wrong beyond G1 to G11, such as a store that does not open or a count that is off.
    pub troubles: Vec<String>,
    pub tally: Tally,
    /// All that was seen of the first violation's transaction.
    story: String,
}

/// How often each thing happened, to show that the runs reach what they are meant to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally(pub BTreeMap<&'static str, u64>);

impl Tally {
    pub fn add(&mut self, other: &Tally) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|(what, count)| writeln!(out, "{count:>12}  {what}"))
    }
}

impl Run {
    pub fn failure(&self) -> Option<String> {
        let all: Vec<String> =
            self.violations.iter().map(Violation::to_string).chain(self.troubles.clone()).take(10).collect();
        (!all.is_empty()).then(|| format!("{}\nseed {} failed:\n{}", self.story, self.seed, all.join("\n")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Setup {
    /// One node on the embedded store, with faults of the disk
    Embedded,
    /// Three nodes on one database, with faults of ownership
    Cluster,
}

pub fn simulate(setup: Setup, seed: u64, bug: Option<Bug>) -> Run {
    run_on_fake_time(async {
        let world = World::new(setup, seed, bug);
        let (mut producers, mut others) = (JoinSet::new(), JoinSet::new());
        match setup {
            Setup::Embedded => world.start_node().await,
            Setup::Cluster => world.start_cluster().await,
        }
        for site in 0..world.sites.len() {
            (0..world.scenario.producers)
                .for_each(|number| _ = producers.spawn(producers::produce(world.clone(), site, number)));
            consumers::GROUPS
                .into_iter()
                .cycle()
                .take(4)
                .for_each(|group| _ = others.spawn(consumers::consume(world.clone(), site, group)));
        }
        match setup {
            Setup::Embedded => faults::make_trouble(&world).await,
            Setup::Cluster => cluster::make_trouble(&world).await,
        }
        producers.join_all().await;
        ending::conclude(&world).await;
        world.kill_node();
        world.end_cluster();

        let (mut violations, mut story) = (Vec::new(), String::new());
        for site in &world.sites {
            let findings = site.history.check();
            world.count_many("transactions", findings.transactions as u64);
            world.count_many("first arrivals", findings.arrivals as u64);
            world.count_many("duplicates", findings.duplicates as u64);
            world.count_many("moments in the history", site.history.moments());
            if let Some(first) = findings.violations.first().filter(|_| story.is_empty()) {
                story = site.history.story_of(&first.transaction);
            }
            violations.extend(findings.violations);
        }
        Run { seed, violations, story, troubles: world.troubles.lock().clone(), tally: world.tally.lock().clone() }
    })
}
