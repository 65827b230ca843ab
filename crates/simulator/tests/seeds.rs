use std::thread;
use tmc_simulator::{Bug, Tally, simulate};

const SEEDS: u64 = 2000;

#[test]
fn thousands_of_seeds_keep_every_guarantee() {
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let run_share = |first: usize| {
        let mut tally = Tally::default();
        for seed in (first as u64..SEEDS).step_by(threads) {
            let run = simulate(seed, None);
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
    for what in [
        "power losses",
        "failed syncs",
        "starts cut short",
        "prepares refused for space",
        "time-outs after acceptance",
        "decided by check-back",
        "conflicts",
        "dead transactions",
        "merged indexes",
        "reclaimed segments",
        "operators' actions",
    ] {
        assert!(tally.0.get(what).is_some_and(|count| *count > SEEDS / 4), "too few {what}:\n{tally}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..20 {
        assert_eq!(simulate(seed, None), simulate(seed, None));
    }
}

#[test]
fn each_planted_bug_is_caught_as_a_breach_of_its_own_guarantee() {
    for (bug, guarantee) in Bug::ALL.into_iter().zip(1..) {
        let is_caught =
            |seed| simulate(seed, Some(bug)).violations.iter().any(|violation| violation.guarantee == guarantee);
        assert!((0..300).any(is_caught), "{bug:?} went unnoticed");
    }
}
