//! What the configuration says of a stream. It can be replaced while the stream runs.

use crate::allowance::Allowance;
use crate::{Checker, Chore, Destination, Store, Stream, StreamName};
use foldhash::HashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use tmc_lifecycle::{Code, Content, Error, Message, Policy, Quota, RouteRule};

pub struct StreamSpec {
    pub name: StreamName,
    /// Streams with the same one have the same store.
    pub data_source: String,
    pub store: Arc<dyn Store>,
    /// The application's, so all its streams have the same.
    pub quota: Quota,
    /// Stands for the fields below. A running stream keeps what it has while this stays the same.
    pub fingerprint: u64,
    pub policy: Policy,
    /// By route name, for each route that does not go to the built-in queue.
    pub destinations: BTreeMap<String, Arc<dyn Destination>>,
    pub checker: Option<Arc<dyn Checker>>,
    /// By name. A transaction that names one of them is put to it, and to no other checker.
    pub fences: BTreeMap<String, Arc<dyn Checker>>,
    pub chores: Vec<Arc<dyn Chore>>,
}

#[derive(Clone)]
pub(crate) struct Wiring {
    name: StreamName,
    pub fingerprint: u64,
    pub policy: Arc<Policy>,
    pub destinations: HashMap<String, Arc<dyn Destination>>,
    /// Positions in `policy.routes`.
    routes_by_topic: HashMap<String, Vec<usize>>,
    pub checker: Option<Arc<dyn Checker>>,
    pub fences: BTreeMap<String, Arc<dyn Checker>>,
    pub chores: Vec<Arc<dyn Chore>>,
    /// Only if the application has a quota.
    pub allowance: Option<Arc<Allowance>>,
}

impl Wiring {
    pub fn new(spec: StreamSpec, allowance: Option<Arc<Allowance>>) -> Wiring {
        let StreamSpec { name, fingerprint, policy, destinations, checker, fences, chores, .. } = spec;
        let mut routes_by_topic = HashMap::<_, Vec<_>>::default();
        for (at, rule) in policy.routes.iter().enumerate() {
            routes_by_topic.entry(rule.topic.clone()).or_default().push(at);
        }
        let (policy, destinations) = (Arc::new(policy), destinations.into_iter().collect());
        Wiring { name, fingerprint, policy, destinations, routes_by_topic, checker, fences, chores, allowance }
    }

    pub fn takes_topic(&self, topic: &str) -> bool {
        self.policy.any_topic || self.routes_by_topic.contains_key(topic)
    }

    /// The configured routes that take a message. One to the built-in queue has no destination.
    pub fn routes_for<'a>(
        &'a self,
        message: &'a Message,
    ) -> impl Iterator<Item = (&'a RouteRule, Option<&'a Arc<dyn Destination>>)> {
        let rules = self.routes_by_topic.get(&message.topic).into_iter().flatten().map(|&at| &self.policy.routes[at]);
        rules.filter(|rule| rule.filter.matches(message)).map(|rule| (rule, self.destinations.get(&rule.name)))
    }

    /// Refuses a topic with no route, and a message that one of its routes could never carry (G10).
    pub fn can_route(&self, content: &Content) -> Result<(), Error> {
        content.messages.iter().try_for_each(|message| self.can_route_message(content, message))
    }

    pub fn has_route_for(&self, topic: &str) -> Result<(), Error> {
        let unknown = || format!("the stream {:?} has no route for the topic {topic:?}", self.name.stream);
        if self.takes_topic(topic) { Ok(()) } else { Err(Error::new(Code::UnknownTopic, unknown())) }
    }

    fn can_route_message(&self, content: &Content, message: &Message) -> Result<(), Error> {
        self.has_route_for(&message.topic)?;
        for (rule, destination) in self.routes_for(message) {
            let Some(Err(why)) = destination.map(|destination| destination.carries(content, message)) else { continue };
            return Err(Error::new(
                Code::CannotCarry,
                format!("the route {:?} cannot carry this message: {why}", rule.name),
            ));
        }
        Ok(())
    }
}

impl Stream {
    pub fn policy(&self) -> Arc<Policy> {
        self.shared.wiring.read().policy.clone()
    }

    pub(crate) fn wiring(&self) -> Arc<Wiring> {
        self.shared.wiring.read().clone()
    }

    /// The stream's task takes it up before any call that was admitted by it.
    pub(crate) fn rewire(&self, wiring: Wiring) {
        let checker = wiring.checker.clone();
        let before = std::mem::replace(&mut *self.shared.wiring.write(), Arc::new(wiring));
        let mut checkers = self.shared.checkers.lock();
        checkers.retain(|it| before.checker.as_ref().is_none_or(|old| !Arc::ptr_eq(it, old)));
        checkers.extend(checker);
        self.shared.mailbox.nudge();
    }
}
