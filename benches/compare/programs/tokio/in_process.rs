//! tokio's tasks and timers under the shared workloads, each in both of the usual ways.

use std::future::pending;
use std::pin::{Pin, pin};
use std::task::{Context, Waker};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use compare::in_process::{self, Executor, LiveTimers, TimerOperation, Timers};
use compare::{tuning, turns};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::time::{Sleep, sleep};
use tokio_util::time::{DelayQueue, delay_queue};

use crate::runtime;

#[derive(Clone)]
struct Spawner(Handle);

impl Executor for Spawner {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.spawn(async { task() });
    }
}

pub fn tasks_by_spawn(producers: usize) -> Result<()> {
    let runtime = runtime()?;
    let spawner = Spawner(runtime.handle().clone());
    thread::spawn(move || runtime.block_on(pending::<()>()));
    in_process::tasks(spawner, producers)
}

#[derive(Clone)]
struct Mailbox(mpsc::UnboundedSender<Box<dyn FnOnce() + Send>>);

impl Executor for Mailbox {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.send(Box::new(task)).expect("the loop runs");
    }
}

pub fn tasks_by_channel(producers: usize) -> Result<()> {
    let (runtime, (sender, mut receiver)) = (runtime()?, mpsc::unbounded_channel());
    let (mailbox, mut batch) = (Mailbox(sender), Vec::new());
    let run_all = async move {
        while receiver.recv_many(&mut batch, 1024).await != 0 {
            batch.drain(..).for_each(|task| task());
        }
    };
    thread::spawn(move || runtime.block_on(run_all));
    in_process::tasks(mailbox, producers)
}

struct Sleeps;

/// A `Sleep` joins the wheel only when it is first polled.
fn register(timer: Pin<&mut Sleep>) {
    assert!(timer.poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

impl Timers for Sleeps {
    type Timer = Pin<Box<Sleep>>;

    fn set(&mut self, delay: Duration) -> Self::Timer {
        let mut timer = Box::pin(sleep(delay));
        register(timer.as_mut());
        timer
    }

    fn set_and_cancel(&mut self, delay: Duration) {
        register(pin!(sleep(delay)));
    }

    fn reset(&mut self, timer: &mut Self::Timer, delay: Duration) {
        timer.as_mut().reset(tokio::time::Instant::now() + delay);
    }
}

struct Queue(DelayQueue<()>);

impl Timers for Queue {
    type Timer = delay_queue::Key;

    fn set(&mut self, delay: Duration) -> Self::Timer {
        self.0.insert((), delay)
    }

    fn set_and_cancel(&mut self, delay: Duration) {
        let key = self.set(delay);
        self.0.remove(&key);
    }

    fn reset(&mut self, timer: &mut Self::Timer, delay: Duration) {
        self.0.reset(timer, delay);
    }
}

pub fn timers(count: usize, operation: TimerOperation) -> Result<()> {
    match tuning().as_str() {
        "delay-queue" => run_timers(Queue(DelayQueue::with_capacity(count + 1)), count, operation),
        _ => run_timers(Sleeps, count, operation),
    }
}

fn run_timers(mut timers: impl Timers, count: usize, operation: TimerOperation) -> Result<()> {
    let runtime = runtime()?;
    let _entered = runtime.enter();
    let mut live = LiveTimers::new(&mut timers, count);
    turns::serve_steps(|| {
        runtime.block_on(tokio::task::yield_now());
        Ok(live.batch(&mut timers, operation))
    })
}

pub fn lateness(micros: u64) -> Result<()> {
    let (runtime, delay) = (runtime()?, Duration::from_micros(micros));
    in_process::lateness(delay, || {
        runtime.block_on(async {
            let set = Instant::now();
            sleep(delay).await;
            Ok(set.elapsed())
        })
    })
}
