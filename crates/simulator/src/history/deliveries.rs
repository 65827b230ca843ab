//! G2, G3 and G8 to G10: what arrived, when, and in which order.

use super::{Ending, Findings, Judge, Moment, Promises, Story, outcome_of};
use std::collections::BTreeMap;
use tmc_lifecycle::Outcome::{Commit, Rollback};
use tmc_lifecycle::Schedule;

impl Story {
    fn position_of(&self, body: &[u8]) -> Option<usize> {
        self.content.messages.iter().position(|message| message.body == body)
    }

    fn first_arrival(&self, route: &str, position: usize) -> Option<Moment> {
        let body = &self.content.messages[position].body;
        self.arrivals.iter().find(|(_, arrival)| arrival.route == route && arrival.body == *body).map(|(at, _)| *at)
    }

    fn is_committed(&self) -> bool {
        self.has_shown(Commit) || !self.arrivals.is_empty()
    }

    /// Each route that a message must reach, with the message's position.
    fn owed(&self, promises: &Promises) -> Vec<(&'static str, usize)> {
        let messages = self.content.messages.iter().enumerate();
        messages
            .flat_map(|(at, message)| (promises.routes_of)(message).into_iter().map(move |route| (route, at)))
            .collect()
    }
}

impl Judge<'_> {
    pub(super) fn deliveries(&mut self) {
        self.arrivals();
        self.completeness();
    }

    /// When all had arrived everywhere, if it has.
    pub(super) fn last_first_arrival(&self) -> Option<Moment> {
        let owed = self.story.owed(self.promises).into_iter();
        owed.map(|(route, at)| self.story.first_arrival(route, at)).collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    fn arrivals(&mut self) {
        let story = self.story;
        let committing = story.first_cause(Commit);
        for (at, arrival) in &story.arrivals {
            self.forbid(
                committing.is_none_or(|cause| *at < cause),
                3,
                "a message arrived before anything committed it",
            );
            self.forbid(story.has_shown(Rollback), 3, "a message arrived although it is rolled back");
            let mut later = story.calls.iter().filter(|call| call.began > *at);
            let undone =
                later.any(|call| matches!(call.ending(), Ending::Answered(state) if outcome_of(state).is_none()));
            self.forbid(undone, 3, "a message arrived before its commit was on disk");
            let Some(position) = story.position_of(&arrival.body) else {
                self.forbid(true, 10, "a body arrived that was never sent");
                continue;
            };
            let message = &story.content.messages[position];
            self.forbid(
                !message.headers.iter().all(|header| arrival.headers.contains(header)),
                10,
                "a header was lost or changed",
            );
            let due = match message.schedule {
                Schedule::AtCommit => None,
                Schedule::AfterCommit(delay) => committing.map(|cause| cause.time + delay),
                Schedule::At(time) => Some(time),
            };
            self.forbid(
                due.is_some_and(|due| at.time + self.promises.clock_error < due),
                2,
                "a delayed message arrived early",
            );
            let is_first = story.first_arrival(&arrival.route, position) == Some(*at);
            *if is_first { &mut self.findings.arrivals } else { &mut self.findings.duplicates } += 1;
            self.forbid(
                !is_first && self.promises.without_faults,
                2,
                "a message arrived twice although nothing failed",
            );
        }
    }

    fn completeness(&mut self) {
        let story = self.story;
        let dead = story.reading().map_or(&[][..], |reading| &reading.dead);
        for (route, _) in dead {
            self.forbid(!story.faults.contains(route), 9, "a message is dead, although only its route failed");
        }
        for (route, at) in story.owed(self.promises).into_iter().filter(|_| story.is_committed()) {
            let is_dead = dead.iter().any(|dead| (dead.0.as_str(), dead.1) == (route, at));
            self.forbid(
                !is_dead && story.first_arrival(route, at).is_none(),
                2,
                "a committed message neither arrived nor is dead",
            );
        }
    }
}

pub(super) fn check_message_ids(stories: &BTreeMap<String, Story>, findings: &mut Findings) {
    let (mut message_of, mut id_of) = (BTreeMap::new(), BTreeMap::new());
    for (transaction, story) in stories {
        for (_, arrival) in &story.arrivals {
            let (id, message) = (&arrival.message_id, (transaction, &arrival.body));
            if *message_of.entry(id).or_insert(message) != message || *id_of.entry(message).or_insert(id) != id {
                findings.add(2, transaction, "a message has two ids, or an id has two messages");
            }
        }
    }
}

/// Only a prepare that was acknowledged before another began is known to be the earlier one.
pub(super) fn check_order(stories: &BTreeMap<String, Story>, promises: &Promises, findings: &mut Findings) {
    let mut lines = BTreeMap::<_, Vec<_>>::new();
    for (id, story) in stories.iter().filter(|(_, story)| story.is_committed()) {
        let Some(key) = &story.content.order_key else { continue };
        for (route, at) in story.owed(promises) {
            let arrived = story.first_arrival(route, at);
            lines.entry((key, route)).or_default().push((arrived.is_none(), arrived, id, at, story));
        }
    }
    for ((_, route), line) in &mut lines {
        line.sort_by_key(|(is_missing, arrived, _, at, _)| (*is_missing, *arrived, *at));
        let (mut latest_begun, mut furthest) = (None::<(Moment, &String)>, BTreeMap::new());
        for &(is_missing, _, id, at, story) in line.iter() {
            let overtaken = story
                .prepare_acknowledged()
                .is_some_and(|acknowledged| latest_begun.is_some_and(|(began, _)| acknowledged < began));
            if overtaken || furthest.get(id).is_some_and(|furthest| at < *furthest) {
                let later = latest_begun.map_or(id, |(_, later)| later);
                findings.add(8, id, &format!("on {route}, a message of {later:?} arrived before its message {at}"));
            }
            if !is_missing {
                latest_begun = latest_begun.max(story.prepare_began().map(|began| (began, id)));
                furthest.insert(id, at);
            }
        }
    }
}
