mod support;

use std::time::Duration;
use support::{Bench, operate};
use tmc_lifecycle::rocketmq::Word;
use tmc_lifecycle::{
    Action, Attempt, Command, Content, Decider, Filter, GroupRule, Message, Outcome, RouteRule, State,
};

fn prepared() -> Bench {
    Bench::new(|_| (), |_| ())
}

fn answer(outcome: Outcome, seconds: u64) -> Command {
    Command::Hear(Word::Answer { outcome, asked_after: Duration::from_secs(seconds) })
}

#[test]
fn a_refusal_that_nobody_reads_opens_one_conflict() {
    let mut bench = prepared();
    let own = |outcome| Command::Hear(Word::Own(outcome));
    assert!(bench.apply(own(Outcome::Rollback)).changed);
    assert!(!bench.apply(own(Outcome::Rollback)).changed && !bench.status().has_open_conflict());
    let refused = bench.apply(own(Outcome::Commit));
    assert!(refused.changed && refused.reply.is_err());
    assert_eq!((bench.status().state(), bench.status().finished_at), (State::RolledBack, None));
    bench.apply(operate(Action::Dismiss)).reply.unwrap();
    assert!(!bench.apply(own(Outcome::Commit)).changed && !bench.status().has_open_conflict());
}

#[test]
fn a_late_answer_counts_by_when_it_was_asked_for_and_is_never_the_producers_word() {
    let mut bench = prepared();
    bench.wait(600_000);
    bench.apply(answer(Outcome::Rollback, 179));
    assert_eq!(bench.status().decision, None);
    bench.apply(answer(Outcome::Rollback, 180));
    assert_eq!(bench.status().decision.as_ref().unwrap().by, Decider::CheckBack);
    bench.apply(answer(Outcome::Commit, 181));
    assert_eq!((bench.status().state(), bench.status().conflict), (State::RolledBack, None));
}

#[test]
fn a_consumer_can_pass_over_a_message_or_give_it_up() {
    for (attempt, state) in
        [(Attempt::Skipped, State::Delivered), (Attempt::GivenUp { error: "no".into() }, State::Dead)]
    {
        let mut bench = Bench::committed(|policy| {
            policy.routes = vec![RouteRule::to_queue("orders")];
            policy.groups = vec![GroupRule { queue: "orders".into(), name: "g".into(), filter: Filter::default() }];
        });
        bench.attempt("orders/queue/g", attempt);
        assert_eq!(bench.status().state(), state);
    }
}

#[test]
fn only_a_rocketmq_transaction_has_aliases() {
    let headers = [("KEYS", "a  b"), ("UNIQ_KEY", "C0"), ("other", "x")].map(|(name, it)| (name.into(), it.into()));
    let messages = vec![Message { headers: headers.into(), ..Message::default() }];
    let content =
        Content { id: format!("rmq4-{:025}", 0), business_key: Some("a".into()), messages, ..Content::default() };
    assert_eq!(Vec::from_iter(content.aliases()), ["b", "C0"]);
    assert_eq!(Content { id: "rmq4-mine".into(), ..content }.aliases().count(), 0);
}
