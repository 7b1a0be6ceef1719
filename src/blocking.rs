//! A bounded pool of threads for work that would block a loop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result, contain};
use crate::promise::{Completion, Promise};
use crate::sync::{Condvar, Mutex, lock, wait_while};

/// A thread with nothing to do for this long exits, so an unused pool costs nothing.
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub(crate) type Job = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub(crate) enum BlockingPool {
    Threads(Arc<Threads>),
    /// Leaves each job to a test on a virtual clock, which threads would make unrepeatable.
    Simulated(Arc<dyn Fn(Job) + Send + Sync>),
}

pub(crate) struct Threads {
    name: String,
    max_threads: usize,
    max_queued: usize,
    state: Mutex<State>,
    job_queued: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    threads: usize,
    idle: usize,
}

impl BlockingPool {
    pub(crate) fn new(name: String, max_threads: usize, max_queued: usize) -> Self {
        let (state, job_queued) = Default::default();
        Self::Threads(Arc::new(Threads { name, max_threads, max_queued, state, job_queued }))
    }

    pub(crate) fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Completion<T>> {
        let (promise, completion) = Promise::new();
        let job = Box::new(move || promise.complete(contain(work)));
        match self {
            Self::Threads(threads) => threads.queue(job)?,
            Self::Simulated(schedule) => schedule(job),
        }
        Ok(completion)
    }
}

impl Threads {
    fn queue(self: &Arc<Self>, job: Job) -> Result<()> {
        let mut state = lock(&self.state);
        let free = self.max_threads - state.threads + state.idle;
        if state.jobs.len() >= self.max_queued.saturating_add(free) {
            return Err(
                ErrorKind::Full { what: "queued blocking jobs", limit: self.max_queued }.into()
            );
        }
        if state.jobs.len() >= state.idle && state.threads < self.max_threads {
            let pool = Arc::clone(self);
            let spawned = thread::Builder::new().name(self.name.clone()).spawn(move || pool.work());
            spawned.map_err(|error| Error::io("start a thread for blocking work", error))?;
            state.threads += 1;
            state.idle += 1;
        }
        state.jobs.push_back(job);
        drop(state);
        self.job_queued.notify_one();
        Ok(())
    }

    fn work(&self) {
        let mut state = lock(&self.state);
        loop {
            state = wait_while(&self.job_queued, state, KEEP_ALIVE, |state| state.jobs.is_empty());
            state.idle -= 1;
            let Some(job) = state.jobs.pop_front() else { break };
            drop(state);
            _ = contain(job);
            state = lock(&self.state);
            state.idle += 1;
        }
        state.threads -= 1;
    }
}
