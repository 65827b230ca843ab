//! Keeps trouble that repeats, or that hits a thousand streams at once, from flooding the log.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::fmt::{Debug, Write};
use std::sync::Arc;
use std::time::Duration;
use tokio_util::task::AbortOnDropHandle;
use tracing::callsite::Identifier;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;

const PERIOD: Duration = Duration::from_secs(60);
const LINES_OF_A_KIND: usize = 30;
/// Lower, so that one route that flaps does not hide the first line about another.
const LINES_OF_A_SUBJECT: usize = 5;
const SUBJECT_FIELDS: [&str; 5] = ["stream", "route", "fence", "data_source", "node"];
/// A line with one of these is never left out: a record of who did what, or the gate's own.
const EXEMPT_FIELDS: [&str; 2] = ["by", "left_out"];

/// By the place in the code that writes them.
#[derive(Clone, Default)]
pub struct FloodGate(Arc<Mutex<HashMap<Identifier, Kind>>>);

#[derive(Default)]
struct Kind {
    /// The subject of each line that has passed in this period.
    passed: Vec<String>,
    left_out: u64,
    message: String,
}

pub struct Running {
    gate: FloodGate,
    _periods: AbortOnDropHandle<()>,
}

impl FloodGate {
    pub fn start(self) -> Running {
        let gate = self.clone();
        let periods = tokio::spawn(async move {
            loop {
                tokio::time::sleep(PERIOD).await;
                self.end_period();
            }
        });
        Running { gate, _periods: AbortOnDropHandle::new(periods) }
    }

    fn end_period(&self) {
        let kinds = std::mem::take(&mut *self.0.lock());
        for Kind { left_out, message, .. } in kinds.into_values().filter(|kind| kind.left_out > 0) {
            tracing::warn!(left_out, like = message, "lines that repeat were left out");
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.gate.end_period();
    }
}

impl<S: Subscriber> Layer<S> for FloodGate {
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        // Whoever turns on `debug` wants all of it.
        if *event.metadata().level() > Level::INFO || event.fields().any(|field| EXEMPT_FIELDS.contains(&field.name()))
        {
            return true;
        }
        let (mut subject, mut message) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name if SUBJECT_FIELDS.contains(&name) => write!(subject, "{value:?} "),
                _ => Ok(()),
            };
        });
        let mut kinds = self.0.lock();
        let kind = kinds.entry(event.metadata().callsite()).or_default();
        let of_subject = kind.passed.iter().filter(|passed| **passed == subject).count();
        let passes = kind.passed.len() < LINES_OF_A_KIND && of_subject < LINES_OF_A_SUBJECT;
        if passes {
            kind.passed.push(subject);
        } else {
            (kind.left_out, kind.message) = (kind.left_out + 1, message);
        }
        passes
    }
}
