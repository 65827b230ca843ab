use std::thread;
use tmc_simulator::{Bug, Setup, Tally, simulate};

/// Runs the seeds, and requires that each of these things happened in a good share of them.
fn keep_every_guarantee(setup: Setup, seeds: u64, reached: &[&str]) {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let run_share = |first: usize| {
        let mut tally = Tally::default();
        for seed in (first as u64..seeds).step_by(threads) {
            let run = simulate(setup, seed, None);
            if let Some(failure) = run.failure() {
                panic!("{failure}");
            }
            tally.add(&run.tally);
        }
        tally
    };
    let mut tally = Tally::default();
    thread::scope(|scope| {
        let shares: Vec<_> = (0..threads).map(|first| scope.spawn(move || run_share(first))).collect();
        shares.into_iter().for_each(|share| tally.add(&share.join().unwrap()));
    });
    for what in reached {
        assert!(tally.0.get(what).is_some_and(|count| *count > seeds / 4), "too few {what}:\n{tally}");
    }
}

#[test]
fn thousands_of_seeds_keep_every_guarantee() {
    let reached = [
        "power losses",
        "failed syncs",
        "starts cut short",
        "prepares refused for space",
        "time-outs after acceptance",
        "decided by check-back",
        "new configurations",
        "conflicts",
        "dead transactions",
        "merged indexes",
        "reclaimed segments",
        "operators' actions",
    ];
    keep_every_guarantee(Setup::Embedded, 2000, &reached);
}

#[test]
fn a_cluster_keeps_every_guarantee_through_changes_of_owner() {
    let reached = [
        "stale owners' writes refused",
        "returns to an earlier owner",
        "commits of unknown outcome",
        "skewed clocks",
        "clean stops",
        "kills",
        "decided by check-back",
        "new configurations",
    ];
    keep_every_guarantee(Setup::Cluster, 80, &reached);
}

#[test]
fn a_seed_replays_exactly() {
    for (setup, seed) in (0..20).map(|seed| (Setup::Embedded, seed)).chain((0..4).map(|seed| (Setup::Cluster, seed))) {
        assert_eq!(simulate(setup, seed, None), simulate(setup, seed, None));
    }
}

#[test]
fn a_stale_owner_whose_reply_skips_the_epoch_is_caught() {
    let breaks_g1 =
        |seed| simulate(Setup::Cluster, seed, Some(Bug::IgnoreEpoch)).violations.iter().any(|it| it.guarantee == 1);
    assert!((0..300).any(breaks_g1));
}

#[test]
fn each_planted_bug_is_caught_as_a_breach_of_its_own_guarantee() {
    for (bug, guarantee) in Bug::ALL.into_iter().zip(1..) {
        let is_caught = |seed| {
            simulate(Setup::Embedded, seed, Some(bug))
                .violations
                .iter()
                .any(|violation| violation.guarantee == guarantee)
        };
        assert!((0..300).any(is_caught), "{bug:?} went unnoticed");
    }
}
