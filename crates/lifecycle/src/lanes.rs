use crate::{Code, Confirm, Error, Filter, FilterText, Offset, Policy, Retry, RouteRule, Time, limits};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// Stands for a lane's name in stored data. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LaneId(pub u32);

impl LaneId {
    /// Holds, as dead, a message whose topic lost its routes between prepare and commit.
    pub const UNROUTED: LaneId = LaneId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What is stored of a route, a topic of the built-in queue or a group.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lane {
    /// A group's is `TOPIC/queue/GROUP`.
    pub name: String,
    pub kind: LaneKind,
    /// By an operator.
    pub paused: bool,
    pub pending: u64,
    pub dead: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LaneKind {
    Route,
    Queue { next_offset: u64 },
    Group(Group),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub queue: LaneId,
    pub name: String,
    /// The first offset that the group has not met. Earlier messages carry the group's state themselves.
    pub cursor: u64,
    /// After a rewind, messages committed before this are not read again.
    pub reread_from: Time,
    pub filter: FilterText,
    pub deleted: bool,
}

/// What configuration says of a lane now.
#[derive(Debug, Default)]
struct Setting {
    /// False for a route that was removed, whose backlog then waits.
    configured: bool,
    filter: Filter,
    confirm: Confirm,
    retry: Option<Retry>,
    feeds: Option<LaneId>,
    groups: SmallVec<[LaneId; 2]>,
    changed: bool,
}

/// A stream's routes, queue topics and groups.
#[derive(Debug)]
pub struct Lanes {
    lanes: Vec<Lane>,
    settings: Vec<Setting>,
    by_name: HashMap<String, LaneId>,
    queues: HashMap<String, LaneId>,
    routes_by_topic: HashMap<String, SmallVec<[LaneId; 2]>>,
    changed: Vec<LaneId>,
    retry: Retry,
    any_topic: bool,
    has_deleted_groups: bool,
}

impl Lanes {
    /// Joins the stored lanes, in the order of their ids, with today's configuration.
    pub(crate) fn new(policy: &Policy, stored: Vec<Lane>) -> Result<Lanes, Error> {
        let mut lanes = Lanes {
            lanes: Vec::new(),
            settings: Vec::new(),
            by_name: HashMap::default(),
            queues: HashMap::default(),
            routes_by_topic: HashMap::default(),
            changed: Vec::new(),
            retry: policy.retry,
            any_topic: policy.any_topic,
            has_deleted_groups: false,
        };
        for lane in stored {
            lanes.register(lane)?;
        }
        if lanes.lanes.is_empty() {
            lanes.create("(no route)".into(), LaneKind::Route)?;
        }
        for rule in &policy.routes {
            lanes.configure(rule)?;
        }
        if policy.any_topic {
            let known = lanes.iter().filter(|(_, lane)| matches!(lane.kind, LaneKind::Queue { .. }));
            for topic in known.map(|(_, lane)| lane.name.clone()).collect::<Vec<_>>() {
                lanes.configure(&RouteRule::to_queue(&topic))?;
            }
        }
        for rule in &policy.groups {
            let known = lanes.find_group(&rule.queue, &rule.name);
            let id = known.map_or_else(|| lanes.create_group(&rule.queue, &rule.name, FilterText::default()), Ok)?;
            lanes.set_filter(id, rule.filter.clone());
        }
        Ok(lanes)
    }

    fn register(&mut self, lane: Lane) -> Result<LaneId, Error> {
        let id = LaneId(self.lanes.len() as u32);
        let mut setting = Setting::default();
        match &lane.kind {
            LaneKind::Group(group) if group.deleted => self.has_deleted_groups = true,
            LaneKind::Group(group) => {
                setting = Setting { configured: true, filter: Filter::parse(group.filter.clone())?, ..setting };
                self.settings[group.queue.index()].groups.push(id);
                self.by_name.insert(lane.name.clone(), id);
            }
            LaneKind::Route => drop(self.by_name.insert(lane.name.clone(), id)),
            LaneKind::Queue { .. } => drop(self.queues.insert(lane.name.clone(), id)),
        }
        self.lanes.push(lane);
        self.settings.push(setting);
        Ok(id)
    }

    /// Only what callers add is limited, so that nothing they do can keep a stream from starting.
    fn room_for(&self, more: usize) -> Result<(), Error> {
        limits::at_most("routes, queue topics and groups in a stream", self.lanes.len() + more, limits::LANES)
    }

    fn create(&mut self, name: String, kind: LaneKind) -> Result<LaneId, Error> {
        let id = self.register(Lane { name, kind, paused: false, pending: 0, dead: 0 })?;
        self.change(id);
        Ok(id)
    }

    fn configure(&mut self, rule: &RouteRule) -> Result<(), Error> {
        let feeds = match &rule.queue {
            None => None,
            Some(name) if self.queues.contains_key(name) => Some(self.queues[name]),
            Some(name) => Some(self.create(name.clone(), LaneKind::Queue { next_offset: 0 })?),
        };
        let id = match self.by_name.get(&rule.name) {
            Some(&id) if self[id].kind == LaneKind::Route => id,
            _ => self.create(rule.name.clone(), LaneKind::Route)?,
        };
        let setting = &mut self.settings[id.index()];
        (setting.configured, setting.filter, setting.feeds) = (true, rule.filter.clone(), feeds);
        (setting.confirm, setting.retry) = (rule.confirm, rule.retry);
        if let Some(queue) = feeds {
            self.settings[queue.index()].retry = rule.retry;
        }
        self.routes_by_topic.entry(rule.topic.clone()).or_default().push(id);
        Ok(())
    }

    /// Gives a new topic its route to the queue, where the stream takes any topic.
    pub(crate) fn open_topic(&mut self, topic: &str) -> Result<(), Error> {
        if self.any_topic && !self.routes_by_topic.contains_key(topic) {
            self.room_for(2)?;
            self.configure(&RouteRule::to_queue(topic))?;
        }
        Ok(())
    }

    /// Finds a group, or starts it at the oldest message kept.
    pub fn join(&mut self, topic: &str, name: &str, filter: Option<&Filter>) -> Result<LaneId, Error> {
        self.open_topic(topic)?;
        if let Some(id) = self.find_group(topic, name) {
            if filter.is_some_and(|filter| filter.text() != self.filter(id).text()) {
                return Err(Error::new(Code::FilterMismatch, format!("the group {name:?} exists with another filter")));
            }
            return Ok(id);
        }
        self.room_for(1)?;
        self.create_group(topic, name, filter.map(|filter| filter.text().clone()).unwrap_or_default())
    }

    fn create_group(&mut self, topic: &str, name: &str, filter: FilterText) -> Result<LaneId, Error> {
        let queue = *self.queues.get(topic).ok_or_else(|| {
            Error::new(Code::UnknownTopic, format!("no route takes the topic {topic:?} to the built-in queue"))
        })?;
        let group = Group { queue, name: name.into(), cursor: 0, reread_from: Time::ZERO, filter, deleted: false };
        self.create(format!("{topic}/queue/{name}"), LaneKind::Group(group))
    }

    fn set_filter(&mut self, id: LaneId, filter: Filter) {
        self.change_group(id, |group| group.filter = filter.text().clone());
        self.settings[id.index()].filter = filter;
    }

    /// Makes a group read again what was committed since `from`.
    pub fn rewind(&mut self, id: LaneId, from: Time) {
        self.change_group(id, |group| (group.cursor, group.reread_from) = (0, from));
    }

    /// Messages that waited for this group finish when they are next reviewed.
    pub fn delete_group(&mut self, id: LaneId) {
        let Some(queue) = self.group(id).map(|group| group.queue) else { return };
        self.change_group(id, |group| group.deleted = true);
        (self.settings[id.index()].configured, self.has_deleted_groups) = (false, true);
        self.settings[queue.index()].groups.retain(|other| *other != id);
        self.by_name.remove(&self.lanes[id.index()].name);
    }

    pub fn advance(&mut self, id: LaneId, cursor: u64) {
        self.change_group(id, |group| group.cursor = cursor);
    }

    fn change_group(&mut self, id: LaneId, change: impl FnOnce(&mut Group)) {
        if let LaneKind::Group(group) = &mut self.change(id).kind {
            change(group);
        }
    }

    pub(crate) fn take_offset(&mut self, queue: LaneId) -> Offset {
        let number = self.end_of(queue);
        self.change(queue).kind = LaneKind::Queue { next_offset: number + 1 };
        Offset { queue, number }
    }

    pub fn change(&mut self, id: LaneId) -> &mut Lane {
        if !std::mem::replace(&mut self.settings[id.index()].changed, true) {
            self.changed.push(id);
        }
        &mut self.lanes[id.index()]
    }

    /// The lanes that must be stored again.
    pub fn take_changed(&mut self) -> Vec<LaneId> {
        self.changed.iter().for_each(|id| self.settings[id.index()].changed = false);
        std::mem::take(&mut self.changed)
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (LaneId, &Lane)> {
        self.lanes.iter().enumerate().map(|(index, lane)| (LaneId(index as u32), lane))
    }

    /// A route or a live group.
    pub fn find(&self, name: &str) -> Result<LaneId, Error> {
        let unknown = || Error::new(Code::UnknownRoute, format!("the stream has no route or group {name:?}"));
        self.by_name.get(name).copied().ok_or_else(unknown)
    }

    pub fn find_group(&self, topic: &str, name: &str) -> Option<LaneId> {
        let groups = self.groups_of(*self.queues.get(topic)?);
        groups.iter().copied().find(|&id| self.group(id).is_some_and(|group| group.name == name))
    }

    pub fn group(&self, id: LaneId) -> Option<&Group> {
        match &self[id].kind {
            LaneKind::Group(group) => Some(group),
            _ => None,
        }
    }

    /// The offset that a queue topic's next message gets.
    pub fn end_of(&self, queue: LaneId) -> u64 {
        match self[queue].kind {
            LaneKind::Queue { next_offset } => next_offset,
            _ => 0,
        }
    }

    /// False for a removed route and a deleted group.
    pub fn is_live(&self, id: LaneId) -> bool {
        self.settings[id.index()].configured
    }

    /// The queue topic that a route appends to.
    pub fn feeds(&self, id: LaneId) -> Option<LaneId> {
        self.settings[id.index()].feeds
    }

    pub fn groups_of(&self, queue: LaneId) -> &[LaneId] {
        &self.settings[queue.index()].groups
    }

    pub fn retry(&self, id: LaneId) -> Retry {
        let holder = self.group(id).map_or(id, |group| group.queue);
        self.settings[holder.index()].retry.unwrap_or(self.retry)
    }

    pub(crate) fn has_deleted_groups(&self) -> bool {
        self.has_deleted_groups
    }

    pub(crate) fn routes_of(&self, topic: &str) -> SmallVec<[LaneId; 2]> {
        self.routes_by_topic.get(topic).map(|routes| SmallVec::from_slice(routes)).unwrap_or_default()
    }

    pub(crate) fn filter(&self, id: LaneId) -> &Filter {
        &self.settings[id.index()].filter
    }

    pub(crate) fn confirm(&self, id: LaneId) -> Confirm {
        self.settings[id.index()].confirm
    }
}

impl std::ops::Index<LaneId> for Lanes {
    type Output = Lane;

    fn index(&self, id: LaneId) -> &Lane {
        &self.lanes[id.index()]
    }
}
