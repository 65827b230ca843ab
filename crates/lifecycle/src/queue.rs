//! The built-in queue. A route appends a message to a topic; each group then gets a delivery of its own, and the
//! route's delivery is finished when all of theirs are.

use crate::DeliveryState::{Dead, Delivered, Pending, Queued, Skipped};
use crate::{Delivery, Happening, LaneId, Offset, Rules, Status, Time, Transaction};

impl Rules {
    pub(crate) fn append_from(&mut self, transaction: &mut Transaction, first: u16, route: LaneId, now: Time) -> bool {
        let mut changed = false;
        for message in first..transaction.record.content.messages.len() as u16 {
            match transaction.status.delivery(message, route) {
                Some(delivery) if delivery.state == Dead => break,
                Some(delivery) if delivery.at <= now => changed |= self.append(transaction, message, route, now),
                _ => {}
            }
        }
        changed
    }

    pub(crate) fn append(&mut self, transaction: &mut Transaction, message: u16, route: LaneId, now: Time) -> bool {
        let Some(queue) = self.lanes.feeds(route) else { return false };
        let status = &mut transaction.status;
        let due = |&at: &usize| status.deliveries[at].state.is_due_again();
        let Some(at) = status.position(message, route).filter(due) else { return false };
        let offset = self.lanes.take_offset(queue);
        status.deliveries[at].offset = Some(offset);
        status.deliveries[at].enter(Queued, now);
        for nth in 0..self.lanes.groups_of(queue).len() {
            let group = self.lanes.groups_of(queue)[nth];
            // A group that is behind gets here by itself, so that it meets the messages in order.
            if self.lanes.group(group).is_some_and(|group| group.cursor == offset.number) {
                self.lanes.advance(group, offset.number + 1);
                self.enroll(transaction, message, group, offset, now);
            }
        }
        true
    }

    /// Has every group read a message again. It keeps its offset, so that a group that is behind still meets its key's
    /// messages in order.
    pub(crate) fn requeue(&self, transaction: &mut Transaction, queued: &Delivery, offset: Offset, now: Time) {
        let Some(at) = transaction.status.position(queued.message, queued.lane) else { return };
        let delivery = &mut transaction.status.deliveries[at];
        (delivery.state, delivery.offset) = (Queued, Some(offset));
        for &group in self.lanes.groups_of(offset.queue) {
            if self.lanes.group(group).is_some_and(|group| group.cursor > offset.number) {
                self.enroll(transaction, queued.message, group, offset, now);
            }
        }
    }

    pub(crate) fn enroll(
        &self,
        transaction: &mut Transaction,
        message: u16,
        lane: LaneId,
        offset: Offset,
        now: Time,
    ) -> bool {
        let Transaction { record, status } = transaction;
        let queued = status.deliveries[status.of_message(message)].iter().find(|it| it.offset == Some(offset));
        let rereading = match queued.map(|it| it.state) {
            Some(Queued) => false,
            Some(Delivered) => true,
            _ => return false,
        };
        let earlier = status.position(message, lane);
        let sent = &record.content.messages[usize::from(message)];
        let (takes, committed_at) =
            (self.lanes.filter(lane).matches(sent), status.decision.as_ref().map_or(now, |decision| decision.at));
        if rereading || earlier.is_some() {
            let from = self.lanes.group(lane).map_or(Time::ZERO, |group| group.reread_from);

            if !takes || committed_at < from || earlier.is_some_and(|at| !status.deliveries[at].state.is_finished()) {
                return false;
            }
        }
        // Due since it could first be delivered, so that a group that catches up gets the oldest first.
        let (state, at) = if takes { (Pending, sent.schedule.due(committed_at).min(now)) } else { (Skipped, now) };
        let delivery = Delivery { rereading, ..Delivery::new(message, lane, state, at) };
        match earlier {
            Some(at) => status.start_over(at, delivery),
            None => status.add_delivery(delivery),
        }
        if !takes {
            self.close_queued(status, message, now);
        }
        true
    }

    /// Brings a message's deliveries to the queue in line with its groups'. A topic with no group keeps its messages.
    pub(crate) fn close_queued(&self, status: &mut Status, message: u16, now: Time) -> bool {
        let range = status.of_message(message);
        let deliveries = &mut status.deliveries[range];
        let mut changed = false;
        for at in 0..deliveries.len() {
            let Some(Offset { queue, number }) = deliveries[at].offset else { continue };
            let groups = self.lanes.groups_of(queue);
            let is_done = |group: &LaneId| match deliveries.iter().find(|it| it.lane == *group) {
                Some(theirs) => theirs.rereading || theirs.state.is_finished(),
                None => self.lanes.group(*group).is_some_and(|group| group.cursor > number),
            };
            let is_reopened = |it: &Delivery| groups.contains(&it.lane) && !it.rereading && !it.state.is_finished();
            let state = match deliveries[at].state {
                Queued if !groups.is_empty() && groups.iter().all(is_done) => Delivered,
                Delivered if deliveries.iter().any(is_reopened) => Queued,
                _ => continue,
            };
            deliveries[at].enter(state, now);
            changed = true;
        }
        changed
    }

    /// Drops what a deleted group had left to do, and what any group was rereading when retention ran out.
    pub(crate) fn withdraw_groups(&self, status: &mut Status, now: Time) -> bool {
        let lapsed = status.finished_at.is_some_and(|at| at + self.policy.retention <= now);
        let before = status.deliveries.len();
        status.deliveries.retain(|it| {
            let deleted = self.lanes.group(it.lane).is_some_and(|group| group.deleted);
            it.state.is_finished() || !(deleted || (it.rereading && lapsed))
        });
        let mut changed = status.deliveries.len() != before;
        for message in 0..status.deliveries.last().map_or(0, |last| last.message + 1) {
            changed |= self.close_queued(status, message, now);
        }
        changed
    }
}

impl Status {
    /// Replaces a delivery, keeping on the timeline that it had arrived.
    pub(crate) fn start_over(&mut self, at: usize, fresh: Delivery) {
        let old = std::mem::replace(&mut self.deliveries[at], fresh);
        self.remember_arrival(&old);
    }

    pub(crate) fn remember_arrival(&mut self, old: &Delivery) {
        if old.state == Delivered && old.offset.is_none() {
            self.note(old.at, Happening::Delivered { message: old.message, lane: old.lane });
        }
    }
}
