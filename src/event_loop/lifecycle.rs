//! A loop's thread, from its lazy start to its join.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread::{self, JoinHandle};

use super::EventLoop;
use super::builder::Settings;
use super::reactor::{Descriptor, Reactor};
use crate::error::{Error, Result, contain};
use crate::promise::{Completion, Latch};
use crate::sync::atomic::{AtomicBool, AtomicU8};
use crate::sync::{Mutex, lock};
use crate::sys::{self, NativePoller};

/// Where a loop is in its life. It only moves down this list, though it may skip a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum LoopState {
    /// It has had no work yet, so it has no thread.
    NotStarted,
    /// It is serving.
    Running,
    /// It has been asked to stop. Channels are draining, and tasks are still accepted.
    ShuttingDown,
    /// It accepts no tasks, and is running the last ones and its shutdown hooks.
    ShutDown,
    /// It has closed everything.
    Terminated,
}

pub(super) struct Lifecycle {
    state: AtomicU8,
    /// Lets every post but the first skip the lock.
    launched: AtomicBool,
    thread: Mutex<Thread>,
    terminated: Latch,
}

#[derive(Default)]
struct Thread {
    /// Until the thread takes it, or the loop is retired unused.
    launch: Option<Launch>,
    handle: Option<JoinHandle<()>>,
}

pub(super) struct Launch {
    pub poller: NativePoller,
    pub settings: Arc<Settings>,
    pub index: usize,
}

impl Lifecycle {
    /// Without a `launch`, the caller runs the loop.
    pub(super) fn new(launch: Option<Launch>) -> Self {
        let state = if launch.is_some() { LoopState::NotStarted } else { LoopState::Running };
        Self {
            state: AtomicU8::new(state as u8),
            launched: AtomicBool::new(launch.is_none()),
            thread: Mutex::new(Thread { launch, handle: None }),
            terminated: Latch::default(),
        }
    }

    pub(super) fn advance_to(&self, state: LoopState) {
        // Release pairs with `EventLoop::state`: whoever sees a state sees the work that led to it.
        self.state.fetch_max(state as u8, Release);
    }

    #[inline]
    pub(super) fn is_launched(&self) -> bool {
        self.launched.load(Relaxed)
    }

    pub(super) fn terminate(&self, outcome: Result<()>) {
        self.advance_to(LoopState::Terminated);
        self.terminated.open(outcome);
    }

    pub(super) fn take_thread(&self) -> Option<JoinHandle<()>> {
        lock(&self.thread).handle.take()
    }
}

impl EventLoop {
    /// Where the loop is in its life.
    pub fn state(&self) -> LoopState {
        use LoopState::*;
        let states = [NotStarted, Running, ShuttingDown, ShutDown, Terminated];
        states[usize::from(self.0.lifecycle.state.load(Acquire))]
    }

    /// Completes when the loop has terminated, with an error if its poller failed.
    pub fn terminated(&self) -> Completion<()> {
        self.0.lifecycle.terminated.subscribe()
    }

    #[inline]
    pub(super) fn ensure_started(&self) -> Result<()> {
        if self.0.lifecycle.is_launched() { Ok(()) } else { self.start() }
    }

    #[cold]
    fn start(&self) -> Result<()> {
        let lifecycle = &self.0.lifecycle;
        let mut thread = lock(&lifecycle.thread);
        let Thread { launch: Some(launch), handle: None } = &*thread else { return Ok(()) };
        let mut builder = thread::Builder::new()
            .name(format!("{}-{}", launch.settings.thread_name, launch.index));
        if let Some(size) = launch.settings.stack_size {
            builder = builder.stack_size(size);
        }
        let event_loop = self.clone();
        let spawned = builder.spawn(move || event_loop.run_on_own_thread());
        thread.handle =
            Some(spawned.map_err(|error| Error::io("start an event loop's thread", error))?);
        lifecycle.launched.store(true, Relaxed);
        lifecycle.advance_to(LoopState::Running);
        Ok(())
    }

    fn run_on_own_thread(self) {
        let launch = lock(&self.0.lifecycle.thread).launch.take();
        let Launch { poller, settings, index } = launch.expect("a loop is launched once");
        sys::adopt_thread();
        let mut reactor = Reactor::new(self, Box::new(poller), &settings, Descriptor::Private);
        if let Some(hook) = &settings.on_thread_start {
            _ = contain(|| hook(index));
        }
        // A failure has gone to those who wait for termination.
        _ = reactor.run();
    }

    /// Terminates a loop that has no thread, and returns whether this was one.
    pub(super) fn retire_if_unused(&self) -> bool {
        let mut thread = lock(&self.0.lifecycle.thread);
        let unused = !self.0.lifecycle.is_launched();
        if unused {
            thread.launch = None;
            // Under the lock, so that a post which finds no launch also finds the queue closed.
            let _notices = self.0.queue.close();
            drop(thread);
            self.0.lifecycle.terminate(Ok(()));
        }
        unused
    }
}
