//! Finds the callbacks that block a loop.
//!
//! The loop takes a lap after each piece of work, on a clock that is coarse but nearly free.

use std::cell::Cell;
use std::time::Duration;

use super::{LocalLoop, Resident};
use crate::slab::Key;

pub(crate) const BLOCKED: &str = "eddyline::blocked";

pub(super) struct Stopwatch {
    /// Both in nanoseconds.
    pub threshold: u64,
    pub last_lap: Cell<u64>,
}

impl LocalLoop {
    /// The time since the last lap, if that is too long.
    #[inline]
    pub(crate) fn lap(&self) -> Option<Duration> {
        let (stopwatch, now) = (&self.0.stopwatch, self.handle().0.clock.roughly_now());
        let took = now.saturating_sub(stopwatch.last_lap.replace(now));
        (took >= stopwatch.threshold).then(|| Duration::from_nanos(took))
    }

    /// Takes a lap after work that belongs to no resident.
    #[inline]
    pub(crate) fn lap_after(&self, what: &'static str) {
        if let Some(took) = self.lap() {
            report(what, took);
        }
    }

    /// Like [`visit`](Self::visit), and the resident answers for the time since the last lap.
    #[inline(always)]
    pub(crate) fn visit_timed(&self, key: Key, action: impl FnOnce(&mut dyn Resident)) -> bool {
        let visited = self.visit(key, |resident| {
            action(resident);
            self.lap().into_iter().for_each(|took| resident.report_blocking(took));
        });
        visited.is_some()
    }
}

#[cold]
pub(super) fn report(what: &'static str, took: Duration) {
    tracing::warn!(target: BLOCKED, ?took, "{what} blocked its event loop");
}
