//! A Dubbo message names a place at a broker. It gets there only by way of a topic whose route leads there.

use itertools::Itertools;
use std::collections::BTreeMap;
use tmc_connectors::Place;
use tmc_lifecycle::{Code, Error, Filter, Message};

/// One stream's topics, by where their routes lead, each with the filters of those routes.
#[derive(Clone, Default)]
pub struct Targets(BTreeMap<Place, BTreeMap<String, BTreeMap<String, Vec<Filter>>>>);

impl Targets {
    pub fn add(&mut self, topic: &str, places: Vec<(Place, String)>, filter: &Filter) {
        for (place, name) in places {
            self.0
                .entry(place)
                .or_default()
                .entry(name)
                .or_default()
                .entry(topic.into())
                .or_default()
                .push(filter.clone());
        }
    }
}

/// The topic that leads to the first of `places` that any does. Otherwise the first name is taken for a topic's own,
/// and the stream refuses it unless it has a route. `labels` has the message's tag and headers.
pub fn topic_for<'a>(
    targets: Option<&'a Targets>,
    places: &[(Place, &'a str)],
    labels: &Message,
) -> Result<&'a str, Error> {
    let found = places.iter().find_map(|&(place, name)| Some((name, targets?.0.get(&place)?.get(name)?)));
    let Some((name, topics)) = found else { return Ok(places.first().map_or("", |&(_, name)| name)) };
    let only = topics.first_key_value().filter(|_| topics.len() == 1);
    let (topic, filters) = only.or(topics.get_key_value(name)).ok_or_else(|| {
        let topics = topics.keys().map(|topic| format!("{topic:?}")).join(", ");
        Error::new(Code::InvalidField, format!("several topics lead to {name:?}, so name one of them: {topics}"))
    })?;
    // A caller who names a place, and not the topic, means the message to arrive there.
    if topic != name && !filters.iter().any(|filter| filter.matches(labels)) {
        return Err(Error::new(
            Code::CannotCarry,
            format!("the filter of the route to {name:?} does not take this message"),
        ));
    }
    Ok(topic)
}

#[cfg(test)]
mod tests {
    use super::*;
    use tmc_lifecycle::FilterText;

    #[test]
    fn a_message_that_would_not_reach_the_place_it_names_is_refused() {
        let (mut targets, only_eu) = (Targets::default(), FilterText { tags: Some("eu".into()), expression: None });
        targets.add("events", vec![(Place::KafkaTopic, "events.eu".into())], &Filter::parse(only_eu).unwrap());
        let topic = |tag: &str| {
            let labels = Message { tag: Some(tag.into()), ..Message::default() };
            topic_for(Some(&targets), &[(Place::KafkaTopic, "events.eu")], &labels).map_err(|error| error.code)
        };
        assert_eq!((topic("eu"), topic("us")), (Ok("events"), Err(Code::CannotCarry)));
    }
}
