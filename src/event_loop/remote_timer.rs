//! Timers, as set from any thread.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::timers::{Action, Cadence};
use super::{EventLoop, LocalLoop, Rejected, TimerId};
use crate::slab::Key;
use crate::sync::{Mutex, lock};

/// A handle to a timer, for use from any thread. Dropping it leaves the timer set.
#[derive(Clone, Debug)]
pub struct Timer {
    event_loop: EventLoop,
    state: Arc<Mutex<State>>,
}

#[derive(Debug)]
struct State {
    /// `None` while the request is still in the task queue.
    key: Option<Key>,
    /// The deadline last asked for. `None` once cancelled.
    deadline: Option<u64>,
}

impl Timer {
    /// Cancels the timer. No run starts after this call, though one may be under way.
    pub fn cancel(&self) {
        self.change(|deadline| *deadline = None);
    }

    /// Moves the next run to `delay` from now, unless the timer has finished by the time that the
    /// loop hears of it.
    pub fn reset(&self, delay: Duration) {
        let new = self.event_loop.0.clock.after(delay);
        self.change(|deadline| *deadline = deadline.and(Some(new)));
    }

    fn change(&self, edit: impl FnOnce(&mut Option<u64>)) {
        let mut state = lock(&self.state);
        edit(&mut state.deadline);
        let Some(key) = state.key else { return };
        drop(state);
        let state = Arc::clone(&self.state);
        let apply = move |local: &LocalLoop| {
            let deadline = lock(&state).deadline;
            match deadline {
                Some(deadline) => local.dated_timers().reset(key, deadline),
                None => local.cancel_timer(TimerId::new(key)),
            };
        };
        if self.event_loop.if_current(&apply).is_none() {
            self.event_loop.notify(apply);
        }
    }
}

fn is_wanted(state: &Mutex<State>) -> bool {
    lock(state).deadline.is_some()
}

impl EventLoop {
    /// [`LocalLoop::schedule`] from any thread. The delay counts from this call.
    ///
    /// # Errors
    /// Hands the task back if the loop cannot take it.
    pub fn schedule<F>(&self, delay: Duration, task: F) -> Result<Timer, Rejected<F>>
    where
        F: FnOnce(&LocalLoop) + Send + 'static,
    {
        self.set_timer(delay, task, |task, state| {
            Action::Once(Box::new(move |local| {
                if is_wanted(&state) {
                    task(local);
                }
            }))
        })
    }

    /// [`LocalLoop::schedule_at_fixed_rate`] from any thread.
    ///
    /// # Errors
    /// Hands the task back if the loop cannot take it.
    pub fn schedule_at_fixed_rate<F>(
        &self,
        first: Duration,
        period: Duration,
        task: F,
    ) -> Result<Timer, Rejected<F>>
    where
        F: FnMut(&LocalLoop) -> ControlFlow<()> + Send + 'static,
    {
        self.set_repeating(first, Cadence::FixedRate(period), task)
    }

    /// [`LocalLoop::schedule_with_fixed_delay`] from any thread.
    ///
    /// # Errors
    /// Hands the task back if the loop cannot take it.
    pub fn schedule_with_fixed_delay<F>(
        &self,
        first: Duration,
        delay: Duration,
        task: F,
    ) -> Result<Timer, Rejected<F>>
    where
        F: FnMut(&LocalLoop) -> ControlFlow<()> + Send + 'static,
    {
        self.set_repeating(first, Cadence::FixedDelay(delay), task)
    }

    fn set_repeating<F>(
        &self,
        first: Duration,
        cadence: Cadence,
        task: F,
    ) -> Result<Timer, Rejected<F>>
    where
        F: FnMut(&LocalLoop) -> ControlFlow<()> + Send + 'static,
    {
        self.set_timer(first, task, move |mut task, state| {
            Action::repeat(cadence, move |local| {
                if is_wanted(&state) { task(local) } else { ControlFlow::Break(()) }
            })
        })
    }

    fn set_timer<F: Send + 'static>(
        &self,
        delay: Duration,
        task: F,
        into_action: impl FnOnce(F, Arc<Mutex<State>>) -> Action + Send + 'static,
    ) -> Result<Timer, Rejected<F>> {
        let state =
            Arc::new(Mutex::new(State { key: None, deadline: Some(self.0.clock.after(delay)) }));
        let timer = Timer { event_loop: self.clone(), state: Arc::clone(&state) };
        self.post_bounded(task, move |task, local| {
            let action = into_action(task, Arc::clone(&state));
            let mut state = lock(&state);
            if let Some(deadline) = state.deadline {
                state.key = Some(local.dated_timers().insert(deadline, action));
            }
        })?;
        Ok(timer)
    }
}
