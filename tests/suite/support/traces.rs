//! Collects what the library logs.

use std::fmt;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use super::Log;

/// Keeps each event's target, message and error.
struct Capture(Log);

impl Subscriber for Capture {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = event.metadata().target().to_owned();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            if field.name() == "channel" && event.metadata().target() == "eddyline::blocked" {
                line += &format!(" {value:?}");
            }
            if matches!(field.name(), "message" | "error" | "took") {
                line += &format!(" {value:?}");
            }
        });
        self.0.push(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// `tracing` caches whether anyone listens for the whole process, so the test needs its own.
pub fn traced(scenario: impl FnOnce()) -> Log {
    let log = Log::default();
    tracing::subscriber::set_global_default(Capture(log.clone())).unwrap();
    scenario();
    log
}
