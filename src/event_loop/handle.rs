//! The handle through which any thread gives a loop work.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::LocalLoop;
use super::lifecycle::Lifecycle;
use super::metrics::Counters;
use crate::blocking::BlockingPool;
use crate::clock::Clock;
use crate::error::{Error, ErrorKind, Result, contain};
use crate::promise::{Completion, Promise};
use crate::queue::{Consumer, Queue};
use crate::sync::atomic::AtomicUsize;
use crate::transport::System;

/// A handle to one event loop, for use from any thread.
///
/// Tasks run on the loop's thread, in the order in which each thread gave them. A task that was
/// accepted runs, also during shutdown, and one that panics ends nothing but itself. The handle
/// does not keep the loop running: its [group](crate::EventLoopGroup) does.
///
/// ```
/// # fn main() -> eddyline::Result<()> {
/// let group = eddyline::EventLoopGroup::new()?;
/// let answer = group.next().submit(|_| 6 * 7)?;
/// assert_eq!(answer.wait()?, 42);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct EventLoop(pub(super) Arc<Shared>);

pub(super) struct Shared {
    id: u64,
    pub queue: Queue<LocalLoop>,
    pub waker: Waker,
    pub clock: Clock,
    pub lifecycle: Lifecycle,
    pub counters: Counters,
    blocking: BlockingPool,
    system: Arc<dyn System>,
    max_tasks: Option<usize>,
    /// Counted only if there is a maximum.
    tasks: AtomicUsize,
}

/// What the loops of a group have in common of the machine, which tests replace.
#[derive(Clone)]
pub(crate) struct Host {
    pub clock: Clock,
    pub blocking: BlockingPool,
    pub system: Arc<dyn System>,
}

/// A task that a loop did not accept, handed back.
pub struct Rejected<T> {
    /// The task, not run.
    pub task: T,
    /// Why: the loop has shut down, its queue is at its bound, or its thread could not start.
    pub error: Error,
}

impl EventLoop {
    pub(crate) fn new_id() -> u64 {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        NEXT_ID.fetch_add(1, Relaxed)
    }

    pub(super) fn new(
        id: u64,
        waker: Waker,
        Host { clock, blocking, system }: Host,
        lifecycle: Lifecycle,
        max_tasks: Option<usize>,
    ) -> Self {
        let (queue, counters, tasks) = Default::default();
        Self(Arc::new(Shared {
            id,
            queue,
            waker,
            clock,
            lifecycle,
            counters,
            blocking,
            system,
            max_tasks,
            tasks,
        }))
    }

    /// Whether the caller is running on this loop, in one of its callbacks.
    pub fn in_event_loop(&self) -> bool {
        self.if_current(|_| ()).is_some()
    }

    /// Runs `task` on the loop, after the current callback if the caller is on it.
    ///
    /// # Errors
    /// Hands the task back if the loop cannot take it.
    pub fn execute<F>(&self, task: F) -> Result<(), Rejected<F>>
    where
        F: FnOnce(&LocalLoop) + Send + 'static,
    {
        self.post_bounded(task, |task, local| task(local))
    }

    /// Like [`execute`](Self::execute), with a completion for the task's result or its panic.
    ///
    /// # Errors
    /// Hands the task back if the loop cannot take it.
    pub fn submit<T, F>(&self, task: F) -> Result<Completion<T>, Rejected<F>>
    where
        T: Send + 'static,
        F: FnOnce(&LocalLoop) -> T + Send + 'static,
    {
        let (promise, completion) = Promise::new();
        self.post_bounded(task, |task, local| promise.complete(contain(|| task(local))))?;
        Ok(completion)
    }

    /// Runs `work` on the group's pool for blocking work.
    ///
    /// # Errors
    /// If the pool's queue is full, or a thread cannot start.
    pub fn offload<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Completion<T>> {
        self.0.blocking.run(work)
    }

    /// Replaces the loop's poller and moves every registration to the new one, as the loop does
    /// by itself when the old one spins. An embedded loop refuses.
    pub fn rebuild_poller(&self) -> Completion<()> {
        self.promising(|promise, local| promise.complete(local.rebuild_poller()))
    }

    pub(super) fn post_bounded<T: Send + 'static>(
        &self,
        task: T,
        run: impl FnOnce(T, &LocalLoop) + Send + 'static,
    ) -> Result<(), Rejected<T>> {
        let Some(limit) = self.0.max_tasks else { return self.post(task, run) };
        let admit = |tasks| (tasks < limit).then_some(tasks + 1);
        if self.0.tasks.fetch_update(Relaxed, Relaxed, admit).is_err() {
            return Err(Rejected {
                task,
                error: ErrorKind::Full { what: "queued tasks", limit }.into(),
            });
        }
        let posted = self.post(task, |task, local| {
            local.handle().0.tasks.fetch_sub(1, Relaxed);
            run(task, local);
        });
        posted.inspect_err(|_| _ = self.0.tasks.fetch_sub(1, Relaxed))
    }

    /// Queues `run(task, _)` past any bound, and starts the loop's thread if need be.
    pub(crate) fn post<T: Send + 'static>(
        &self,
        task: T,
        run: impl FnOnce(T, &LocalLoop) + Send + 'static,
    ) -> Result<(), Rejected<T>> {
        if let Err(error) = self.ensure_started() {
            return Err(Rejected { task, error });
        }
        self.push(task, run).map_err(|task| Rejected { task, error: ErrorKind::ShutDown.into() })
    }

    /// Queues work that has no point on a loop that has not started or has stopped.
    pub(crate) fn notify(&self, run: impl FnOnce(&LocalLoop) + Send + 'static) {
        _ = self.push((), |(), local| run(local));
    }

    /// Posts work that owes an answer. If the loop cannot take it, that is the answer.
    pub(crate) fn promising<T: Send + 'static>(
        &self,
        run: impl FnOnce(Promise<T>, &LocalLoop) + Send + 'static,
    ) -> Completion<T> {
        let (promise, completion) = Promise::new();
        if let Err(Rejected { task: promise, error }) = self.post(promise, run) {
            promise.complete(Err(error));
        }
        completion
    }

    fn push<T: Send + 'static>(
        &self,
        task: T,
        run: impl FnOnce(T, &LocalLoop) + Send + 'static,
    ) -> Result<(), T> {
        if self.0.queue.push(task, run)? == Consumer::Asleep {
            self.0.waker.wake_by_ref();
        }
        Ok(())
    }

    /// Runs `action` now if the caller is on this loop.
    pub(crate) fn if_current<T>(&self, action: impl FnOnce(&LocalLoop) -> T) -> Option<T> {
        LocalLoop::with_current(|local| (local.handle() == self).then(|| action(local)))?
    }

    pub(crate) fn system(&self) -> &Arc<dyn System> {
        &self.0.system
    }

    pub(crate) fn id(&self) -> u64 {
        self.0.id
    }
}

impl PartialEq for EventLoop {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for EventLoop {}

impl fmt::Debug for EventLoop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EventLoop").field("id", &self.id()).field("state", &self.state()).finish()
    }
}

impl<T> From<Rejected<T>> for Error {
    fn from(rejected: Rejected<T>) -> Self {
        rejected.error
    }
}

impl<T> fmt::Display for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the task was rejected: {}", self.error)
    }
}

impl<T> fmt::Debug for Rejected<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> std::error::Error for Rejected<T> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.error)
    }
}
