//! The steps of transactions that belong to a trace. The others cost one look at their headers, and only with a tracer.

use crate::{Stream, StreamName};
use std::sync::Arc;
use tmc_lifecycle::{Message, Prepare, Record, TRACEPARENT, Time, TraceContext};

pub trait Tracer: Send + Sync {
    /// The stream's task calls this, so it must not wait.
    fn record(&self, stream: &StreamName, span: Span);
}

pub struct Span {
    pub record: Arc<Record>,
    /// The message whose trace it belongs to.
    pub message: u16,
    pub step: Step,
    pub from: Time,
    pub until: Time,
    pub error: Option<String>,
}

pub enum Step {
    /// Until it is on disk.
    Prepare,
    Check {
        verdict: &'static str,
    },
    /// From the prepare until the decision is on disk.
    Decide {
        outcome: &'static str,
        by: &'static str,
    },
    /// One try, on a route or by a group.
    Deliver {
        route: String,
    },
}

impl Span {
    /// `None` if the message, or without one each of the transaction's, has no trace context.
    pub(crate) fn of(
        record: &Arc<Record>,
        message: Option<u16>,
        step: impl FnOnce() -> Step,
        from: Time,
    ) -> Option<Span> {
        let messages = &record.content.messages;
        let is_traced =
            |&at: &u16| messages.get(usize::from(at)).is_some_and(|it| it.header_in_any_case(TRACEPARENT).is_some());
        let message = message.map_or(0..messages.len() as u16, |only| only..only + 1).find(is_traced)?;
        Some(Span { record: record.clone(), message, step: step(), from, until: from, error: None })
    }

    pub fn message(&self) -> &Message {
        &self.record.content.messages[usize::from(self.message)]
    }
}

impl Stream {
    /// Puts a request's trace context on its messages, unless that is what would get them refused.
    pub fn join_trace(&self, prepare: &mut Prepare, context: &TraceContext) {
        let mut traced = prepare.clone();
        traced.content.messages.iter_mut().for_each(|message| message.join_trace(context));
        if traced
            .validate(self.policy().max_body_bytes, self.now())
            .and_then(|()| self.wiring().can_route(&traced.content))
            .is_ok()
        {
            *prepare = traced;
        }
    }
}
