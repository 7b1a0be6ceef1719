//! Timers, as set from the loop's own thread.

use std::cell::RefMut;
use std::marker::PhantomData;
use std::mem;
use std::ops::ControlFlow;
use std::time::Duration;

use super::LocalLoop;
use super::local::LocalTask;
use crate::clock::nanos;
use crate::error::contain;
use crate::slab::Key;
use crate::timer::Timers;

/// Reading the clock costs more than all the rest of setting a timer. So delays of at least this
/// share one reading, which is taken later in the same turn.
const LONG_DELAY: Duration = Duration::from_secs(1);
const DELAYS_PER_CLOCK_READ: usize = 64;

/// Names a timer on the loop that set it. It names nothing once that has run or been cancelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimerId(pub(super) Key, PhantomData<*const ()>);

pub(super) enum Action {
    Once(LocalTask),
    Repeat(Box<Repeating>),
    Running,
}

pub(super) struct Repeating<F: ?Sized = dyn FnMut(&LocalLoop) -> ControlFlow<()>> {
    cadence: Cadence,
    task: F,
}

#[derive(Clone, Copy)]
pub(super) enum Cadence {
    FixedRate(Duration),
    FixedDelay(Duration),
}

impl Cadence {
    /// The deadline after a run that was due at `deadline` and has ended at `now`.
    fn next(self, deadline: u64, now: u64) -> u64 {
        match self {
            Self::FixedRate(period) => {
                let period = nanos(period).max(1);
                now.saturating_add(period - (now - deadline) % period)
            }
            Self::FixedDelay(delay) => now.saturating_add(nanos(delay)),
        }
    }
}

impl LocalLoop {
    /// Runs `task` once, no sooner than `delay` after this call.
    ///
    /// Timers with equal deadlines run in the order in which they were set. Those that are not due
    /// when the loop terminates are dropped. A delay of a second or more may start to count as late
    /// as the end of this turn.
    pub fn schedule(&self, delay: Duration, task: impl FnOnce(&Self) + 'static) -> TimerId {
        self.set_timer(delay, Action::Once(Box::new(task)))
    }

    /// Runs `task` at `first`, `first + period`, `first + 2 * period` and so on, until it breaks,
    /// panics or is cancelled. A late run is made once, and ticks that pass before it ends are
    /// skipped.
    pub fn schedule_at_fixed_rate(
        &self,
        first: Duration,
        period: Duration,
        task: impl FnMut(&Self) -> ControlFlow<()> + 'static,
    ) -> TimerId {
        self.set_timer(first, Action::repeat(Cadence::FixedRate(period), task))
    }

    /// Runs `task` at `first`, and again `delay` after each run has ended, until it breaks, panics
    /// or is cancelled.
    pub fn schedule_with_fixed_delay(
        &self,
        first: Duration,
        delay: Duration,
        task: impl FnMut(&Self) -> ControlFlow<()> + 'static,
    ) -> TimerId {
        self.set_timer(first, Action::repeat(Cadence::FixedDelay(delay), task))
    }

    /// Cancels a timer and drops its closure. Returns false if it was over already.
    #[inline]
    pub fn cancel_timer(&self, id: TimerId) -> bool {
        let action = self.0.timers.borrow_mut().remove(id.0);
        action.is_some()
    }

    /// Moves a timer's next run to `delay` from now, counted as for [`schedule`](Self::schedule).
    /// Returns false if it was over already.
    #[inline]
    pub fn reset_timer(&self, id: TimerId, delay: Duration) -> bool {
        let is_set = self.0.timers.borrow_mut().get_mut(id.0).is_some();
        if is_set {
            self.start_delay(id.0, delay);
        }
        is_set
    }

    /// Makes the timer due at once, from whichever thread calls the result.
    pub(crate) fn timer_trigger(&self, TimerId(key, _): TimerId) -> impl FnOnce() + Send + use<> {
        let handle = self.handle().clone();
        move || handle.notify(move |local| _ = local.reset_timer(TimerId::new(key), Duration::ZERO))
    }

    #[inline]
    fn set_timer(&self, delay: Duration, action: Action) -> TimerId {
        let key = self.0.timers.borrow_mut().insert_undated(action);
        self.start_delay(key, delay);
        TimerId::new(key)
    }

    #[inline]
    fn start_delay(&self, key: Key, delay: Duration) {
        let mut undated = self.0.undated.borrow_mut();
        undated.push((key, nanos(delay)));
        if delay < LONG_DELAY || undated.len() == DELAYS_PER_CLOCK_READ {
            drop(undated);
            self.date_timers();
        }
    }

    /// The timers, with every delay turned into a deadline.
    #[inline]
    pub(super) fn dated_timers(&self) -> RefMut<'_, Timers<Action>> {
        if !self.0.undated.borrow().is_empty() {
            self.date_timers();
        }
        self.0.timers.borrow_mut()
    }

    #[inline(never)]
    fn date_timers(&self) {
        let (now, mut timers) = (self.handle().0.clock.now(), self.0.timers.borrow_mut());
        for (key, delay) in self.0.undated.borrow_mut().drain(..) {
            timers.reset(key, now.saturating_add(delay));
        }
    }

    /// Runs one timer that is due at `now`. Returns false if there is none.
    pub(super) fn fire_timer(&self, now: u64) -> bool {
        let mut timers = self.dated_timers();
        let Some((key, deadline)) = timers.expire(now) else { return false };
        let action = timers.get_mut(key).map(|action| mem::replace(action, Action::Running));
        if let Some(Action::Once(_)) = action {
            timers.remove(key);
        }
        drop(timers);
        let outcome = contain(|| match action {
            Some(Action::Once(task)) => task(self),
            Some(Action::Repeat(repeating)) => self.repeat(key, deadline, repeating),
            Some(Action::Running) | None => unreachable!("timers run one at a time"),
        });
        self.lap_after("a timer");
        if outcome.is_err() {
            self.cancel_timer(TimerId::new(key));
        }
        true
    }

    fn repeat(&self, key: Key, deadline: u64, mut repeating: Box<Repeating>) {
        let flow = (repeating.task)(self);
        let mut timers = self.dated_timers();
        if flow.is_break() {
            timers.remove(key);
        } else if !timers.is_waiting(key) {
            // Unless the task has reset its own timer.
            timers.reset(key, repeating.cadence.next(deadline, self.handle().0.clock.now()));
        }
        if let Some(action) = timers.get_mut(key) {
            *action = Action::Repeat(repeating);
        }
    }

    pub(super) fn cancel_all_timers(&self) {
        let keys = self.0.timers.borrow().keys();
        keys.into_iter().for_each(|key| _ = contain(|| self.cancel_timer(TimerId::new(key))));
    }
}

impl TimerId {
    pub(super) fn new(key: Key) -> Self {
        Self(key, PhantomData)
    }
}

impl Action {
    pub(super) fn repeat(
        cadence: Cadence,
        task: impl FnMut(&LocalLoop) -> ControlFlow<()> + 'static,
    ) -> Self {
        Self::Repeat(Box::new(Repeating { cadence, task }))
    }
}

/// Timers that end with their owner. Those that are over do not pile up.
#[derive(Default)]
pub(crate) struct OwnedTimers(Vec<TimerId>);

impl OwnedTimers {
    pub(crate) fn add(&mut self, local: &LocalLoop, timer: TimerId) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|timer| local.0.timers.borrow().is_waiting(timer.0));
            self.0.reserve(self.0.len());
        }
        self.0.push(timer);
    }

    pub(crate) fn cancel(self, local: &LocalLoop) {
        self.0.into_iter().for_each(|timer| _ = local.cancel_timer(timer));
    }
}
