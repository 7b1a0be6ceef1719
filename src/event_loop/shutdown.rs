//! Graceful shutdown of one loop, or of several that stop together.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::{EventLoop, LocalLoop, LoopState};
use crate::clock::nanos;
use crate::promise::{self, Completion};

/// How long channels get to drain when the last handle to their loop is dropped.
pub(super) const TIMEOUT_ON_DROP: Duration = Duration::from_secs(15);

/// Loops that stop together, because their channels may still serve each other. Each running
/// member holds a reference until it has drained, and the last to let go wakes them all.
struct Cohort(Vec<EventLoop>);

impl Drop for Cohort {
    fn drop(&mut self) {
        for member in self.0.iter().filter(|member| !member.retire_if_unused()) {
            member.0.waker.wake_by_ref();
        }
    }
}

/// A shutdown in progress.
pub(super) struct Shutdown {
    deadline: u64,
    quiet_period: u64,
    /// `None` once the quiet period has passed.
    quiet_until: Option<u64>,
    undrained: Vec<Arc<Cohort>>,
    cohorts: Vec<Weak<Cohort>>,
}

pub(super) fn request(
    loops: &[EventLoop],
    quiet_period: Duration,
    timeout: Duration,
) -> Completion<()> {
    let cohort = Arc::new(Cohort(loops.to_vec()));
    // All before any acts, or a group that is dropped in answer would ask again, with its timeout.
    loops.iter().for_each(|member| member.0.lifecycle.advance_to(LoopState::ShuttingDown));
    for member in loops {
        let request = Shutdown {
            deadline: member.0.clock.after(timeout),
            quiet_period: nanos(quiet_period),
            quiet_until: None,
            undrained: member
                .0
                .lifecycle
                .is_launched()
                .then(|| Arc::clone(&cohort))
                .into_iter()
                .collect(),
            cohorts: vec![Arc::downgrade(&cohort)],
        };
        member.notify(|local| local.begin_shutdown(request));
    }
    promise::all(loops.iter().map(EventLoop::terminated))
}

impl EventLoop {
    /// Stops this loop as [`EventLoopGroup::shutdown_gracefully`] stops all of a group's.
    ///
    /// [`EventLoopGroup::shutdown_gracefully`]: crate::EventLoopGroup::shutdown_gracefully
    pub fn shutdown_gracefully(&self, quiet_period: Duration, timeout: Duration) -> Completion<()> {
        request(std::slice::from_ref(self), quiet_period, timeout)
    }
}

impl LocalLoop {
    fn begin_shutdown(&self, request: Shutdown) {
        let mut shutdown = self.0.shutdown.borrow_mut();
        if let Some(earlier) = &mut *shutdown {
            earlier.deadline = earlier.deadline.min(request.deadline);
            earlier.undrained.extend(request.undrained);
            earlier.cohorts.extend(request.cohorts);
            return;
        }
        *shutdown = Some(request);
        drop(shutdown);
        self.announce_shutdown();
    }

    pub(crate) fn is_shutting_down(&self) -> bool {
        self.0.shutdown.borrow().is_some()
    }
}

impl Shutdown {
    /// When the loop has to look at this again, if nothing else happens.
    pub(super) fn next_deadline(&self) -> u64 {
        self.quiet_until.map_or(self.deadline, |time| time.min(self.deadline))
    }

    pub(super) fn restart_quiet_period(&mut self, now: u64) {
        self.quiet_until = Some(now.saturating_add(self.quiet_period));
    }

    /// Whether to stop now. `idle` says that the loop has no channels and no work waiting.
    pub(super) fn is_over(&mut self, idle: bool, now: u64) -> bool {
        self.quiet_until.take_if(|time| *time <= now);
        let drained = idle && self.quiet_until.is_none();
        if drained {
            self.undrained.clear();
        } else if self.undrained.is_empty() {
            // It has started, or been given work, since the request.
            self.undrained.extend(self.cohorts.iter().filter_map(Weak::upgrade));
        }
        now >= self.deadline
            || drained && self.cohorts.iter().all(|cohort| cohort.strong_count() == 0)
    }
}
