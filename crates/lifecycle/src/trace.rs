//! W3C trace context. It is kept in a message's own headers, so it needs nothing of a store or a destination.

use crate::Message;

pub const TRACEPARENT: &str = "traceparent";
pub const TRACESTATE: &str = "tracestate";

/// What a request said of the trace that it belongs to.
#[derive(Clone, Debug)]
pub struct TraceContext {
    pub parent: String,
    pub state: Option<String>,
}

fn is_trace_header(name: &str) -> bool {
    name.eq_ignore_ascii_case(TRACEPARENT) || name.eq_ignore_ascii_case(TRACESTATE)
}

impl Message {
    pub fn header_in_any_case(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(given, _)| given.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// A message with a context of its own keeps that, byte for byte (G10).
    pub fn join_trace(&mut self, TraceContext { parent, state }: &TraceContext) {
        if !self.headers.iter().any(|(name, _)| is_trace_header(name)) {
            self.headers.push((TRACEPARENT.into(), parent.clone()));
            self.headers.extend(state.clone().map(|state| (TRACESTATE.into(), state)));
        }
    }

    /// A retry belongs to another span, and is still the same message (G4).
    pub(crate) fn repeats(&self, other: &Message) -> bool {
        let Message { topic, body, key, routing_key, tag, content_type, headers, schedule } = self;
        let [own, others] = [headers, &other.headers].map(|all| all.iter().filter(|(name, _)| !is_trace_header(name)));
        (topic, body, key, routing_key) == (&other.topic, &other.body, &other.key, &other.routing_key)
            && (tag, content_type, schedule) == (&other.tag, &other.content_type, &other.schedule)
            && own.eq(others)
    }
}
