//! The requests of a connection's push consumers.
//!
//! Each is told that it is its group's only member, so it pulls every queue, and the group shares messages by leases.

mod retries;

use super::bodies::{Group, Lock, Validation, body_of};
use super::outbox::{Asker, Outbox, ok};
use super::queue::QUEUES;
use super::subscription::{Leased, Pull, Subscription, pulled};
use crate::api::Caller;
use crate::rocketmq::qualified;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tmc_lifecycle::{Code, Error, Filter, limits};
use tmc_remoting::Frame;
use tmc_remoting::code::{request, response};

pub const RETRY: &str = "%RETRY%";
const SUBSCRIPTIONS: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const STORES_OFFSET: u32 = 1;
const MAY_WAIT: u32 = 2;

/// A group and a topic, as the client names them.
type Names = (String, String);

pub enum Done {
    Pulled { names: Names, subscription: u64, queue: usize, leased: Result<Leased, Error> },
    Waited { asker: Asker, offset: u64 },
    Settled(Asker, Result<Vec<String>, Error>),
}

#[derive(Default)]
pub struct Consuming {
    client_id: String,
    /// What the last heartbeat asked for, or why it cannot be had.
    filters: HashMap<Names, Result<Arc<Filter>, Error>>,
    subscriptions: HashMap<Names, Subscription>,
    /// The Java client's last offsets can arrive after its goodbye, so what it held is kept through one whole tick.
    departed: [HashMap<Names, Subscription>; 2],
    orderly_groups: HashSet<String>,
    pub running: FuturesUnordered<BoxFuture<'static, Done>>,
}

fn names_of(frame: &Frame) -> Result<Names, Error> {
    Ok((frame.text("consumerGroup")?.into(), frame.text("topic")?.into()))
}

fn queue_of(frame: &Frame) -> Result<usize, Error> {
    let queue = frame.number("queueId")?;
    limits::at_most("`queueId`", queue, QUEUES - 1).map(|()| queue)
}

/// Has the client share out its queues again.
fn ask_to_rebalance(group: &str, out: &mut Outbox) {
    Frame::one_way(request::MEMBERS_CHANGED).with("consumerGroup", group).write(&mut out.bytes);
}

impl Consuming {
    pub fn has_room(&self) -> bool {
        self.running.len() < 2 * QUEUES * SUBSCRIPTIONS
    }

    fn knows(&self, group: &str) -> bool {
        self.filters.keys().any(|(known, _)| known == group)
    }

    pub fn subscribe(&mut self, client_id: String, groups: Vec<Group>, out: &mut Outbox) -> Result<(), Error> {
        limits::at_most("bytes of the client's id", client_id.len(), limits::KEY_BYTES)?;
        let mut filters = HashMap::new();
        for Group { group_name, consume_type, message_model, subscription_data_set } in groups {
            limits::name("group", &group_name)?;
            let says = |value: &Value, word| value.as_str().is_some_and(|it| it.eq_ignore_ascii_case(word));
            let keeps_offsets = says(&message_model, "BROADCASTING") || says(&consume_type, "CONSUME_ACTIVELY");
            let unsupported =
                || Err(Error::new(Code::UnknownCall, "TMC serves only push consumers in clustering mode"));
            let wishes = subscription_data_set.unwrap_or_default();
            if !wishes.is_empty() && !self.knows(&group_name) {
                ask_to_rebalance(&group_name, out);
            }
            for wish in wishes {
                limits::at_most("subscriptions of one client", filters.len() + 1, SUBSCRIPTIONS)?;
                limits::at_most("bytes of a topic", wish.topic.len(), limits::KEY_BYTES)?;
                let filter = if keeps_offsets { unsupported() } else { wish.filter() };
                let names = (group_name.clone(), wish.topic);
                if let (Err(error), false) = (&filter, self.filters.contains_key(&names)) {
                    tracing::warn!(group = ?names.0, topic = ?names.1, %error, "a RocketMQ consumer is refused");
                }
                filters.insert(names, filter);
            }
        }
        (self.client_id, self.filters) = (client_id, filters);
        self.follow_filters();
        Ok(())
    }

    pub fn leave(&mut self, group: &str) {
        self.filters.retain(|(other, _), _| other != group);
        self.orderly_groups.remove(group);
        self.follow_filters();
    }

    fn follow_filters(&mut self) {
        for (names, mut subscription) in std::mem::take(&mut self.subscriptions) {
            if let Some(Ok(filter)) = self.filters.get(&names) {
                subscription.wish.iter().for_each(|wish| wish.change(filter.clone()));
                self.subscriptions.insert(names, subscription);
            } else if self.departed[0].len() < SUBSCRIPTIONS {
                subscription.wish = None;
                self.departed[0].insert(names, subscription);
            }
        }
    }

    pub fn tick(&mut self, elapsed: Duration) {
        self.departed[1] = std::mem::take(&mut self.departed[0]);
        self.subscriptions.values_mut().for_each(|subscription| subscription.tick(elapsed));
    }

    pub fn answer(&mut self, caller: &Caller, frame: &Frame, out: &mut Outbox) -> Result<(), Error> {
        let (mut response, mut body) = (ok(), String::new());
        match frame.code {
            request::PULL => return self.pull(caller, frame, out),
            request::SEND_BACK => return self.take_back(frame),
            request::STORE_OFFSET => {
                let (names, all) = (names_of(frame)?, self.departed.iter_mut().chain([&mut self.subscriptions]));
                for subscription in all.filter_map(|subscriptions| subscriptions.get_mut(&names)) {
                    subscription.store_offset(queue_of(frame)?, frame.number("commitOffset")?);
                }
            }
            // Never "none", after which a client would ask for the end of the queue.
            request::GET_OFFSET => {
                let (names, queue) = (names_of(frame)?, queue_of(frame)?);
                let subscription = self.subscription(caller, &names, &out.namespace).ok();
                let offset = subscription.map(|it| it.queues[queue].start_over());
                response = response.with("offset", offset.unwrap_or_default().to_string());
            }
            // A client that finds itself missing drops its queues and sends a heartbeat at once.
            request::LIST_MEMBERS => {
                let member = if self.knows(frame.text("consumerGroup")?) { &self.client_id } else { "nobody" };
                body = json!({"consumerIdList": [member]}).to_string();
            }
            request::LOCK => {
                let Lock { consumer_group, mq_set } = body_of(frame)?;
                limits::name("group", &consumer_group)?;
                limits::at_most("orderly groups of one client", self.orderly_groups.len(), SUBSCRIPTIONS)?;
                self.orderly_groups.insert(consumer_group);
                body = format!(r#"{{"lockOKMQSet":{mq_set}}}"#);
            }
            request::UNLOCK => {}
            request::VALIDATE_FILTER => drop(body_of::<Validation>(frame)?.subscription_data.filter()?),
            other => return Err(Error::new(Code::UnknownCall, format!("TMC does not support the request {other}"))),
        }
        out.reply(Asker::of(frame), Frame { body: body.as_bytes(), ..response });
        Ok(())
    }

    fn subscription(&mut self, caller: &Caller, names: &Names, namespace: &str) -> Result<&mut Subscription, Error> {
        let count = self.subscriptions.len();
        let subscription = match self.subscriptions.entry(names.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                limits::at_most("subscriptions of one client", count + 1, SUBSCRIPTIONS)?;
                limits::at_most("bytes of the topic", names.1.len(), super::sending::TOPIC_BYTES)?;
                let (group, topic) = (qualified(namespace, &names.0), qualified(namespace, &names.1));
                limits::name("group", &group)?;
                place.insert(Subscription::new(caller.stream_of_queue(&topic)?.clone(), topic, group))
            }
        };
        // The configuration may have moved the topic.
        subscription.stream = caller.stream_of_queue(&subscription.topic)?.clone();
        Ok(subscription)
    }

    fn pull(&mut self, caller: &Caller, frame: &Frame, out: &mut Outbox) -> Result<(), Error> {
        let (asker, names, queue, flags) =
            (Asker::of(frame), names_of(frame)?, queue_of(frame)?, frame.number::<u32>("sysFlag")?);
        let wait = if flags & MAY_WAIT == 0 { 0 } else { frame.number("suspendTimeoutMillis")? };
        let (offset, wait) =
            (frame.number::<i64>("queueOffset")?.max(0) as u64, Duration::from_millis(wait).min(LONGEST_WAIT));
        // Retries come back in their own topic.
        if names.1.starts_with(RETRY) {
            self.running.push(tokio::time::sleep(wait).map(move |()| Done::Waited { asker, offset }).boxed());
            return Ok(());
        }
        let Some(filter) = self.filters.get(&names).cloned().transpose()? else {
            let remark = "no heartbeat has named this subscription yet".into();
            out.reply(asker, Frame { remark, ..Frame::response(response::NO_SUBSCRIPTION, 0) });
            ask_to_rebalance(&names.0, out);
            return Ok(());
        };
        let pull = Pull { asker, queue, offset, max: frame.number("maxMsgNums")?, wait };
        let is_orderly = self.orderly_groups.contains(&names.0);
        let subscription = self.subscription(caller, &names, &out.namespace)?;
        if flags & STORES_OFFSET != 0 {
            subscription.store_offset(queue, offset.min(frame.number("commitOffset")?));
        }
        let (receiving, subscription) = (subscription.pull(pull, filter, is_orderly, out), subscription.number);
        let done = move |leased| Done::Pulled { names, subscription, queue, leased };
        self.running.extend(receiving.map(|receiving| receiving.map(done).boxed()));
        Ok(())
    }

    /// Older clients do not notice that a connection has closed, and would wait for their pulls to time out.
    pub fn close(mut self, out: &mut Outbox) {
        let closing = Error::new(Code::Unavailable, "the connection is closing");
        let waiting = self.subscriptions.values_mut().flat_map(|it| &mut it.queues).filter_map(|it| it.pull.take());
        waiting.for_each(|(asker, _)| out.refuse(asker, &closing));
    }

    pub fn finish(&mut self, done: Done, out: &mut Outbox) {
        match done {
            Done::Pulled { names, subscription: number, queue, leased } => {
                if let Some(subscription) = self.subscriptions.get_mut(&names).filter(|it| it.number == number) {
                    subscription.answer(&names.1, queue, leased, out);
                }
            }
            Done::Waited { asker, offset } => out.reply(asker, pulled(response::NOTHING_NEW, offset)),
            // With the fields of a send's response, in case that is what was asked.
            Done::Settled(asker, Ok(_)) => {
                let id = tmc_remoting::message_id(out.host, 0);
                out.reply(asker, ok().with("msgId", id).with("queueId", "0").with("queueOffset", "0"));
            }
            Done::Settled(asker, Err(error)) => out.refuse(asker, &error),
        }
    }
}
