//! The workloads without sockets, written once for Rust. `InProcess.java` mirrors them.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::turns::{self, Work};

/// The driver moves threads of this name to the load generator's core.
pub const PRODUCER_THREAD: &str = "producer";
/// Operations between two turns of the loop, when the loop itself does them.
const BATCH: usize = 1000;
const TASKS_PER_STEP: usize = 100 * BATCH;
/// So far off that no timer fires.
const FAR: Duration = Duration::from_secs(600);

/// A loop that runs on a thread of its own.
pub trait Executor: Clone + Send + 'static {
    fn execute(&self, task: impl FnOnce() + Send + 'static);
}

/// The timers of a loop that runs on the caller's thread.
pub trait Timers {
    type Timer;
    fn set(&mut self, delay: Duration) -> Self::Timer;
    fn set_and_cancel(&mut self, delay: Duration);
    fn reset(&mut self, timer: &mut Self::Timer, delay: Duration);
}

/// What is done to timers while many others are live.
#[derive(Clone, Copy)]
pub enum TimerOperation {
    SetAndCancel,
    /// Postpones a random one, as an idle timeout does.
    Reset,
}

/// The timer workload. The caller turns its loop between batches, so that deferred work counts.
pub struct LiveTimers<T> {
    live: Vec<T>,
    random: fastrand::Rng,
}

impl<T> LiveTimers<T> {
    pub fn new(timers: &mut impl Timers<Timer = T>, count: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let live = (0..count).map(|_| timers.set(far_delay(&mut random))).collect();
        println!("ready");
        Self { live, random }
    }

    pub fn batch(&mut self, timers: &mut impl Timers<Timer = T>, what: TimerOperation) -> Work {
        for _ in 0..BATCH {
            match what {
                TimerOperation::SetAndCancel => timers.set_and_cancel(far_delay(&mut self.random)),
                TimerOperation::Reset => {
                    let chosen = self.random.usize(..self.live.len());
                    timers.reset(&mut self.live[chosen], 2 * FAR);
                }
            }
        }
        Work::of(BATCH)
    }
}

fn far_delay(random: &mut fastrand::Rng) -> Duration {
    FAR + Duration::from_millis(random.u64(..60_000))
}

/// `sleep` sets a timer on the loop, and returns the time that passed until it fired there.
pub fn lateness(delay: Duration, mut sleep: impl FnMut() -> Result<Duration>) -> Result<()> {
    println!("ready");
    turns::serve_steps(|| {
        let late = sleep()?.checked_sub(delay).context("a timer fired early")?;
        Ok(Work { operations: 1, latencies: vec![late] })
    })
}

/// Submits tasks from `producers` other threads or, if there are none, from the loop's own.
pub fn tasks(executor: impl Executor, producers: usize) -> Result<()> {
    let start = Arc::new(Barrier::new(producers + 1));
    for _ in 0..producers {
        let (executor, start) = (executor.clone(), Arc::clone(&start));
        thread::Builder::new().name(PRODUCER_THREAD.into()).spawn(move || {
            loop {
                start.wait();
                submit(&executor, TASKS_PER_STEP / producers);
            }
        })?;
    }
    println!("ready");
    turns::serve_steps(|| {
        if producers == 0 {
            submit_from_loop(&executor, TASKS_PER_STEP / BATCH);
        }
        start.wait();
        STEP_OVER.wait();
        Ok(Work::of(TASKS_PER_STEP))
    })
}

/// Only the loop's thread touches it, and its cache line is its own.
#[repr(align(128))]
struct Counter(AtomicUsize);

static TASKS_RUN: Counter = Counter(AtomicUsize::new(0));
static STEP_OVER: Barrier = Barrier::new(2);

fn submit(executor: &impl Executor, count: usize) {
    for _ in 0..count {
        // A task that captured nothing could be boxed without an allocation.
        let one = black_box(1);
        executor.execute(move || {
            let run = TASKS_RUN.0.load(Relaxed) + one;
            TASKS_RUN.0.store(run, Relaxed);
            if run.is_multiple_of(TASKS_PER_STEP) {
                STEP_OVER.wait();
            }
        });
    }
}

fn submit_from_loop(executor: &impl Executor, batches: usize) {
    let on_loop = executor.clone();
    executor.execute(move || {
        submit(&on_loop, BATCH);
        if batches > 1 {
            submit_from_loop(&on_loop, batches - 1);
        }
    });
}
