//! A Dubbo message names a place at a broker. It gets there only by way of a topic whose route leads there.

use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use tmc_connectors::Place;
use tmc_lifecycle::{Code, Error};

/// One stream's topics, by where their routes lead.
#[derive(Clone, Default)]
pub struct Targets(BTreeMap<Place, BTreeMap<String, BTreeSet<String>>>);

impl Targets {
    pub fn add(&mut self, topic: &str, places: Vec<(Place, String)>) {
        for (place, name) in places {
            self.0.entry(place).or_default().entry(name).or_default().insert(topic.into());
        }
    }
}

/// The topic that leads to the first of `places` that any does. Otherwise the first name is taken for a topic's own,
/// and the stream refuses it unless it has a route.
pub fn topic_for<'a>(targets: Option<&'a Targets>, places: &[(Place, &'a str)]) -> Result<&'a str, Error> {
    let found = places.iter().find_map(|&(place, name)| Some((name, targets?.0.get(&place)?.get(name)?)));
    let Some((name, topics)) = found else { return Ok(places.first().map_or("", |&(_, name)| name)) };
    let only = topics.first().filter(|_| topics.len() == 1);
    only.or(topics.get(name)).map(String::as_str).ok_or_else(|| {
        let topics = topics.iter().map(|topic| format!("{topic:?}")).join(", ");
        Error::new(Code::InvalidField, format!("several topics lead to {name:?}, so name one of them: {topics}"))
    })
}
