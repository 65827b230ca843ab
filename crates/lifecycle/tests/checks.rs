mod support;

use support::{Bench, START};
use tmc_lifecycle::{Answer, Command, Happening, Outcome, State, Time, Verdict};

fn rollback(sent_at: Time, fenced: bool) -> Command {
    Command::Checked { sent_at, verdict: Verdict::Decided { outcome: Outcome::Rollback, fenced } }
}

fn unknown(bench: &Bench, cause: &str) -> Command {
    Command::Checked { sent_at: bench.now, verdict: Verdict::Unknown(cause.into()) }
}

#[test]
fn the_gap_doubles_up_to_a_minute() {
    let mut bench = Bench::new(|_| (), |_| ());
    let mut gaps = Vec::new();
    for _ in 0..6 {
        gaps.push((bench.status().check_at.0 - bench.now.0) / 1000);
        bench.now = bench.status().check_at;
        bench.apply(unknown(&bench, "timed out"));
    }
    assert_eq!(gaps, [5, 10, 20, 40, 60, 60]);
}

#[test]
fn an_unfenced_rollback_counts_by_when_it_was_asked_not_answered() {
    let (mut bench, limit) = (Bench::new(|_| (), |_| ()), Time(START.0 + 180_000));
    bench.wait(200_000);
    bench.apply(rollback(Time(limit.0 - 1), false));
    assert_eq!((bench.status().state(), bench.status().check_at), (State::Prepared, limit));
    bench.apply(rollback(limit, false));
    assert_eq!(bench.status().state(), State::RolledBack);
}

#[test]
fn fenced_means_nothing_for_a_transaction_that_named_no_fence() {
    let mut bench = Bench::new(|_| (), |_| ());
    bench.apply(rollback(START, true));
    assert_eq!(bench.status().state(), State::Prepared);
}

#[test]
fn an_id_in_neither_list_or_in_both_is_unknown() {
    let answer =
        Answer { commit: ["yes".into(), "both".into()].into(), rollback: ["both".into()].into(), ..Answer::default() };
    assert_eq!(answer.verdict_on("yes"), Verdict::Decided { outcome: Outcome::Commit, fenced: false });
    for id in ["both", "neither", "YES"] {
        assert!(matches!(answer.verdict_on(id), Verdict::Unknown(_)), "{id}");
    }
}

#[test]
fn the_timeline_stays_short_and_accounts_for_every_check() {
    let mut bench = Bench::new(|_| (), |_| ());
    for check in 0..1000 {
        bench.wait(1);
        bench.apply(unknown(&bench, &format!("{} {}", check / 2, "é".repeat(1000))));
    }
    let timeline = bench.transaction.timeline();
    assert_eq!((timeline.len(), &timeline[0].what), (101, &Happening::Prepared));
    assert_eq!(timeline[1..].iter().map(|event| event.times).sum::<u32>(), 1000);
    assert!(
        matches!(&timeline[100].what, Happening::Checked(Verdict::Unknown(cause)) if cause.starts_with("499 ") && cause.len() <= 300)
    );
}
