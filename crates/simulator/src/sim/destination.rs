//! Destinations that go down, refuse, reorder, and time out after accepting.

use super::Bug;
use super::producers::{CALL_TIMEOUT, POISON};
use super::world::{Health, World};
use crate::history::Arrival;
use std::sync::Arc;
use tmc_engine::{Call, Destination, Parcel, Report};
use tmc_lifecycle::{Content, Message, MessageId};

#[derive(Clone)]
pub struct FakeDestination {
    pub world: Arc<World>,
    pub site: usize,
    pub route: &'static str,
    pub capacity: usize,
}

pub fn arrival(route: &str, id: MessageId, content: &Content) -> Arrival {
    let message = &content.messages[usize::from(id.index)];
    let (body, headers) = (message.body.to_vec(), message.headers.clone());
    Arrival { route: route.into(), transaction: content.id.clone(), message_id: id.to_text(), body, headers }
}

impl World {
    pub fn is_poison(&self, content: &Content, message: &Message) -> bool {
        message.headers.iter().any(|(name, _)| name == POISON) && !(content.order_key.is_some() && self.is_calm())
    }
}

impl Destination for FakeDestination {
    fn carries(&self, _: &Content, _: &Message) -> Result<(), String> {
        Ok(())
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn send(&self, parcels: Vec<Parcel>) {
        for parcel in parcels {
            let destination = self.clone();
            tokio::spawn(async move {
                let report = match (destination.deliver(&parcel).await, destination.world.bug) {
                    (Report::Unavailable { .. }, Some(Bug::ConfirmBeforeDestination)) => Report::Confirmed,
                    (Report::Unavailable { error, .. }, Some(Bug::SpendAttemptsInOutage)) => Report::Refused(error),
                    (report, _) => report,
                };
                parcel.report(report);
            });
        }
    }
}

impl FakeDestination {
    async fn deliver(&self, parcel: &Parcel) -> Report {
        let (world, history) = (&self.world, &self.world.sites[self.site].history);
        let health = world.weather.lock().routes.get(self.route).copied().unwrap_or_default();
        let goes_wrong = |percent| health == Health::Flaky && world.chance(percent);
        world.pause(if goes_wrong(20) { 0..400 } else { 0..6 }).await;
        if health == Health::Down || goes_wrong(10) {
            return Report::unavailable("connection refused");
        }
        if world.is_poison(parcel.content(), parcel.message()) || goes_wrong(10) {
            history.fault(&parcel.content().id, self.route);
            // On a route with no other traffic, unclear failures spend no attempts and would go on for ever.
            return if world.is_calm() || world.chance(50) {
                Report::Refused("400".into())
            } else {
                Report::Unclear("500".into())
            };
        }
        let mut arrival = arrival(self.route, parcel.id(), parcel.content());
        if world.bug == Some(Bug::TreatBodiesAsText) {
            arrival.body = String::from_utf8_lossy(&arrival.body).as_bytes().into();
        }
        history.arrival(arrival);
        if self.route == "acked" {
            tokio::spawn(self.clone().acknowledge(parcel.id(), parcel.content().id.clone()));
        }
        if goes_wrong(20) {
            world.count("time-outs after acceptance");
            world.pause(200..600).await;
            return Report::unavailable("timed out");
        }
        Report::Confirmed
    }

    /// As the consumer behind a route with `confirm = "consumer"`.
    async fn acknowledge(self, message: MessageId, transaction: String) {
        self.world.pause(0..20).await;
        let stream = self.world.stream(self.site).filter(|_| !self.world.mishap(20));
        let acked = async { stream?.call(Call::Acknowledge { message, route: None }).await.ok() };
        if !matches!(tokio::time::timeout(CALL_TIMEOUT, acked).await, Ok(Some(_))) {
            self.world.sites[self.site].history.fault(&transaction, self.route);
        }
    }
}
