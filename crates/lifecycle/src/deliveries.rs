//! Binding messages to routes, and what each try at a delivery does (G2, G9).

use crate::DeliveryState::{AwaitingAck, Dead, Delivered, Pending, Skipped};
use crate::health::probe_gap;
use crate::timeline::shortened;
use crate::{
    Action, Applied, Attempt, Code, Confirm, Delivery, Error, Event, Happening, LaneId, Rules, Status, Time,
    Transaction,
};
use std::time::Duration;

impl Rules {
    /// Gives a message one delivery for each route that takes it now.
    pub(crate) fn bind(&mut self, transaction: &mut Transaction, index: u16, now: Time) {
        let message = &transaction.record.content.messages[usize::from(index)];
        let mut routes = self.lanes.routes_of(&message.topic);
        if routes.is_empty() {
            let (status, error) = (&mut transaction.status, "the topic has no route any more".into());
            status.add_delivery(Delivery::new(index, LaneId::UNROUTED, Dead, now));
            status.note(now, Happening::Failed { message: index, lane: LaneId::UNROUTED, error, spent_attempt: false });
            return;
        }
        routes.retain(|route| self.lanes.filter(*route).matches(message));
        let due = message.schedule.due(now);
        let may_pass_at_once = due == now && transaction.record.content.order_key.is_none();
        for route in routes {
            transaction.status.add_delivery(Delivery::new(index, route, Pending, due));
            if may_pass_at_once && !self.lanes[route].paused {
                self.append(transaction, index, route, now);
            }
        }
    }

    pub(crate) fn attempted(
        &mut self,
        transaction: &mut Transaction,
        message: u16,
        lane: LaneId,
        attempt: Attempt,
        now: Time,
    ) -> Applied {
        let status = &mut transaction.status;
        let Some(at) = status.position(message, lane) else { return Applied::UNCHANGED };
        let (retry, delivery) = (self.lanes.retry(lane), &mut status.deliveries[at]);
        let waits_for_consumer = self.lanes.confirm(lane) == Confirm::Consumer;
        // A message that was marked dead on its way has arrived all the same.
        let arrived_after_all = delivery.state == Dead && attempt == Attempt::Confirmed && !waits_for_consumer;
        if !delivery.state.is_due_again() && !arrived_after_all {
            return Applied::UNCHANGED;
        }
        let (unclear_before, stalls) = (delivery.unclear_at.take(), std::mem::take(&mut delivery.stalls));
        let is_last = matches!(attempt, Attempt::GivenUp { .. });
        let (error, spent_attempt, gap) = match attempt {
            Attempt::Confirmed => {
                delivery.attempts += 1;
                if waits_for_consumer {
                    delivery.enter(AwaitingAck, now + retry.gap(delivery.attempts));
                    status.note(now, Happening::Sent { message, lane });
                } else {
                    delivery.enter(Delivered, now);
                    self.close_queued(status, message, now);
                }
                return Applied::CHANGED;
            }
            Attempt::Skipped => {
                delivery.enter(Skipped, now);
                self.close_queued(status, message, now);
                return Applied::CHANGED;
            }
            Attempt::Refused { error, delay } => (error, true, delay),
            Attempt::GivenUp { error } => (error, true, None),
            // One that keeps failing backs off by itself too, in case it is what makes the route look down.
            Attempt::Unavailable { error } => {
                (error, false, Some(stalls.checked_sub(1).map_or(Duration::ZERO, |probes| probe_gap(probes, &retry))))
            }
            Attempt::Unclear { error, route_worked_at } => {
                delivery.unclear_at = Some(now);
                let own_fault = unclear_before.is_some_and(|failed_at| route_worked_at > failed_at);
                let gap = retry.gap(delivery.attempts.saturating_add(stalls).saturating_add(1)).min(retry.probe_gap());
                (error, own_fault, (!own_fault).then_some(gap))
            }
        };
        if spent_attempt {
            delivery.attempts += 1;
        } else {
            delivery.stalls = stalls.saturating_add(1);
        }
        let dies = is_last || (spent_attempt && delivery.attempts >= retry.attempts);
        if dies {
            delivery.enter(Dead, now);
        } else {
            delivery.at = now + gap.unwrap_or(retry.gap(delivery.attempts));
        }
        status.note(now, Happening::Failed { message, lane, error: shortened(error), spent_attempt });
        if dies {
            status.note(now, Happening::Dead { message, lane });
        }
        Applied::CHANGED
    }

    pub(crate) fn acknowledge(
        &mut self,
        transaction: &mut Transaction,
        message: u16,
        route: Option<LaneId>,
        now: Time,
    ) -> Applied {
        let status = &mut transaction.status;
        let (state, range) = (status.state(), status.of_message(message));
        let mut awaited: Vec<&mut Delivery> = status.deliveries[range]
            .iter_mut()
            .filter(|it| route.is_none_or(|route| it.lane == route))
            .filter(|it| it.state == AwaitingAck || self.lanes.confirm(it.lane) == Confirm::Consumer)
            .collect();
        match &mut awaited[..] {
            [] => {
                let error = Error::new(Code::WrongState, "no route waits for a consumer's ack of this message");
                Applied::refused(error.in_state(state))
            }
            [delivery] if delivery.state.is_finished() => Applied::UNCHANGED,
            [delivery] => {
                delivery.enter(Delivered, now);
                Applied::CHANGED
            }
            // One consumer's ack must not stand for another's.
            _ => Applied::refused(Error::new(
                Code::InvalidField,
                "several routes wait for this message: name the `route`",
            )),
        }
    }

    /// Whether a delivery that is due has been sent for the last time, so that only [`crate::Command::Review`] is left.
    pub fn is_out_of_resends(&self, delivery: &Delivery) -> bool {
        delivery.state == AwaitingAck && delivery.attempts >= self.lanes.retry(delivery.lane).attempts
    }

    pub(crate) fn give_up_on_acks(&self, status: &mut Status, now: Time) -> bool {
        let mut changed = false;
        for at in 0..status.deliveries.len() {
            let delivery = &mut status.deliveries[at];
            if delivery.at <= now && self.is_out_of_resends(delivery) {
                delivery.enter(Dead, now);
                let (message, lane, error) = (delivery.message, delivery.lane, "the consumer's ack never came".into());
                status.note(now, Happening::Failed { message, lane, error, spent_attempt: false });
                status.note(now, Happening::Dead { message, lane });
                changed = true;
            }
        }
        changed
    }
}

impl Transaction {
    /// When a delivery that is due could first have left: at its commit, after its delay, or when it was last resent.
    pub fn waiting_since(&self, delivery: &Delivery) -> Time {
        let Some(decision) = self.status.decision.as_ref().filter(|_| !delivery.is_untried()) else {
            return delivery.at;
        };
        let due = self.record.content.messages[usize::from(delivery.message)].schedule.due(decision.at);
        let is_resend = |event: &&Event| {
            matches!(
                event.what,
                Happening::Operated { action: Action::Resend | Action::ResendDead | Action::Replay, .. }
            )
        };
        self.status.events.iter().filter(is_resend).map(|event| event.last_at).fold(due, Time::max)
    }
}
