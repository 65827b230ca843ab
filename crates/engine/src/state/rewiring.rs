//! Taking up a new configuration between two passes, with calls, sends and leases left as they are.

use super::StreamState;
use std::sync::Arc;
use tmc_lifecycle::RouteHealth;

impl StreamState {
    pub(super) fn follow_wiring(&mut self) {
        let latest = self.shared.wiring.read();
        if Arc::ptr_eq(&latest, &self.wiring) {
            return;
        }
        let before = std::mem::replace(&mut self.wiring, latest.clone());
        drop(latest);
        self.report_backlog();
        if before.fingerprint == self.wiring.fingerprint {
            return;
        }
        if let Err(error) = self.rules.reconfigure(self.wiring.policy.clone()) {
            return tracing::error!(stream = %self.shared.name, %error, "the stream keeps its earlier routes");
        }
        self.checks.rewire(&self.shared, &self.wiring);
        self.meet_new_lanes();
        for (id, _) in self.rules.lanes.iter() {
            let destination = self.destination_of(id);
            let courier = self.couriers.activate(id);
            match &destination {
                Some(_) => courier.health.reconfigured(self.shared.clock.now()),
                None => courier.health = RouteHealth::default(),
            }
            courier.destination = destination;
        }
        *self.shared.directory.write() = self.rules.lanes.iter().map(|(_, lane)| lane.clone()).collect();
    }

    pub(super) fn report_backlog(&self) {
        if let Some(allowance) = &self.wiring.allowance {
            allowance.report(&self.shared.name, &self.header.counts, None);
        }
    }
}
