mod support;

use std::time::Duration;
use support::Bench;
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{Command, Decider, FenceRetention, Outcome, Sibling, State, Verdict};

fn prepared() -> Bench {
    Bench::new(|_| (), |content| content.business_key = Some("order-7".into()))
}

fn says_commit(bench: &mut Bench, siblings: &[(&str, Option<Outcome>)]) -> State {
    let siblings = siblings.iter().map(|&(id, outcome)| Sibling { id: id.into(), outcome }).collect();
    bench.apply(Command::Checked { sent_at: bench.now, verdict: Verdict::CommitByKey(siblings) });
    bench.status().state()
}

#[test]
fn a_commit_by_key_settles_only_a_transaction_whose_siblings_all_rolled_back() {
    assert_eq!(says_commit(&mut prepared(), &[]), State::Committed);
    assert_eq!(says_commit(&mut prepared(), &[("a", Some(Rollback))]), State::Committed);
    assert_eq!(says_commit(&mut prepared(), &[("a", Some(Rollback)), ("b", None)]), State::InDoubt);
    assert_eq!(says_commit(&mut prepared(), &[("a", Some(Commit))]), State::InDoubt);
}

#[test]
fn a_rival_counts_until_it_is_seen_rolled_back_however_long_the_timeline_gets() {
    let mut bench = prepared();
    for check in 0..500 {
        bench.apply(Command::Checked { sent_at: bench.now, verdict: Verdict::Unknown(format!("error {check}")) });
        if check >= 50 {
            let siblings: &[_] = if check == 50 { &[("a", None)] } else { &[] };
            assert_eq!(says_commit(&mut bench, siblings), State::InDoubt, "after {check} checks");
        }
    }
    for check in 0..500 {
        bench.apply(Command::Checked { sent_at: bench.now, verdict: Verdict::Unknown(format!("error {check}")) });
    }
    assert_eq!(says_commit(&mut bench, &[]), State::InDoubt);
    assert_eq!(says_commit(&mut bench, &[("a", Some(Rollback))]), State::Committed);
}

#[test]
fn a_commit_by_key_does_not_count_once_a_sibling_could_have_expired() {
    let mut bench = prepared();
    bench.now = bench.now + bench.rules.policy.retention;
    assert_eq!(says_commit(&mut bench, &[]), State::Prepared);
}

#[test]
fn a_rolled_back_sibling_whose_producer_says_commit_counts_as_committed() {
    let mut bench = prepared();
    bench.apply(Command::Decide { outcome: Rollback, by: Decider::CheckBack });
    assert_eq!(Sibling::of(&bench.transaction).outcome, Some(Rollback));
    bench.apply(Command::Decide { outcome: Commit, by: Decider::Producer });
    assert_eq!(Sibling::of(&bench.transaction).outcome, Some(Commit));
}

#[test]
fn a_commit_row_goes_an_hour_after_the_decision_and_never_by_age_alone() {
    const HOUR: Duration = Duration::from_secs(3600);
    let (mut bench, keep, retention) = (prepared(), FenceRetention::default(), 72 * HOUR);
    let frees = |bench: &Bench| keep.frees_commit_row(9000 * HOUR, Some(bench.status()), retention, bench.now);
    bench.now = bench.now + 9000 * HOUR;
    assert!(!frees(&bench));
    bench.commit();
    bench.wait(3_599_999);
    assert!(!frees(&bench));
    bench.wait(1);
    assert!(frees(&bench));

    let frees_unknown = |age| keep.frees_commit_row(age, None, retention, bench.now);
    assert_eq!([72 * HOUR, 73 * HOUR].map(frees_unknown), [false, true]);
    assert_eq!(keep.least_age(Rollback), 30 * 24 * HOUR);
}
