mod support;

use std::time::Duration;
use support::{Bench, START, actor, operate, route};
use tmc_lifecycle::DeliveryState::{AwaitingAck, Dead, Delivered, Pending};
use tmc_lifecycle::{
    Action, Attempt, Code, Command, Confirm, Policy, Retry, RouteHealth, RouteRule, Schedule, Scope, State, Time,
};

fn refused() -> Attempt {
    Attempt::Refused { error: "too large".into(), delay: None }
}

fn two_routes(policy: &mut Policy) {
    (policy.routes, policy.retry.attempts) = (vec![route("one"), route("other")], 1);
}

#[test]
fn refusals_back_off_and_end_in_death() {
    let mut bench = Bench::committed(|policy| {
        policy.retry = Retry { attempts: 5, max_backoff: Duration::from_secs(5), ..policy.retry }
    });
    let gaps = [(); 4].map(|()| {
        bench.attempt("broker", refused());
        bench.gap("broker")
    });
    assert_eq!(gaps, [1000, 2000, 4000, 5000]);
    bench.attempt("broker", refused());
    assert_eq!(bench.status().state(), State::Dead);
    assert_eq!(bench.transaction.last_error(0, bench.lane("broker")), Some("too large"));
}

#[test]
fn an_unclear_failure_spends_an_attempt_only_if_the_route_has_worked_since_the_last() {
    let mut bench = Bench::committed(|_| ());
    let mut fail = |route_worked_at| {
        bench.wait(10);
        bench.attempt("broker", Attempt::Unclear { error: "500".into(), route_worked_at });
        bench.delivery("broker").attempts
    };
    assert_eq!(
        [fail(Time(START.0 + 5)), fail(Time(START.0 + 5)), fail(Time(START.0 + 25)), fail(Time(START.0 + 25))],
        [0, 0, 1, 1]
    );
}

#[test]
fn a_delay_runs_from_the_commit() {
    let mut bench =
        Bench::new(|_| (), |content| content.messages[0].schedule = Schedule::AfterCommit(Duration::from_secs(60)));
    bench.wait(5000);
    bench.commit();
    assert_eq!(bench.gap("broker"), 60_001);
}

#[test]
fn a_dead_route_shows_while_another_is_pending_and_is_resent_alone() {
    let mut bench = Bench::committed(two_routes);
    bench.attempt("one", refused());
    assert_eq!(bench.status().state(), State::Dead);
    bench.attempt("other", Attempt::Confirmed);
    for _ in 0..2 {
        bench.apply(operate(Action::Resend)).reply.unwrap();
        assert_eq!([bench.delivery("one").state, bench.delivery("other").state], [Pending, Delivered]);
    }
}

#[test]
fn an_action_can_be_narrowed_to_one_route() {
    let mut bench = Bench::committed(two_routes);
    let scope = Scope { lane: Some(bench.lane("other")), ..Scope::default() };
    bench.apply(Command::Operate { action: Action::MarkDead, actor: actor(), scope });
    assert_eq!([bench.delivery("one").state, bench.delivery("other").state], [Pending, Dead]);
}

#[test]
fn a_message_whose_route_went_before_its_commit_is_dead_until_one_is_back() {
    let mut bench = Bench::new(|_| (), |_| ());
    bench.reconfigure(Vec::new());
    bench.commit();
    assert_eq!(bench.status().state(), State::Dead);
    bench.reconfigure(vec![route("new")]);
    bench.apply(operate(Action::Resend));
    assert_eq!((bench.status().deliveries.len(), bench.delivery("new").state), (1, Pending));
}

#[test]
fn a_consumer_route_resends_with_growing_gaps_and_takes_a_late_ack() {
    let mut bench =
        Bench::committed(|policy| (policy.routes[0].confirm, policy.retry.attempts) = (Confirm::Consumer, 3));
    for gap in [1000, 2000, 4000] {
        bench.apply(Command::Review);
        bench.attempt("broker", Attempt::Confirmed);
        assert_eq!((bench.delivery("broker").state, bench.gap("broker")), (AwaitingAck, gap));
        bench.wait(gap);
    }
    bench.apply(Command::Review);
    assert_eq!(bench.status().state(), State::Dead);
    bench.apply(Command::Acknowledge { message: 0, lane: None }).reply.unwrap();
    assert_eq!(bench.status().state(), State::Delivered);
}

#[test]
fn one_consumers_ack_does_not_stand_for_anothers() {
    let waiting = |name| RouteRule { confirm: Confirm::Consumer, ..route(name) };
    let mut bench = Bench::committed(|policy| policy.routes = vec![waiting("one"), waiting("other")]);
    assert_eq!(
        bench.apply(Command::Acknowledge { message: 0, lane: None }).reply.unwrap_err().code,
        Code::InvalidField
    );
    bench.apply(Command::Acknowledge { message: 0, lane: Some(bench.lane("one")) }).reply.unwrap();
    assert_eq!([bench.delivery("one").state, bench.delivery("other").state], [Delivered, Pending]);
}

#[test]
fn probes_come_at_least_every_five_seconds_unless_the_endpoint_asks_for_longer() {
    let (mut health, retry, mut now) = (RouteHealth::default(), Retry::default(), START);
    health.unavailable("down", None, &retry, now);
    let gaps = [(); 8].map(|()| {
        let gap = health.outage().unwrap().probe_at(false).0 - now.0;
        now.0 += gap;
        health.probing(false, &retry, now);
        gap
    });
    assert_eq!(gaps, [100, 200, 400, 800, 1600, 3200, 5000, 5000]);
    assert!(health.outage().unwrap().probe_at(true) < now, "a message that has never failed need not wait");
    health.unavailable("429", Some(Duration::from_secs(30)), &retry, now);
    health.confirmed(now);
    assert_eq!(health.outage().map(|outage| outage.probe_at(true)), Some(Time(now.0 + 30_000)));
    health.confirmed(Time(now.0 + 30_000));
    assert_eq!(health.outage(), None);
}

#[test]
fn what_was_delivered_on_a_route_that_has_gone_stays_delivered() {
    let mut bench = Bench::committed(|_| ());
    bench.attempt("broker", Attempt::Confirmed);
    bench.reconfigure(vec![route("renamed")]);
    assert!(!bench.apply(operate(Action::Replay)).changed);
    assert_eq!(bench.apply(operate(Action::Resend)).reply.unwrap_err().code, Code::WrongState);
    assert_eq!(bench.status().state(), State::Delivered);
}

#[test]
fn failures_that_spend_no_attempt_still_back_off_up_to_five_seconds() {
    let unclear = Attempt::Unclear { error: "500".into(), route_worked_at: Time::ZERO };
    let unavailable = Attempt::Unavailable { error: "503".into() };
    for (attempt, expected) in [(unclear, [1000, 2000, 4000, 5000, 5000]), (unavailable, [0, 100, 200, 400, 800])] {
        let mut bench = Bench::committed(|_| ());
        let gaps = expected.map(|_| {
            bench.attempt("broker", attempt.clone());
            bench.gap("broker")
        });
        assert_eq!((gaps, bench.delivery("broker").attempts), (expected, 0));
    }
}
