#![allow(dead_code, reason = "each test file uses a part")]

use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{
    Action, Actor, Applied, Attempt, Command, Content, Decider, Delivery, LaneId, Message, Outcome, Policy, Prepare,
    Record, RouteRule, Rules, Scope, Status, Time, Transaction,
};

pub const START: Time = Time(1_000_000);

/// One prepared transaction on the topic `orders`, whose route is `broker` unless the policy says otherwise.
pub struct Bench {
    pub rules: Rules,
    pub prepare: Prepare,
    pub transaction: Transaction,
    pub now: Time,
}

fn place(content: Content) -> Record {
    Record { seq: 1, nonce: 7, prepared_at: START, content }
}

pub fn route(name: &str) -> RouteRule {
    RouteRule { name: name.into(), topic: "orders".into(), ..RouteRule::default() }
}

pub fn actor() -> Box<Actor> {
    Box::new(Actor { name: "on-call".into(), reason: None })
}

pub fn operate(action: Action) -> Command {
    Command::Operate { action, actor: actor(), scope: Scope::default() }
}

impl Bench {
    pub fn new(adjust_policy: impl FnOnce(&mut Policy), adjust_content: impl FnOnce(&mut Content)) -> Bench {
        let mut policy = Policy { routes: vec![route("broker")], ..Policy::default() };
        adjust_policy(&mut policy);
        let message = Message { topic: "orders".into(), body: "paid".into(), ..Message::default() };
        let mut content = Content { id: "t".into(), messages: vec![message], ..Content::default() };
        adjust_content(&mut content);
        let (mut rules, prepare) =
            (Rules::new(Arc::new(policy), Vec::new()).unwrap(), Prepare { content, ..Prepare::default() });
        Bench { transaction: rules.admit(prepare.clone(), place).unwrap(), rules, prepare, now: START }
    }

    pub fn committed(adjust_policy: impl FnOnce(&mut Policy)) -> Bench {
        let mut bench = Bench::new(adjust_policy, |_| ());
        bench.commit();
        bench
    }

    /// Replaces the transaction with a rollback that came before any prepare.
    pub fn overtake(&mut self) {
        self.transaction = self.rules.admit_rollback("t".into(), place);
    }

    /// Starts the stream again with its stored lanes and another policy.
    pub fn reconfigure(&mut self, routes: Vec<RouteRule>) {
        let stored = self.rules.lanes.iter().map(|(_, lane)| lane.clone()).collect();
        self.rules = Rules::new(Arc::new(Policy { routes, ..Policy::default() }), stored).unwrap();
    }

    pub fn wait(&mut self, millis: u64) {
        self.now = self.now + Duration::from_millis(millis);
    }

    pub fn apply(&mut self, command: Command) -> Applied {
        self.rules.apply(&mut self.transaction, command, self.now)
    }

    pub fn commit(&mut self) {
        self.apply(Command::Decide { outcome: Outcome::Commit, by: Decider::Producer }).reply.unwrap();
    }

    pub fn attempt(&mut self, route: &str, attempt: Attempt) {
        self.apply(Command::Attempted { message: 0, lane: self.lane(route), attempt });
    }

    pub fn lane(&self, name: &str) -> LaneId {
        self.rules.lanes.find(name).unwrap()
    }

    pub fn status(&self) -> &Status {
        &self.transaction.status
    }

    pub fn delivery(&self, route: &str) -> &Delivery {
        self.status().delivery(0, self.lane(route)).unwrap()
    }

    /// Milliseconds until a route's next try.
    pub fn gap(&self, route: &str) -> u64 {
        self.delivery(route).at.0 - self.now.0
    }
}
