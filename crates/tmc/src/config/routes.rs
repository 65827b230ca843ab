//! A stream's `[[….routes]]` and `[[….groups]]`.

use super::StreamConfig;
use super::copies::Overrides;
use super::destinations::{Destinations, QUEUE};
use super::reader::{Table, Value, closest};
use std::collections::HashMap;
use tmc_connectors::RouteSettings;
use tmc_lifecycle::{Confirm, Filter, FilterText, GroupRule, Retry, RouteRule};

const CONFIRMS: [(&str, Confirm); 2] = [("destination", Confirm::Destination), ("consumer", Confirm::Consumer)];

/// The stream that each of an application's topics belongs to, by what sort of topic it is and its name.
pub type Topics = HashMap<(&'static str, String), String>;

struct Routes<'a, 'text> {
    stream: &'a mut StreamConfig,
    destinations: &'a Destinations,
    /// Of the stream and then of its application, where they are copies.
    copies: &'a [Overrides<'text>],
    topics: &'a mut Topics,
    /// Where each name of a route or group was first given.
    names: HashMap<String, String>,
    /// Where each topic, destination and target were first joined.
    targets: HashMap<(String, String, String), String>,
}

pub fn read<'text>(
    table: &Table<'text>,
    stream: &mut StreamConfig,
    destinations: &Destinations,
    copies: &[Overrides<'text>],
    topics: &mut Topics,
) {
    let mut routes = Routes { stream, destinations, copies, topics, names: HashMap::new(), targets: HashMap::new() };
    for route in table.items("routes").iter().filter_map(Value::table) {
        routes.add_route(&route);
    }
    for group in table.items("groups").iter().filter_map(Value::table) {
        routes.add_group(&group);
    }
}

/// What `retry` leaves out comes from `usual`.
pub fn retry(parent: &Table, usual: Retry) -> Option<Retry> {
    let table = parent.read("retry", Value::table)?;
    Some(Retry {
        attempts: table.read("attempts", Value::count).unwrap_or(usual.attempts),
        backoff: table.read("backoff", Value::positive_duration).unwrap_or(usual.backoff),
        max_backoff: table.read("max_backoff", Value::positive_duration).unwrap_or(usual.max_backoff),
    })
}

fn filter(table: &Table) -> Filter {
    let parse = |value: &Value, text| value.accept(Filter::parse(text).map_err(|error| error.detail));
    // Each part is parsed alone first, so that each is reported at its own line.
    let tags = table.read("tags", |it| parse(it, FilterText { tags: Some(it.text()?), expression: None }));
    let expression = table.read("filter", |it| parse(it, FilterText { tags: None, expression: Some(it.text()?) }));
    let both = FilterText {
        tags: tags.and_then(|filter| filter.text().tags.clone()),
        expression: expression.and_then(|filter| filter.text().expression.clone()),
    };
    parse(&table.whole, both).unwrap_or_default()
}

impl<'text> Routes<'_, 'text> {
    fn topic(&self, value: &Value) -> Option<String> {
        Some(self.copies.iter().fold(value.name()?, |topic, copy| copy.topic(value, topic)))
    }

    fn add_route(&mut self, table: &Table<'text>) {
        let topic = table.require("topic").and_then(|value| self.topic(value));
        let in_copies =
            |named: &Value<'text>| self.copies.iter().try_fold(named.clone(), |it, copy| copy.destination(it));
        let destination = table.require("destination").and_then(in_copies).and_then(|it| self.known_destination(&it));
        let is_queue = destination.as_deref() == Some(QUEUE);
        let (name, filter, retry) =
            (table.read("name", Value::name), filter(table), retry(table, self.stream.policy.retry));
        let confirm = table.read("confirm", |value| value.choice(&CONFIRMS)).unwrap_or_default();
        let settings = RouteSettings {
            topic: topic.clone().unwrap_or_default(),
            target: table.read("target", |value| if is_queue { self.topic(value) } else { value.text() }),
            concurrency: table.read("concurrency", Value::count).map(|count| count as usize),
            timeout: table.read("timeout", Value::positive_duration),
        };
        let (Some(topic), Some(destination), here) = (topic, destination, &table.whole) else { return };
        let name = name.unwrap_or_else(|| format!("{topic}/{destination}"));
        let target = settings.target.clone().unwrap_or_else(|| topic.clone());

        self.stream.depend_on(xxhash_rust::xxh3::xxh3_64(destination.as_bytes()));
        self.claim_topic("topic", &topic, here);
        match self.targets.insert((topic.clone(), destination.clone(), target.clone()), here.path.clone()) {
            Some(other) => {
                here.report(format!("takes {topic:?} to the same target as {other}; join their filters instead"))
            }
            None => self.claim_name(&name, here),
        }
        let queue = is_queue.then_some(target);
        if let Some(queue) = &queue {
            self.check_queue_route(table, (&topic, queue), confirm);
        } else if let Some(Some((connection, fingerprint))) = self.destinations.get(&destination) {
            self.stream.depend_on(*fingerprint);
            self.stream.targets.add(&topic, connection.places(&settings), &filter);
            let built = table.get("target").unwrap_or(here).accept(connection.route(settings));
            self.stream.destinations.extend(built.map(|built| (name.clone(), built)));
        }
        self.stream.policy.routes.push(RouteRule { name, topic, destination, queue, filter, confirm, retry });
    }

    fn known_destination(&self, value: &Value) -> Option<String> {
        let (name, known) = (value.text()?, || self.destinations.keys().map(String::as_str).chain([QUEUE]));
        if known().any(|known| known == name) {
            return Some(name);
        }
        let hint = match closest(&name, known()) {
            Some(meant) => format!("did you mean {meant:?}?"),
            None => format!("the destinations are {}", known().collect::<Vec<_>>().join(", ")),
        };
        // A URL in place of a name is a likely slip, and may hold a password.
        let shown = if name.contains([':', '@']) { "NAME".into() } else { name.escape_debug().to_string() };
        value.refuse(format!("there is no [destinations.{shown}]; {hint}"))
    }

    fn check_queue_route(&mut self, table: &Table, (topic, queue): (&str, &str), confirm: Confirm) {
        let here = table.get("target").unwrap_or(&table.whole);
        let topic_is_taken = self.topics[&("topic", topic.to_owned())] != self.stream.name.stream;
        if here.is_name(queue) && !(topic_is_taken && queue == topic) {
            self.claim_topic("queue topic", queue, here);
        }
        if let Some(value) = table.get("confirm").filter(|_| confirm == Confirm::Consumer) {
            value.report("the built-in queue always waits for each group's ack, so remove this");
        }
        for value in ["concurrency", "timeout"].into_iter().filter_map(|key| table.get(key)) {
            value.report("does not apply to the built-in queue, where each receive sets `max` and `visibility`");
        }
    }

    fn add_group(&mut self, table: &Table) {
        let (topic, name) =
            (table.require("topic").and_then(|value| self.topic(value)), table.require("name").and_then(Value::name));
        let (Some(queue), Some(name), filter) = (topic, name, filter(table)) else { return };
        if !self.stream.policy.routes.iter().any(|rule| rule.queue.as_ref() == Some(&queue)) {
            let stream = &self.stream.name.stream;
            let why =
                format!("no route of the stream {stream:?} has the destination \"queue\" and the target {queue:?}");
            return table.get("topic").unwrap_or(&table.whole).report(why);
        }
        self.claim_name(&format!("{queue}/{QUEUE}/{name}"), &table.whole);
        self.stream.policy.groups.push(GroupRule { queue, name, filter });
    }

    fn claim_topic(&mut self, sort: &'static str, topic: &str, here: &Value) {
        let stream = &self.stream.name.stream;
        let owner = self.topics.entry((sort, topic.into())).or_insert_with(|| stream.clone());
        if owner != stream {
            here.report(format!("the {sort} {topic:?} already belongs to the stream {owner:?}, and can have only one"));
        }
    }

    fn claim_name(&mut self, name: &str, here: &Value) {
        if let Some(other) = self.names.insert(name.into(), here.path.clone()) {
            here.report(format!("{other} is also named {name:?}; give one of them another `name`"));
        }
    }
}
