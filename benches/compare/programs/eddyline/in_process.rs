//! eddyline's tasks and timers under the shared workloads.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::Result;
use compare::in_process::{self, Executor, LiveTimers, TimerOperation, Timers};
use compare::turns;
use eddyline::{EmbeddedLoop, EventLoop, EventLoopGroup, LocalLoop, TimerId};

#[derive(Clone)]
struct Remote(EventLoop);

impl Executor for Remote {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        self.0.execute(|_| task()).expect("the loop runs");
    }
}

pub fn tasks(producers: usize) -> Result<()> {
    let group = EventLoopGroup::new()?;
    in_process::tasks(Remote(group.next().clone()), producers)
}

struct Local<'a>(&'a LocalLoop);

impl Timers for Local<'_> {
    type Timer = TimerId;

    fn set(&mut self, delay: Duration) -> TimerId {
        self.0.schedule(delay, |_| ())
    }

    fn set_and_cancel(&mut self, delay: Duration) {
        assert!(self.0.cancel_timer(self.set(delay)));
    }

    fn reset(&mut self, timer: &mut TimerId, delay: Duration) {
        assert!(self.0.reset_timer(*timer, delay));
    }
}

pub fn timers(count: usize, operation: TimerOperation) -> Result<()> {
    let mut event_loop = EmbeddedLoop::new()?;
    let mut live = event_loop.enter(|local| LiveTimers::new(&mut Local(local), count))?;
    turns::serve_steps(|| {
        event_loop.turn(Some(Duration::ZERO))?;
        Ok(event_loop.enter(|local| live.batch(&mut Local(local), operation))?)
    })
}

pub fn lateness(micros: u64) -> Result<()> {
    let (group, delay) = (EventLoopGroup::new()?, Duration::from_micros(micros));
    in_process::lateness(delay, || {
        let (fired, elapsed) = mpsc::channel();
        let set_timer = move |local: &LocalLoop| {
            let set = Instant::now();
            local.schedule(delay, move |_| _ = fired.send(set.elapsed()));
        };
        group.next().execute(set_timer).map_err(eddyline::Error::from)?;
        Ok(elapsed.recv()?)
    })
}
