//! What operators can do. Each action can be repeated (G4).

use crate::DeliveryState::{Dead, Delivered, Discarded, Pending, Queued};
use crate::{
    Action, Actor, Applied, Code, Command, Conflict, Content, Decider, Delivery, Error, Happening, LaneId, Outcome,
    Record, Rules, Scope, State, Status, Time, Transaction,
};

/// Whether anything changed, or why the action does not apply.
type Done = Result<bool, &'static str>;

impl Rules {
    pub(crate) fn operate(
        &mut self,
        transaction: &mut Transaction,
        action: Action,
        actor: Box<Actor>,
        scope: Scope,
        now: Time,
    ) -> Applied {
        let state = transaction.status.state();
        let chosen = scope.choose(transaction, |lane| self.lanes.group(lane).map(|group| group.queue));
        let status = &mut transaction.status;
        let done = match action {
            Action::Check => check_now(status, now),
            Action::Release if state != State::RolledBack => Err("only a rolled back transaction can be released"),
            Action::Release => close_conflict(status, Conflict::Released),
            Action::Dismiss => close_conflict(status, Conflict::Dismissed),
            Action::Delete { force } => delete(status, force),
            _ if chosen.is_empty() => Err("it has no such delivery"),
            Action::MarkDead => self.mark_dead(status, &chosen, now),
            Action::Discard => self.discard(status, &chosen, now),
            Action::Resend | Action::ResendDead | Action::Replay => self.resend(transaction, action, &chosen, now),
        };
        match done {
            Err(why) => {
                let detail = format!("cannot {} a transaction that is {}: {why}", action.name(), state.name());
                Applied::refused(Error::new(Code::WrongState, detail).in_state(state))
            }
            Ok(false) => Applied::UNCHANGED,
            Ok(true) => {
                transaction.status.note(now, Happening::Operated { action, actor, scope });
                Applied::CHANGED
            }
        }
    }

    /// Starts the committed transaction that carries the messages of one whose conflict was just released.
    pub fn admit_released(
        &mut self,
        from: &Record,
        actor: Box<Actor>,
        place: impl FnOnce(Content) -> Record,
    ) -> Transaction {
        let mut transaction = self.begin(place(Content { id: from.release_id(), fence: None, ..from.content.clone() }));
        let now = transaction.record.prepared_at;
        transaction.status.note(now, Happening::ReleasedFrom { id: from.content.id.clone() });
        self.apply(&mut transaction, Command::Decide { outcome: Outcome::Commit, by: Decider::Operator(actor) }, now);
        transaction
    }

    fn mark_dead(&self, status: &mut Status, chosen: &[usize], now: Time) -> Done {
        let mut changed = false;
        for &at in chosen {
            let delivery = &status.deliveries[at];
            let group_holds_it = || {
                let siblings = &status.deliveries[status.of_message(delivery.message)];
                siblings.iter().any(|it| self.is_group_of(it, delivery) && !it.state.is_finished())
            };
            if delivery.state.is_due_again() || (delivery.state == Queued && !group_holds_it()) {
                status.deliveries[at].enter(Dead, now);
                changed = true;
            }
        }
        let any_dead = chosen.iter().any(|&at| status.deliveries[at].state == Dead);
        if any_dead { Ok(changed) } else { Err("nothing in it is pending") }
    }

    fn discard(&self, status: &mut Status, chosen: &[usize], now: Time) -> Done {
        let mut changed = false;
        for &at in chosen {
            if status.deliveries[at].state == Dead {
                status.deliveries[at].enter(Discarded, now);
                self.close_queued(status, status.deliveries[at].message, now);
                changed = true;
            }
        }
        let any_discarded = chosen.iter().any(|&at| status.deliveries[at].state == Discarded);
        if any_discarded { Ok(changed) } else { Err("only dead deliveries can be discarded, so mark them dead first") }
    }

    fn resend(&mut self, transaction: &mut Transaction, action: Action, chosen: &[usize], now: Time) -> Done {
        let status = &transaction.status;
        let having = |state| chosen.iter().map(|&at| &status.deliveries[at]).filter(move |it| it.state == state);
        let in_progress =
            chosen.iter().map(|&at| &status.deliveries[at]).any(|it| !it.state.is_finished() && !it.rereading);
        let wanted = match action {
            Action::Replay => Delivered,
            _ if action == Action::ResendDead || having(Dead).next().is_some() => Dead,
            // So that a repeat of the call does not also resend what had arrived.
            _ if in_progress => return Ok(false),
            _ if having(Discarded).next().is_some() => return Err("what was discarded stays discarded"),
            _ => Delivered,
        };
        // Nothing would ever send it on a route that has gone. What is dead there waits for the route's return.
        let again: Vec<Delivery> =
            having(wanted).filter(|it| wanted == Dead || self.lanes.is_live(it.lane)).cloned().collect();
        if again.is_empty() && action == Action::Resend {
            return Err("no route that it was delivered on is still there");
        }
        for delivery in &again {
            self.send_again(transaction, delivery, now);
        }
        Ok(!again.is_empty())
    }

    fn send_again(&mut self, transaction: &mut Transaction, old: &Delivery, now: Time) {
        let status = &mut transaction.status;
        let Some(at) = status.position(old.message, old.lane).filter(|&at| status.deliveries[at] == *old) else {
            return;
        };
        if old.lane == LaneId::UNROUTED {
            status.deliveries.remove(at);
            return self.bind(transaction, old.message, now);
        }
        if self.lanes.group(old.lane).is_some_and(|group| group.deleted) {
            return;
        }
        let rereading = old.rereading && old.state == Dead;
        status.start_over(at, Delivery { rereading, ..Delivery::new(old.message, old.lane, Pending, now) });
        for at in status.of_message(old.message).rev() {
            if self.is_group_of(&status.deliveries[at], old) {
                let of_group = status.deliveries.remove(at);
                status.remember_arrival(&of_group);
            }
        }
        if let Some(offset) = old.offset.filter(|offset| self.lanes.feeds(old.lane) == Some(offset.queue)) {
            self.requeue(transaction, old, offset, now);
        }
        self.close_queued(&mut transaction.status, old.message, now);
    }

    fn is_group_of(&self, delivery: &Delivery, queued: &Delivery) -> bool {
        let queue = self.lanes.group(delivery.lane).map(|group| group.queue);
        queue.is_some() && queue == queued.offset.map(|offset| offset.queue)
    }
}

impl Scope {
    /// The positions of the deliveries in scope. `queue_of` tells which queue topic a lane reads, if it is a group.
    pub fn choose(&self, transaction: &Transaction, queue_of: impl Fn(LaneId) -> Option<LaneId>) -> Vec<usize> {
        let Transaction { record, status } = transaction;
        let on_lane = |delivery: &Delivery, lane: LaneId| {
            let fed = status.delivery(delivery.message, lane).and_then(|route| route.offset).map(|offset| offset.queue);
            delivery.lane == lane || (fed.is_some() && fed == queue_of(delivery.lane))
        };
        let in_scope = |delivery: &Delivery| {
            let topic = &record.content.messages[usize::from(delivery.message)].topic;
            self.message.is_none_or(|message| message == delivery.message)
                && self.topic.as_ref().is_none_or(|wanted| wanted == topic)
                && self.lane.is_none_or(|lane| on_lane(delivery, lane))
        };
        (0..status.deliveries.len()).filter(|&at| in_scope(&status.deliveries[at])).collect()
    }
}

fn check_now(status: &mut Status, now: Time) -> Done {
    if status.decision.is_some() {
        return Err("it is already decided");
    }
    status.check_at = now;
    Ok(true)
}

fn close_conflict(status: &mut Status, how: Conflict) -> Done {
    match status.conflict {
        Some(Conflict::Open) => status.conflict = Some(how),
        Some(closed) if closed == how => return Ok(false),
        Some(_) => return Err("its conflict was settled the other way"),
        None => return Err("it has no conflict"),
    }
    Ok(true)
}

fn delete(status: &mut Status, force: bool) -> Done {
    if status.finished_at.is_none() && !force {
        return Err("it is unfinished, so deleting it needs `force`");
    }
    status.deleted = true;
    Ok(true)
}
