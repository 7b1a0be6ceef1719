//! One turn of the loop, phase by phase. Every phase has a budget, so none starves another.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::builder::Settings;
use super::local::LocalTask;
use super::stopwatch::Stopwatch;
use super::{EventLoop, LocalLoop, LoopState, Outlook, Select, SelectStrategy};
use crate::buffer::Sweeper;
use crate::clock::nanos;
use crate::error::{Error, ErrorKind, Result, contain};
use crate::promise::LoopThread;
use crate::queue::{Batch, Queue};
use crate::slab::Key;
use crate::sys::{Event, Poller, Wait, Wakeup};

const TARGET: &str = "eddyline::event_loop";
const TIMERS_PER_TURN: usize = 1024;
/// Also the fewest tasks that a turn runs, if that many wait.
const TASKS_PER_CLOCK_READ: usize = 64;

/// However little I/O there is, quick tasks get this many nanoseconds, in up to so many rounds of
/// 64. A turn takes as long as dozens of them.
const QUICK_SLICE: u64 = 10_000;
const QUICK_ROUNDS: usize = 16;
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

/// Whether anyone outside the loop holds the poller's descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Descriptor {
    Private,
    Exposed,
}

/// Drives a loop. Dropping it terminates the loop.
pub(crate) struct Reactor {
    local: LocalLoop,
    events: Vec<Event>,
    tasks: Batch<LocalLoop>,
    settling: Vec<Key>,
    strategy: Box<dyn SelectStrategy>,
    io_ratio: u64,
    spin_threshold: Option<u32>,
    /// Wake-ups in a row that had no reason.
    spins: u32,
    /// When the first and the last of the latest run of empty turns woke.
    idle: Option<(u64, u64)>,
    sweeper: Sweeper,
    next_sweep: Option<u64>,
    _no_blocking: LoopThread,
}

impl Reactor {
    pub(super) fn new(
        handle: EventLoop,
        poller: Box<dyn Poller>,
        settings: &Settings,
        descriptor: Descriptor,
    ) -> Self {
        let threshold = nanos(settings.blocking_threshold);
        let stopwatch = Stopwatch { threshold, last_lap: Default::default() };
        Self {
            local: LocalLoop::new(handle, poller, descriptor, stopwatch),
            events: Vec::new(),
            tasks: Batch::default(),
            settling: Vec::new(),
            strategy: (settings.strategy)(),
            io_ratio: settings.io_ratio.into(),
            spin_threshold: settings.spin_threshold.filter(|_| descriptor == Descriptor::Private),
            spins: 0,
            idle: None,
            sweeper: Sweeper::new(),
            next_sweep: None,
            _no_blocking: LoopThread::claim(),
        }
    }

    pub(crate) fn handle(&self) -> &EventLoop {
        self.local.handle()
    }

    pub(crate) fn is_terminated(&self) -> bool {
        self.handle().state() == LoopState::Terminated
    }

    pub(crate) fn enter<T>(&self, action: impl FnOnce(&LocalLoop) -> T) -> T {
        let _current = self.local.enter();
        self.local.0.stopwatch.last_lap.set(self.now());
        action(&self.local)
    }

    pub(super) fn run(&mut self) -> Result<()> {
        let _current = self.local.enter();
        while !self.is_terminated() {
            self.run_phases(None)?;
        }
        Ok(())
    }

    /// Sleeps no later than `limit`, and returns whether there was anything to do.
    /// A poller that fails terminates the loop.
    pub(crate) fn turn(&mut self, limit: Option<u64>) -> Result<bool> {
        if self.is_terminated() {
            return Ok(false);
        }
        let _current = self.local.enter();
        self.run_phases(limit)
    }

    fn run_phases(&mut self, limit: Option<u64>) -> Result<bool> {
        let wait = self.plan_wait(limit);
        let wakeup = self.wait(wait).inspect_err(|error| self.terminate(Err(error.clone())))?;
        let woke_at = self.begin_turn(wait);
        let had_io = self.dispatch_io();
        let had_timers = self.fire_timers();
        let had_tasks = self.run_tasks(woke_at) | self.run_all(&self.local.0.end_of_turn);
        let had_output = self.settle();
        self.end_turn(woke_at);

        let worked = had_io || had_timers || had_tasks || had_output;
        self.idle = (!worked).then(|| (self.idle.map_or(woke_at, |(since, _)| since), woke_at));
        self.guard_against_spin(!worked && wakeup == Wakeup::Unexplained);
        self.sweep_large_blocks(woke_at);
        self.advance_shutdown(had_tasks);
        Ok(worked)
    }

    fn begin_turn(&self, wait: Wait) -> u64 {
        let (now, counters) = (self.now(), self.local.counters());
        counters.wakeups.add((wait != Wait::No).into());
        counters.begin_turn(now);
        self.local.0.stopwatch.last_lap.set(now);
        now
    }

    fn end_turn(&self, woke_at: u64) {
        let counters = self.local.counters();
        counters.timers.set(self.local.dated_timers().len() as u64);
        counters.end_turn(woke_at, self.now());
    }

    fn plan_wait(&mut self, limit: Option<u64>) -> Wait {
        let idle_for = Duration::from_nanos(self.idle.map_or(0, |(since, until)| until - since));
        let outlook = Outlook { has_work: self.has_work(), idle_for };
        match contain(|| self.strategy.select(outlook)) {
            Ok(Select::Poll) => Wait::No,
            Ok(Select::Sleep) | Err(_) => self.prepare_to_sleep(limit),
        }
    }

    /// Unless this returns `Wait::No`, producers will use the waker from now on.
    fn prepare_to_sleep(&self, limit: Option<u64>) -> Wait {
        let deadline = self.next_deadline().into_iter().chain(limit).min();
        if self.has_work()
            || deadline.is_some_and(|time| time <= self.now())
            || !self.queue().try_sleep()
        {
            return Wait::No;
        }
        deadline
            .and_then(|time| self.handle().0.clock.instant(time))
            .map_or(Wait::Forever, Wait::Until)
    }

    /// Arranges for the poller's descriptor to turn readable when the next turn is due.
    pub(crate) fn prepare_for_outer_wait(&mut self) -> Result<()> {
        if self.is_terminated() {
            // Takes the last wake-ups, which would keep the descriptor readable.
            return self.wait(Wait::No).map(drop);
        }
        self.plan_sweep();
        let wait = self.prepare_to_sleep(None);
        if wait == Wait::No {
            self.handle().0.waker.wake_by_ref();
        }
        let deadline = if let Wait::Until(deadline) = wait { Some(deadline) } else { None };
        Ok(self.local.0.poller.borrow_mut().hand_over(deadline)?)
    }

    fn wait(&mut self, wait: Wait) -> Result<Wakeup> {
        let wakeup = self.local.0.poller.borrow_mut().wait(wait, &mut self.events);
        self.queue().woke();
        wakeup.map_err(|error| Error::io("wait for events", error))
    }

    fn dispatch_io(&mut self) -> bool {
        let any = self.events.iter().fold(false, |any, &event| self.local.dispatch(event) | any);
        self.events.clear();
        any
    }

    fn fire_timers(&self) -> bool {
        if self.local.dated_timers().next_deadline().is_none() {
            return false;
        }
        let now = self.now();
        (0..TIMERS_PER_TURN).take_while(|_| self.local.fire_timer(now)).count() > 0
    }

    fn run_tasks(&mut self, woke_at: u64) -> bool {
        if !self.has_tasks() {
            return false;
        }
        let start = self.now();
        let deadline = start + (start - woke_at) * (100 - self.io_ratio) / self.io_ratio;
        for rounds in 1.. {
            let slice = if rounds < QUICK_ROUNDS { QUICK_SLICE } else { 0 };
            let may_have_more = (0..TASKS_PER_CLOCK_READ).all(|_| self.run_task());
            self.local.lap_after("a task");
            if !may_have_more || self.now() >= deadline.max(start + slice) {
                break;
            }
        }
        true
    }

    fn run_task(&mut self) -> bool {
        if self.tasks.is_empty() {
            self.tasks = self.queue().take();
        }
        self.local.counters().tasks_in_hand.set(self.tasks.len().saturating_sub(1) as u64);
        contain(|| self.tasks.run_next(&self.local)).unwrap_or(true)
    }

    /// Runs the tasks that are there now, and leaves those that they add.
    #[inline(always)]
    fn run_all(&self, tasks: &RefCell<VecDeque<LocalTask>>) -> bool {
        let count = tasks.borrow().len();
        for task in std::iter::from_fn(|| tasks.borrow_mut().pop_front()).take(count) {
            _ = contain(|| task(&self.local));
            self.local.lap_after("a task");
        }
        count > 0
    }

    /// This is where channels flush.
    fn settle(&mut self) -> bool {
        mem::swap(&mut self.settling, &mut self.local.0.unsettled.borrow_mut());
        self.settling.iter().for_each(|&key| self.local.settle(key));
        let any = !self.settling.is_empty();
        self.settling.clear();
        any
    }

    fn guard_against_spin(&mut self, woke_for_nothing: bool) {
        self.spins = if woke_for_nothing { self.spins.saturating_add(1) } else { 0 };
        if self.spin_threshold.is_some_and(|threshold| self.spins >= threshold) {
            let (spins, outcome) = (mem::take(&mut self.spins), self.local.rebuild_poller());
            tracing::warn!(target: TARGET, spins, ?outcome, "rebuilding a poller that spins");
        }
    }

    fn sweep_large_blocks(&mut self, now: u64) {
        if self.next_sweep.take_if(|time| *time <= now).is_some() {
            self.sweeper.sweep();
        }
        self.plan_sweep();
    }

    fn plan_sweep(&mut self) {
        if self.next_sweep.is_none() && self.sweeper.has_work() {
            self.next_sweep = Some(self.handle().0.clock.after(SWEEP_PERIOD));
        }
    }

    fn advance_shutdown(&mut self, had_tasks: bool) {
        let mut guard = self.local.0.shutdown.borrow_mut();
        let Some(shutdown) = &mut *guard else { return };
        let (now, idle) =
            (self.now(), self.local.counters().channels.get() == 0 && !self.has_work());
        if had_tasks {
            shutdown.restart_quiet_period(now);
        }
        if shutdown.is_over(idle, now) {
            drop(guard);
            self.terminate(Ok(()));
        }
    }

    fn terminate(&mut self, outcome: Result<()>) {
        let handle = self.handle().clone();
        let last_tasks = self.queue().close();
        handle.0.lifecycle.advance_to(LoopState::ShutDown);
        while self.run_task() {}
        self.tasks = last_tasks;
        while self.run_task() {}
        self.run_all(&self.local.0.end_of_turn);
        self.settle();

        self.local.remove_all(&outcome.clone().err().unwrap_or_else(|| ErrorKind::ShutDown.into()));
        self.run_all(&self.local.0.shutdown_hooks);
        self.run_all(&self.local.0.end_of_turn);
        self.local.cancel_all_timers();
        self.local.counters().timers.set(0);
        _ = contain(|| drop((self.local.0.shutdown.take(), self.local.0.values.take())));
        if let Err(error) = &outcome {
            tracing::error!(target: TARGET, ?error, "an event loop has failed");
        }
        handle.0.lifecycle.terminate(outcome);
    }

    pub(crate) fn next_deadline(&self) -> Option<u64> {
        let shutdown =
            self.local.0.shutdown.borrow().as_ref().map(|shutdown| shutdown.next_deadline());
        self.local
            .dated_timers()
            .next_deadline()
            .into_iter()
            .chain(shutdown)
            .chain(self.next_sweep)
            .min()
    }

    fn has_tasks(&self) -> bool {
        !self.tasks.is_empty() || self.queue().has_tasks()
    }

    fn has_work(&self) -> bool {
        let parts = &self.local.0;
        self.has_tasks()
            || !parts.end_of_turn.borrow().is_empty()
            || !parts.unsettled.borrow().is_empty()
    }

    fn queue(&self) -> &Queue<LocalLoop> {
        &self.handle().0.queue
    }

    fn now(&self) -> u64 {
        self.handle().0.clock.now()
    }
}

impl Drop for Reactor {
    fn drop(&mut self) {
        if !self.is_terminated() {
            let _current = self.local.enter();
            self.terminate(Ok(()));
        }
    }
}
