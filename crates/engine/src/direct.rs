//! Sending straight to a topic's routes, with no storing and no retries.

use crate::cluster::questions;
use crate::mailbox::Load;
use crate::{Call, Parcel, Report, Stream};
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use tmc_lifecycle::{Code, Content, Error, LaneKind, Message, MessageId, Prepare, Record, RouteRule, Schedule};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DirectSent {
    pub id: MessageId,
    /// The routes that took the message. Each has confirmed it.
    pub routes: Vec<String>,
}

impl Stream {
    /// A route to the built-in queue confirms by storing, since that is what the queue is.
    pub async fn send_direct(&self, message: Message) -> Result<DirectSent, Error> {
        self.ask(questions::SendDirect { message }).await
    }

    pub(crate) async fn send_direct_here(&self, message: Message) -> Result<DirectSent, Error> {
        let _permit = self.shared.direct_sends.try_acquire().map_err(|_| Load::refusal())?;
        if message.schedule != Schedule::AtCommit {
            return Err(Error::new(Code::InvalidField, "a direct send is not stored, so it cannot be delayed"));
        }
        let (nonce, now) = (self.shared.random.lock().u64(..), self.shared.clock.now());
        let content = Content { id: format!("direct-{nonce:016x}"), messages: vec![message], ..Content::default() };
        let mut prepare = Prepare { content, commit: true, only_to_queue: true, check_after: None };
        let wiring = self.wiring();
        prepare.validate(wiring.policy.max_body_bytes, now)?;
        wiring.can_route(&prepare.content)?;

        let message = &prepare.content.messages[0];
        let mut routes: Vec<_> =
            wiring.routes_for(message).map(|(rule, to)| (rule.name.clone(), to.cloned())).collect();
        if routes.is_empty() && wiring.policy.any_topic {
            routes.push((RouteRule::to_queue(&message.topic).name, None));
        }
        if routes.is_empty() {
            return Err(Error::new(Code::UnknownTopic, "no route's filter takes this message"));
        }
        if let Some((route, _)) = routes.iter().find(|(route, _)| self.is_paused(route)) {
            return Err(Error::new(Code::Unavailable, format!("an operator has paused the route {route:?}")));
        }
        let record = if routes.iter().any(|(_, destination)| destination.is_none()) {
            // A reply from another node has no messages.
            let content = prepare.content.clone();
            Arc::new(Record { content, ..*self.call(Call::Prepare(prepare)).await?.record })
        } else {
            wiring.allowance.as_ref().map_or(Ok(()), |allowance| allowance.admit_unstored())?;
            Arc::new(Record { seq: 0, nonce, prepared_at: now, content: prepare.content })
        };

        let mut reports = Vec::new();
        for (route, destination) in &routes {
            let Some(destination) = destination else { continue };
            let (parcel, report) = Parcel::direct(record.clone(), 0);
            destination.send(vec![parcel]);
            reports.push((route, report));
        }
        let (mut failures, mut refusals) = (Vec::new(), 0);
        for (route, report) in reports {
            let report = report.await.unwrap_or_else(Report::unavailable);
            refusals += usize::from(matches!(report, Report::Refused(_)));
            match report {
                Report::Confirmed => {}
                Report::Refused(error) | Report::Unclear(error) | Report::Unavailable { error, .. } => {
                    failures.push(format!("the route {route:?} did not confirm: {error}"));
                }
            }
        }
        if !failures.is_empty() {
            let code = if refusals == routes.len() { Code::Refused } else { Code::NotConfirmed };
            return Err(Error::new(code, failures.join("; ")));
        }
        Ok(DirectSent { id: record.message_id(0), routes: routes.into_iter().map(|(route, _)| route).collect() })
    }

    fn is_paused(&self, route: &str) -> bool {
        self.shared
            .directory
            .read()
            .iter()
            .any(|lane| lane.paused && lane.kind == LaneKind::Route && lane.name == route)
    }
}
