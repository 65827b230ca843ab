//! The specification: what each command does to a transaction in each situation.
//!
//! A cell is the situation that the command leads to, `=` if it succeeds and changes nothing, `~` if it stays as it is
//! but its timeline or due time changes, or `!code` if it is refused. A refusal that opens a conflict shows both.

mod support;

use support::{Bench, operate};
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::{Action, Attempt, Command, Decider, Outcome, Prepare, Status, Verdict};

/// `guessed_…` was decided by a check-back, `conflict_…` was then contradicted, and `overtaken` is a rollback that
/// came before its prepare. `!C` is `already_committed`, `!R` is `already_rolled_back` and `!W` is `wrong_state`.
const TABLE: &str = "
                 | prepared  | in_doubt  | committed | dead      | delivered | discarded | rolled_back | overtaken | guessed_yes     | guessed_no     | conflict_yes | conflict_no
prepare_again    | =         | =         | !C        | !C        | !C        | !C        | !R          | !R        | !C              | !R             | !C           | !R
prepare_other    | !in_use   | !in_use   | !in_use   | !in_use   | !in_use   | !in_use   | !in_use     | !R        | !in_use         | !in_use        | !in_use      | !in_use
send_again       | committed | committed | =         | =         | =         | =         | !R          | !R        | =               | !R conflict    | =            | !R
commit           | committed | committed | =         | =         | =         | =         | !R          | !R        | =               | !R conflict    | =            | !R
rollback         | rolled_back | rolled_back | !C    | !C        | !C        | !C        | =           | =         | !C conflict     | =              | !C           | =
operator_commit  | committed | committed | =         | =         | =         | =         | !R          | !R        | =               | !R             | =            | !R
operator_rollback| rolled_back | rolled_back | !C    | !C        | !C        | !C        | =           | =         | !C              | =              | !C           | =
says_commit      | committed | committed | ~         | ~         | ~         | ~         | ~           | ~         | ~               | ~              | ~            | ~
says_rollback    | ~         | rolled_back | ~       | ~         | ~         | ~         | ~           | ~         | ~               | ~              | ~            | ~
fence_rollback   | rolled_back | rolled_back | ~     | ~         | ~         | ~         | ~           | ~         | ~               | ~              | ~            | ~
says_nothing     | ~         | ~         | =         | =         | =         | =         | =           | =         | =               | =              | =            | =
ten_minutes_pass | in_doubt  | =         | =         | =         | =         | =         | =           | =         | =               | =              | =            | =
confirmed        | =         | =         | delivered | delivered | =         | =         | =           | =         | delivered       | =              | delivered    | =
refused          | =         | =         | dead      | =         | =         | =         | =           | =         | dead            | =              | dead         | =
unavailable      | =         | =         | ~         | =         | =         | =         | =           | =         | ~               | =              | ~            | =
resend           | !W        | !W        | =         | committed | committed | !W        | !W          | !W        | =               | !W             | =            | !W
mark_dead        | !W        | !W        | dead      | =         | !W        | !W        | !W          | !W        | dead            | !W             | dead         | !W
discard          | !W        | !W        | !W        | discarded | !W        | =         | !W          | !W        | !W              | !W             | !W           | !W
check            | ~         | ~         | !W        | !W        | !W        | !W        | !W          | !W        | !W              | !W             | !W           | !W
release          | !W        | !W        | !W        | !W        | !W        | !W        | !W          | !W        | !W              | !W             | !W           | settled
dismiss          | !W        | !W        | !W        | !W        | !W        | !W        | !W          | !W        | !W              | !W             | settled      | settled
delete           | !W        | !W        | !W        | !W        | gone      | gone      | gone        | gone      | !W              | gone           | !W           | !W
force_delete     | gone      | gone      | gone      | gone      | gone      | gone      | gone        | gone      | gone            | gone           | gone         | gone
";

fn steps_to(situation: &str) -> &'static [&'static str] {
    match situation {
        "prepared" | "overtaken" => &[],
        "in_doubt" => &["ten_minutes_pass"],
        "committed" => &["commit"],
        "dead" => &["commit", "refused"],
        "delivered" => &["commit", "confirmed"],
        "discarded" => &["commit", "refused", "discard"],
        "rolled_back" => &["rollback"],
        "guessed_yes" => &["says_commit"],
        "guessed_no" => &["fence_rollback"],
        "conflict_yes" => &["says_commit", "rollback"],
        "conflict_no" => &["fence_rollback", "commit"],
        other => panic!("no way to {other}"),
    }
}

fn command(name: &str, bench: &mut Bench) -> Command {
    let content = bench.prepare.content.clone();
    let operator = |outcome| Command::Decide { outcome, by: Decider::Operator(support::actor()) };
    let says = |outcome: Outcome, fenced| Command::Checked {
        sent_at: bench.now,
        verdict: Verdict::Decided { outcome, fenced },
    };
    let attempted = |attempt| Command::Attempted { message: 0, lane: bench.lane("broker"), attempt };
    match name {
        "prepare_again" => Command::Repeat(Box::new(Prepare { content, ..Prepare::default() })),
        "send_again" => Command::Repeat(Box::new(Prepare { content, commit: true, ..Prepare::default() })),
        "prepare_other" => {
            let content = tmc_lifecycle::Content { business_key: Some("other".into()), ..content };
            Command::Repeat(Box::new(Prepare { content, ..Prepare::default() }))
        }
        "commit" => Command::Decide { outcome: Commit, by: Decider::Producer },
        "rollback" => Command::Decide { outcome: Rollback, by: Decider::Producer },
        "operator_commit" => operator(Commit),
        "operator_rollback" => operator(Rollback),
        "says_commit" => says(Commit, false),
        "says_rollback" => says(Rollback, false),
        "fence_rollback" => says(Rollback, true),
        "says_nothing" => Command::Checked { sent_at: bench.now, verdict: Verdict::Unknown("timed out".into()) },
        "ten_minutes_pass" => {
            bench.wait(600_000);
            Command::Review
        }
        "confirmed" => attempted(Attempt::Confirmed),
        "refused" => attempted(Attempt::Refused { error: "too large".into(), delay: None }),
        "unavailable" => attempted(Attempt::Unavailable { error: "down".into() }),
        "resend" => operate(Action::Resend),
        "mark_dead" => operate(Action::MarkDead),
        "discard" => operate(Action::Discard),
        "check" => operate(Action::Check),
        "release" => operate(Action::Release),
        "dismiss" => operate(Action::Dismiss),
        "delete" => operate(Action::Delete { force: false }),
        "force_delete" => operate(Action::Delete { force: true }),
        other => panic!("no command {other}"),
    }
}

fn describe(before: &Status, after: &Status) -> &'static str {
    match (before.has_open_conflict(), after.has_open_conflict()) {
        _ if after.deleted => "gone",
        (false, true) => "conflict",
        (true, false) => "settled",
        _ if before.state() != after.state() => after.state().name(),
        _ if before != after => "~",
        _ => "=",
    }
}

fn cell(situation: &str, name: &str) -> String {
    let mut bench = Bench::new(|policy| policy.retry.attempts = 1, |content| content.fence = Some("shop".into()));
    if situation == "overtaken" {
        bench.overtake();
    }
    for step in steps_to(situation) {
        let step = command(step, &mut bench);
        bench.apply(step);
    }
    let (before, command) = (bench.status().clone(), command(name, &mut bench));
    let applied = bench.apply(command);
    let after = bench.status();
    assert_eq!(applied.changed, before != *after, "{name} on {situation} must say whether it changed anything");
    assert_eq!(
        after.finished_at.is_some(),
        after.state().is_finished() && !after.has_open_conflict(),
        "G11: {name} on {situation}"
    );
    assert!(before.decision.is_none() || before.decision == after.decision, "G5: {name} on {situation}");
    let Err(error) = applied.reply else { return describe(&before, after).into() };
    let code = match error.code.name() {
        "already_committed" => "C",
        "already_rolled_back" => "R",
        "wrong_state" => "W",
        other => other.trim_start_matches("id_"),
    };
    format!("!{code} {}", describe(&before, after)).trim_end_matches(" =").into()
}

#[test]
fn every_command_in_every_situation_does_what_the_table_says() {
    let mut rows = TABLE.trim_matches('\n').lines().map(|line| line.split('|').map(str::trim).collect::<Vec<_>>());
    let situations = rows.next().expect("a heading");
    for row in rows {
        assert_eq!(row.len(), situations.len());
        for (situation, expected) in situations.iter().zip(&row).skip(1) {
            assert_eq!(cell(situation, row[0]), *expected, "{} on {situation}", row[0]);
        }
    }
}
