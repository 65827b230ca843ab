mod support;

use std::sync::Arc;
use support::{Bench, operate};
use tmc_lifecycle::{
    Action, Attempt, Code, Command, DeliveryState, Filter, FilterText, GroupRule, Offset, Policy, RouteRule, Rules,
    Scope, State,
};

fn queued(groups: &[&str]) -> Bench {
    Bench::committed(|policy| {
        let group =
            |name: &&str| GroupRule { queue: "orders".into(), name: name.to_string(), filter: Filter::default() };
        (policy.routes, policy.groups) = (vec![RouteRule::to_queue("orders")], groups.iter().map(group).collect());
        policy.retry.attempts = 1;
    })
}

fn offset(bench: &Bench) -> Offset {
    bench.delivery("orders/queue").offset.unwrap()
}

fn join(bench: &mut Bench, name: &str, filter: Option<&Filter>) {
    let group = bench.rules.lanes.join("orders", name, filter).unwrap();
    bench.apply(Command::Enroll { message: 0, group, offset: offset(bench) });
    bench.rules.lanes.advance(group, 1);
}

fn ack(bench: &mut Bench, group: &str) -> State {
    bench.attempt(&format!("orders/queue/{group}"), Attempt::Confirmed);
    bench.status().state()
}

#[test]
fn a_topic_with_no_group_keeps_its_messages_for_the_first() {
    let mut bench = queued(&[]);
    bench.apply(Command::Review);
    assert_eq!(bench.status().state(), State::Committed);
    join(&mut bench, "first", None);
    assert_eq!(ack(&mut bench, "first"), State::Delivered);
}

#[test]
fn a_message_waits_for_every_group_even_one_that_has_not_reached_it() {
    let mut bench = queued(&["one"]);
    bench.rules.lanes.join("orders", "behind", None).unwrap();
    assert_eq!(ack(&mut bench, "one"), State::Committed);
    join(&mut bench, "behind", None);
    assert_eq!(ack(&mut bench, "behind"), State::Delivered);
}

#[test]
fn a_later_group_changes_neither_state_nor_expiry() {
    let mut bench = queued(&["one"]);
    ack(&mut bench, "one");
    let finished_at = bench.status().finished_at;
    bench.wait(1000);
    join(&mut bench, "later", None);
    bench.attempt("orders/queue/later", Attempt::Refused { error: "nack".into(), delay: None });
    assert_eq!((bench.status().state(), bench.status().finished_at), (State::Delivered, finished_at));
    bench.wait(3 * 24 * 3_600_000 - 1000);
    bench.apply(Command::Review);
    assert!(bench.status().has_expired(bench.rules.policy.retention, bench.now));
}

#[test]
fn a_filter_or_a_deletion_lets_a_message_finish() {
    let mut bench = queued(&["one", "doomed"]);
    join(
        &mut bench,
        "picky",
        Some(&Filter::parse(FilterText { tags: Some("refunded".into()), expression: None }).unwrap()),
    );
    assert_eq!(bench.delivery("orders/queue/picky").state, DeliveryState::Skipped);
    assert_eq!(ack(&mut bench, "one"), State::Committed);
    bench.rules.lanes.delete_group(bench.lane("orders/queue/doomed"));
    bench.apply(Command::Review);
    assert_eq!(bench.status().state(), State::Delivered);
}

#[test]
fn a_dead_message_is_resent_to_its_group_and_a_delivered_one_to_all_under_its_old_offset() {
    let mut bench = queued(&["good", "bad"]);
    ack(&mut bench, "good");
    bench.attempt("orders/queue/bad", Attempt::Refused { error: "nack".into(), delay: None });
    assert_eq!(bench.status().state(), State::Dead);
    bench.apply(operate(Action::Resend));
    assert_eq!((ack(&mut bench, "bad"), offset(&bench).number), (State::Delivered, 0));

    bench.apply(operate(Action::Resend));
    assert_eq!(
        (ack(&mut bench, "bad"), ack(&mut bench, "good"), offset(&bench).number),
        (State::Committed, State::Delivered, 0)
    );
}

#[test]
fn a_transaction_that_changes_state_forgets_a_deleted_group_by_itself() {
    let mut bench = queued(&["one", "doomed"]);
    bench.rules.lanes.delete_group(bench.lane("orders/queue/doomed"));
    bench.attempt("orders/queue/one", Attempt::Refused { error: "nack".into(), delay: None });
    bench.apply(operate(Action::Resend));
    assert_eq!(ack(&mut bench, "one"), State::Delivered);
}

#[test]
fn a_resend_to_one_group_finishes_whatever_later_groups_did() {
    let mut bench = queued(&["one"]);
    ack(&mut bench, "one");
    join(&mut bench, "later", None);
    join(
        &mut bench,
        "picky",
        Some(&Filter::parse(FilterText { tags: Some("none".into()), expression: None }).unwrap()),
    );
    let scope = Scope { lane: Some(bench.lane("orders/queue/one")), ..Scope::default() };
    bench.apply(Command::Operate { action: Action::Resend, actor: support::actor(), scope });
    assert_eq!((bench.status().state(), ack(&mut bench, "one")), (State::Committed, State::Delivered));
}

#[test]
fn a_transactions_due_messages_enter_the_queue_in_one_step() {
    let mut bench = Bench::new(
        |policy| policy.routes = vec![RouteRule::to_queue("orders")],
        |content| (content.order_key, content.messages) = (Some("key".into()), vec![content.messages[0].clone(); 3]),
    );
    bench.commit();
    bench.apply(Command::Append { message: 0, lane: bench.lane("orders/queue") });
    assert!(bench.status().deliveries.iter().map(|it| it.offset.unwrap().number).eq(0..3));
}

#[test]
fn a_stream_that_has_used_up_its_lanes_still_starts_with_more_routes() {
    let policy = |routes| Arc::new(Policy { any_topic: true, routes, ..Policy::default() });
    let mut rules = Rules::new(policy(Vec::new()), Vec::new()).unwrap();
    let refusal = (0..).find_map(|topic: u32| rules.lanes.join(&topic.to_string(), "group", None).err());
    assert_eq!(refusal.unwrap().code, Code::LimitExceeded);
    let stored = rules.lanes.iter().map(|(_, lane)| lane.clone()).collect();
    assert!(Rules::new(policy(vec![support::route("new")]), stored).unwrap().lanes.find("new").is_ok());
}
